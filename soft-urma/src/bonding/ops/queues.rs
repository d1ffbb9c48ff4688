//! The life of JFCs, JFSs, JFRs and jetties.

use urma_provider_api::{
    AdviseCallback, Cr, Error, JettyAttr, JettyCfg, JettyHandle, JettyInfo, JettyOps, JfcAttr,
    JfcCfg, JfcHandle, JfcInfo, JfcOps, JfrAttr, JfrCfg, JfrHandle, JfrInfo, JfrOps, JfsAttr,
    JfsCfg, JfsHandle, JfsInfo, JfsOps, QueueHandle, RJetty, Result, Status, TargetHandle,
    TargetInfo, TargetType, Token,
};

use crate::bonding::bond::{Bond, State};
use crate::bonding::completions::{RECORDS_PER_MEMBER, gather};
use crate::bonding::create;
use crate::bonding::mode::Level;
use crate::bonding::spread::Spread;

impl Bond {
    /// A member waits for its events to be acknowledged, so the lock is not held meanwhile.
    fn delete<T: Copy>(
        &self,
        name: &str,
        parts: impl FnOnce(&mut State) -> Result<Spread<T>>,
        forget: impl FnOnce(&mut State) -> Result<()>,
    ) -> Result<()> {
        let deleted = self.with(parts).and_then(|parts| parts.delete());
        self.call(name, |state| deleted.and_then(|()| forget(state)))
    }

    fn delete_send_queue(&self, name: &str, queue: QueueHandle) -> Result<()> {
        let parts = |state: &mut State| Ok(state.queues.send_queue(queue)?.members().clone());
        self.delete(name, parts, |state| {
            state
                .shared
                .stranded
                .retain(|(_, cr)| cr.queue != Some(queue));
            state.queues.remove(queue)
        })
    }

    fn advise_queue(&self, name: &str, queue: QueueHandle, target: TargetHandle) -> Result<()> {
        let mode = self.with(|state| Ok(state.queues.send_queue(queue)?.mode()));
        self.advise(name, mode, target)
    }
}

impl JfcOps for Bond {
    fn create_jfc(&self, cfg: &JfcCfg) -> Result<JfcInfo> {
        self.call("create_jfc", |state| {
            let mut jfc = state
                .completions
                .create_jfc(cfg, &state.lanes.select(&cfg.ports)?)?;
            jfc.id.eid = self.info.eid;
            Ok(jfc)
        })
    }

    fn modify_jfc(&self, jfc: JfcHandle, attr: &JfcAttr) -> Result<()> {
        self.call("modify_jfc", |state| {
            state
                .completions
                .members(jfc)?
                .each(|ops, jfc| ops.modify_jfc(jfc.handle, attr))
        })
    }

    fn delete_jfc(&self, jfc: JfcHandle) -> Result<()> {
        let parts = |state: &mut State| {
            state.queues.check_jfc_unused(jfc)?;
            state.completions.members(jfc).cloned()
        };
        self.delete("delete_jfc", parts, |state| {
            state.completions.remove_jfc(jfc)
        })
    }
}

impl JfsOps for Bond {
    fn create_jfs(&self, cfg: &JfsCfg) -> Result<JfsInfo> {
        self.call("create_jfs", |state| {
            create::jfs(state, &self.directory, cfg)
        })
    }

    fn modify_jfs(&self, jfs: JfsHandle, attr: &JfsAttr) -> Result<()> {
        self.call("modify_jfs", |state| {
            state
                .queues
                .send_queue_mut(QueueHandle::Jfs(jfs))?
                .modify(attr.state)
        })
    }

    fn delete_jfs(&self, jfs: JfsHandle) -> Result<()> {
        self.delete_send_queue("delete_jfs", QueueHandle::Jfs(jfs))
    }
}

impl JfrOps for Bond {
    fn create_jfr(&self, cfg: &JfrCfg) -> Result<JfrInfo> {
        self.call("create_jfr", |state| {
            create::jfr(state, &self.directory, cfg)
        })
    }

    fn modify_jfr(&self, jfr: JfrHandle, attr: &JfrAttr) -> Result<()> {
        self.call("modify_jfr", |state| state.queues.jfr(jfr)?.modify(attr))
    }

    fn query_jfr(&self, jfr: JfrHandle) -> Result<(JfrCfg, JfrAttr)> {
        self.call("query_jfr", |state| {
            let queue = state.queues.jfr(jfr)?;
            // Upstream asks only the primary EIDs, and passes on no threshold (BOND-6).
            let is_asked = state.shared.settings.level == Level::Iodie;
            let told = queue.query()?.state.filter(|_| is_asked);
            Ok((queue.cfg(), JfrAttr::new(told, None)))
        })
    }

