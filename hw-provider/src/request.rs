//! Turns work requests into C lists, and refuses those on which a driver would follow a bad pointer.

use std::{cell::Cell, ptr};

use urma_abi::{convert::*, *};
use urma_provider_api::*;

use crate::objects::{Object, Objects};

/// Memory for the C form of one post. Each thread reuses its own, so a warm post allocates nothing.
#[derive(Default)]
pub(crate) struct Arena {
    lists: Lists,
    parts: Parts,
}

#[derive(Default)]
pub(crate) struct Lists {
    sends: Vec<urma_jfs_wr_t>,
    receives: Vec<urma_jfr_wr_t>,
}

/// What requests point to. Room is reserved beforehand, so that nothing moves.
#[derive(Default)]
pub(crate) struct Parts {
    sges: Vec<urma_sge_t>,
    user_segments: Vec<urma_user_tseg_t>,
    wide_operands: Vec<u128>,
}

/// A request for either kind of queue.
pub(crate) trait Request {
    type C;
    fn list(lists: &mut Lists) -> &mut Vec<Self::C>;
    fn next(c: &mut Self::C) -> &mut *mut Self::C;
    /// The most SGEs that `to_c` adds.
    fn sge_count(&self) -> usize;
    fn to_c(&self, queue: &Object, objects: &Objects, parts: &mut Parts) -> Result<Self::C>;
    /// Whether a bonding device may be given `next` in the same list.
    fn shares_a_bonded_list(&self, next: &Self) -> bool;
}

impl Arena {
    pub(crate) fn with<T>(work: impl FnOnce(&mut Arena) -> T) -> T {
        thread_local!(static ARENA: Cell<Arena> = Cell::default());
        // A thread that is exiting has no arena any more, and makes do with a new one.
        let mut arena = ARENA.try_with(Cell::take).unwrap_or_default();
        let result = work(&mut arena);
        let _ = ARENA.try_with(|slot| slot.set(arena));
        result
    }

    /// The linked list of the requests up to the first bad one, and what is wrong with that one.
    pub(crate) fn translate<R: Request>(
        &mut self,
        requests: &[R],
        queue: &Object,
        objects: &Objects,
    ) -> (&mut [R::C], Result<(), ListError>) {
        let (list, parts) = (R::list(&mut self.lists), &mut self.parts);
        empty_with_room(list, requests.len());
        empty_with_room(&mut parts.sges, requests.iter().map(R::sge_count).sum());
        empty_with_room(&mut parts.user_segments, requests.len());
        empty_with_room(&mut parts.wide_operands, 2 * requests.len());
        let refusal = requests
            .iter()
            .enumerate()
            .try_for_each(|(index, request)| {
                list.push(
                    request
                        .to_c(queue, objects, parts)
                        .map_err(|error| error.at(index))?,
                );
                Ok(())
            });
        let first = list.as_mut_ptr();
        for index in 1..list.len() {
            *R::next(&mut list[index - 1]) = first.wrapping_add(index);
        }
        (list, refusal)
    }
}

fn empty_with_room<T>(list: &mut Vec<T>, room: usize) {
    list.clear();
    list.reserve(room);
}

/// Appends to a list that has room, and returns where the value is.
fn place<T>(list: &mut Vec<T>, value: T) -> *mut T {
    debug_assert!(list.len() < list.capacity());
    list.push(value);
    list.as_mut_ptr().wrapping_add(list.len() - 1)
}

impl Parts {
    fn sges(&mut self, sges: impl Iterator<Item = Result<urma_sge_t>>) -> Result<urma_sg_t> {
        let mut sg = urma_sg_t::default();
        for sge in sges {
            let placed = place(&mut self.sges, sge?);
            sg.sge = if sg.num_sge == 0 { placed } else { sg.sge };
            sg.num_sge += 1;
        }
        Ok(sg)
    }

    fn local(&mut self, sges: &[Sge], objects: &Objects) -> Result<urma_sg_t> {
        self.sges(sges.iter().map(|&Sge { addr, len, seg, .. }| {
            Ok(urma_sge_t {
                addr,
                len,
                tseg: local_segment(seg, objects)?,
                user_tseg: ptr::null_mut(),
            })
        }))
    }

