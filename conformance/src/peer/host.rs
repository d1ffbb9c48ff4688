//! A host: makes one client's calls on a provider, within bounds.

#![allow(unsafe_code)] // Lends memory to the provider.

use std::collections::HashSet;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::RawFd;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use socket2::Socket;
use urma_provider_api::*;

use super::calls;
use super::lent::{Lent, MAX_COPY};
use crate::codec::{
    Decoded, Decoder, Encoder, Take, Violation, read_frame, require, take_send, write_frame,
};
use crate::subject::Subject;
use crate::system::{self, lock};

/// The most calls under way at once.
const THREADS: usize = 8;
/// The most contexts of one case.
const MAX_CONTEXTS: usize = 64;
/// The most control calls of one case, which bounds the objects that the device does not limit.
const MAX_CONTROL_CALLS: usize = 1 << 16;
/// Beyond the shortest `err_timeout` (TMO-2), and the second that soft-urma gives a peer on its host.
const FREEZE: Duration = Duration::from_millis(1500);

pub(super) struct Host {
    subject: Subject,
    /// Leaked if a context is still open, since its device may use the memory.
    case: Mutex<ManuallyDrop<Holdings>>,
}

/// What the current case has here.
#[derive(Default)]
struct Holdings {
    contexts: Vec<Arc<dyn Ops>>,
    open: HashSet<ContextTag>,
    memory: Lent,
    descriptors: HashSet<RawFd>,
    control_calls: usize,
}

/// Serves the client until it hangs up.
pub(crate) fn serve(socket: Socket, subject: Subject) -> io::Result<()> {
    let host = Arc::new(Host::new(subject));
    let sides = Arc::new([Mutex::new(socket.try_clone()?), Mutex::new(socket)]);
    let (sender, ended) = mpsc::channel();
    for _ in 0..THREADS {
        let (host, sides, sender) = (Arc::clone(&host), Arc::clone(&sides), sender.clone());
        let serve_one = move || {
            let request = read_frame(&*lock(&sides[0]))?;
            let answer = host.answer(&request)?;
            write_frame(&*lock(&sides[1]), &answer)
        };
        thread::Builder::new().spawn(move || {
            let forever = || std::iter::repeat_with(&serve_one).collect::<io::Result<()>>();
            // A provider's panic must not leave its call without an answer.
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(forever));
            let _ = sender.send(result.unwrap_or_else(|_| Err(io::Error::other("it panicked"))));
        })?;
    }
    // The other threads may be blocked in the provider. They end with the process.
    match ended.recv().unwrap_or(Ok(())) {
        Err(error) if system::is_hang_up(&error) => Ok(()),
        result => result,
    }
}

impl Host {
    pub(super) fn new(subject: Subject) -> Self {
        Self {
            subject,
            case: Mutex::default(),
        }
    }

    pub(super) fn answer(&self, request: &[u8]) -> Decoded<Vec<u8>> {
        let mut request = Decoder::new(request);
        let number: u32 = request.take()?;
        let (mut result, mut answer) = (Encoder::default(), Encoder::default());
        let verdict = self.call(&mut request, &mut result);
        answer.put(&number);
        answer.put(&verdict.map_err(|Violation(what)| what));
        answer.put_bytes(&result.finish());
        Ok(answer.finish())
    }

