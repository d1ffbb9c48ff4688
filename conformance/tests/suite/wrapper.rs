//! A provider that is soft-urma but for one flaw.

#![allow(unsafe_code)] // Passes unsafe calls on.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use urma_provider_api::wrap::{WrapOps, WrapProvider, Wrapped};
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
    with_flaw(crate::soft(&[]), flaw)
}

pub(crate) fn with_flaw(inner: Arc<dyn Provider>, flaw: Flaw) -> Arc<dyn Provider> {
    Arc::new(Wrapped(Flawed { inner, flaw }))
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

impl WrapProvider for Flawed {
    fn inner(&self) -> &dyn Provider {
        &*self.inner
    }

    fn query_device(&self, device: &Device) -> Result<DeviceAttr> {
        let mut attr = self.inner.query_device(device)?;
        if let Flaw::Report(change) = self.flaw {
            change(&mut attr.cap);
        }
        Ok(attr)
    }

    fn create_context(&self, device: &Device, eid_index: u32) -> Result<Arc<dyn Ops>> {
        Ok(Arc::new(Wrapped(Context {
            inner: self.inner.create_context(device, eid_index)?,
            flaw: self.flaw,
            segments: Mutex::default(),
            backlogs: Mutex::default(),
        })))
    }
}

impl WrapOps for Context {
    fn inner(&self) -> &dyn Ops {
        &*self.inner
    }

    replaceable!(ModifyJfr, modify_jfr(jfr: JfrHandle, attr: &JfrAttr));

    fn create_jfr(&self, cfg: &JfrCfg) -> Result<JfrInfo> {
        let mut cfg = *cfg;
        if let Flaw::Jfr(change) = self.flaw {
            change(&mut cfg);
        }
        self.inner.create_jfr(&cfg)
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

    replaceable!(Rearm, rearm_jfc(jfc: JfcHandle, solicited_only: bool));

    fn ack_jfc(&self, events: &[(JfcHandle, u32)]) -> Result<()> {
        self.inner.ack_jfc(events)?;
        match self.flaw {
            Flaw::Acknowledged(then) => then(&*self.inner, events[0].0),
            _ => Ok(()),
        }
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

/// Refuses `create_jfc` and `delete_jfs_batch`, and writes down what its hooks see.
struct Hooked {
    inner: Arc<dyn Ops>,
    seen: Mutex<Vec<(&'static str, Option<Status>)>>,
}

impl WrapOps for Hooked {
    fn inner(&self) -> &dyn Ops {
        &*self.inner
    }

    fn before(&self, call: &'static str) -> Result<()> {
        match call {
            "create_jfc" | "delete_jfs_batch" => Err(Error::new(Status::ENOMEM, "refused")),
            _ => Ok(()),
        }
    }

    fn after(&self, call: &'static str, error: Option<&Error>) {
        assert!(wrap::CONTROL_CALLS.contains(&call));
        let status = error.map(Error::status);
        self.seen.lock().unwrap().push((call, status));
    }
}

pub(crate) fn hooks_surround_control_calls_only() {
    let provider = crate::soft(&[]);
    provider.init(&InitAttr::default()).unwrap();
    let device = provider.devices().unwrap().remove(0);
    let context = Wrapped(Hooked {
        inner: provider.create_context(&device, 0).unwrap(),
        seen: Mutex::default(),
    });
    context.create_jfc(&JfcCfg::new(1)).unwrap_err();
    assert_eq!(context.delete_jfs_batch(&[]).unwrap_err().index, 0);
    context.poll_jfc(JfcHandle::default(), &mut []).unwrap_err();
    let jfce = context.create_jfce().unwrap().handle;
    context.delete_jfce(jfce).unwrap();
    context.delete_jfce(jfce).unwrap_err();
    let expected = [
        ("create_jfc", Some(Status::ENOMEM)),
        ("delete_jfs_batch", Some(Status::ENOMEM)),
        ("create_jfce", None),
        ("delete_jfce", None),
        ("delete_jfce", Some(Status::EINVAL)),
    ];
    assert_eq!(*context.0.seen.lock().unwrap(), expected);
    // The refused call never ran, so the context owns nothing.
    provider.delete_context(&context).unwrap();
}
