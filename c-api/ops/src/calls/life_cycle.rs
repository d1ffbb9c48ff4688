//! Creating, configuring, changing and deleting queues and groups.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use urma_abi::convert::{opt_from_c, opt_len, opt_to_c};
use urma_abi::*;
use urma_provider_api::{self as api, JettyId, ListError, Ops, Opt, OptValue, PortList};

use super::queue::Queue;
use crate::allocation::bytes_of;
use crate::blob;
use crate::boundary::{Argument, Failure, Ptr, Result};
use crate::library::abi;
use crate::object::{Context, Group, Jetty, Jfc, Jfce, Jfr, Jfs, Kind, Object};

/// Defines the calls that all four kinds of queue have, each given with the provider's method.
macro_rules! life_cycle {
    (
        $kind:ident($c:ty, $cfg:ty):
        $urma_create:ident = $create:ident, $urma_delete:ident = $delete:ident,
        $urma_batch:ident = $batch:ident, $urma_alloc:ident = $alloc:ident,
        $urma_set:ident = $set:ident, $urma_get:ident = $get:ident,
        $urma_active:ident = $active:ident, $urma_deactive:ident = $deactive:ident,
        $urma_free:ident = $free:ident
    ) => {
        pub fn $urma_create(ctx: Ptr<urma_context_t>, cfg: Ptr<$cfg>) -> Result<*mut $c> {
            let context = Context::get(ctx)?;
            let asked = read_cfg::<$kind>(context, cfg)?;
            let info = context.call(|ops| ops.$create(&asked))?;
            let queue = Object::<$kind>::insert(context, info.handle);
            store_cfg(queue, $kind::cfg_to_c(context, &asked));
            Ok(activated(queue, info.id, &info.cfg))
        }

        pub fn $urma_delete(queue: Ptr<$c>) -> Result<()> {
            Object::<$kind>::get(queue)?.destroy(|ops, queue| ops.$delete(queue))
        }

        pub fn $urma_batch(list: Ptr<*mut $c>, count: c_int, bad: Ptr<*mut $c>) -> Result<()> {
            delete_batch::<$kind>(list, count, bad, |ops, queues| ops.$batch(queues))
        }

        pub fn $urma_alloc(
            ctx: Ptr<urma_context_t>,
            cfg: Ptr<$cfg>,
            out: Ptr<*mut $c>,
        ) -> Result<()> {
            out.write(std::ptr::null_mut())?;
            let context = Context::get(ctx)?;
            let asked = read_cfg::<$kind>(context, cfg)?;
            let queue = Object::<$kind>::insert(context, context.call(|ops| ops.$alloc(&asked))?);
            out.write(store_cfg(queue, $kind::cfg_to_c(context, &asked)))
        }

        pub fn $urma_set(queue: Ptr<$c>, opt: u64, value: Ptr<c_void>, len: u32) -> Result<()> {
            let (queue, opt) = (Object::<$kind>::get(queue)?, Opt::from_raw(opt));
            set_opt(queue, opt, value, len, |ops, queue, value| {
                ops.$set(queue, opt, value)
            })
        }

        pub fn $urma_get(queue: Ptr<$c>, opt: u64, out: Ptr<c_void>, len: u32) -> Result<()> {
            let (queue, opt) = (Object::<$kind>::get(queue)?, Opt::from_raw(opt));
            let value = queue.call(|ops, queue| ops.$get(queue, opt))?;
            write_opt(queue.context, opt, value, out, len)
        }

        pub fn $urma_active(queue: Ptr<$c>) -> Result<()> {
            let queue = Object::<$kind>::get(queue)?;
            let info = queue.call(|ops, queue| ops.$active(queue))?;
            activated(queue, info.id, &info.cfg);
            Ok(())
        }

        pub fn $urma_deactive(queue: Ptr<$c>) -> Result<()> {
            let queue = Object::<$kind>::get(queue)?;
            queue.call(|ops, queue| ops.$deactive(queue))?;
            queue.update(|c| *$kind::fields(c).2 = false);
            Ok(())
        }

        pub fn $urma_free(queue: Ptr<$c>) -> Result<()> {
            Object::<$kind>::get(queue)?.destroy(|ops, queue| ops.$free(queue))
        }
    };
}