    /// The remote side of a WRITE or READ, and the word to notify, if any.
    fn remote(
        &mut self,
        data: &RemoteSge,
        notify: Option<&RemoteSge>,
        objects: &Objects,
    ) -> Result<urma_sg_t> {
        let data = match data.seg {
            RemoteSeg::User {
                token_id,
                token_policy,
                token,
            } => {
                let user_tseg = place(
                    &mut self.user_segments,
                    user_tseg_to_c(token_id, token_policy, token),
                );
                Ok(urma_sge_t {
                    addr: data.addr,
                    len: data.len,
                    tseg: ptr::null_mut(),
                    user_tseg,
                })
            }
            _ => imported(data, objects),
        };
        self.sges(
            [data]
                .into_iter()
                .chain(notify.map(|word| imported(word, objects))),
        )
    }

    /// The remote word of an atomic, and the local buffer for its old value.
    fn atomic(
        &mut self,
        remote: &RemoteSge,
        local: &Sge,
        widest: u32,
        objects: &Objects,
    ) -> Result<(*mut urma_sge_t, *mut urma_sge_t)> {
        // Either length may decide whether an operand is read as an address (OP-10, OP-12).
        if remote.len != local.len || local.len > widest {
            let lengths = format!("{} and {}", remote.len, local.len);
            return Err(Error::invalid(format!(
                "an atomic's two lengths must be equal and at most {widest}, not {lengths}"
            )));
        }
        Ok((
            place(&mut self.sges, imported(remote, objects)?),
            self.local(&[*local], objects)?.sge,
        ))
    }

    /// An operand by value, or by address if it is wider than 8 bytes (OP-10).
    fn operand(&mut self, value: u128, len: u32) -> u64 {
        match len {
            ..=8 => value as u64,
            _ => place(&mut self.wide_operands, value).expose_provenance() as u64,
        }
    }
}

/// A segment that is no longer registered is as good as none: the request fails in its record (SEG-13).
fn local_segment(seg: Option<SegHandle>, objects: &Objects) -> Result<*mut urma_target_seg_t> {
    match objects.pointer(seg) {
        Err(_) if seg.is_some_and(|seg| seg.context() == objects.tag) => Ok(ptr::null_mut()),
        found => found,
    }
}

fn imported(sge: &RemoteSge, objects: &Objects) -> Result<urma_sge_t> {
    let RemoteSeg::Imported(seg) = sge.seg else {
        return Err(Error::invalid(
            "an atomic or a notify word needs an imported segment",
        )); // SEG-11
    };
    Ok(urma_sge_t {
        addr: sge.addr,
        len: sge.len,
        tseg: objects.get(seg)?.pointer(),
        user_tseg: ptr::null_mut(),
    })
}

impl Request for RecvWr<'_> {
    type C = urma_jfr_wr_t;

    fn list(lists: &mut Lists) -> &mut Vec<urma_jfr_wr_t> {
        &mut lists.receives
    }

    fn next(c: &mut urma_jfr_wr_t) -> &mut *mut urma_jfr_wr_t {
        &mut c.next
    }

    fn sge_count(&self) -> usize {
        self.dst.len()
    }

    /// After a refusal, `bad_wr` points into the device's own copy of a list. So nothing would tell
    /// which receives were posted, and their memory would be taken for free.
    fn shares_a_bonded_list(&self, _: &Self) -> bool {
        false
    }

    fn to_c(&self, _: &Object, objects: &Objects, parts: &mut Parts) -> Result<urma_jfr_wr_t> {
        Ok(urma_jfr_wr_t {
            src: parts.local(self.dst, objects)?,
            user_ctx: self.user_ctx,
            next: ptr::null_mut(),
        })
    }
}

