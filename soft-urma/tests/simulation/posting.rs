//! Posts requests and receives, each with memory of its own, and enters them in the ledger.

use urma_provider_api::*;

use crate::ledger::{Cell, Outcome, Receive, Request};
use crate::memory::{Buffer, pattern};
use crate::model::{ADDS_PER_COUNTER, addend};
use crate::scenario::{Post, Verb};
use crate::system::{DEPTH, MAX_INLINE, System};

const MAX_UM_MESSAGE: usize = 4096;
/// Patterns below this number belong to requests.
const FIRST_CELL_PATTERN: usize = 50_000;

/// A segment, and the process that registered it.
pub(crate) type Registration = (usize, SegInfo);

fn token_of(cell: usize) -> Token {
    Token(cell as u32 + 1)
}

/// Cuts memory into `count` SGEs.
fn pieces(buffer: &Buffer, count: u32, seg: SegHandle) -> Vec<Sge> {
    let len = buffer.bytes().len() as u32;
    let edge = |index: u32| len * index * index / (count * count);
    let piece = |index| {
        Sge::new(
            buffer.address() + u64::from(edge(index)),
            edge(index + 1) - edge(index),
            Some(seg),
        )
    };
    (0..count).map(piece).collect()
}

impl System {
    fn register(&self, process: usize, buffer: &Buffer, token: Option<Token>) -> Registration {
        let len = buffer.bytes().len().max(1) as u64;
        let mut cfg = SegCfg::new(buffer.address(), len, Access::LOCAL_ONLY);
        if let Some(token) = token {
            cfg.access = Access::READ | Access::WRITE | Access::ATOMIC;
            (cfg.token_policy, cfg.token) = (TokenPolicy::PlainText, token);
        }
        let context = &self.processes[process].context;
        // SAFETY: The ledger outlives the providers, which run only inside calls on this thread.
        let segment = unsafe { context.register_seg(&cfg) };
        (process, segment.unwrap())
    }

    /// Memory for WRITEs and READs of `len` bytes, or a counter.
    fn new_cell(&mut self, process: usize, len: Option<usize>) -> usize {
        let cell = self.ledger.cells.len();
        let initial = len.map(|len| pattern(FIRST_CELL_PATTERN + cell, len));
        let buffer = Buffer::new(initial.unwrap_or(&[0; 8]));
        self.cell_segments
            .push(self.register(process, &buffer, Some(token_of(cell))));
        self.ledger.cells.push(Cell {
            buffer,
            initial,
            users: Vec::new(),
            at_rest: None,
            passed_over: Vec::new(),
        });
        cell
    }

    /// The remote memory for a request, unless there is none and its target's process has gone.
    fn choose_cells(
        &mut self,
        route: (usize, usize),
        verb: Verb,
        len: usize,
        same: bool,
    ) -> Option<Vec<usize>> {
        let process = self.jetties[route.1].process;
        let is_alive = self.processes[process].is_alive;
        if verb == Verb::Add {
            let has_room = |&cell: &usize| {
                let cell = &self.ledger.cells[cell];
                cell.users.len() < ADDS_PER_COUNTER && !(is_alive && cell.buffer.is_released())
            };
            let counter = self.processes[process].counter.filter(has_room);
            let counter = counter.or_else(|| is_alive.then(|| self.new_cell(process, None)))?;
            self.processes[process].counter = Some(counter);
            return Some(vec![counter]);
        }
        let last = self
            .last_cells
            .get(&route)
            .copied()
            .filter(|_| same || !is_alive);
        let mut cells = vec![last.or_else(|| is_alive.then(|| self.new_cell(process, Some(len))))?];
        self.last_cells.insert(route, cells[0]);
        if verb == Verb::WriteNotify {
            cells.push(is_alive.then(|| self.new_cell(process, Some(8)))?);
        }
        Some(cells)
    }

    /// The queue that `queue` addresses for `place`. It stays so until the next `Reimport`.
    fn choose_target(&mut self, queue: usize, post: &Post) -> (usize, TargetHandle) {
        let (process, mode) = (self.jetties[queue].process, self.ledger.queues[queue].mode);
        let slot = if mode == TransMode::Rm {
            post.to.1 % 2
        } else {
            post.from.1
        };
        let place = (self.host(post.to.0), slot);
        if let Some(bound) = self.jetties[queue].binding {
            return bound;
        }
        let current = self.queue_at(place);
        let remote = RJetty::new(self.ledger.queues[current].id, TargetType::Jetty, mode);
        let process = &mut self.processes[process];
        let import = || {
            (
                current,
                process.context.import_jetty(&remote, None).unwrap().handle,
            )
        };
        if mode != TransMode::Rc {
            return *process.imports.entry(place).or_insert_with(import);
        }
        let (target, handle) = import();
        process
            .context
            .bind_jetty(self.jetties[queue].handle, handle)
            .unwrap();
        self.ledger.queues[queue].bound_to = Some(target);
        *self.jetties[queue].binding.insert((target, handle))
    }

