//! Notifiers, through which asynchronous imports and binds report.

use std::collections::VecDeque;

use urma_provider_api::{Error, NotifierHandle, Notify, NotifySubject, Result, Status};

use super::Control;
use crate::engine::completions::Bell;
use crate::limits::{Feature, MAX_IMPORTS, MAX_QUEUES};

pub(crate) fn create(control: &mut Control<'_>) -> Result<NotifierHandle> {
    control.require(Feature::Notifiers)?;
    MAX_QUEUES.check_room("the number of notifiers", control.objects.notifiers.len())?;
    Ok(control.objects.notifiers.insert(VecDeque::new()))
}

pub(crate) fn delete(control: &mut Control<'_>, notifier: NotifierHandle) -> Result<()> {
    let imports = control.send.imports_mut();
    for notify in control.objects.notifiers.remove(notifier)? {
        if let NotifySubject::Import(target) = notify.subject
            && imports.target(target).is_ok_and(|target| !target.is_bound)
        {
            imports.remove_target(target)?;
        }
    }
    Ok(())
}

/// Makes a call, and reports its success through a notifier. Imports and binds never wait, so one
/// that fails does so at once.
pub(crate) fn notify_of<T>(
    control: &mut Control<'_>,
    notifier: NotifierHandle,
    user_ctx: u64,
    call: impl FnOnce(&mut Control<'_>) -> Result<(T, NotifySubject)>,
) -> Result<T> {
    control.require(Feature::Notifiers)?;
    let waiting = control.objects.notifiers.get(notifier)?.len();
    MAX_IMPORTS.check_room("the number of results in a notifier", waiting)?;
    let (result, subject) = call(control)?;
    (control.objects.notifiers.get_mut(notifier)?).push_back(Notify::new(
        subject,
        Status::SUCCESS,
        user_ctx,
    ));
    control.commons.completions.touch(Bell::Notifier(notifier));
    Ok(result)
}

pub(crate) fn take(
    control: &mut Control<'_>,
    notifier: NotifierHandle,
    max: usize,
) -> Result<Vec<Notify>> {
    let results = control.objects.notifiers.get_mut(notifier)?;
    if max == 0 {
        return Err(Error::invalid("the count is 0 [IMP-20]"));
    }
    control.commons.completions.touch(Bell::Notifier(notifier));
    Ok(results.drain(..max.min(results.len())).collect())
}