impl Request for SendWr<'_> {
    type C = urma_jfs_wr_t;

    fn list(lists: &mut Lists) -> &mut Vec<urma_jfs_wr_t> {
        &mut lists.sends
    }

    fn next(c: &mut urma_jfs_wr_t) -> &mut *mut urma_jfs_wr_t {
        &mut c.next
    }

    fn sge_count(&self) -> usize {
        self.op.local().len() + 2
    }

    /// A list takes the path of its first request, and a member follows a null pointer for a target
    /// that is not on that path. What the device itself refuses goes alone too, since it then posts
    /// none of the list, whatever `bad_wr` says.
    fn shares_a_bonded_list(&self, next: &Self) -> bool {
        let is_passed_on = |wr: &Self| match wr.op {
            Op::Atomic { op, .. } => op == AtomicOp::Fadd,
            _ => (1..=32).contains(&wr.op.local().len()),
        };
        self.target == next.target && is_passed_on(self) && is_passed_on(next)
    }

    fn to_c(&self, queue: &Object, objects: &Objects, parts: &mut Parts) -> Result<urma_jfs_wr_t> {
        let tjetty = match (queue.facts.connection, self.target) {
            (Some(0), _) => return Err(Error::invalid("the RC jetty is not bound")), // IMP-16
            (Some(bound), _) => ptr::with_exposed_provenance_mut(bound),
            (None, None) if self.op != Op::Nop => {
                return Err(Error::invalid("the request names no target"));
            }
            (None, target) => objects.pointer(target)?,
        };
        let (opcode, op) = operation(self, objects, parts)?;
        let flag = wr_flag_to_c(self.flags, self.place_order);
        Ok(urma_jfs_wr_t {
            opcode,
            flag,
            tjetty,
            user_ctx: self.user_ctx,
            op,
            next: ptr::null_mut(),
        })
    }
}

fn operation(
    wr: &SendWr<'_>,
    objects: &Objects,
    parts: &mut Parts,
) -> Result<(urma_opcode_t, urma_jfs_wr_op)> {
    let target_hint = wr.target_hint;
    let send = |src, imm_data, tseg| urma_jfs_wr_op {
        send: urma_send_wr_t {
            src,
            target_hint,
            imm_data,
            tseg,
        },
    };
    let rw = |src, dst, notify_data| urma_jfs_wr_op {
        rw: urma_rw_wr_t {
            src,
            dst,
            target_hint,
            notify_data,
        },
    };
    Ok(match &wr.op {
        Op::Send { src } => (
            URMA_OPC_SEND,
            send(parts.local(src, objects)?, 0, ptr::null_mut()),
        ),
        Op::SendImm { src, imm } => (
            URMA_OPC_SEND_IMM,
            send(parts.local(src, objects)?, *imm, ptr::null_mut()),
        ),
        Op::SendInvalidate { src, seg } => {
            let tseg = objects.get(*seg)?.pointer();
            (
                URMA_OPC_SEND_INVALIDATE,
                send(parts.local(src, objects)?, 0, tseg),
            )
        }
        Op::Write { src, dst } => {
            let dst = parts.remote(dst, None, objects)?;
            (URMA_OPC_WRITE, rw(parts.local(src, objects)?, dst, 0))
        }
        Op::WriteImm { src, dst, imm } => {
            let dst = parts.remote(dst, None, objects)?;
            (
                URMA_OPC_WRITE_IMM,
                rw(parts.local(src, objects)?, dst, *imm),
            )
        }
        Op::WriteNotify {
            src,
            dst,
            notify,
            value,
        } => {
            let dst = parts.remote(dst, Some(notify), objects)?;
            (
                URMA_OPC_WRITE_NOTIFY,
                rw(parts.local(src, objects)?, dst, *value),
            )
        }
        Op::Read { src, dst } => {
            let src = parts.remote(src, None, objects)?;
            (URMA_OPC_READ, rw(src, parts.local(dst, objects)?, 0))
        }
        Op::Cas {
            remote,
            local,
            compare,
            swap,
        } => {
            let (dst, src) = parts.atomic(remote, local, 16, objects)?;
            let cmp = urma_cas_wr_cmp {
                cmp_data: parts.operand(*compare, local.len),
            };
            let swap = urma_cas_wr_swap {
                swap_data: parts.operand(*swap, local.len),
            };
            (
                URMA_OPC_CAS,
                urma_jfs_wr_op {
                    cas: urma_cas_wr_t {
                        dst,
                        src,
                        cmp,
                        swap,
                    },
                },
            )
        }
        &Op::Atomic {
            op,
            remote,
            local,
            operand,
        } => {
            let (dst, src) = parts.atomic(&remote, &local, 8, objects)?;
            (
                op.raw(),
                urma_jfs_wr_op {
                    faa: urma_faa_wr_t {
                        dst,
                        src,
                        arg: urma_faa_wr_arg { operand },
                    },
                },
            )
        }
        Op::Nop => (URMA_OPC_NOP, urma_jfs_wr_op::default()),
        _ => return Err(Error::unsupported("this operation")),
    })
}
