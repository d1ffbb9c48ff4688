//! A context and memory that are in a host process.

#![allow(unsafe_code)] // Implements unsafe methods; runs no unsafe code.

use std::os::fd::RawFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use urma_provider_api::*;

use super::calls::plain_calls;
use super::lent::{MAX_COPY, place};
use super::link::Link;
use crate::codec::{Decoder, Encoder, MAX_LIST, Put, Take, put_send};
use crate::system::{Layout, lock};

/// The error of any call on a broken link. The bench then fails the case with the link's reason.
fn lost() -> Error {
    Error::new(Status::FAIL, "the peer is gone")
}

pub(crate) struct FarContext {
    link: Arc<Link>,
    number: usize,
    info: ContextInfo,
    mappings: Mutex<Vec<FarPages>>,
}

impl FarContext {
    pub(crate) fn open(link: Arc<Link>) -> Result<Self> {
        let opened = link.call("open", |_| {}, |it| it.take::<Result<_>>());
        let (number, mut info): (usize, ContextInfo) = opened.ok_or_else(lost)??;
        info.tag = ContextTag::unique();
        Ok(Self {
            link,
            number,
            info,
            mappings: Mutex::default(),
        })
    }

    pub(crate) fn link(&self) -> &Link {
        &self.link
    }

    pub(crate) fn close(&self) -> Result<()> {
        self.call("close", &())
    }

    pub(crate) fn map(&self, layout: Layout) -> Result<FarPages> {
        let mapped = (self.link).call("map", |it| _ = it.put(&layout), |it| it.take());
        let (number, address) = mapped.ok_or_else(lost)?;
        let pages = FarPages {
            link: Arc::clone(&self.link),
            number,
            address,
            len: layout.len,
        };
        lock(&self.mappings).push(pages.clone());
        Ok(pages)
    }

    pub(crate) fn readable(&self, fd: RawFd) -> Result<bool> {
        self.call("readable", &fd)
    }

    pub(crate) fn set_non_blocking(&self, fd: RawFd) -> Result<()> {
        self.call("set_non_blocking", &fd)
    }

    fn call<T: Take>(&self, name: &str, arguments: &impl Put) -> Result<T> {
        self.call_with(name, |it| _ = it.put(arguments))
    }

    fn call_with<R: Take + Lost>(&self, name: &str, arguments: impl FnOnce(&mut Encoder)) -> R {
        let tag = self.info.tag;
        let result = self.link.call(
            name,
            |encoder| {
                encoder.context = tag;
                encoder.put(&self.number);
                arguments(encoder);
            },
            |decoder| {
                decoder.context = tag;
                decoder.take()
            },
        );
        result.unwrap_or_else(R::lost)
    }

    /// A call that fills some of `room`, and returns how much.
    fn fill<T: Take + Copy>(&self, name: &str, from: &impl Put, room: &mut [T]) -> Result<usize> {
        let got: Vec<T> = self.call(name, &(from, room.len().min(MAX_LIST)))?;
        let count = got.len().min(room.len());
        room[..count].copy_from_slice(&got[..count]);
        Ok(count)
    }

    /// The host refuses an address that is in none of this context's mappings.
    fn place_of(&self, address: u64) -> u64 {
        let within = |pages: &FarPages| {
            let offset = address.checked_sub(pages.address)?;
            (offset < pages.len as u64).then(|| place(pages.number, offset))
        };
        let mappings = lock(&self.mappings);
        mappings.iter().find_map(within).unwrap_or(u64::MAX)
    }

    fn placed(&self, sges: &[Sge]) -> Vec<Sge> {
        let placed = |sge: &Sge| Sge::new(self.place_of(sge.addr), sge.len, sge.seg);
        sges.iter().map(placed).collect()
    }