life_cycle!(Jfc(urma_jfc_t, urma_jfc_cfg_t):
    urma_create_jfc = create_jfc, urma_delete_jfc = delete_jfc,
    urma_delete_jfc_batch = delete_jfc_batch, urma_alloc_jfc = alloc_jfc,
    urma_set_jfc_opt = set_jfc_opt, urma_get_jfc_opt = get_jfc_opt,
    urma_active_jfc = active_jfc, urma_deactive_jfc = deactive_jfc, urma_free_jfc = free_jfc);
life_cycle!(Jfs(urma_jfs_t, urma_jfs_cfg_t):
    urma_create_jfs = create_jfs, urma_delete_jfs = delete_jfs,
    urma_delete_jfs_batch = delete_jfs_batch, urma_alloc_jfs = alloc_jfs,
    urma_set_jfs_opt = set_jfs_opt, urma_get_jfs_opt = get_jfs_opt,
    urma_active_jfs = active_jfs, urma_deactive_jfs = deactive_jfs, urma_free_jfs = free_jfs);
life_cycle!(Jfr(urma_jfr_t, urma_jfr_cfg_t):
    urma_create_jfr = create_jfr, urma_delete_jfr = delete_jfr,
    urma_delete_jfr_batch = delete_jfr_batch, urma_alloc_jfr = alloc_jfr,
    urma_set_jfr_opt = set_jfr_opt, urma_get_jfr_opt = get_jfr_opt,
    urma_active_jfr = active_jfr, urma_deactive_jfr = deactive_jfr, urma_free_jfr = free_jfr);
life_cycle!(Jetty(urma_jetty_t, urma_jetty_cfg_t):
    urma_create_jetty = create_jetty, urma_delete_jetty = delete_jetty,
    urma_delete_jetty_batch = delete_jetty_batch, urma_alloc_jetty = alloc_jetty,
    urma_set_jetty_opt = set_jetty_opt, urma_get_jetty_opt = get_jetty_opt,
    urma_active_jetty = active_jetty, urma_deactive_jetty = deactive_jetty,
    urma_free_jetty = free_jetty);

/// Defines the calls about a queue's state.
macro_rules! attributes {
    ($kind:ident($c:ty, $cfg:ty, $attr:ty): $urma_modify:ident = $modify:ident, $urma_query:ident = $query:ident) => {
        pub fn $urma_modify(queue: Ptr<$c>, attr: Ptr<$attr>) -> Result<()> {
            let attr = (&attr.read()?).try_into()?;
            Object::<$kind>::get(queue)?.call(|ops, queue| ops.$modify(queue, &attr))
        }

        pub fn $urma_query(queue: Ptr<$c>, cfg: Ptr<$cfg>, attr: Ptr<$attr>) -> Result<()> {
            let queue = Object::<$kind>::get(queue)?;
            let (granted, told) = queue.call(|ops, queue| ops.$query(queue))?;
            cfg.write($kind::cfg_to_c(queue.context, &granted))?;
            let mut answer = <$attr>::from(&told);
            // A bonding device that has no state to tell leaves the caller's value (BOND-6).
            if told.state.is_none() {
                answer.state = attr.read()?.state;
            }
            attr.write(answer)
        }
    };
}

attributes!(Jfs(urma_jfs_t, urma_jfs_cfg_t, urma_jfs_attr_t):
    urma_modify_jfs = modify_jfs, urma_query_jfs = query_jfs);
attributes!(Jfr(urma_jfr_t, urma_jfr_cfg_t, urma_jfr_attr_t):
    urma_modify_jfr = modify_jfr, urma_query_jfr = query_jfr);
attributes!(Jetty(urma_jetty_t, urma_jetty_cfg_t, urma_jetty_attr_t):
    urma_modify_jetty = modify_jetty, urma_query_jetty = query_jetty);

pub fn urma_modify_jfc(jfc: Ptr<urma_jfc_t>, attr: Ptr<urma_jfc_attr_t>) -> Result<()> {
    let attr = (&attr.read()?).into();
    Object::<Jfc>::get(jfc)?.call(|ops, jfc| ops.modify_jfc(jfc, &attr))
}

pub fn urma_create_jetty_grp(
    ctx: Ptr<urma_context_t>,
    cfg: Ptr<urma_jetty_grp_cfg_t>,
) -> Result<*mut urma_jetty_grp_t> {
    let (context, c_cfg) = (Context::get(ctx)?, cfg.read()?);
    let cfg = (&c_cfg).try_into()?;
    let info = context.call(|ops| ops.create_jetty_grp(&cfg))?;
    let group = Object::<Group>::insert(context, info.handle);
    Ok(group.update(|c| (c.jetty_grp_id, c.cfg) = (info.id.into(), c_cfg)))
}

