//! Imports of remote queues, and RC's binding to one. None of it sends anything (IMP-7).

use urma_provider_api::{
    ActiveTpCfg, Eid, Error, JettyHandle, JfsHandle, RJetty, Result, Status, TargetHandle,
    TargetInfo, TargetType, Token, TpQuery, TpType, TransMode,
};

use super::jfs::check_order_type;
use crate::engine::Engine;
use crate::engine::queues::Destination;
use crate::limits::{Feature, MAX_IMPORTS};
use crate::net::Link;

/// Marks a TP handle as ours. Its low byte is the mode, since all else is settled by the channel.
const TP_HANDLE: u64 = 0x736f_6674_0000;

pub(in crate::engine) struct Target {
    remote: RJetty,
    token: Token,
    pub(super) is_bound: bool,
}

impl Target {
    pub(in crate::engine) fn destination(&self) -> Destination {
        Destination {
            eid: self.remote.id.eid,
            id: self.remote.id.id,
            target_type: self.remote.target_type,
            token: self.token,
        }
    }

    fn check_kind(&self, is_jfr: bool) -> Result<()> {
        let kind = self.remote.target_type;
        match (kind == TargetType::Jfr) == is_jfr {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "the target is a {kind}, which this call does not take [IMP-2]"
            ))),
        }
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

impl Engine {
    fn check_reachable(&self, peer: Eid, link: &mut dyn Link) -> Result<()> {
        let (ours, theirs) = (self.info.eid.ip(), peer.ip());
        let why = match () {
            () if theirs.is_unspecified() || theirs.is_multicast() => {
                "it is not the address of one host".into()
            }
            () if theirs.is_ipv4() != ours.is_ipv4() => "one is IPv4 and the other IPv6".into(),
            () => match link.max_datagram(theirs) {
                Ok(_) => return Ok(()),
                Err(error) => error.to_string(),
            },
        };
        Err(Error::invalid(format!(
            "EID {peer} cannot be reached from our EID {ours}: {why}; set SOFT_URMA_ADDR to an address that can reach it"
        )))
    }

    pub(crate) fn import_jfr(
        &mut self,
        remote: &RJetty,
        token: Option<Token>,
        tp: Option<&ActiveTpCfg>,
        link: &mut dyn Link,
    ) -> Result<TargetInfo> {
        if remote.trans_mode == TransMode::Rc {
            return Err(Error::invalid(
                "an imported JFR must be RM or UM, not RC [IMP-10]",
            ));
        }
        let mut remote = *remote;
        remote.target_type = TargetType::Jfr;
        self.import(remote, token, tp, link)
    }

    pub(crate) fn import_jetty(
        &mut self,
        remote: &RJetty,
        token: Option<Token>,
        tp: Option<&ActiveTpCfg>,
        link: &mut dyn Link,
    ) -> Result<TargetInfo> {
        match remote.target_type {
            TargetType::Jetty => {}
            TargetType::JettyGroup => self.check_group_policy(remote.policy)?,
            other => {
                return Err(Error::invalid(format!(
                    "the type is {other}; import_jetty takes a jetty or a jetty group [IMP-10]"
                )));
            }
        }
        self.import(*remote, token, tp, link)
    }

    fn import(
        &mut self,
        mut remote: RJetty,
        token: Option<Token>,
        tp: Option<&ActiveTpCfg>,
        link: &mut dyn Link,
    ) -> Result<TargetInfo> {
        self.device.check_alive()?;
        let (mode, tp_type) = (remote.trans_mode, remote.tp_type);
        remote.order_type = check_order_type(mode, remote.order_type)?;
        if (mode == TransMode::Um) != (tp_type == TpType::Utp) {
            return Err(Error::invalid(format!(
                "tp_type is {tp_type} on {mode}; UM takes UTP, and the others RTP or CTP [IMP-3, IMP-4]"
            )));
        }
        if remote.share_tp && tp.is_none() {
            self.limits.require(Feature::SharedTp)?;
        }
        check_tp_handle(tp, mode)?;
        let token = self.token_to_show(remote.token_policy, token)?;
        MAX_IMPORTS.check_room("the number of imported queues", self.objects.targets.len())?;
        self.check_reachable(remote.id.eid, link)?;
        let address = self.ids.address_of(remote.id.eid, remote.id.id);
        if let Some(address) = address {
            self.transport.forget_route(address);
        }
        let handle = self.objects.targets.insert(Target {
            remote,
            token,
            is_bound: false,
        });
        Ok(TargetInfo::new(
            handle,
            remote,
            address.map_or(0, |address| address.port().into()),
        ))
    }

