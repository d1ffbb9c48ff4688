//! A primary EID does only CTP (BOND-1). No source shows how RTP fails there, so here it works.

use std::sync::Arc;

use urma_provider_api::wrap::{WrapOps, Wrapped};
use urma_provider_api::{ActiveTpCfg, Ops, RJetty, Result, TargetInfo, Token, TpType};

use crate::check::{Journal, Kind};

/// Makes a context on a primary EID name each import on RTP.
pub(crate) fn as_primary(context: Arc<dyn Ops>, journal: Journal) -> Arc<dyn Ops> {
    Arc::new(Wrapped(Primary { context, journal }))
}

struct Primary {
    context: Arc<dyn Ops>,
    journal: Journal,
}

impl Primary {
    fn judged(&self, imported: Result<TargetInfo>) -> Result<TargetInfo> {
        if let Ok(TargetInfo { remote, .. }) = &imported
            && remote.tp_type == TpType::Rtp
        {
            let (id, eid) = (remote.id, self.context.info().eid);
            self.journal.report(
                Kind::RtpOnPrimaryEid,
                format_args!("queue {id} is imported on RTP by the primary EID {eid}"),
            );
        }
        imported
    }
}

impl WrapOps for Primary {
    fn inner(&self) -> &dyn Ops {
        &*self.context
    }

    fn import_jetty(&self, remote: &RJetty, token: Option<Token>) -> Result<TargetInfo> {
        self.judged(self.context.import_jetty(remote, token))
    }

    fn import_jfr(&self, remote: &RJetty, token: Option<Token>) -> Result<TargetInfo> {
        self.judged(self.context.import_jfr(remote, token))
    }

    fn import_jetty_ex(
        &self,
        remote: &RJetty,
        token: Token,
        tp: &ActiveTpCfg,
    ) -> Result<TargetInfo> {
        self.judged(self.context.import_jetty_ex(remote, token, tp))
    }

    fn import_jfr_ex(&self, remote: &RJetty, token: Token, tp: &ActiveTpCfg) -> Result<TargetInfo> {
        self.judged(self.context.import_jfr_ex(remote, token, tp))
    }
}
