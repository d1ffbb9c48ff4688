//! Jetties and jetty groups, local and remote.
#![allow(unsafe_code)]

use std::{ptr, time::Duration};

use urma_abi::{convert::*, *};
use urma_provider_api::*;

use crate::{
    context::{Context, Departure},
    library::unknown_abi,
    objects::{Facts, Objects, State},
    queue::Queue,
};

/// The shared JFR and the receive JFC, or nulls.
fn shared(c: &urma_jetty_cfg_t) -> urma_jetty_cfg_shared {
    // SAFETY: the union holds only pointers, and this provider never sets the other member.
    unsafe { c.recv.shared }
}

impl Queue for JettyHandle {
    type Cfg = JettyCfg;
    type CCfg = urma_jetty_cfg_t;

    fn to_c(cfg: &JettyCfg, objects: &Objects, abi: Abi) -> Result<urma_jetty_cfg_t> {
        let shared = urma_jetty_cfg_shared {
            jfr: objects.pointer(cfg.jfr)?,
            jfc: objects.pointer(cfg.recv_jfc)?,
        };
        let mut c = urma_jetty_cfg_t::from(cfg);
        // A JFR may be set later as an option. Without this bit, it would be read as a configuration.
        c.flag = c.flag.with(urma_jetty_flag_t::share_jfr, true);
        c.jfs_cfg = JfsHandle::to_c(&cfg.jfs, objects, abi)?;
        c.recv = urma_jetty_cfg_recv { shared };
        c.jetty_grp = objects.pointer(cfg.group)?;
        Ok(c)
    }

    fn from_c(c: &urma_jetty_cfg_t, objects: &Objects) -> Result<JettyCfg> {
        let mut cfg = JettyCfg::try_from(c)?;
        cfg.jfs = JfsHandle::from_c(&c.jfs_cfg, objects)?;
        cfg.jfr = objects.handle(shared(c).jfr);
        cfg.recv_jfc = objects.handle(shared(c).jfc);
        cfg.group = objects.handle(c.jetty_grp);
        Ok(cfg)
    }

    unsafe fn read(jetty: *mut urma_jetty_t, _: Abi) -> (urma_jetty_id_t, urma_jetty_cfg_t, Facts) {
        // SAFETY: the caller's promise.
        let (id, cfg, target) =
            unsafe { ((*jetty).jetty_id, (*jetty).jetty_cfg, (*jetty).remote_jetty) };
        let (send, recv, target) = (cfg.jfs_cfg, shared(&cfg), target.expose_provenance());
        let facts = Facts {
            uses: [
                send.jfc.addr(),
                recv.jfr.addr(),
                recv.jfc.addr(),
                cfg.jetty_grp.addr(),
                target,
            ],
            connection: (send.trans_mode == URMA_TM_RC).then_some(target),
            non_blocking: cfg.flag.has(urma_jetty_flag_t::non_blocking),
        };
        (id, cfg, facts)
    }
}

impl Context {
    /// `urma_active_jetty` follows the receive JFC's pointer without applying its default (NEW-9).
    fn default_recv_jfc(&self, jetty: JettyHandle) -> Result<()> {
        let control = self.control()?;
        let recv = shared(&self.reread(&control, jetty)?.1);
        let jfr = self.objects.read().handle::<JfrHandle>(recv.jfr);
        let Some(jfr) = jfr.filter(|_| recv.jfc.is_null()) else {
            return Ok(());
        };
        let jfc = self.reread(&control, jfr)?.1.jfc;
        let jfc = self.objects.read().handle(jfc);
        drop(control);
        self.set_jetty_opt(jetty, Opt::JETTY_BIND_RX_JFC, OptValue::Jfc(jfc))
    }

