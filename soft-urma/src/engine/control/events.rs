//! Hands out completion events and asynchronous events. The runner does the waiting.

use urma_provider_api::{AsyncEvent, JfcHandle, JfceHandle, Result};

use super::Control;

pub(crate) fn create_jfce(control: &mut Control<'_>) -> Result<JfceHandle> {
    control.commons.completions.create_jfce()
}

pub(crate) fn delete_jfce(control: &mut Control<'_>, jfce: JfceHandle) -> Result<()> {
    control.commons.completions.delete_jfce(jfce)
}

pub(crate) fn rearm(control: &mut Control<'_>, jfc: JfcHandle, solicited_only: bool) -> Result<()> {
    let (key, commons) = (control.objects.jfcs.live(jfc)?, &mut *control.commons);
    commons
        .completions
        .arm(key, solicited_only, &mut commons.report);
    Ok(())
}

pub(crate) fn take_jfc_events(
    control: &mut Control<'_>,
    jfce: JfceHandle,
    jfcs: &mut [JfcHandle],
) -> Result<usize> {
    let most = jfcs.len().min(control.commons.limits.events_per_wait);
    let commons = &mut *control.commons;
    commons.completions.check_wait(jfce, &mut commons.report);
    commons.completions.take_jfc_events(jfce, &mut jfcs[..most])
}

pub(crate) fn ack_jfc_events(control: &mut Control<'_>, jfc: JfcHandle, count: u32) -> Result<()> {
    let (key, commons) = (control.objects.jfcs.live(jfc)?, &mut *control.commons);
    commons.completions[key].ack_events(count, &mut commons.report);
    Ok(())
}

pub(crate) fn take_async_event(control: &mut Control<'_>) -> Option<AsyncEvent> {
    control.commons.completions.take_async_event()
}

pub(crate) fn ack_async_event(control: &mut Control<'_>, event: &AsyncEvent) -> Result<()> {
    control.commons.completions.ack_async_event(event)
}
