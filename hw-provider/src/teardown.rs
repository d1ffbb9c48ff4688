//! Closing a context, with or without the caller's help.
#![allow(unsafe_code)]

use urma_abi::*;
use urma_provider_api::{Error, Result, Status};

use crate::{
    context::{Context, Open},
    objects::{Kind, Object, State},
};

impl Context {
    /// Closes a context that owns nothing (DEL-1).
    pub(crate) fn delete(&self) -> Result<()> {
        let mut open = self.open.lock();
        let context = open
            .as_ref()
            .ok_or_else(|| Error::invalid("the context is closed"))?;
        let owned = self.objects.read().iter().count();
        if owned > 0 {
            return Err(Error::new(
                Status::EAGAIN,
                format!("the context still owns {owned} object(s)"),
            ));
        }
        self.close(context)?;
        *open = None;
        Ok(())
    }

    /// Deletes all that the context owns, and closes it, so that the device lets go of its memory.
    pub(crate) fn tear_down(&self) -> Result<()> {
        // The lock is kept, so that nobody sees the context closed before it is.
        let mut open = self.open.lock();
        let Some(context) = open.take() else {
            return Ok(());
        };
        let mut objects = self.objects.write();
        for mut held in self.events.lock().drain(..) {
            // SAFETY: the event is unacknowledged, so its object is live.
            let _ =
                function!(self.library, urma_ack_async_event).call(|f| unsafe { f(&mut held.raw) });
        }
        let all = objects.take_all();
        // SAFETY: the table was the only way to these objects, and is in the order of their use.
        let result = all
            .into_iter()
            .try_for_each(|object| unsafe { self.destroy(object) });
        let result = result.and_then(|()| self.close(&context));
        if result.is_err() {
            // Stopping the library would unload the driver under what is left.
            std::mem::forget(context.started);
        }
        result
    }

    /// The context must own nothing.
    fn close(&self, context: &Open) -> Result<()> {
        if self.library.abi == Abi::B081 {
            // That release counts an allocated JFC twice, and a deactivated queue as gone twice,
            // and would then refuse for ever.
            // SAFETY: the context is open, and with no object left nothing else uses its count.
            unsafe { (*context.raw).r#ref.atomic_cnt = 1 };
        }
        // SAFETY: the context is open, and the caller holds its lock.
        function!(self.library, urma_delete_context).status(|f| unsafe { f(context.raw) })
    }

    /// # Safety
    /// The object must be live, and have no users.
    unsafe fn destroy(&self, mut object: Object) -> Result<()> {
        macro_rules! call {
            ($name:ident) => {
                // SAFETY: the caller's promise; the function is the one for the object's kind.
                function!(self.library, $name).status(|f| unsafe { f(object.pointer()) })
            };
        }
        let mut unacked = std::mem::take(object.unacked.get_mut());
        if unacked > 0 {
            let ack = function!(self.library, urma_ack_jfc);
            // SAFETY: only a JFC has such events, and it has this many.
            ack.call(|f| unsafe { f(&mut object.pointer(), &mut unacked, 1) })?;
        }
        if object.facts.connection.is_some_and(|target| target != 0) {
            call!(urma_unbind_jetty)?;
        }
        match (object.kind, object.state) {
            (Kind::Jetty, State::Inactive) => call!(urma_free_jetty),
            (Kind::Jfs, State::Inactive) => call!(urma_free_jfs),
            (Kind::Jfr, State::Inactive) => call!(urma_free_jfr),
            (Kind::Jfc, State::Inactive) => call!(urma_free_jfc),
            (Kind::Jetty, _) => call!(urma_delete_jetty),
            (Kind::Jfs, _) => call!(urma_delete_jfs),
            (Kind::Jfr, _) => call!(urma_delete_jfr),
            (Kind::Jfc, _) => call!(urma_delete_jfc),
            (Kind::JettyGrp, _) => call!(urma_delete_jetty_grp),
            (Kind::Jfce, _) => call!(urma_delete_jfce),
            (Kind::Notifier, _) => call!(urma_delete_notifier),
            // It went with its notifier (IMP-20).
            (Kind::Target, _) if object.pending_on.is_some() => Ok(()),
            // SAFETY: the target is live, and this field has one place in every ABI.
            (Kind::Target, _) => match unsafe { (*object.pointer::<urma_target_jetty_t>()).r#type }
            {
                URMA_JFR => call!(urma_unimport_jfr),
                _ => call!(urma_unimport_jetty),
            },
            (Kind::TargetSeg, _) => call!(urma_unimport_seg),
            (Kind::Seg, _) => call!(urma_unregister_seg),
            (Kind::TokenId, _) => call!(urma_free_token_id),
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // Nobody is left to tell; what cannot be deleted leaks.
        let _ = self.tear_down();
    }
}
