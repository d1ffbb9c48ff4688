//! JFRs.

use urma_provider_api::{
    Element, Error, JfrAttr, JfrCfg, JfrFlags, JfrHandle, JfrInfo, JfrState, Opt, Result, Status,
};

use super::field::Field;
use super::life_cycle::Queue;
use super::objects::Objects;
use super::staged::{Active, Queues};
use super::{Control, check_token_policy, jfc};
use crate::engine::recv::{RecvQueue, RqKey};
use crate::engine::report::Topic;
use crate::limits::{Feature, Limit, Limits};

impl Queue for JfrHandle {
    type Cfg = JfrCfg;
    type Key = RqKey;
    type Info = JfrInfo;
    const CAPABILITY: &str = "max_jfr";
    const ID_OPTS: &[Opt] = &[Opt::JFR_ID];
    const INDEX_OPTS: [Opt; 2] = [Opt::JFR_PI, Opt::JFR_CI];

    fn most(limits: &Limits) -> Limit {
        limits.jfrs
    }

    fn table(objects: &mut Objects) -> &mut Queues<Self, Self::Cfg, Self::Key> {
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

    fn indexes(control: &Control<'_>, key: RqKey) -> [u64; 2] {
        control.recv[key].indexes()
    }

    fn asked_id(cfg: &JfrCfg) -> u32 {
        cfg.id
    }

    fn start(
        self,
        control: &mut Control<'_>,
        mut cfg: JfrCfg,
        id: u32,
    ) -> Result<(Active<Self::Cfg, Self::Key>, JfrInfo)> {
        let limits = &control.commons.limits;
        limits.check_mode(cfg.trans_mode)?;
        limits.jfr_depth.check_depth("max_jfr_depth", cfg.depth)?;
        limits
            .jfr_sge
            .check("max_sge (limited by max_jfr_sge)", cfg.max_sge)?;
        Limit::new(31, "RNR-3").check("min_rnr_timer", cfg.min_rnr_timer)?;
        check_token_policy(cfg.token_policy)?;
        if cfg.flags.contains(JfrFlags::TAG_MATCHING) {
            return Err(Error::invalid(
                "tag_matching is set, but URMA has no call that posts a tag",
            ));
        }
        if cfg.max_sge == 0 {
            limits.require(Feature::DefaultJfrSge)?;
            cfg.max_sge = limits.jfr_sge.max as u8;
        }
        cfg.order_type = cfg.order_type.resolve(cfg.trans_mode);
        let cq = jfc::needed(control, cfg.jfc)?;

        let id = control.take_id(id)?;
        cfg.id = id;
        let key = control
            .recv
            .add(RecvQueue::new(self, id, cfg, cq), control.commons);
        Ok((
            Active { key, id, cfg },
            JfrInfo::new(self, control.jetty_id(id), cfg),
        ))
    }

    fn check_unused(control: &Control<'_>, key: RqKey) -> Result<()> {
        match (control.recv[key].id(), control.recv[key].jetties()) {
            (_, 0) => Ok(()),
            (id, jetties) => Err(Error::new(
                Status::FAIL,
                format!("JFR {id} is shared by jetties ({jetties}), which must go first [DEL-4]"),
            )),
        }
    }

    fn stop(control: &mut Control<'_>, key: RqKey) {
        let (responder, mut below) = control.responder();
        responder.abandon(key, None, false, &mut below);
        control.release_id(control.recv[key].id());
        control.recv.remove(key, control.commons);
    }
}

/// Makes a move that has been checked.
pub(super) fn enter(control: &mut Control<'_>, key: RqKey, state: JfrState) {
    if state == JfrState::Error {
        let (responder, mut below) = control.responder();
        responder.abandon(key, None, true, &mut below);
    }
    control.recv.enter(key, state, control.commons);
}

pub(crate) fn modify(control: &mut Control<'_>, jfr: JfrHandle, attr: &JfrAttr) -> Result<()> {
    use JfrState::{Error as Failed, Ready, Reset};
    let key = control.objects.jfrs.live(jfr)?;
    let queue = &control.recv[key];
    let (id, from, depth) = (queue.id(), queue.state(), queue.cfg().depth);
    if *attr == JfrAttr::default() {
        return Err(Error::invalid("neither state nor rx_threshold is given"));
    }
    Limit::new(depth - 1, "EVT-5").check(
        "rx_threshold (below the JFR's depth)",
        attr.rx_threshold.unwrap_or(0),
    )?;
    if let Some(to) = attr.state.filter(|&to| to != from) {
        match (from, to) {
            (Reset, Ready) => control.commons.device.check_alive()?,
            (Ready, Failed) | (Failed, Reset) => {}
            _ => {
                return Err(Error::new(
                    Status::FAIL,
                    format!("JFR {id} cannot go from {from} to {to} [ST-4]"),
                ));
            }
        }
        enter(control, key, to);
    }
    if let Some(asked) = attr.rx_threshold {
        let (steps, rule) = control.commons.limits.rx_thresholds;
        let threshold = steps
            .iter()
            .copied()
            .rfind(|&step| step <= asked)
            .unwrap_or(asked);
        if threshold != asked {
            let line = format_args!(
                "JFR {id}: rx_threshold {asked} is rounded down to {threshold} [{rule}]"
            );
            control.commons.report.log(Topic::Call, line);
        }
        control.recv.set_threshold(key, threshold, control.commons);
    }
    Ok(())
}

pub(crate) fn query(control: &Control<'_>, jfr: JfrHandle) -> Result<(JfrCfg, JfrAttr)> {
    let queue = &control.recv[control.objects.jfrs.live(jfr)?];
    Ok((
        *queue.cfg(),
        JfrAttr::new(Some(queue.state()), Some(queue.rx_threshold())),
    ))
}
