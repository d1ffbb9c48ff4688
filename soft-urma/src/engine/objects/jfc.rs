//! JFCs.

use std::sync::Arc;
use std::time::Duration;

use urma_provider_api::{
    Element, Error, JfcAttr, JfcCfg, JfcFlags, JfcHandle, JfcInfo, Opt, Result, Status,
};

use super::Objects;
use super::life_cycle::{Active, Queue, Queues};
use super::option::Field;
use crate::engine::completions::{Cq, CqKey};
use crate::engine::{Bell, Engine, Records};
use crate::limits::{Limit, MAX_JFC_DEPTH};
use crate::net::Link;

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

    fn table(objects: &mut Objects) -> &mut Queues<Self> {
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

    fn indexes(engine: &Engine, key: CqKey) -> [u64; 2] {
        let cq = &engine.completions.cqs[key];
        [cq.pushed, cq.taken()]
    }

    fn start(
        self,
        engine: &mut Engine,
        cfg: JfcCfg,
        id: u32,
        _: &mut dyn Link,
    ) -> Result<(Active<Self>, JfcInfo)> {
        MAX_JFC_DEPTH.check_depth("max_jfc_depth", cfg.depth)?;
        Limit::new(0, "JFC-2").check("ceqn (below ceq_cnt)", cfg.ceqn)?;
        if id != 0 {
            return Err(Error::invalid("a JFC's id cannot be chosen [OPT-5]"));
        }
        if let Some(jfce) = cfg.jfce {
            engine.completions.jfces.get(jfce)?;
        }
        let id = engine.objects.last_jfc_id % JFC_IDS + 1;
        engine.objects.last_jfc_id = id;
        let key = engine
            .completions
            .cqs
            .insert(Cq::new(self, id, cfg.depth, cfg.jfce));
        Ok((
            Active { key, id, cfg },
            JfcInfo::new(self, engine.jetty_id(id), cfg),
        ))
    }

    fn check_unused(engine: &Engine, key: CqKey) -> Result<()> {
        let cq = &engine.completions.cqs[key];
        match cq.users.keys().min() {
            Some(user) => Err(Error::new(
                Status::FAIL,
                format!(
                    "JFC {} is used by queue {user}, which must go first [DEL-4]",
                    cq.id
                ),
            )),
            None => Ok(()),
        }
    }

    fn unacked_completion_events(engine: &Engine, key: CqKey) -> u64 {
        engine.completions.cqs[key].unacked_events
    }

    fn stop(engine: &mut Engine, key: CqKey, _: &mut dyn Link) {
        let completions = &mut engine.completions;
        let Some(jfce) = completions.cqs.remove(key).and_then(|cq| cq.jfce) else {
            return;
        };
        if let Some(events) = completions.jfces.find_mut(jfce) {
            events.retain(|&event| event != key);
            completions.bells.push(Bell::Jfce(jfce));
        }
    }
}

impl Engine {
    pub(crate) fn records(&self, jfc: JfcHandle) -> Result<Arc<Records>> {
        Ok(self.completions.cqs[self.objects.jfcs.live(jfc)?]
            .records
            .clone())
    }

    /// The JFC that a work queue's configuration names.
    pub(super) fn needed_jfc(&self, jfc: Option<JfcHandle>) -> Result<CqKey> {
        self.objects
            .jfcs
            .live(jfc.ok_or_else(|| Error::invalid("the queue needs a JFC [NEW-1]"))?)
    }

    pub(crate) fn modify_jfc(&mut self, jfc: JfcHandle, attr: &JfcAttr) -> Result<()> {
        let cq = &mut self.completions.cqs[self.objects.jfcs.live(jfc)?];
        if *attr == JfcAttr::default() {
            return Err(Error::invalid(
                "neither moderate_count nor moderate_period is given [JFC-17]",
            ));
        }
        Limit::new(1023, "JFC-17").check("moderate_count", attr.moderate_count.unwrap_or(0))?;
        if let Some(period) = attr.moderate_period {
            if !MODERATE_PERIODS.contains(&period) {
                return Err(Error::invalid(format!(
                    "moderate_period is {period}; it must be one of {MODERATE_PERIODS:?} [JFC-17]"
                )));
            }
            cq.moderate_period = Duration::from_micros(period.into());
        }
        cq.moderate_count = attr.moderate_count.unwrap_or(cq.moderate_count);
        Ok(())
    }
}
