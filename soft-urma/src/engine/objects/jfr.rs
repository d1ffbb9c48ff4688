//! JFRs.

use urma_provider_api::{
    Element, Error, JfrAttr, JfrCfg, JfrFlags, JfrHandle, JfrInfo, JfrState, Opt, QueueHandle,
    Result, Status,
};

use super::life_cycle::{Active, Queue, Queues};
use super::option::Field;
use super::{Objects, check_token_policy};
use crate::engine::queues::{Endpoint, RecvQueue, RqKey};
use crate::engine::{Engine, Topic};
use crate::limits::{Feature, Limit, MAX_JFR_DEPTH, MAX_JFR_SGE};
use crate::net::Link;

impl Queue for JfrHandle {
    type Cfg = JfrCfg;
    type Key = RqKey;
    type Info = JfrInfo;
    const CAPABILITY: &str = "max_jfr";
    const ID_OPTS: &[Opt] = &[Opt::JFR_ID];
    const INDEX_OPTS: [Opt; 2] = [Opt::JFR_PI, Opt::JFR_CI];

    fn table(objects: &mut Objects) -> &mut Queues<Self> {
        &mut objects.jfrs
    }

    fn element(self) -> Element {
        Element::Jfr(self)
    }

    fn is_non_blocking(cfg: &JfrCfg) -> bool {
        cfg.flags.contains(JfrFlags::NON_BLOCKING)
    }

    fn field(cfg: &mut JfrCfg, opt: Opt) -> Option<Field<'_>> {
        Some(match opt {
            Opt::JFR_DEPTH => Field::U32(&mut cfg.depth),
            Opt::JFR_FLAG => {
                Field::JfrFlag(&mut cfg.flags, &mut cfg.order_type, &mut cfg.token_policy)
            }
            Opt::JFR_TRANS_MODE => Field::Mode(&mut cfg.trans_mode),
            Opt::JFR_MAX_SGE => Field::U8(&mut cfg.max_sge),
            Opt::JFR_MIN_RNR_TIMER => Field::U8(&mut cfg.min_rnr_timer),
            Opt::JFR_BIND_JFC => Field::Jfc(&mut cfg.jfc),
            Opt::JFR_TOKEN_VALUE => Field::U32(&mut cfg.token.0),
            Opt::JFR_USER_CTX => Field::U64(&mut cfg.user_ctx),
            _ => return None,
        })
    }

    fn indexes(engine: &Engine, key: RqKey) -> [u64; 2] {
        let queue = &engine.recv_queues[key];
        [queue.posted, queue.polled.slots()]
    }

    fn asked_id(cfg: &JfrCfg) -> u32 {
        cfg.id
    }

    fn start(
        self,
        engine: &mut Engine,
        mut cfg: JfrCfg,
        id: u32,
        link: &mut dyn Link,
    ) -> Result<(Active<Self>, JfrInfo)> {
        MAX_JFR_DEPTH.check_depth("max_jfr_depth", cfg.depth)?;
        MAX_JFR_SGE.check("max_sge (limited by max_jfr_sge)", cfg.max_sge)?;
        Limit::new(31, "RNR-3").check("min_rnr_timer", cfg.min_rnr_timer)?;
        check_token_policy(cfg.token_policy)?;
        if cfg.flags.contains(JfrFlags::TAG_MATCHING) {
            return Err(Error::invalid(
                "tag_matching is set, but URMA has no call that posts a tag",
            ));
        }
        if cfg.max_sge == 0 {
            engine.limits.require(Feature::DefaultJfrSge)?;
            cfg.max_sge = MAX_JFR_SGE.max as u8;
        }
        cfg.order_type = cfg.order_type.resolve(cfg.trans_mode);
        let cq = engine.needed_jfc(cfg.jfc)?;

        let id = engine.ids.take(id, &mut engine.rng, link)?;
        cfg.id = id;
        engine.completions.cqs[cq].attach(id, cfg.depth, &mut engine.report);
        let key = engine.recv_queues.insert(RecvQueue::new(self, id, cfg, cq));
        engine.endpoints.insert(id, Endpoint::Jfr(key));
        Ok((
            Active { key, id, cfg },
            JfrInfo::new(self, engine.jetty_id(id), cfg),
        ))
    }

    fn check_unused(engine: &Engine, key: RqKey) -> Result<()> {
        match &engine.recv_queues[key] {
            RecvQueue { jetties: 0, .. } => Ok(()),
            RecvQueue { id, jetties, .. } => Err(Error::new(
                Status::FAIL,
                format!("JFR {id} is shared by jetties ({jetties}), which must go first [DEL-4]"),
            )),
        }
    }

    fn stop(engine: &mut Engine, key: RqKey, link: &mut dyn Link) {
        engine.abandon_receives_of_jfr(key, false);
        let Some(queue) = engine.recv_queues.remove(key) else {
            return;
        };
        let cq = &mut engine.completions.cqs[queue.cq];
        cq.purge(QueueHandle::Jfr(queue.handle));
        cq.detach(queue.id);
        engine.endpoints.remove(&queue.id);
        engine.ids.release(queue.id, link);
    }
}

impl Engine {
    pub(crate) fn modify_jfr(&mut self, jfr: JfrHandle, attr: &JfrAttr) -> Result<()> {
        use JfrState::{Error as Failed, Ready, Reset};
        let key = self.objects.jfrs.live(jfr)?;
        let RecvQueue {
            id,
            state: from,
            cfg,
            ..
        } = self.recv_queues[key];
        if *attr == JfrAttr::default() {
            return Err(Error::invalid("neither state nor rx_threshold is given"));
        }
        Limit::new(cfg.depth - 1, "EVT-5").check(
            "rx_threshold (below the JFR's depth)",
            attr.rx_threshold.unwrap_or(0),
        )?;
        if let Some(to) = attr.state.filter(|&to| to != from) {
            match (from, to) {
                (Reset, Ready) => self.device.check_alive()?,
                (Ready, Failed) | (Failed, Reset) => {}
                _ => {
                    return Err(Error::new(
                        Status::FAIL,
                        format!("JFR {id} cannot go from {from} to {to} [ST-4]"),
                    ));
                }
            }
            self.enter_jfr_state(key, to);
        }
        if let Some(asked) = attr.rx_threshold {
            let queue = &mut self.recv_queues[key];
            let (steps, rule) = self.limits.rx_thresholds;
            queue.rx_threshold = steps
                .iter()
                .copied()
                .rfind(|&step| step <= asked)
                .unwrap_or(asked);
            queue.watches_threshold = true;
            if queue.rx_threshold != asked {
                let line = format_args!(
                    "JFR {id}: rx_threshold {asked} is rounded down to {} [{rule}]",
                    queue.rx_threshold
                );
                self.report.log(Topic::Call, line);
            }
            self.check_threshold(key);
        }
        Ok(())
    }

    pub(crate) fn query_jfr(&self, jfr: JfrHandle) -> Result<(JfrCfg, JfrAttr)> {
        let queue = &self.recv_queues[self.objects.jfrs.live(jfr)?];
        Ok((
            queue.cfg,
            JfrAttr::new(Some(queue.state), Some(queue.rx_threshold)),
        ))
    }
}
