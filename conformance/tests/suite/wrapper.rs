//! A provider that is soft-urma but for one flaw. It has only the calls that its tests need.

#![allow(unsafe_code)] // Passes unsafe calls on.

use std::collections::{HashMap, VecDeque};
use std::os::fd::RawFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use urma_provider_api::*;

/// The one call that goes wrong, and how.
#[derive(Clone, Copy)]
pub(crate) enum Flaw {
    None,
    /// Changes what the device reports.
    Report(fn(&mut DeviceCap)),
    /// Changes a registration behind its caller's back.
    Register(fn(&mut SegCfg)),
    Jfr(fn(&mut JfrCfg)),
    Jetty(fn(&mut JettyCfg)),
    /// Changes each request to a jetty.
    Request(fn(&mut SendWr<'_>)),
    /// Changes each list of requests to a jetty.
    List(fn(&mut [SendWr<'_>])),
    /// Posts these requests to a jetty twice, the first time unsignalled.
    Repeat(fn(&Op<'_>) -> bool),
    /// Changes the first local SGE of each WRITE, given the registered segments.
    Source(fn(&mut Sge, &mut WrFlags, &[SegInfo])),
    /// Changes the refusal of a post to a jetty.
    Refusal(fn(ListError) -> ListError),
    /// Changes each record.
    Record(fn(&mut Cr)),
    /// Passes each record on as it likes. It may keep one back for later.
    Records(fn(Cr, &mut Option<Cr>, &mut VecDeque<Cr>)),
    /// Changes how many requests `flush_jetty` returned.
    Flushed(fn(usize) -> usize),
    Unregister(fn(&dyn Ops, SegHandle) -> Result<()>),
    DeleteJetty(fn(&dyn Ops, JettyHandle) -> Result<()>),
    Bind(fn(&dyn Ops, JettyHandle, TargetHandle) -> Result<()>),
    Rearm(fn(&dyn Ops, JfcHandle, bool) -> Result<()>),
    /// Follows each acknowledgement of a completion event.
    Acknowledged(fn(&dyn Ops, JfcHandle) -> Result<()>),
    ModifyJfr(fn(&dyn Ops, JfrHandle, &JfrAttr) -> Result<()>),
}

pub(crate) fn flawed(flaw: Flaw) -> Arc<dyn Provider> {
    Arc::new(Flawed {
        inner: crate::soft(&[]),
        flaw,
    })
}

struct Flawed {
    inner: Arc<dyn Provider>,
    flaw: Flaw,
}

struct Context {
    inner: Arc<dyn Ops>,
    flaw: Flaw,
    segments: Mutex<Vec<SegInfo>>,
    backlogs: Mutex<HashMap<JfcHandle, Backlog>>,
}

#[derive(Default)]
struct Backlog {
    kept: Option<Cr>,
    ready: VecDeque<Cr>,
}

macro_rules! forward {
    ($($slot:ident($($argument:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        fn $slot(&self, $($argument: $ty),*) -> $result {
            self.inner.$slot($($argument),*)
        }
    )*};
}

/// A slot that a flaw may replace.
macro_rules! replaceable {
    ($flaw:ident, $slot:ident($($argument:ident: $ty:ty),*)) => {
        fn $slot(&self, $($argument: $ty),*) -> Result<()> {
            match self.flaw {
                Flaw::$flaw(instead) => instead(&*self.inner, $($argument),*),
                _ => self.inner.$slot($($argument),*),
            }
        }
    };
}

impl Provider for Flawed {
    forward! {
        name() -> &str;
        init(attr: &InitAttr) -> Result<()>;
        uninit() -> Result<()>;
        devices() -> Result<Vec<Device>>;
        delete_context(context: &dyn Ops) -> Result<()>;
    }

    fn query_device(&self, device: &Device) -> Result<DeviceAttr> {
        let mut attr = self.inner.query_device(device)?;
        if let Flaw::Report(change) = self.flaw {
            change(&mut attr.cap);
        }
        Ok(attr)
    }

    fn create_context(&self, device: &Device, eid_index: u32) -> Result<Arc<dyn Ops>> {
        Ok(Arc::new(Context {
            inner: self.inner.create_context(device, eid_index)?,
            flaw: self.flaw,
            segments: Mutex::default(),
            backlogs: Mutex::default(),
        }))
    }
}

impl ContextOps for Context {
    forward! { info() -> ContextInfo; }
}

impl TpOps for Context {}

impl JfcOps for Context {
    forward! {
        create_jfc(cfg: &JfcCfg) -> Result<JfcInfo>;
        delete_jfc(jfc: JfcHandle) -> Result<()>;
    }
}

impl JfsOps for Context {
    forward! {
        create_jfs(cfg: &JfsCfg) -> Result<JfsInfo>;
        delete_jfs(jfs: JfsHandle) -> Result<()>;
    }
}

impl JfrOps for Context {
    forward! {
        delete_jfr(jfr: JfrHandle) -> Result<()>;
        import_jfr(remote: &RJetty, token: Option<Token>) -> Result<TargetInfo>;
        unimport_jfr(target: TargetHandle) -> Result<()>;
    }
    replaceable!(ModifyJfr, modify_jfr(jfr: JfrHandle, attr: &JfrAttr));

    fn create_jfr(&self, cfg: &JfrCfg) -> Result<JfrInfo> {
        let mut cfg = *cfg;
        if let Flaw::Jfr(change) = self.flaw {
            change(&mut cfg);
        }
        self.inner.create_jfr(&cfg)
    }
}

impl JettyOps for Context {
    forward! {
        import_jetty(remote: &RJetty, token: Option<Token>) -> Result<TargetInfo>;
        unimport_jetty(target: TargetHandle) -> Result<()>;
        modify_jetty(jetty: JettyHandle, attr: &JettyAttr) -> Result<()>;
        query_jetty(jetty: JettyHandle) -> Result<(JettyCfg, JettyAttr)>;
        unbind_jetty(jetty: JettyHandle) -> Result<()>;
        create_jetty_grp(cfg: &JettyGrpCfg) -> Result<JettyGrpInfo>;
        delete_jetty_grp(group: JettyGrpHandle) -> Result<()>;
    }
    replaceable!(DeleteJetty, delete_jetty(jetty: JettyHandle));
    replaceable!(Bind, bind_jetty(jetty: JettyHandle, target: TargetHandle));

    fn create_jetty(&self, cfg: &JettyCfg) -> Result<JettyInfo> {
        let mut cfg = *cfg;
        if let Flaw::Jetty(change) = self.flaw {
            change(&mut cfg);
        }
        self.inner.create_jetty(&cfg)
    }

    fn flush_jetty(&self, jetty: JettyHandle, crs: &mut [Cr]) -> Result<usize> {
        let count = self.inner.flush_jetty(jetty, crs)?;
        Ok(match self.flaw {
            Flaw::Flushed(change) => change(count),
            _ => count,
        })
    }
}

impl SegmentOps for Context {
    forward! {
        import_seg(seg: &Seg, token: Option<Token>, cfg: &ImportSegCfg) -> Result<TargetSegInfo>;
        unimport_seg(seg: TargetSegHandle) -> Result<()>;
    }
    replaceable!(Unregister, unregister_seg(seg: SegHandle));

    unsafe fn register_seg(&self, asked: &SegCfg) -> Result<SegInfo> {
        let mut cfg = *asked;
        if let Flaw::Register(change) = self.flaw {
            change(&mut cfg);
        }
        // SAFETY: the caller's promise. A flaw widens the range only into the suite's guard pages.
        let mut info = unsafe { self.inner.register_seg(&cfg) }?;
        (info.seg.va, info.seg.len) = (asked.va, asked.len);
        self.segments.lock().unwrap().push(info);
        Ok(info)
    }
}

impl EventOps for Context {
    forward! {
        create_jfce() -> Result<JfceInfo>;
        delete_jfce(jfce: JfceHandle) -> Result<()>;
        wait_jfc(jfce: JfceHandle, jfcs: &mut [JfcHandle], timeout: Option<Duration>) -> Result<usize>;
        async_fd() -> Result<RawFd>;
        get_async_event() -> Result<AsyncEvent>;
        ack_async_event(event: &AsyncEvent) -> Result<()>;
    }
    replaceable!(Rearm, rearm_jfc(jfc: JfcHandle, solicited_only: bool));

    fn ack_jfc(&self, events: &[(JfcHandle, u32)]) -> Result<()> {
        self.inner.ack_jfc(events)?;
        match self.flaw {
            Flaw::Acknowledged(then) => then(&*self.inner, events[0].0),
            _ => Ok(()),
        }
    }
}

impl DataPathOps for Context {
    unsafe fn post_jfs_wr(&self, jfs: JfsHandle, wrs: &[SendWr<'_>]) -> Result<(), ListError> {
        // SAFETY: the caller's promise.
        unsafe { self.inner.post_jfs_wr(jfs, wrs) }
    }

    unsafe fn post_jfr_wr(&self, jfr: JfrHandle, wrs: &[RecvWr<'_>]) -> Result<(), ListError> {
        // SAFETY: the caller's promise.
        unsafe { self.inner.post_jfr_wr(jfr, wrs) }
    }

    unsafe fn post_jetty_recv_wr(
        &self,
        jetty: JettyHandle,
        wrs: &[RecvWr<'_>],
    ) -> Result<(), ListError> {
        // SAFETY: the caller's promise.
        unsafe { self.inner.post_jetty_recv_wr(jetty, wrs) }
    }

    unsafe fn post_jetty_send_wr(
        &self,
        jetty: JettyHandle,
        wrs: &[SendWr<'_>],
    ) -> Result<(), ListError> {
        let mut sources: Vec<_> = wrs.iter().map(|wr| wr.op.local().to_vec()).collect();
        let mut list = Vec::new();
        for (mut wr, source) in wrs.iter().copied().zip(&mut sources) {
            match (self.flaw, &mut wr.op) {
                (Flaw::Request(change), _) => change(&mut wr),
                (Flaw::Repeat(chosen), op) if chosen(op) => {
                    let mut first = wr;
                    first.flags -= WrFlags::SIGNALLED;
                    list.push(first);
                }
                (Flaw::Source(change), Op::Write { src, .. }) => {
                    change(
                        &mut source[0],
                        &mut wr.flags,
                        &self.segments.lock().unwrap(),
                    );
                    *src = source;
                }
                _ => {}
            }
            list.push(wr);
        }
        if let Flaw::List(change) = self.flaw {
            change(&mut list);
        }
        // SAFETY: the caller's promise. The suite's memory outlives its contexts, and no flaw
        // leaves it.
        let posted = unsafe { self.inner.post_jetty_send_wr(jetty, &list) };
        match self.flaw {
            Flaw::Refusal(change) => posted.map_err(change),
            _ => posted,
        }
    }

    fn poll_jfc(&self, jfc: JfcHandle, crs: &mut [Cr]) -> Result<usize> {
        let mut backlogs = self.backlogs.lock().unwrap();
        let Backlog { kept, ready } = backlogs.entry(jfc).or_default();
        let count = self.inner.poll_jfc(jfc, crs)?;
        for cr in &mut crs[..count] {
            if let Flaw::Record(change) = self.flaw {
                change(cr);
            }
            match self.flaw {
                Flaw::Records(pass) => pass(*cr, kept, ready),
                _ => ready.push_back(*cr),
            }
        }
        let count = ready.len().min(crs.len());
        crs.iter_mut()
            .zip(ready.drain(..count))
            .for_each(|(slot, cr)| *slot = cr);
        Ok(count)
    }
}
