//! The calls of `Ops` that cross a link as they are, because they name no memory or descriptor.
//!
//! Those that are neither here nor in `context` are not offered: `user_ctl`, which takes addresses,
//! and others that no case makes on a second context.

use std::time::Duration;

use urma_provider_api::*;

use crate::codec::{Decoded, Decoder, Encoder, Take};

/// Gives `$then` the plain calls of one trait.
macro_rules! plain_calls {
    (ContextOps, $then:ident) => {
        $then! {
            get_eid_by_ip(addr: &NetAddr) -> Result<Eid>;
            get_ip_by_eid(eid: Eid) -> Result<NetAddr>;
            get_smac() -> Result<[u8; 6]>;
        }
    };
    (JfcOps, $then:ident) => {
        $then! {
            create_jfc(cfg: &JfcCfg) -> Result<JfcInfo>;
            delete_jfc(jfc: JfcHandle) -> Result<()>;
            delete_jfc_batch(jfcs: &[JfcHandle]) -> Result<(), ListError>;
            modify_jfc(jfc: JfcHandle, attr: &JfcAttr) -> Result<()>;
            alloc_jfc(cfg: &JfcCfg) -> Result<JfcHandle>;
            set_jfc_opt(jfc: JfcHandle, opt: Opt, value: OptValue) -> Result<()>;
            active_jfc(jfc: JfcHandle) -> Result<JfcInfo>;
            get_jfc_opt(jfc: JfcHandle, opt: Opt) -> Result<OptValue>;
            deactive_jfc(jfc: JfcHandle) -> Result<()>;
            free_jfc(jfc: JfcHandle) -> Result<()>;
        }
    };
    (JfsOps, $then:ident) => {
        $then! {
            create_jfs(cfg: &JfsCfg) -> Result<JfsInfo>;
            delete_jfs(jfs: JfsHandle) -> Result<()>;
            delete_jfs_batch(jfss: &[JfsHandle]) -> Result<(), ListError>;
            modify_jfs(jfs: JfsHandle, attr: &JfsAttr) -> Result<()>;
            query_jfs(jfs: JfsHandle) -> Result<(JfsCfg, JfsAttr)>;
            alloc_jfs(cfg: &JfsCfg) -> Result<JfsHandle>;
            set_jfs_opt(jfs: JfsHandle, opt: Opt, value: OptValue) -> Result<()>;
            active_jfs(jfs: JfsHandle) -> Result<JfsInfo>;
            get_jfs_opt(jfs: JfsHandle, opt: Opt) -> Result<OptValue>;
            deactive_jfs(jfs: JfsHandle) -> Result<()>;
            free_jfs(jfs: JfsHandle) -> Result<()>;
        }
    };
    (JfrOps, $then:ident) => {
        $then! {
            create_jfr(cfg: &JfrCfg) -> Result<JfrInfo>;
            delete_jfr(jfr: JfrHandle) -> Result<()>;
            import_jfr(remote: &RJetty, token: Option<Token>) -> Result<TargetInfo>;
            unimport_jfr(target: TargetHandle) -> Result<()>;
            delete_jfr_batch(jfrs: &[JfrHandle]) -> Result<(), ListError>;
            modify_jfr(jfr: JfrHandle, attr: &JfrAttr) -> Result<()>;
            query_jfr(jfr: JfrHandle) -> Result<(JfrCfg, JfrAttr)>;
            advise_jfr(jfs: JfsHandle, target: TargetHandle) -> Result<()>;
            unadvise_jfr(jfs: JfsHandle, target: TargetHandle) -> Result<()>;
            alloc_jfr(cfg: &JfrCfg) -> Result<JfrHandle>;
            set_jfr_opt(jfr: JfrHandle, opt: Opt, value: OptValue) -> Result<()>;
            active_jfr(jfr: JfrHandle) -> Result<JfrInfo>;
            get_jfr_opt(jfr: JfrHandle, opt: Opt) -> Result<OptValue>;
            deactive_jfr(jfr: JfrHandle) -> Result<()>;
            free_jfr(jfr: JfrHandle) -> Result<()>;
        }
    };
    (JettyOps, $then:ident) => {
        $then! {
            create_jetty(cfg: &JettyCfg) -> Result<JettyInfo>;
            delete_jetty(jetty: JettyHandle) -> Result<()>;
            import_jetty(remote: &RJetty, token: Option<Token>) -> Result<TargetInfo>;
            unimport_jetty(target: TargetHandle) -> Result<()>;
            delete_jetty_batch(jetties: &[JettyHandle]) -> Result<(), ListError>;
            modify_jetty(jetty: JettyHandle, attr: &JettyAttr) -> Result<()>;
            query_jetty(jetty: JettyHandle) -> Result<(JettyCfg, JettyAttr)>;
            advise_jetty(jetty: JettyHandle, target: TargetHandle) -> Result<()>;
            unadvise_jetty(jetty: JettyHandle, target: TargetHandle) -> Result<()>;
            bind_jetty(jetty: JettyHandle, target: TargetHandle) -> Result<()>;
            unbind_jetty(jetty: JettyHandle) -> Result<()>;
            alloc_jetty(cfg: &JettyCfg) -> Result<JettyHandle>;
            set_jetty_opt(jetty: JettyHandle, opt: Opt, value: OptValue) -> Result<()>;
            active_jetty(jetty: JettyHandle) -> Result<JettyInfo>;
            get_jetty_opt(jetty: JettyHandle, opt: Opt) -> Result<OptValue>;
            deactive_jetty(jetty: JettyHandle) -> Result<()>;
            free_jetty(jetty: JettyHandle) -> Result<()>;
            create_jetty_grp(cfg: &JettyGrpCfg) -> Result<JettyGrpInfo>;
            delete_jetty_grp(group: JettyGrpHandle) -> Result<()>;
            import_jetty_async(
                notifier: NotifierHandle,
                remote: &RJetty,
                token: Token,
                user_ctx: u64,
                timeout: Option<Duration>
            ) -> Result<TargetInfo>;
            unimport_jetty_async(target: TargetHandle) -> Result<()>;
            bind_jetty_async(
                notifier: NotifierHandle,
                jetty: JettyHandle,
                target: TargetHandle,
                user_ctx: u64,
                timeout: Option<Duration>
            ) -> Result<()>;
            unbind_jetty_async(jetty: JettyHandle) -> Result<()>;
        }
    };
    (SegmentOps, $then:ident) => {
        $then! {
            unregister_seg(seg: SegHandle) -> Result<()>;
            import_seg(seg: &Seg, token: Option<Token>, cfg: &ImportSegCfg) -> Result<TargetSegInfo>;
            unimport_seg(seg: TargetSegHandle) -> Result<()>;
            alloc_token_id() -> Result<TokenIdInfo>;
            alloc_token_id_ex(flags: TokenIdFlags) -> Result<TokenIdInfo>;
            free_token_id(token_id: TokenIdHandle) -> Result<()>;
        }
    };
    (TpOps, $then:ident) => {
        $then! {
            get_tpn(jetty: JettyHandle) -> Result<u32>;
            modify_tp(tpn: u32, cfg: &TpCfg, attr: &TpAttr) -> Result<()>;
            import_jetty_ex(remote: &RJetty, token: Token, tp: &ActiveTpCfg) -> Result<TargetInfo>;
            import_jfr_ex(remote: &RJetty, token: Token, tp: &ActiveTpCfg) -> Result<TargetInfo>;
            bind_jetty_ex(jetty: JettyHandle, target: TargetHandle, tp: &ActiveTpCfg) -> Result<()>;
        }
    };
    (EventOps, $then:ident) => {
        $then! {
            delete_jfce(jfce: JfceHandle) -> Result<()>;
            rearm_jfc(jfc: JfcHandle, solicited_only: bool) -> Result<()>;
            ack_jfc(events: &[(JfcHandle, u32)]) -> Result<()>;
            get_async_event() -> Result<AsyncEvent>;
            ack_async_event(event: &AsyncEvent) -> Result<()>;
            delete_notifier(notifier: NotifierHandle) -> Result<()>;
            ack_notify(notifies: &[Notify]) -> Result<()>;
        }
    };
}
pub(super) use plain_calls;

