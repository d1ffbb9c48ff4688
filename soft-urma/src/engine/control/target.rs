//! Imports of remote queues, and RC's binding to one. None of it sends anything (IMP-7).

use urma_provider_api::{
    ActiveTpCfg, Eid, Error, JettyHandle, JfsHandle, RJetty, Result, Status, TargetHandle,
    TargetInfo, TargetType, Token, TpQuery, TpType, TransMode,
};

use super::jfs::check_order_type;
use super::{Control, group};
use crate::engine::send::Target;
use crate::limits::Feature;

/// Marks a TP handle as ours. Its low byte is the mode, since all else is settled by the channel.
const TP_HANDLE: u64 = 0x736f_6674_0000;

fn check_kind(target: &Target, is_jfr: bool) -> Result<()> {
    let kind = target.remote.target_type;
    match (kind == TargetType::Jfr) == is_jfr {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "the target is a {kind}, which this call does not take [IMP-2]"
        ))),
    }
}

fn check_tp_handle(tp: Option<&ActiveTpCfg>, mode: TransMode) -> Result<()> {
    match tp.map_or(0, |tp| tp.tp_handle) {
        0 => Ok(()),
        handle if handle == TP_HANDLE | u64::from(mode.raw()) => Ok(()),
        handle => Err(Error::invalid(format!(
            "tp_handle {handle:#x} is not one that get_tp_list gave for {mode} [IMP-19]"
        ))),
    }
}

fn check_reachable(control: &mut Control<'_>, peer: Eid) -> Result<()> {
    let (ours, theirs) = (control.commons.info.eid.ip(), peer.ip());
    let why = match () {
        () if theirs.is_unspecified() || theirs.is_multicast() => {
            "it is not the address of one host".into()
        }
        () if theirs.is_ipv4() != ours.is_ipv4() => "one is IPv4 and the other IPv6".into(),
        () => match control.link.max_datagram(theirs) {
            Ok(_) => return Ok(()),
            Err(error) => error.to_string(),
        },
    };
    Err(Error::invalid(format!(
        "EID {peer} cannot be reached from our EID {ours}: {why}; set SOFT_URMA_ADDR to an address that can reach it"
    )))
}

pub(crate) fn import_jfr(
    control: &mut Control<'_>,
    remote: &RJetty,
    token: Option<Token>,
    tp: Option<&ActiveTpCfg>,
) -> Result<TargetInfo> {
    if remote.trans_mode == TransMode::Rc {
        return Err(Error::invalid(
            "an imported JFR must be RM or UM, not RC [IMP-10]",
        ));
    }
    let mut remote = *remote;
    remote.target_type = TargetType::Jfr;
    import(control, remote, token, tp)
}

pub(crate) fn import_jetty(
    control: &mut Control<'_>,
    remote: &RJetty,
    token: Option<Token>,
    tp: Option<&ActiveTpCfg>,
) -> Result<TargetInfo> {
    match remote.target_type {
        TargetType::Jetty => {}
        TargetType::JettyGroup => group::check_policy(control, remote.policy)?,
        other => {
            return Err(Error::invalid(format!(
                "the type is {other}; import_jetty takes a jetty or a jetty group [IMP-10]"
            )));
        }
    }
    import(control, *remote, token, tp)
}

fn import(
    control: &mut Control<'_>,
    mut remote: RJetty,
    token: Option<Token>,
    tp: Option<&ActiveTpCfg>,
) -> Result<TargetInfo> {
    control.commons.device.check_alive()?;
    let (mode, tp_type) = (remote.trans_mode, remote.tp_type);
    remote.order_type = check_order_type(mode, remote.order_type)?;
    if (mode == TransMode::Um) != (tp_type == TpType::Utp) {
        return Err(Error::invalid(format!(
            "tp_type is {tp_type} on {mode}; UM takes UTP, and the others RTP or CTP [IMP-3, IMP-4]"
        )));
    }
    if remote.share_tp && tp.is_none() {
        control.commons.limits.require(Feature::SharedTp)?;
    }
    check_tp_handle(tp, mode)?;
    let token = control.token_to_show(remote.token_policy, token)?;
    check_reachable(control, remote.id.eid)?;
    let address = control
        .objects
        .ids
        .ports()
        .address_of(remote.id.eid, remote.id.id);
    if let Some(address) = address {
        control.peers.note_import(address);
        control.initiator.unreliable().note_import(address);
    }
    let handle = control.send.imports_mut().add_target(remote, token)?;
    Ok(TargetInfo::new(
        handle,
        remote,
        address.map_or(0, |address| address.port().into()),
    ))
}

