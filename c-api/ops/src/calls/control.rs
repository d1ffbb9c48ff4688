//! `urma_user_ctl`. A bonding device's commands that name C's objects are answered here.
#![allow(unsafe_code)]

use std::ffi::c_void;

use soft_urma::bonding::Bond;
use urma_abi::*;
use urma_provider_api::QueueHandle;

use super::life_cycle::describe_jetty;
use super::segment::describe_seg;
use crate::allocation::allocate_bytes;
use crate::boundary::{Argument, Failure, Ptr, Result};
use crate::library::abi;
use crate::object::{Context, Jetty, Jfce, Jfr, Kind, LocalSeg, Object};

/// One of the caller's buffers.
#[derive(Clone, Copy)]
struct Buffer {
    start: Ptr<u8>,
    len: usize,
}

impl Buffer {
    /// # Safety
    /// The caller of `urma_user_ctl` must have lent it.
    unsafe fn new(addr: u64, len: u32) -> Self {
        // SAFETY: the caller's promise.
        let start = unsafe { (addr as *mut u8).lend() };
        let len = if addr == 0 { 0 } else { len as usize };
        Self { start, len }
    }

    fn exactly<T>(self) -> Result<Ptr<T>> {
        self.sized(self.len == size_of::<T>())
    }

    fn at_least<T>(self) -> Result<Ptr<T>> {
        self.sized(self.len >= size_of::<T>())
    }

    fn sized<T>(self, fits: bool) -> Result<Ptr<T>> {
        if !fits {
            let reason = format!(
                "a buffer has {} bytes, where the command needs {}",
                self.len,
                size_of::<T>()
            );
            return Err(Failure::invalid(reason));
        }
        Ok(self.start.cast())
    }

    fn bytes(self) -> *mut [u8] {
        let start = if self.len == 0 {
            std::ptr::dangling_mut()
        } else {
            self.start.raw()
        };
        std::ptr::slice_from_raw_parts_mut(start, self.len)
    }
}

pub fn urma_user_ctl(
    ctx: Ptr<urma_context_t>,
    input: Ptr<urma_user_ctl_in_t>,
    output: Ptr<urma_user_ctl_out_t>,
) -> Result<()> {
    let (context, request, reply) = (Context::get(ctx)?, input.read()?, output.read()?);
    // SAFETY: the caller lends both buffers, filled as the opcode requires.
    let (input, output) = unsafe {
        (
            Buffer::new(request.addr, request.len),
            Buffer::new(reply.addr, reply.len),
        )
    };
    match &context.state.bond {
        Some(bond) => {
            control_bond(context, bond, request.opcode, input, output).map_err(Failure::into_fail)
        }
        None => pass_on(context, request.opcode, input, output),
    }
}

/// Its one option is a bonding device's mode.
pub fn urma_set_context_opt(
    ctx: Ptr<urma_context_t>,
    name: urma_opt_name_t,
    value: Ptr<c_void>,
    len: usize,
) -> Result<()> {
    let context = Context::get(ctx)?;
    if context.state.bond.is_none() {
        return Err(Failure::invalid(
            "only bonding devices have context options",
        ));
    }
    if name != URMA_OPT_AGGR_MODE {
        return Err(Failure::invalid(format!("{name} is not a context option")));
    }
    let mode = Buffer {
        start: value.required()?.cast(),
        len,
    };
    mode.exactly::<urma_context_aggr_mode_t>()?;
    let no_output = Buffer { len: 0, ..mode };
    pass_on(
        context,
        BONDP_USER_CTL_SET_BONDING_MODE_LEGACY,
        mode,
        no_output,
    )
    .map_err(Failure::into_fail)
}

fn pass_on(context: Context, opcode: u32, input: Buffer, output: Buffer) -> Result<()> {
    // SAFETY: both are lent. The input is copied, since they may be one and the same.
    context.call(|ops| unsafe {
        let request = (*input.bytes()).to_vec();
        ops.user_ctl(opcode, &request, &mut *output.bytes())
    })
}

fn control_bond(
    context: Context,
    bond: &Bond,
    opcode: u32,
    input: Buffer,
    output: Buffer,
) -> Result<()> {
    match (abi(), opcode) {
        // That release numbers its commands otherwise, and ignores all but this one.
        (Abi::V25_12, URMA_USER_CTL_BOND_SET_AGGR_MODE) => pass_on(
            context,
            BONDP_USER_CTL_SET_BONDING_MODE_LEGACY,
            input,
            output,
        ),
        (Abi::V25_12, ..URMA_USER_CTL_BOND_SET_AGGR_MODE) => Ok(()),
        (abi @ Abi::V25_12, _) | (abi @ Abi::B081, BONDP_USER_CTL_GET_JFCE_FD_LIST..) => Err(
            Failure::invalid(format!("the `{abi}` ABI has no command {opcode}")),
        ),
        (_, BONDP_USER_CTL_QUERY_PORT) => {
            let queue = input.exactly::<*mut urma_jetty_t>()?.read()?;
            let queue = match Object::<Jfr>::at(queue.cast()) {
                Ok(_) => QueueHandle::Jfr(own::<Jfr>(context, queue.cast())?.handle),
                Err(_) => QueueHandle::Jetty(own::<Jetty>(context, queue)?.handle),
            };
            let members = bond.members_of(queue).map_err(Failure::of_provider)?;
            let indices = padded(members.iter().map(|&index| index.into()), 0);
            output.at_least()?.write(bondp_query_port_out_t {
                enabled_indices: indices,
                enabled_count: members.len() as u32,
                active_indices: indices,
                active_count: members.len() as u32,
            })
        }
        (_, BONDP_USER_CTL_GET_JFCE_FD_LIST) => {
            let jfce = own::<Jfce>(context, input.exactly::<*mut urma_jfce_t>()?.read()?)?;
            let fds = bond.jfce_fds(jfce.handle).map_err(Failure::of_provider)?;
            output.at_least()?.write(bondp_get_jfce_fd_list_out_t {
                fd_list: padded(fds.iter().copied(), -1),
                count: fds.len() as u32,
            })
        }
        (_, BONDP_USER_CTL_OPCODE_GET_RJETTY) => {
            let (jetty, out) = (input.at_least::<urma_jetty_t>()?, output.at_least()?);
            own::<Jetty>(context, jetty.raw())?;
            out.write(allocate_bytes(&describe_jetty(jetty)?)?)
        }
        (_, BONDP_USER_CTL_OPCODE_GET_SEG_CTX) => {
            let (seg, out) = (input.at_least::<urma_target_seg_t>()?, output.at_least()?);
            own::<LocalSeg>(context, seg.raw())?;
            out.write(allocate_bytes(&describe_seg(seg)?)?)
        }
        _ => pass_on(context, opcode, input, output),
    }
}

fn own<K: Kind>(context: Context, pointer: *const K::C) -> Result<Object<K>> {
    let object = Object::<K>::at(pointer)?;
    if object.context.as_ptr() != context.as_ptr() {
        return Err(Failure::invalid(format!(
            "the {} belongs to another context",
            K::NOUN
        )));
    }
    Ok(object)
}

fn padded<T: Copy>(mut values: impl Iterator<Item = T>, padding: T) -> [T; URMA_UBAGG_DEV_MAX_NUM] {
    std::array::from_fn(|_| values.next().unwrap_or(padding))
}