    pub(crate) fn unimport(&mut self, handle: TargetHandle, is_jfr: bool) -> Result<()> {
        let target = self.objects.targets.get(handle)?;
        target.check_kind(is_jfr)?;
        if target.is_bound {
            return Err(Error::new(
                Status::FAIL,
                format!(
                    "a jetty is bound to {}; unbind it first [DEL-3]",
                    target.remote.id
                ),
            ));
        }
        self.objects.targets.remove(handle).map(drop)
    }

    pub(crate) fn bind(
        &mut self,
        jetty: JettyHandle,
        handle: TargetHandle,
        tp: Option<&ActiveTpCfg>,
    ) -> Result<()> {
        let ours = self.objects.jetties.active(jetty)?.cfg.jfs;
        let target = self.objects.targets.get(handle)?;
        let (theirs, is_bound, destination) =
            (target.remote, target.is_bound, target.destination());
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
        let side = self.jetty_side(jetty)?;
        match side.bound {
            Some((bound, _)) if bound == handle => return Ok(()),
            Some((_, to)) => {
                return Err(Error::new(
                    Status::EEXIST,
                    format!(
                        "the jetty is bound already, to {} at {} [IMP-13]",
                        to.id, to.eid
                    ),
                ));
            }
            None if is_bound => {
                return Err(Error::invalid(format!(
                    "another jetty is bound to this import of {} [IMP-13]",
                    theirs.id
                )));
            }
            None => side.bound = Some((handle, destination)),
        }
        self.objects.targets.get_mut(handle)?.is_bound = true;
        Ok(())
    }

    pub(crate) fn unbind(&mut self, jetty: JettyHandle) -> Result<()> {
        let (target, _) = self
            .jetty_side(jetty)?
            .bound
            .take()
            .ok_or_else(|| Error::invalid("the jetty is not bound [IMP-17]"))?;
        self.objects.targets.get_mut(target)?.is_bound = false;
        Ok(())
    }

    pub(crate) fn advise_jetty(&self, jetty: JettyHandle, target: TargetHandle) -> Result<()> {
        self.check_advice(
            self.objects.jetties.active(jetty)?.cfg.jfs.trans_mode,
            target,
            false,
        )
    }

    pub(crate) fn advise_jfr(&self, jfs: JfsHandle, target: TargetHandle) -> Result<()> {
        self.check_advice(self.objects.jfss.active(jfs)?.cfg.trans_mode, target, true)
    }

    fn check_advice(&self, ours: TransMode, target: TargetHandle, is_jfr: bool) -> Result<()> {
        let target = self.objects.targets.get(target)?;
        match (ours, target.remote.trans_mode) {
            (TransMode::Rm, TransMode::Rm) => target.check_kind(is_jfr),
            (_, theirs) => Err(Error::invalid(format!(
                "the queue is {ours} and the target {theirs}; advising needs RM on both sides [IMP-18]"
            ))),
        }
    }

    pub(crate) fn tp_list(
        &self,
        query: &TpQuery,
        capacity: u32,
        link: &mut dyn Link,
    ) -> Result<Vec<u64>> {
        if capacity == 0 {
            return Err(Error::invalid("the capacity is 0 [IMP-19]"));
        }
        self.check_reachable(query.peer_eid, link)?;
        Ok(vec![TP_HANDLE | u64::from(query.trans_mode.raw())])
    }
}