    /// Some snapshots look current, but have B081's import flags. Only a jetty shows that.
    fn confirm_rjetty_layout(&self, jetty: JettyHandle) -> Result<()> {
        let mut control = self.control()?;
        // SAFETY: the context and its device are live.
        let bonding = || name_from_c(unsafe { &(*(*control.raw).dev).name }).contains("bonding");
        // A bonding device appends data of its own, so its length tells nothing.
        if control.rjetty_confirmed || bonding() {
            return Ok(());
        }
        let (raw, mut rjetty, mut len) = (self.find(&control, jetty)?, ptr::null_mut(), 0);
        let get = function!(self.library, urma_get_rjetty);
        // SAFETY: the jetty is live.
        let described = get.status(|f| unsafe { f(raw, &mut rjetty, &mut len) });
        if described.is_err() {
            return Ok(());
        }
        // SAFETY: the descriptor is ours to free.
        function!(self.library, urma_put_rjetty).call(|f| unsafe { f(rjetty) })?;
        control.rjetty_confirmed = len as usize == size_of::<urma_rjetty_t>();
        if control.rjetty_confirmed {
            return Ok(());
        }
        drop(control);
        self.delete_jetty(jetty)?;
        Err(unknown_abi(
            &self.library.path,
            &format!("it looks current, but its urma_rjetty_t has {len} bytes"),
        ))
    }
}

impl JettyOps for Context {
    fn create_jetty(&self, cfg: &JettyCfg) -> Result<JettyInfo> {
        let created = self.create(cfg, function!(self.library, urma_create_jetty));
        let (handle, id, cfg) = created.map_err(|error| match cfg.id {
            // That refusal sets no `errno`.
            1024.. if self.is_bonding => {
                Error::invalid("a bonding device grants no jetty id above 1023")
            }
            _ => error,
        })?;
        self.confirm_rjetty_layout(handle)?;
        Ok(JettyInfo::new(handle, id, cfg))
    }

    fn modify_jetty(&self, jetty: JettyHandle, attr: &JettyAttr) -> Result<()> {
        self.modify(
            jetty,
            attr.into(),
            function!(self.library, urma_modify_jetty),
        )
    }

    fn query_jetty(&self, jetty: JettyHandle) -> Result<(JettyCfg, JettyAttr)> {
        let query = function!(self.library, urma_query_jetty);
        let (cfg, mut attr) = self.query(jetty, urma_jetty_attr_t::default(), query)?;
        attr.mask = JETTY_STATE | JETTY_RX_THRESHOLD;
        Ok((cfg, (&attr).try_into()?))
    }

    fn flush_jetty(&self, jetty: JettyHandle, crs: &mut [Cr]) -> Result<usize> {
        self.flush(jetty, crs, function!(self.library, urma_flush_jetty))
    }

    fn delete_jetty(&self, jetty: JettyHandle) -> Result<()> {
        self.remove(
            jetty,
            Departure::Delete,
            function!(self.library, urma_delete_jetty),
        )
    }

    fn delete_jetty_batch(&self, batch: &[JettyHandle]) -> Result<(), ListError> {
        self.remove_batch(batch, function!(self.library, urma_delete_jetty_batch))
    }

    fn alloc_jetty(&self, cfg: &JettyCfg) -> Result<JettyHandle> {
        self.alloc(cfg, function!(self.library, urma_alloc_jetty))
    }

    fn set_jetty_opt(&self, jetty: JettyHandle, opt: Opt, value: OptValue) -> Result<()> {
        self.set_opt(
            jetty,
            opt,
            value,
            function!(self.library, urma_set_jetty_opt),
        )
    }

    fn get_jetty_opt(&self, jetty: JettyHandle, opt: Opt) -> Result<OptValue> {
        self.get_opt(jetty, opt, function!(self.library, urma_get_jetty_opt))
    }

    fn active_jetty(&self, jetty: JettyHandle) -> Result<JettyInfo> {
        self.default_recv_jfc(jetty)?;
        let (handle, id, cfg) = self.activate(jetty, function!(self.library, urma_active_jetty))?;
        Ok(JettyInfo::new(handle, id, cfg))
    }

    fn deactive_jetty(&self, jetty: JettyHandle) -> Result<()> {
        self.remove(
            jetty,
            Departure::Deactivate,
            function!(self.library, urma_deactive_jetty),
        )
    }

    fn free_jetty(&self, jetty: JettyHandle) -> Result<()> {
        self.remove(
            jetty,
            Departure::Free,
            function!(self.library, urma_free_jetty),
        )
    }