/// The type of an argument, and the value that the host holds for it during the call.
trait Argument<'a> {
    type Held: Take;

    fn pass(held: &'a Self::Held) -> Self;
}

impl<'a, T: ToOwned<Owned: Take> + ?Sized> Argument<'a> for &'a T {
    type Held = T::Owned;

    fn pass(held: &'a T::Owned) -> Self {
        std::borrow::Borrow::borrow(held)
    }
}

macro_rules! by_value {
    ($($ty:ty)*) => {$(
        impl Argument<'_> for $ty {
            type Held = Self;

            fn pass(held: &Self) -> Self {
                *held
            }
        }
    )*};
}

by_value! {
    JfcHandle JfceHandle JfsHandle JfrHandle JettyHandle JettyGrpHandle TargetHandle SegHandle
    TargetSegHandle TokenIdHandle NotifierHandle bool u32 u64 Eid Opt OptValue Token TokenIdFlags
    Option<Token> Option<Duration>
}

/// Makes the plain call with this name. False if there is none.
pub(super) fn serve(
    name: &str,
    ops: &dyn Ops,
    request: &mut Decoder<'_>,
    answer: &mut Encoder,
) -> Decoded<bool> {
    macro_rules! served {
        ($($call:ident($($argument:ident: $ty:ty),*) -> $result:ty;)*) => {$(
            if name == stringify!($call) {
                $(let $argument: <$ty as Argument>::Held = request.take()?;)*
                answer.put(&ops.$call($(<$ty as Argument>::pass(&$argument)),*));
                return Ok(true);
            }
        )*};
    }
    plain_calls!(ContextOps, served);
    plain_calls!(JfcOps, served);
    plain_calls!(JfsOps, served);
    plain_calls!(JfrOps, served);
    plain_calls!(JettyOps, served);
    plain_calls!(SegmentOps, served);
    plain_calls!(TpOps, served);
    plain_calls!(EventOps, served);
    Ok(false)
}