    pub(crate) fn post(&mut self, post: &Post, mut verb: Verb) {
        let (queue, number) = (self.queue_at(post.from), self.ledger.requests.len());
        let (process, (target, handle)) =
            (self.jetties[queue].process, self.choose_target(queue, post));
        let mut len = (self.setup.max_len * post.size / 1000) as usize;
        if self.ledger.queues[queue].mode == TransMode::Um {
            len = len.min(MAX_UM_MESSAGE);
            verb = if verb == Verb::Send {
                verb
            } else {
                Verb::SendImm
            };
        }
        let cells = match verb {
            Verb::Send | Verb::SendImm | Verb::Nop => Some(Vec::new()),
            _ => self.choose_cells((queue, target), verb, len, post.same_memory),
        };
        let Some(cells) = cells else {
            return self.post(post, Verb::SendImm);
        };
        let len = match verb {
            Verb::Nop => 0,
            // Its bytes are all that tells it from others.
            Verb::Send => len.max(8),
            _ => cells
                .first()
                .map_or(len, |&cell| self.ledger.cells[cell].buffer.bytes().len()),
        };
        let fetches = matches!(verb, Verb::Read | Verb::Add);
        let mut local = if fetches {
            Buffer::blank(len)
        } else {
            Buffer::new(pattern(number, len))
        };
        let registration = self.register(process, &local, None);

        let context = &self.processes[process].context;
        let remote = |index: usize| {
            let (seg, token) = (
                self.cell_segments[cells[index]].1.seg,
                token_of(cells[index]),
            );
            let token = if post.wrong_token {
                Token(!token.0)
            } else {
                token
            };
            let import = context
                .import_seg(&seg, Some(token), &Default::default())
                .unwrap();
            RemoteSge::new(seg.va, seg.len as u32, import.handle.into())
        };
        let (src, imm) = (
            &pieces(&local, post.sges, registration.1.handle),
            number as u64,
        );
        let op = match verb {
            Verb::Nop => Op::Nop,
            Verb::Send => Op::Send { src },
            Verb::SendImm => Op::SendImm { src, imm },
            Verb::Read => Op::Read {
                src: remote(0),
                dst: src,
            },
            Verb::Write => Op::Write {
                src,
                dst: remote(0),
            },
            Verb::WriteImm => Op::WriteImm {
                src,
                dst: remote(0),
                imm,
            },
            Verb::WriteNotify => {
                let value = u64::from_ne_bytes(pattern(number, 8).try_into().unwrap());
                Op::WriteNotify {
                    src,
                    dst: remote(0),
                    notify: remote(1),
                    value,
                }
            }
            Verb::Add => Op::Atomic {
                op: AtomicOp::Fadd,
                remote: remote(0),
                local: pieces(&local, 1, registration.1.handle)[0],
                operand: addend(self.ledger.cells[cells[0]].users.len()),
            },
        };
        let inline = post.inline && !fetches && len <= MAX_INLINE as usize;
        let mut wr = SendWr::new(op, Some(handle), number as u64);
        wr.place_order = post.order;
        wr.flags.set(WrFlags::SIGNALLED, post.signalled);
        wr.flags.set(WrFlags::FENCE, post.fence);
        wr.flags.set(WrFlags::INLINE, inline);
        let sender = &mut self.ledger.queues[queue];
        // SAFETY: As for registering.
        let posted = unsafe { context.post_jetty_send_wr(self.jetties[queue].handle, &[wr]) };
        if let Err(refused) = posted {
            assert_eq!(sender.pending.len(), DEPTH as usize, "{refused}");
            return context.unregister_seg(registration.1.handle).unwrap();
        }

        if inline {
            local.release();
        }
        if sender.pending.is_empty() {
            sender.busy_since = (self.ledger.tick, self.ledger.now);
            sender.waiting_since = self.ledger.now;
        }
        sender.pending.push_back(number);
        let exposed_since = sender.busy_since;
        for &cell in &cells {
            if verb != Verb::Read {
                self.ledger.check_rested(cell);
            }
            self.ledger.cells[cell].users.push(number);
        }
        self.request_segments.push(registration);
        self.ledger.requests.push(Request {
            queue,
            target,
            verb,
            len,
            signalled: post.signalled,
            order: post.order,
            fence: post.fence,
            wrong_token: post.wrong_token && !cells.is_empty(),
            posted_at: self.ledger.tick,
            ended_before: usize::MAX,
            exposed_since,
            local,
            lost_local_memory: false,
            cells,
            outcome: Outcome::Pending,
            arrival: None,
            overtaken: false,
            is_final: false,
        });
    }

    pub(crate) fn post_receive(&mut self, queue: usize, short: bool) {
        if self.ledger.queues[queue].posted.len() == DEPTH as usize {
            return;
        }
        let (index, jetty) = (self.ledger.receives.len(), &self.jetties[queue]);
        let len = self.setup.max_len as usize / if short { 8 } else { 1 };
        let buffer = Buffer::blank(len);
        let registration = self.register(jetty.process, &buffer, None);
        let dst = pieces(&buffer, 1 + index as u32 % 3, registration.1.handle);
        let context = &self.processes[jetty.process].context;
        // SAFETY: As for registering.
        unsafe { context.post_jfr_wr(jetty.jfr, &[RecvWr::new(&dst, index as u64)]) }.unwrap();
        self.receive_segments.push(registration);
        let posted_at = self.ledger.tick;
        self.ledger.receives.push(Receive {
            queue,
            buffer,
            posted_at,
        });
        let queue = &mut self.ledger.queues[queue];
        queue.posted.push(index);
        queue.shortest_receive = queue.shortest_receive.min(len);
    }
}