    fn create_jetty_grp(&self, cfg: &JettyGrpCfg) -> Result<JettyGrpInfo> {
        let (control, mut c) = (self.control()?, urma_jetty_grp_cfg_t::try_from(cfg)?);
        let create = function!(self.library, urma_create_jetty_grp);
        // SAFETY: the context is live.
        let group = create.pointer(|f| unsafe { f(control.raw, &mut c) })?;
        let handle = self.objects.write().insert(group, State::Active);
        // SAFETY: the library has just made it.
        let (id, granted) = unsafe { ((*group).jetty_grp_id, (*group).cfg) };
        Ok(JettyGrpInfo::new(handle, id.into(), (&granted).try_into()?))
    }

    fn delete_jetty_grp(&self, group: JettyGrpHandle) -> Result<()> {
        self.remove(
            group,
            Departure::Delete,
            function!(self.library, urma_delete_jetty_grp),
        )
    }

    fn import_jetty(&self, remote: &RJetty, token: Option<Token>) -> Result<TargetInfo> {
        let (control, import) = (self.control()?, function!(self.library, urma_import_jetty));
        self.import(&control, remote, token, |rjetty, token| {
            // SAFETY: the context is live, and `import` lends the rest.
            import.pointer(|f| unsafe { f(control.raw, rjetty, token) })
        })
    }

    fn unimport_jetty(&self, target: TargetHandle) -> Result<()> {
        self.remove(
            target,
            Departure::Delete,
            function!(self.library, urma_unimport_jetty),
        )
    }

    fn advise_jetty(&self, jetty: JettyHandle, target: TargetHandle) -> Result<()> {
        self.advise(jetty, target, function!(self.library, urma_advise_jetty))
    }

    fn unadvise_jetty(&self, jetty: JettyHandle, target: TargetHandle) -> Result<()> {
        self.advise(jetty, target, function!(self.library, urma_unadvise_jetty))
    }

    /// No function of liburma reaches this slot. On UB it is the plain call, with no callback.
    fn advise_jetty_async(
        &self,
        jetty: JettyHandle,
        target: TargetHandle,
        _: AdviseCallback,
    ) -> Result<()> {
        self.advise_jetty(jetty, target)
    }

    fn bind_jetty(&self, jetty: JettyHandle, target: TargetHandle) -> Result<()> {
        self.bind(&self.control()?, jetty, target, |jetty, target| {
            // SAFETY: `bind` lends both objects.
            function!(self.library, urma_bind_jetty).status(|f| unsafe { f(jetty, target) })
        })
    }

    fn unbind_jetty(&self, jetty: JettyHandle) -> Result<()> {
        self.unbind(jetty, function!(self.library, urma_unbind_jetty))
    }

    fn import_jetty_async(
        &self,
        notifier: NotifierHandle,
        remote: &RJetty,
        token: Token,
        user_ctx: u64,
        timeout: Option<Duration>,
    ) -> Result<TargetInfo> {
        let (control, import) = (
            self.control()?,
            function!(self.library, urma_import_jetty_async),
        );
        let (raw, timeout) = (self.find(&control, notifier)?, timeout_to_c(timeout));
        let target = self.import(
            &control,
            remote,
            Some(token),
            |rjetty: *mut urma_rjetty_t, token| {
                // SAFETY: the notifier is live, and `import` lends the rest.
                import.pointer(|f| unsafe { f(raw, rjetty, token, user_ctx, timeout) })
            },
        )?;
        self.objects
            .write()
            .update(target.handle, |object| object.pending_on = Some(notifier));
        Ok(target)
    }

    fn unimport_jetty_async(&self, target: TargetHandle) -> Result<()> {
        self.remove(
            target,
            Departure::Delete,
            function!(self.library, urma_unimport_jetty_async),
        )
    }

    fn bind_jetty_async(
        &self,
        notifier: NotifierHandle,
        jetty: JettyHandle,
        target: TargetHandle,
        user_ctx: u64,
        timeout: Option<Duration>,
    ) -> Result<()> {
        let (control, bind) = (
            self.control()?,
            function!(self.library, urma_bind_jetty_async),
        );
        let (notifier, timeout) = (self.find(&control, notifier)?, timeout_to_c(timeout));
        self.bind(&control, jetty, target, |jetty, target| {
            // SAFETY: the notifier is live, and `bind` lends the rest.
            bind.status(|f| unsafe { f(notifier, jetty, target, user_ctx, timeout) })
        })
    }

    fn unbind_jetty_async(&self, jetty: JettyHandle) -> Result<()> {
        self.unbind(jetty, function!(self.library, urma_unbind_jetty_async))
    }
}