pub fn urma_delete_jetty_grp(group: Ptr<urma_jetty_grp_t>) -> Result<()> {
    Object::<Group>::get(group)?.destroy(|ops, group| ops.delete_jetty_grp(group))
}

/// Reads the caller's configuration, after resolving its order type in place (NEW-11).
fn read_cfg<Q: Queue>(context: Context, lent: Ptr<Q::CCfg>) -> Result<Q::Cfg> {
    let c = lent.read_patched(|cfg| Q::order(cfg).is_some_and(|order| order.resolve()))?;
    let mut cfg = Q::cfg_from_c(&c)?;
    if let Some(ports) = Q::port_list(&c, &mut cfg).filter(|_| context.state.bond.is_some()) {
        *ports = read_ports(lent.after())?;
    }
    Ok(cfg)
}

/// Every `bondp_*_cfg_t` ends with a pointer to its ports, and their count.
fn read_ports(tail: Ptr<*const bondp_port_id_t>) -> Result<PortList> {
    let count = tail.after::<u32>().read()? as usize;
    if count > URMA_UBAGG_DEV_MAX_NUM {
        let reason =
            format!("port_count is {count}; it must be from 1 to {URMA_UBAGG_DEV_MAX_NUM}");
        return Err(Failure::invalid(reason));
    }
    // SAFETY: the caller lends the list with its configuration.
    let ids = unsafe { tail.read()?.lend() }.elements(count)?;
    let ports: Vec<_> = ids
        .map(|id| id.cast::<[u8; 3]>().read())
        .collect::<Result<_>>()?;
    Ok(PortList::new(&ports)?)
}

fn store_cfg<Q: Queue>(queue: Object<Q>, cfg: Q::CCfg) -> *mut Q::C {
    // SAFETY: a configuration has one size in every ABI.
    queue.update(|c| unsafe { cfg.store(abi(), Q::fields(c).0) })
}

/// Records in the C struct what the provider granted.
fn activated<Q: Queue>(queue: Object<Q>, id: JettyId, granted: &Q::Cfg) -> *mut Q::C {
    let mut granted = Q::cfg_to_c(queue.context, granted);
    queue.update(|c| {
        let (asked, c_id, active) = Q::fields(c);
        if let (Some(asked), Some(granted)) = (Q::order(asked), Q::order(&mut granted)) {
            granted.keep_default(asked.is_default());
        }
        (*c_id, *active) = (id.into(), true);
    });
    store_cfg(queue, granted)
}

fn delete_batch<K: Kind>(
    list: Ptr<*mut K::C>,
    count: c_int,
    bad: Ptr<*mut K::C>,
    delete: impl Fn(&dyn Ops, &[K::Handle]) -> Result<(), ListError>,
) -> Result<()> {
    if count <= 0 {
        return Err(Failure::invalid("a batch needs a positive count (DEL-8)"));
    }
    let bad = bad.required()?;
    let queues = list
        .elements(count as usize)?
        .map(|queue| Object::<K>::at(queue.read()?));
    let queues = match queues.collect::<Result<Vec<_>>>() {
        Ok(queues) => queues,
        // Nothing has been deleted, so the first element is the first that is left (DEL-8).
        Err(failure) => return bad.write(list.read()?).and(Err(failure)),
    };
    for run in queues.chunk_by(|a, b| a.context.as_ptr() == b.context.as_ptr()) {
        let handles: Vec<_> = run.iter().map(|queue| queue.handle).collect();
        let refusal = delete(&*run[0].context.state.ops, &handles).err();
        let deleted = refusal.as_ref().map_or(run.len(), |refusal| refusal.index);
        run[..deleted].iter().for_each(|queue| queue.release());
        if let Some(refusal) = refusal {
            bad.write(run[deleted].as_ptr())?;
            return Err(Failure::of_provider(refusal.error));
        }
    }
    Ok(())
}

/// The bytes of an option's value, which must be exactly as many as its field has (OPT-2).
fn opt_bytes(opt: Opt, value: Ptr<c_void>, len: u32) -> Result<impl Iterator<Item = Ptr<u8>>> {
    let right = opt_len(opt)?;
    if len as usize != right {
        let reason = format!("{opt} is {right} bytes long, not {len} (OPT-2)");
        return Err(Failure::invalid(reason));
    }
    value.cast().elements(right)
}