pub(crate) fn unimport(
    control: &mut Control<'_>,
    handle: TargetHandle,
    is_jfr: bool,
) -> Result<()> {
    let target = control.send.imports().target(handle)?;
    check_kind(target, is_jfr)?;
    if target.is_bound {
        return Err(Error::new(
            Status::FAIL,
            format!(
                "a jetty is bound to {}; unbind it first [DEL-3]",
                target.remote.id
            ),
        ));
    }
    control.send.imports_mut().remove_target(handle)
}

pub(crate) fn bind(
    control: &mut Control<'_>,
    jetty: JettyHandle,
    handle: TargetHandle,
    tp: Option<&ActiveTpCfg>,
) -> Result<()> {
    let active = control.objects.jetties.active(jetty)?;
    let (ours, keys) = (active.cfg.jfs, active.key);
    let target = control.send.imports().target(handle)?;
    let (theirs, is_bound, destination) = (target.remote, target.is_bound, target.destination());
    if (ours.trans_mode, theirs.trans_mode, ours.order_type)
        != (TransMode::Rc, TransMode::Rc, theirs.order_type)
    {
        let reason = format!(
            "the jetty is {} with {} and the target {} with {}; both must be RC with one order type [IMP-12]",
            ours.trans_mode, ours.order_type, theirs.trans_mode, theirs.order_type
        );
        return Err(Error::new(Status::ENOPERM, reason));
    }
    check_tp_handle(tp, TransMode::Rc)?;
    match control.send[keys.send].bound() {
        Some((bound, _)) if bound == handle => return Ok(()),
        Some((_, to)) => {
            return Err(Error::new(
                Status::EEXIST,
                format!(
                    "the jetty is bound already, to {} at {} [IMP-13]",
                    to.id.id, to.id.eid
                ),
            ));
        }
        None if is_bound => {
            return Err(Error::invalid(format!(
                "another jetty is bound to this import of {} [IMP-13]",
                theirs.id
            )));
        }
        None => {}
    }
    control.send.bind(keys.send, Some((handle, destination)));
    control.recv.bind(keys.side, Some(destination.id));
    control.send.imports_mut().set_bound(handle, true)
}

pub(crate) fn unbind(control: &mut Control<'_>, jetty: JettyHandle) -> Result<()> {
    let keys = control.objects.jetties.live(jetty)?;
    let (target, _) = control.send[keys.send]
        .bound()
        .ok_or_else(|| Error::invalid("the jetty is not bound [IMP-17]"))?;
    control.send.bind(keys.send, None);
    control.recv.bind(keys.side, None);
    control.send.imports_mut().set_bound(target, false)
}

pub(crate) fn advise_jetty(
    control: &Control<'_>,
    jetty: JettyHandle,
    target: TargetHandle,
) -> Result<()> {
    check_advice(
        control,
        control.objects.jetties.active(jetty)?.cfg.jfs.trans_mode,
        target,
        false,
    )
}

pub(crate) fn advise_jfr(
    control: &Control<'_>,
    jfs: JfsHandle,
    target: TargetHandle,
) -> Result<()> {
    check_advice(
        control,
        control.objects.jfss.active(jfs)?.cfg.trans_mode,
        target,
        true,
    )
}

fn check_advice(
    control: &Control<'_>,
    ours: TransMode,
    target: TargetHandle,
    is_jfr: bool,
) -> Result<()> {
    let target = control.send.imports().target(target)?;
    match (ours, target.remote.trans_mode) {
        (TransMode::Rm, TransMode::Rm) => check_kind(target, is_jfr),
        (_, theirs) => Err(Error::invalid(format!(
            "the queue is {ours} and the target {theirs}; advising needs RM on both sides [IMP-18]"
        ))),
    }
}

pub(crate) fn tp_list(
    control: &mut Control<'_>,
    query: &TpQuery,
    capacity: u32,
) -> Result<Vec<u64>> {
    if capacity == 0 {
        return Err(Error::invalid("the capacity is 0 [IMP-19]"));
    }
    check_reachable(control, query.peer_eid)?;
    Ok(vec![TP_HANDLE | u64::from(query.trans_mode.raw())])
}