    fn delete_jfr(&self, jfr: JfrHandle) -> Result<()> {
        let parts = |state: &mut State| {
            state.queues.check_jfr_unused(jfr)?;
            Ok(state.queues.jfr(jfr)?.members().clone())
        };
        self.delete("delete_jfr", parts, |state| {
            state.queues.remove(QueueHandle::Jfr(jfr))
        })
    }

    fn import_jfr(&self, remote: &RJetty, token: Option<Token>) -> Result<TargetInfo> {
        let mut remote = *remote;
        remote.target_type = TargetType::Jfr;
        self.import_queue("import_jfr", remote, token)
    }

    fn unimport_jfr(&self, target: TargetHandle) -> Result<()> {
        self.unimport_queue("unimport_jfr", target)
    }

    fn advise_jfr(&self, jfs: JfsHandle, target: TargetHandle) -> Result<()> {
        self.advise_queue("advise_jfr", QueueHandle::Jfs(jfs), target)
    }

    fn unadvise_jfr(&self, jfs: JfsHandle, target: TargetHandle) -> Result<()> {
        self.advise_queue("unadvise_jfr", QueueHandle::Jfs(jfs), target)
    }

    fn advise_jfr_async(
        &self,
        jfs: JfsHandle,
        target: TargetHandle,
        _: AdviseCallback,
    ) -> Result<()> {
        self.advise_queue("advise_jfr_async", QueueHandle::Jfs(jfs), target)
    }
}

impl JettyOps for Bond {
    fn create_jetty(&self, cfg: &JettyCfg) -> Result<JettyInfo> {
        self.call("create_jetty", |state| {
            create::jetty(state, &self.directory, cfg)
        })
    }

    fn modify_jetty(&self, jetty: JettyHandle, attr: &JettyAttr) -> Result<()> {
        self.call("modify_jetty", |state| {
            state.queues.jetty(jetty)?.send.modify(attr.state)
        })
    }

    fn flush_jetty(&self, jetty: JettyHandle, crs: &mut [Cr]) -> Result<usize> {
        self.call("flush_jetty", |state| {
            let queue = &mut state.queues.jetty(jetty)?.send;
            queue.check_flush_count(crs.len())?;
            let mut count = 0;
            for (lane, part) in queue.members().clone().iter() {
                let QueueHandle::Jetty(part) = part else {
                    continue;
                };
                let end = crs.len().min(count + RECORDS_PER_MEMBER);
                let take = |room: &mut [Cr]| lane.ops.flush_jetty(part, room);
                let convert = |cr| queue.complete(lane.index(), cr, &mut state.shared);
                count += gather(&mut crs[count..end], take, convert)?;
            }
            Ok(count)
        })
    }

    fn delete_jetty(&self, jetty: JettyHandle) -> Result<()> {
        self.call("delete_jetty", |state| {
            match state.queues.jetty(jetty)?.is_bound() {
                true => Err(Error::new(
                    Status::ENOPERM,
                    "the jetty is bound; unbind it first [DEL-2]",
                )),
                false => Ok(()),
            }
        })?;
        self.delete_send_queue("delete_jetty", QueueHandle::Jetty(jetty))
    }

    fn import_jetty(&self, remote: &RJetty, token: Option<Token>) -> Result<TargetInfo> {
        if remote.target_type == TargetType::Jfr {
            let error = Error::invalid("the type is JFR; import_jetty takes a jetty [IMP-10]");
            return self.logged("import_jetty", Err(error));
        }
        self.import_queue("import_jetty", *remote, token)
    }

    fn unimport_jetty(&self, target: TargetHandle) -> Result<()> {
        self.unimport_queue("unimport_jetty", target)
    }

    fn advise_jetty(&self, jetty: JettyHandle, target: TargetHandle) -> Result<()> {
        self.advise_queue("advise_jetty", QueueHandle::Jetty(jetty), target)
    }

    fn unadvise_jetty(&self, jetty: JettyHandle, target: TargetHandle) -> Result<()> {
        self.advise_queue("unadvise_jetty", QueueHandle::Jetty(jetty), target)
    }

    fn bind_jetty(&self, jetty: JettyHandle, target: TargetHandle) -> Result<()> {
        self.call("bind_jetty", |state| {
            state.queues.jetty(jetty)?.bind(state.targets.get(target)?)
        })
    }

    fn unbind_jetty(&self, jetty: JettyHandle) -> Result<()> {
        self.call("unbind_jetty", |state| state.queues.jetty(jetty)?.unbind())
    }
}
