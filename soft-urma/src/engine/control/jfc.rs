//! JFCs.

use std::sync::Arc;
use std::time::Duration;

use urma_provider_api::{
    Element, Error, JfcAttr, JfcCfg, JfcFlags, JfcHandle, JfcInfo, Opt, Result, Status,
};

use super::Control;
use super::field::Field;
use super::life_cycle::Queue;
use super::objects::Objects;
use super::staged::{Active, Queues};
use crate::engine::completions::{Cq, CqKey, Records};
use crate::limits::{Limit, Limits, check_memory};

/// Ids are 20-bit fields on hardware (CAP-5).
const JFC_IDS: u32 = (1 << 20) - 1;
const MODERATE_PERIODS: [u16; 8] = [0, 4, 16, 64, 256, 1024, 4096, 16384];

impl Queue for JfcHandle {
    type Cfg = JfcCfg;
    type Key = CqKey;
    type Info = JfcInfo;
    const CAPABILITY: &str = "max_jfc";
    const ID_OPTS: &[Opt] = &[Opt::JFC_ID];
    const INDEX_OPTS: [Opt; 2] = [Opt::JFC_PI, Opt::JFC_CI];

    fn most(limits: &Limits) -> Limit {
        limits.jfcs
    }

    fn table(objects: &mut Objects) -> &mut Queues<Self, Self::Cfg, Self::Key> {
        &mut objects.jfcs
    }

    fn element(self) -> Element {
        Element::Jfc(self)
    }

    fn is_non_blocking(cfg: &JfcCfg) -> bool {
        cfg.flags.contains(JfcFlags::NON_BLOCKING)
    }

    fn field(cfg: &mut JfcCfg, opt: Opt) -> Option<Field<'_>> {
        Some(match opt {
            Opt::JFC_DEPTH => Field::U32(&mut cfg.depth),
            Opt::JFC_CEQN => Field::U32(&mut cfg.ceqn),
            Opt::JFC_FLAG => Field::JfcFlag(&mut cfg.flags),
            Opt::JFC_BIND_JFCE => Field::Jfce(&mut cfg.jfce),
            Opt::JFC_USER_CTX => Field::U64(&mut cfg.user_ctx),
            _ => return None,
        })
    }

    fn indexes(control: &Control<'_>, key: CqKey) -> [u64; 2] {
        control.commons.completions[key].indexes()
    }

    fn start(
        self,
        control: &mut Control<'_>,
        cfg: JfcCfg,
        id: u32,
    ) -> Result<(Active<Self::Cfg, Self::Key>, JfcInfo)> {
        let limits = &control.commons.limits;
        limits.jfc_depth.check_depth("max_jfc_depth", cfg.depth)?;
        Limit::new(limits.ceqs.max.saturating_sub(1), limits.ceqs.rule)
            .check("ceqn (below ceq_cnt)", cfg.ceqn)?;
        if id != 0 {
            return Err(Error::invalid("a JFC's id cannot be chosen [OPT-5]"));
        }
        check_memory(Records::size_of(cfg.depth))?;
        let id = control.objects.last_jfc_id % JFC_IDS + 1;
        let key = control
            .commons
            .completions
            .add_cq(Cq::new(self, id, cfg.depth, cfg.jfce))?;
        control.objects.last_jfc_id = id;
        Ok((
            Active { key, id, cfg },
            JfcInfo::new(self, control.jetty_id(id), cfg),
        ))
    }

    fn check_unused(control: &Control<'_>, key: CqKey) -> Result<()> {
        let cq = &control.commons.completions[key];
        match cq.user() {
            Some(user) => Err(Error::new(
                Status::FAIL,
                format!(
                    "JFC {} is used by queue {user}, which must go first [DEL-4]",
                    cq.id()
                ),
            )),
            None => Ok(()),
        }
    }

    fn unacked_completion_events(control: &Control<'_>, key: CqKey) -> u64 {
        control.commons.completions[key].unacked_events()
    }

    fn stop(control: &mut Control<'_>, key: CqKey) {
        control.commons.completions.remove_cq(key);
    }
}

pub(crate) fn records(control: &Control<'_>, jfc: JfcHandle) -> Result<Arc<Records>> {
    Ok(control.commons.completions[control.objects.jfcs.live(jfc)?]
        .records()
        .clone())
}

/// The JFC that a work queue's configuration names.
pub(super) fn needed(control: &Control<'_>, jfc: Option<JfcHandle>) -> Result<CqKey> {
    control
        .objects
        .jfcs
        .live(jfc.ok_or_else(|| Error::invalid("the queue needs a JFC [NEW-1]"))?)
}

pub(crate) fn modify(control: &mut Control<'_>, jfc: JfcHandle, attr: &JfcAttr) -> Result<()> {
    let cq = &mut control.commons.completions[control.objects.jfcs.live(jfc)?];
    if *attr == JfcAttr::default() {
        return Err(Error::invalid(
            "neither moderate_count nor moderate_period is given [JFC-17]",
        ));
    }
    Limit::new(1023, "JFC-17").check("moderate_count", attr.moderate_count.unwrap_or(0))?;
    if let Some(period) = attr
        .moderate_period
        .filter(|period| !MODERATE_PERIODS.contains(period))
    {
        return Err(Error::invalid(format!(
            "moderate_period is {period}; it must be one of {MODERATE_PERIODS:?} [JFC-17]"
        )));
    }
    let period = attr
        .moderate_period
        .map(|period| Duration::from_micros(period.into()));
    cq.set_moderation(attr.moderate_count, period);
    Ok(())
}
