//! Jetty groups.

use urma_provider_api::{
    Element, Error, GroupPolicy, JettyGrpCfg, JettyGrpHandle, JettyGrpInfo, Result, Status,
};

use super::{Control, check_token_policy};
use crate::limits::{Feature, Limit};

pub(super) fn check_policy(control: &Control<'_>, policy: GroupPolicy) -> Result<()> {
    match policy {
        GroupPolicy::RoundRobin => control.require(Feature::RoundRobinGroups),
        _ => Ok(()),
    }
}

pub(crate) fn create(control: &mut Control<'_>, cfg: &JettyGrpCfg) -> Result<JettyGrpInfo> {
    control.commons.device.check_alive()?;
    Limit::new(63, "GRP-2").check("the length of the name", cfg.name.len() as u64)?;
    check_token_policy(cfg.token_policy)?;
    check_policy(control, cfg.policy)?;
    control
        .commons
        .limits
        .groups
        .check_room("max_jetty_grp", control.recv.group_count())?;
    let mut granted = cfg.clone();
    granted.id = control.take_id(cfg.id)?;
    let handle = control.recv.add_group(granted.id, cfg);
    Ok(JettyGrpInfo::new(
        handle,
        control.jetty_id(granted.id),
        granted,
    ))
}

/// Gives EAGAIN, and changes nothing, while events about the group are unacknowledged.
pub(crate) fn delete(control: &mut Control<'_>, handle: JettyGrpHandle) -> Result<()> {
    let (id, members) = control.recv.group(handle)?;
    if members > 0 {
        let reason =
            format!("jetty group {id} has members ({members}), which must go first [GRP-2]");
        return Err(Error::new(Status::ENOPERM, reason));
    }
    (control.commons.completions).retire(
        Element::JettyGrp(handle),
        0,
        format_args!("jetty group {id}"),
    )?;
    control.release_id(id);
    control.recv.remove_group(handle)
}