fn set_opt<Q: Queue>(
    queue: Object<Q>,
    opt: Opt,
    value: Ptr<c_void>,
    len: u32,
    set: impl FnOnce(&dyn Ops, Q::Handle, OptValue) -> api::Result<()>,
) -> Result<()> {
    let mut bytes = [0; 8];
    for (byte, from) in bytes.iter_mut().zip(opt_bytes(opt, value, len)?) {
        *byte = from.read()?;
    }
    let word = u64::from_le_bytes(bytes);
    let shares_jfr = urma_jetty_flag_t { value: word as u32 }.has(urma_jetty_flag_t::share_jfr);
    let value = match opt_from_c(abi(), opt, word)? {
        OptValue::Jfc(_) => OptValue::Jfc(Object::<Jfc>::optional(word as _)?),
        OptValue::Jfce(_) => OptValue::Jfce(Object::<Jfce>::optional(word as _)?),
        OptValue::Jfr(_) => OptValue::Jfr(Object::<Jfr>::optional(word as _)?),
        OptValue::JettyGrp(_) => OptValue::JettyGrp(Object::<Group>::optional(word as _)?),
        OptValue::JettyFlag(_) if !shares_jfr => {
            return Err(Failure::invalid("a jetty must set share_jfr (NEW-8)"));
        }
        plain => plain,
    };
    queue.call(|ops, queue| set(ops, queue, value))?;
    if let Some(offset) = Q::opt_offset(opt) {
        queue.update(|c| {
            let cfg = std::ptr::from_mut(Q::fields(c).0).cast::<u8>();
            // SAFETY: the option's field is at this offset, and `len` is its length.
            unsafe { cfg.add(offset).copy_from(bytes.as_ptr(), len as usize) };
        });
    }
    Ok(())
}

fn write_opt(
    context: Context,
    opt: Opt,
    value: OptValue,
    out: Ptr<c_void>,
    len: u32,
) -> Result<()> {
    let word = match value {
        OptValue::Jfc(jfc) => context.pointer::<Jfc>(jfc) as u64,
        OptValue::Jfce(jfce) => context.pointer::<Jfce>(jfce) as u64,
        OptValue::Jfr(jfr) => context.pointer::<Jfr>(jfr) as u64,
        OptValue::JettyGrp(group) => context.pointer::<Group>(group) as u64,
        plain => opt_to_c(abi(), opt, plain)?,
    };
    let mut bytes = opt_bytes(opt, out, len)?.zip(word.to_le_bytes());
    bytes.try_for_each(|(to, byte)| to.write(byte))
}

/// The bytes that describe a jetty to its peers. They lack the TP type and the token (IMP-5).
pub fn describe_jetty(jetty: Ptr<urma_jetty_t>) -> Result<Vec<u8>> {
    let jetty = Object::<Jetty>::get(jetty)?;
    let (id, cfg) = jetty.read(|c| (c.jetty_id, c.jetty_cfg));
    // SAFETY: `store_cfg` always fills this member.
    let jfr = Object::<Jfr>::at(unsafe { cfg.recv.shared.jfr })?;
    let token_policy = jfr.read(|c| c.jfr_cfg.flag.get(urma_jfr_flag_t::token_policy));
    let order_type = cfg.jfs_cfg.flag.get(urma_jfs_flag_t::order_type);
    let group = Object::<Group>::at(cfg.jetty_grp);
    type Flag = urma_import_jetty_flag_t;
    let base = urma_rjetty_t {
        jetty_id: id,
        trans_mode: cfg.jfs_cfg.trans_mode,
        policy: group.map_or(URMA_JETTY_GRP_POLICY_RR, |group| {
            group.read(|c| c.cfg.policy)
        }),
        r#type: URMA_JETTY,
        flag: Flag::default()
            .with(Flag::token_policy, token_policy)
            .with(Flag::order_type, order_type),
        tp_type: URMA_RTP,
    };
    let Some(bond) = &jetty.context.state.bond else {
        return Ok(bytes_of(base));
    };
    let listing = bond
        .describe_jetty(jetty.handle)
        .map_err(Failure::of_provider)?;
    Ok(blob::of_jetty(base, &listing))
}
