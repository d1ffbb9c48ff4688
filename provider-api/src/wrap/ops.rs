#![allow(unsafe_code)] // Passes unsafe calls on, with their callers' promises.

use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use super::{CallError, Wrapped};
use crate::*;

/// Makes a call, between the hooks if it is a control call.
macro_rules! hooked {
    (direct, $wrapper:expr, $name:ident, $call:expr) => {
        $call
    };
    (control, $wrapper:expr, $name:ident, $call:expr) => {{
        let result = match $wrapper.before(stringify!($name)) {
            Ok(()) => $call,
            Err(error) => Err(CallError::refused(error)),
        };
        let error = result.as_ref().err().map(CallError::cause);
        $wrapper.after(stringify!($name), error);
        result
    }};
}

/// Picks the names of the control calls out of all calls.
macro_rules! control_names {
    ([$($name:ident)*]) => {
        &[$(stringify!($name)),*]
    };
    ([$($name:ident)*] control $call:ident $($rest:tt)*) => {
        control_names!([$($name)* $call] $($rest)*)
    };
    ([$($name:ident)*] direct $call:ident $($rest:tt)*) => {
        control_names!([$($name)*] $($rest)*)
    };
}

macro_rules! calls {
    ($($topic:ident {$(
        $kind:ident $call:ident($($argument:ident: $ty:ty),*) -> $result:ty $(, $unsafety:tt)?;
    )*})*) => {
        /// The names that [`WrapOps::before`] and [`WrapOps::after`] can be given: every call of
        /// [`Ops`] but the posts, `poll_jfc`, `info`, `counters` and `now`.
        pub const CONTROL_CALLS: &[&str] = control_names!([] $($($kind $call)*)*);

        /// A context that leaves to [`inner`](Self::inner) each call that it does not override.
        ///
        /// An unsafe call asks the same of its caller as the one that it stands for.
        #[allow(clippy::missing_safety_doc)]
        pub trait WrapOps: Send + Sync {
            /// The context that this one wraps.
            fn inner(&self) -> &dyn Ops;

            /// Runs before each of the [`CONTROL_CALLS`], overridden or not. An error becomes the
            /// call's result, and the call is not made.
            fn before(&self, call: &'static str) -> Result<()> {
                let _ = call;
                Ok(())
            }

            /// Runs after each of the [`CONTROL_CALLS`], with its error if it failed or was refused.
            fn after(&self, call: &'static str, error: Option<&Error>) {
                let _ = (call, error);
            }

            $($(
                #[doc = concat!("[`", stringify!($topic), "::", stringify!($call), "`].")]
                $($unsafety)? fn $call(&self, $($argument: $ty),*) -> $result {
                    // SAFETY: the caller's promise, where the call needs one.
                    $($unsafety)? { self.inner().$call($($argument),*) }
                }
            )*)*
        }

        $(impl<W: WrapOps> $topic for Wrapped<W> {$(
            $($unsafety)? fn $call(&self, $($argument: $ty),*) -> $result {
                // SAFETY: the caller's promise, where the call needs one.
                hooked!($kind, self.0, $call, $($unsafety)? { self.0.$call($($argument),*) })
            }
        )*})*
    };
}