    fn post_sends(&self, queue: QueueHandle, wrs: &[SendWr<'_>]) -> Result<(), ListError> {
        let sges: Vec<_> = wrs.iter().map(|wr| self.placed(wr.op.local())).collect();
        self.call_with("post_sends", |encoder| {
            encoder.put(&queue).put(&sges);
            wrs.iter().for_each(|wr| put_send(encoder, wr));
        })
    }

    fn post_receives(&self, queue: QueueHandle, wrs: &[RecvWr<'_>]) -> Result<(), ListError> {
        let sges: Vec<_> = wrs.iter().map(|wr| self.placed(wr.dst)).collect();
        self.call_with("post_receives", |encoder| {
            encoder.put(&queue).put(&sges);
            wrs.iter().for_each(|wr| wr.user_ctx.put(encoder));
        })
    }
}

/// A result that can say that the link is broken.
trait Lost {
    fn lost() -> Self;
}

impl<T> Lost for Result<T> {
    fn lost() -> Self {
        Err(lost())
    }
}

impl Lost for Result<(), ListError> {
    fn lost() -> Self {
        Err(lost().at(0))
    }
}

macro_rules! asked {
    ($($call:ident($($argument:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        fn $call(&self, $($argument: $ty),*) -> $result {
            self.call_with(stringify!($call), |_encoder| {
                $(_encoder.put(&$argument);)*
            })
        }
    )*};
}

impl ContextOps for FarContext {
    plain_calls!(ContextOps, asked);

    fn info(&self) -> ContextInfo {
        self.info
    }
}

impl JfcOps for FarContext {
    plain_calls!(JfcOps, asked);
}

impl JfsOps for FarContext {
    plain_calls!(JfsOps, asked);

    fn flush_jfs(&self, jfs: JfsHandle, crs: &mut [Cr]) -> Result<usize> {
        self.fill("flush_jfs", &jfs, crs)
    }
}

impl JfrOps for FarContext {
    plain_calls!(JfrOps, asked);
}

impl JettyOps for FarContext {
    plain_calls!(JettyOps, asked);

    fn flush_jetty(&self, jetty: JettyHandle, crs: &mut [Cr]) -> Result<usize> {
        self.fill("flush_jetty", &jetty, crs)
    }
}

impl SegmentOps for FarContext {
    plain_calls!(SegmentOps, asked);

    unsafe fn register_seg(&self, cfg: &SegCfg) -> Result<SegInfo> {
        let mut cfg = *cfg;
        cfg.va = self.place_of(cfg.va);
        self.call("register_seg", &cfg)
    }
}

impl TpOps for FarContext {
    plain_calls!(TpOps, asked);

    fn get_tp_list(&self, query: &TpQuery, capacity: u32) -> Result<Vec<u64>> {
        self.call("get_tp_list", &(query, capacity as usize))
    }
}

impl EventOps for FarContext {
    plain_calls!(EventOps, asked);
    asked! {
        create_jfce() -> Result<JfceInfo>;
        create_notifier() -> Result<NotifierInfo>;
        async_fd() -> Result<RawFd>;
        wait_notify(
            notifier: NotifierHandle,
            max: usize,
            timeout: Option<Duration>
        ) -> Result<Vec<Notify>>;
    }

    fn wait_jfc(
        &self,
        jfce: JfceHandle,
        jfcs: &mut [JfcHandle],
        timeout: Option<Duration>,
    ) -> Result<usize> {
        self.fill("wait_jfc", &(jfce, timeout), jfcs)
    }
}

impl DataPathOps for FarContext {
    unsafe fn post_jfs_wr(&self, jfs: JfsHandle, wrs: &[SendWr<'_>]) -> Result<(), ListError> {
        self.post_sends(QueueHandle::Jfs(jfs), wrs)
    }

    unsafe fn post_jfr_wr(&self, jfr: JfrHandle, wrs: &[RecvWr<'_>]) -> Result<(), ListError> {
        self.post_receives(QueueHandle::Jfr(jfr), wrs)
    }

    unsafe fn post_jetty_send_wr(
        &self,
        jetty: JettyHandle,
        wrs: &[SendWr<'_>],
    ) -> Result<(), ListError> {
        self.post_sends(QueueHandle::Jetty(jetty), wrs)
    }

    unsafe fn post_jetty_recv_wr(
        &self,
        jetty: JettyHandle,
        wrs: &[RecvWr<'_>],
    ) -> Result<(), ListError> {
        self.post_receives(QueueHandle::Jetty(jetty), wrs)
    }

    fn poll_jfc(&self, jfc: JfcHandle, crs: &mut [Cr]) -> Result<usize> {
        self.fill("poll_jfc", &jfc, crs)
    }
}

/// A mapping in the host. On a broken link it reads as zeros.
#[derive(Clone)]
pub(crate) struct FarPages {
    link: Arc<Link>,
    number: usize,
    address: u64,
    len: usize,
}

impl FarPages {
    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    pub(crate) fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(len);
        for start in (0..len).step_by(MAX_COPY) {
            let range = (self.place(offset + start), MAX_COPY.min(len - start));
            let append =
                |it: &mut Decoder<'_>| it.take_bytes().map(|part| bytes.extend_from_slice(part));
            self.link.call("read", |it| _ = it.put(&range), append);
        }
        bytes.resize(len, 0);
        bytes
    }

    pub(crate) fn write(&self, offset: usize, bytes: &[u8]) {
        for (index, part) in bytes.chunks(MAX_COPY).enumerate() {
            let place = self.place(offset + index * MAX_COPY);
            (self.link).call("write", |it| _ = it.put(&place).put_bytes(part), |_| Ok(()));
        }
    }

    pub(crate) fn watch(&self, offset: usize) -> u8 {
        let place = self.place(offset);
        let byte = (self.link).call("watch", |it| _ = it.put(&place), |it| it.take());
        byte.unwrap_or(0)
    }

    fn place(&self, offset: usize) -> u64 {
        place(self.number, offset as u64)
    }
}