    fn call(&self, request: &mut Decoder<'_>, result: &mut Encoder) -> Decoded<()> {
        let name: String = request.take()?;
        match name.as_str() {
            "open" => _ = result.put(&self.open()?),
            "reset" => self.reset()?,
            "kill" => system::kill_self(),
            "freeze" => system::freeze(FREEZE).map_err(|error| Violation(error.to_string()))?,
            "map" => _ = result.put(&lock(&self.case).memory.map(request.take()?)?),
            "read" => {
                let (place, len): (u64, usize) = request.take()?;
                require!(len <= MAX_COPY, "a read of {len} bytes, above {MAX_COPY}");
                let case = lock(&self.case);
                let (pages, offset) = case.memory.find(place, len as u64)?;
                result.put_bytes(&pages.read(offset, len));
            }
            "write" => {
                let (place, bytes) = (request.take()?, request.take_bytes()?);
                let case = lock(&self.case);
                let (pages, offset) = case.memory.find(place, bytes.len() as u64)?;
                pages.write(offset, bytes);
            }
            "watch" => {
                let case = lock(&self.case);
                let (pages, offset) = case.memory.find(request.take()?, 1)?;
                result.put(&pages.watch(offset));
            }
            _ => {
                let number: usize = request.take()?;
                let ops = lock(&self.case).contexts.get(number).cloned();
                let ops = ops.ok_or_else(|| Violation("an unknown context".into()))?;
                request.context = ops.info().tag;
                result.context = request.context;
                if !self.repeatable_call(&name, &*ops, request, result)? {
                    self.control_call(&name, &*ops, request, result)?;
                }
            }
        }
        Ok(())
    }

    fn open(&self) -> Decoded<Result<(usize, ContextInfo)>> {
        let mut case = lock(&self.case);
        let number = case.contexts.len();
        require!(number < MAX_CONTEXTS, "more than {MAX_CONTEXTS} contexts");
        Ok(self.subject.open_context().map(|ops| {
            let info = ops.info();
            case.contexts.push(ops);
            case.open.insert(info.tag);
            (number, info)
        }))
    }

    fn reset(&self) -> Decoded<()> {
        let mut case = lock(&self.case);
        require!(case.open.is_empty(), "a reset with contexts open");
        **case = Holdings::default();
        Ok(())
    }

    /// Makes a call that a case repeats while it waits. False if it is not one.
    fn repeatable_call(
        &self,
        name: &str,
        ops: &dyn Ops,
        request: &mut Decoder<'_>,
        result: &mut Encoder,
    ) -> Decoded<bool> {
        match name {
            "post_sends" => result.put(&self.post_sends(ops, request)?),
            "post_receives" => result.put(&self.post_receives(ops, request)?),
            "poll_jfc" => result.put(&fill(request, |jfc, crs| ops.poll_jfc(jfc, crs))?),
            "wait_jfc" => result.put(&fill(request, |(jfce, timeout), jfcs| {
                ops.wait_jfc(jfce, jfcs, timeout)
            })?),
            "wait_notify" => result.put(&ops.wait_notify(
                request.take()?,
                request.take_count()?,
                request.take()?,
            )),
            "readable" => result.put(&Ok::<_, Error>(system::readable(self.known(request)?))),
            _ => return Ok(false),
        };
        Ok(true)
    }

    fn control_call(
        &self,
        name: &str,
        ops: &dyn Ops,
        request: &mut Decoder<'_>,
        result: &mut Encoder,
    ) -> Decoded<()> {
        {
            let calls = &mut lock(&self.case).control_calls;
            require!(
                *calls < MAX_CONTROL_CALLS,
                "more than {MAX_CONTROL_CALLS} control calls in one case"
            );
            *calls += 1;
        }
        let disclose = |fd: RawFd| _ = lock(&self.case).descriptors.insert(fd);
        match name {
            "close" => {
                let closed = self.subject.provider.delete_context(ops);
                if closed.is_ok() {
                    lock(&self.case).open.remove(&request.context);
                }
                result.put(&closed)
            }
            "register_seg" => {
                let mut cfg: SegCfg = request.take()?;
                cfg.va = lock(&self.case).memory.address(cfg.va, cfg.len)?;
                // SAFETY: the range is lent memory, which outlives every context and is never
                // referenced.
                result.put(&unsafe { ops.register_seg(&cfg) })
            }
            "flush_jfs" => result.put(&fill(request, |jfs, crs| ops.flush_jfs(jfs, crs))?),
            "flush_jetty" => result.put(&fill(request, |jetty, crs| ops.flush_jetty(jetty, crs))?),
            "get_tp_list" => {
                result.put(&ops.get_tp_list(&request.take()?, request.take_count()? as u32))
            }
            "create_jfce" => result.put(&ops.create_jfce().inspect(|it| disclose(it.fd))),
            "create_notifier" => result.put(&ops.create_notifier().inspect(|it| disclose(it.fd))),
            "async_fd" => result.put(&ops.async_fd().inspect(|fd| disclose(*fd))),
            "set_non_blocking" => result.put(&system::set_non_blocking(self.known(request)?)),
            _ => {
                require!(calls::serve(name, ops, request, result)?, "an unknown call");
                result
            }
        };
        Ok(())
    }