calls! {
    ContextOps {
        direct info() -> ContextInfo;
        direct counters() -> Counters;
        direct now() -> Instant;
        control user_ctl(opcode: u32, input: &[u8], output: &mut [u8]) -> Result<()>, unsafe;
        control get_eid_by_ip(addr: &NetAddr) -> Result<Eid>;
        control get_ip_by_eid(eid: Eid) -> Result<NetAddr>;
        control get_smac() -> Result<[u8; 6]>;
        control get_dmac(addr: &NetAddr) -> Result<[u8; 6]>;
    }
    JfcOps {
        control create_jfc(cfg: &JfcCfg) -> Result<JfcInfo>;
        control delete_jfc(jfc: JfcHandle) -> Result<()>;
        control delete_jfc_batch(jfcs: &[JfcHandle]) -> Result<(), ListError>;
        control modify_jfc(jfc: JfcHandle, attr: &JfcAttr) -> Result<()>;
        control alloc_jfc(cfg: &JfcCfg) -> Result<JfcHandle>;
        control set_jfc_opt(jfc: JfcHandle, opt: Opt, value: OptValue) -> Result<()>;
        control active_jfc(jfc: JfcHandle) -> Result<JfcInfo>;
        control get_jfc_opt(jfc: JfcHandle, opt: Opt) -> Result<OptValue>;
        control deactive_jfc(jfc: JfcHandle) -> Result<()>;
        control free_jfc(jfc: JfcHandle) -> Result<()>;
    }
    JfsOps {
        control create_jfs(cfg: &JfsCfg) -> Result<JfsInfo>;
        control delete_jfs(jfs: JfsHandle) -> Result<()>;
        control delete_jfs_batch(jfss: &[JfsHandle]) -> Result<(), ListError>;
        control modify_jfs(jfs: JfsHandle, attr: &JfsAttr) -> Result<()>;
        control query_jfs(jfs: JfsHandle) -> Result<(JfsCfg, JfsAttr)>;
        control flush_jfs(jfs: JfsHandle, crs: &mut [Cr]) -> Result<usize>;
        control alloc_jfs(cfg: &JfsCfg) -> Result<JfsHandle>;
        control set_jfs_opt(jfs: JfsHandle, opt: Opt, value: OptValue) -> Result<()>;
        control active_jfs(jfs: JfsHandle) -> Result<JfsInfo>;
        control get_jfs_opt(jfs: JfsHandle, opt: Opt) -> Result<OptValue>;
        control deactive_jfs(jfs: JfsHandle) -> Result<()>;
        control free_jfs(jfs: JfsHandle) -> Result<()>;
    }
    JfrOps {
        control create_jfr(cfg: &JfrCfg) -> Result<JfrInfo>;
        control delete_jfr(jfr: JfrHandle) -> Result<()>;
        control import_jfr(remote: &RJetty, token: Option<Token>) -> Result<TargetInfo>;
        control unimport_jfr(target: TargetHandle) -> Result<()>;
        control delete_jfr_batch(jfrs: &[JfrHandle]) -> Result<(), ListError>;
        control modify_jfr(jfr: JfrHandle, attr: &JfrAttr) -> Result<()>;
        control query_jfr(jfr: JfrHandle) -> Result<(JfrCfg, JfrAttr)>;
        control advise_jfr(jfs: JfsHandle, target: TargetHandle) -> Result<()>;
        control unadvise_jfr(jfs: JfsHandle, target: TargetHandle) -> Result<()>;
        control advise_jfr_async(
            jfs: JfsHandle, target: TargetHandle, done: AdviseCallback
        ) -> Result<()>;
        control alloc_jfr(cfg: &JfrCfg) -> Result<JfrHandle>;
        control set_jfr_opt(jfr: JfrHandle, opt: Opt, value: OptValue) -> Result<()>;
        control active_jfr(jfr: JfrHandle) -> Result<JfrInfo>;
        control get_jfr_opt(jfr: JfrHandle, opt: Opt) -> Result<OptValue>;
        control deactive_jfr(jfr: JfrHandle) -> Result<()>;
        control free_jfr(jfr: JfrHandle) -> Result<()>;
    }
    JettyOps {
        control create_jetty(cfg: &JettyCfg) -> Result<JettyInfo>;
        control delete_jetty(jetty: JettyHandle) -> Result<()>;
        control import_jetty(remote: &RJetty, token: Option<Token>) -> Result<TargetInfo>;
        control unimport_jetty(target: TargetHandle) -> Result<()>;
        control delete_jetty_batch(jetties: &[JettyHandle]) -> Result<(), ListError>;
        control modify_jetty(jetty: JettyHandle, attr: &JettyAttr) -> Result<()>;
        control query_jetty(jetty: JettyHandle) -> Result<(JettyCfg, JettyAttr)>;
        control flush_jetty(jetty: JettyHandle, crs: &mut [Cr]) -> Result<usize>;
        control advise_jetty(jetty: JettyHandle, target: TargetHandle) -> Result<()>;
        control unadvise_jetty(jetty: JettyHandle, target: TargetHandle) -> Result<()>;
        control advise_jetty_async(
            jetty: JettyHandle, target: TargetHandle, done: AdviseCallback
        ) -> Result<()>;
        control bind_jetty(jetty: JettyHandle, target: TargetHandle) -> Result<()>;
        control unbind_jetty(jetty: JettyHandle) -> Result<()>;
        control alloc_jetty(cfg: &JettyCfg) -> Result<JettyHandle>;
        control set_jetty_opt(jetty: JettyHandle, opt: Opt, value: OptValue) -> Result<()>;
        control active_jetty(jetty: JettyHandle) -> Result<JettyInfo>;
        control get_jetty_opt(jetty: JettyHandle, opt: Opt) -> Result<OptValue>;
        control deactive_jetty(jetty: JettyHandle) -> Result<()>;
        control free_jetty(jetty: JettyHandle) -> Result<()>;
        control create_jetty_grp(cfg: &JettyGrpCfg) -> Result<JettyGrpInfo>;
        control delete_jetty_grp(group: JettyGrpHandle) -> Result<()>;
        control import_jetty_async(
            notifier: NotifierHandle, remote: &RJetty, token: Token, user_ctx: u64, timeout: Option<Duration>
        ) -> Result<TargetInfo>;
        control unimport_jetty_async(target: TargetHandle) -> Result<()>;
        control bind_jetty_async(
            notifier: NotifierHandle, jetty: JettyHandle, target: TargetHandle, user_ctx: u64, timeout: Option<Duration>
        ) -> Result<()>;
        control unbind_jetty_async(jetty: JettyHandle) -> Result<()>;
    }
    SegmentOps {
        control register_seg(cfg: &SegCfg) -> Result<SegInfo>, unsafe;
        control unregister_seg(seg: SegHandle) -> Result<()>;
        control import_seg(
            seg: &Seg, token: Option<Token>, cfg: &ImportSegCfg
        ) -> Result<TargetSegInfo>;
        control unimport_seg(seg: TargetSegHandle) -> Result<()>;
        control alloc_token_id() -> Result<TokenIdInfo>;
        control alloc_token_id_ex(flags: TokenIdFlags) -> Result<TokenIdInfo>;
        control free_token_id(token_id: TokenIdHandle) -> Result<()>;
    }
    TpOps {
        control get_tpn(jetty: JettyHandle) -> Result<u32>;
        control modify_tp(tpn: u32, cfg: &TpCfg, attr: &TpAttr) -> Result<()>;
        control get_tp_list(query: &TpQuery, capacity: u32) -> Result<Vec<u64>>;
        control set_tp_attr(tp_handle: u64, value: &TpAttrValue) -> Result<()>;
        control get_tp_attr(tp_handle: u64) -> Result<TpAttrValue>;
        control import_jetty_ex(
            remote: &RJetty, token: Token, tp: &ActiveTpCfg
        ) -> Result<TargetInfo>;
        control import_jfr_ex(
            remote: &RJetty, token: Token, tp: &ActiveTpCfg
        ) -> Result<TargetInfo>;
        control bind_jetty_ex(
            jetty: JettyHandle, target: TargetHandle, tp: &ActiveTpCfg
        ) -> Result<()>;
    }
    EventOps {
        control create_jfce() -> Result<JfceInfo>;
        control delete_jfce(jfce: JfceHandle) -> Result<()>;
        control rearm_jfc(jfc: JfcHandle, solicited_only: bool) -> Result<()>;
        control wait_jfc(
            jfce: JfceHandle, jfcs: &mut [JfcHandle], timeout: Option<Duration>
        ) -> Result<usize>;
        control ack_jfc(events: &[(JfcHandle, u32)]) -> Result<()>;
        control async_fd() -> Result<RawFd>;
        control get_async_event() -> Result<AsyncEvent>;
        control wait_async_event(timeout: Option<Duration>) -> Result<Option<AsyncEvent>>;
        control ack_async_event(event: &AsyncEvent) -> Result<()>;
        control create_notifier() -> Result<NotifierInfo>;
        control delete_notifier(notifier: NotifierHandle) -> Result<()>;
        control wait_notify(
            notifier: NotifierHandle, max: usize, timeout: Option<Duration>
        ) -> Result<Vec<Notify>>;
        control ack_notify(notifies: &[Notify]) -> Result<()>;
    }
    DataPathOps {
        direct post_jfs_wr(jfs: JfsHandle, wrs: &[SendWr<'_>]) -> Result<(), ListError>, unsafe;
        direct post_jfr_wr(jfr: JfrHandle, wrs: &[RecvWr<'_>]) -> Result<(), ListError>, unsafe;
        direct post_jetty_send_wr(
            jetty: JettyHandle, wrs: &[SendWr<'_>]
        ) -> Result<(), ListError>, unsafe;
        direct post_jetty_recv_wr(
            jetty: JettyHandle, wrs: &[RecvWr<'_>]
        ) -> Result<(), ListError>, unsafe;
        direct poll_jfc(jfc: JfcHandle, crs: &mut [Cr]) -> Result<usize>;
    }
}