    /// A descriptor that the provider has handed out.
    fn known(&self, request: &mut Decoder<'_>) -> Decoded<RawFd> {
        let fd = request.take()?;
        let is_known = lock(&self.case).descriptors.contains(&fd);
        require!(is_known, "an unknown descriptor");
        Ok(fd)
    }

    /// The SGEs of each request of a list, with addresses for places.
    fn sges(&self, request: &mut Decoder<'_>) -> Decoded<Vec<Vec<Sge>>> {
        let mut lists: Vec<Vec<Sge>> = request.take()?;
        let case = lock(&self.case);
        for sge in lists.iter_mut().flatten() {
            sge.addr = case.memory.address(sge.addr, sge.len.into())?;
        }
        Ok(lists)
    }

    fn post_sends(&self, ops: &dyn Ops, request: &mut Decoder<'_>) -> Decoded<Posted> {
        let (queue, sges) = (request.take()?, self.sges(request)?);
        let wrs = sges.iter().map(|sges| take_send(request, sges));
        let wrs = wrs.collect::<Decoded<Vec<_>>>()?;
        match queue {
            // SAFETY: every SGE is in lent memory, as for `register_seg`.
            QueueHandle::Jfs(jfs) => Ok(unsafe { ops.post_jfs_wr(jfs, &wrs) }),
            // SAFETY: as above.
            QueueHandle::Jetty(jetty) => Ok(unsafe { ops.post_jetty_send_wr(jetty, &wrs) }),
            _ => Err(Violation("a send on a JFR".into())),
        }
    }

    fn post_receives(&self, ops: &dyn Ops, request: &mut Decoder<'_>) -> Decoded<Posted> {
        let (queue, sges) = (request.take()?, self.sges(request)?);
        let wrs = sges.iter().map(|dst| Ok(RecvWr::new(dst, request.take()?)));
        let wrs = wrs.collect::<Decoded<Vec<_>>>()?;
        match queue {
            // SAFETY: every SGE is in lent memory, as for `register_seg`.
            QueueHandle::Jfr(jfr) => Ok(unsafe { ops.post_jfr_wr(jfr, &wrs) }),
            // SAFETY: as above.
            QueueHandle::Jetty(jetty) => Ok(unsafe { ops.post_jetty_recv_wr(jetty, &wrs) }),
            _ => Err(Violation("a receive on a JFS".into())),
        }
    }

    /// Stops the provider, and frees what the client left.
    #[cfg(any(fuzzing, test))]
    pub(super) fn stop(self) {
        self.subject.provider.uninit().unwrap();
        **lock(&self.case) = Holdings::default();
    }
}

type Posted = Result<(), ListError>;

/// Makes a call that fills some of the room that the request asks for.
fn fill<From: Take, T: Clone + Default>(
    request: &mut Decoder<'_>,
    call: impl FnOnce(From, &mut [T]) -> Result<usize>,
) -> Decoded<Result<Vec<T>>> {
    let from = request.take()?;
    let mut room = vec![T::default(); request.take_count()?];
    Ok(call(from, &mut room).map(|count| {
        room.truncate(count);
        room
    }))
}
