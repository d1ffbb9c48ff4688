//! What JFCs, JFSs, JFRs and jetties each keep in their C structs.
#![allow(unsafe_code)]

use std::mem::offset_of;

use urma_abi::*;
use urma_provider_api::{JettyCfg, JfcCfg, JfrCfg, JfsCfg, Opt, OrderType, PortList, TransMode};

use crate::boundary::Result;
use crate::check::check_flags;
use crate::library::abi;
use crate::object::{Context, Group, Jetty, Jfc, Jfce, Jfr, Jfs, Kind, Object};

/// A kind of object with a configuration, an id and the alloc, set, activate life cycle.
pub(super) trait Queue: Kind {
    type Cfg;
    type CCfg: Layout;

    fn cfg_from_c(c: &Self::CCfg) -> Result<Self::Cfg>;
    fn cfg_to_c(context: Context, cfg: &Self::Cfg) -> Self::CCfg;
    /// The configuration (in the ABI's layout), the id, and whether it is active.
    fn fields(c: &mut Self::C) -> (&mut Self::CCfg, &mut urma_jetty_id_t, &mut bool);
    /// The place for a list of ports, if the configuration says that one follows it.
    fn port_list<'a>(c: &Self::CCfg, cfg: &'a mut Self::Cfg) -> Option<&'a mut PortList>;
    /// Where the configuration keeps an option.
    fn opt_offset(opt: Opt) -> Option<usize>;
    fn order(_: &mut Self::CCfg) -> Option<OrderField<'_>> {
        None
    }
}

/// The order type within a flag word.
pub(super) struct OrderField<'a> {
    word: &'a mut u32,
    /// The word with only the field's lowest bit set.
    unit: u32,
    mode: urma_transport_mode_t,
}

impl<'a> OrderField<'a> {
    pub(super) fn of_import(flag: &'a mut urma_import_jetty_flag_t, mode: u32) -> Self {
        let unit =
            urma_import_jetty_flag_t::default().with(urma_import_jetty_flag_t::order_type, true);
        Self::new(&mut flag.value, unit.value, mode)
    }

    fn new(word: &'a mut u32, unit: u32, mode: u32) -> Self {
        Self { word, unit, mode }
    }

    pub(super) fn is_default(&self) -> bool {
        *self.word & (0xff * self.unit) == 0
    }

    /// Replaces the default with the mode's own, as the current liburma does (NEW-11).
    /// Says whether that changed it.
    pub(super) fn resolve(self) -> bool {
        let Some(mode) = TransMode::from_raw(self.mode).filter(|_| self.is_default()) else {
            return false;
        };
        *self.word |= OrderType::Default.resolve(mode).raw() * self.unit;
        true
    }

    /// Older libraries leave a default as it is, and compare it with the next object's.
    pub(super) fn keep_default(self, was_default: bool) {
        if was_default && abi() != Abi::Current {
            *self.word &= !(0xff * self.unit);
        }
    }
}

macro_rules! offsets {
    ($opt:ident in $cfg:ty: $($name:ident => $($field:ident).+),+; else $other:expr) => {
        match $opt {
            $(Opt::$name => Some(offset_of!($cfg, $($field).+)),)+
            _ => $other,
        }
    };
}

impl Queue for Jfc {
    type Cfg = JfcCfg;
    type CCfg = urma_jfc_cfg_t;

    fn cfg_from_c(c: &urma_jfc_cfg_t) -> Result<JfcCfg> {
        check_flags!(urma_jfc_flag_t, c.flag, has_drv_ext);
        let mut cfg = JfcCfg::from(c);
        cfg.jfce = Object::<Jfce>::optional(c.jfce)?;
        Ok(cfg)
    }

    fn cfg_to_c(context: Context, cfg: &JfcCfg) -> urma_jfc_cfg_t {
        let jfce = context.pointer::<Jfce>(cfg.jfce);
        urma_jfc_cfg_t { jfce, ..cfg.into() }
    }

    fn port_list<'a>(c: &urma_jfc_cfg_t, cfg: &'a mut JfcCfg) -> Option<&'a mut PortList> {
        // Older ABIs have no list for it.
        (c.flag.has(urma_jfc_flag_t::has_drv_ext) && abi() == Abi::Current)
            .then_some(&mut cfg.ports)
    }

    fn fields(c: &mut urma_jfc_t) -> (&mut urma_jfc_cfg_t, &mut urma_jetty_id_t, &mut bool) {
        (
            &mut c.jfc_cfg,
            &mut c.jfc_id,
            &mut c.urma_jfc_opt.is_actived,
        )
    }

    fn opt_offset(opt: Opt) -> Option<usize> {
        offsets!(opt in urma_jfc_cfg_t: JFC_DEPTH => depth, JFC_CEQN => ceqn, JFC_FLAG => flag,
            JFC_BIND_JFCE => jfce, JFC_USER_CTX => user_ctx; else None)
    }
}

impl Queue for Jfs {
    type Cfg = JfsCfg;
    type CCfg = urma_jfs_cfg_t;

    fn cfg_from_c(c: &urma_jfs_cfg_t) -> Result<JfsCfg> {
        check_flags!(urma_jfs_flag_t, c.flag, has_drv_ext);
        let mut cfg = JfsCfg::try_from(c)?;
        cfg.jfc = Object::<Jfc>::optional(c.jfc)?;
        Ok(cfg)
    }

    fn cfg_to_c(context: Context, cfg: &JfsCfg) -> urma_jfs_cfg_t {
        let jfc = context.pointer::<Jfc>(cfg.jfc);
        urma_jfs_cfg_t { jfc, ..cfg.into() }
    }

    fn port_list<'a>(c: &urma_jfs_cfg_t, cfg: &'a mut JfsCfg) -> Option<&'a mut PortList> {
        // The oldest ABI has no list for it.
        (c.flag.has(urma_jfs_flag_t::has_drv_ext) && abi() != Abi::V25_12).then_some(&mut cfg.ports)
    }

    fn fields(c: &mut urma_jfs_t) -> (&mut urma_jfs_cfg_t, &mut urma_jetty_id_t, &mut bool) {
        (
            &mut c.jfs_cfg,
            &mut c.jfs_id,
            &mut c.urma_jfs_opt.is_actived,
        )
    }

    fn opt_offset(opt: Opt) -> Option<usize> {
        offsets!(opt in urma_jfs_cfg_t: JFS_DEPTH => depth, JFS_FLAG => flag,
            JFS_TRANS_MODE => trans_mode, JFS_PRIORITY => priority, JFS_MAX_SGE => max_sge,
            JFS_MAX_RSGE => max_rsge, JFS_MAX_INLINE_DATA => max_inline_data,
            JFS_RNR_RETRY => rnr_retry, JFS_ERR_TIMEOUT => err_timeout, JFS_BIND_JFC => jfc,
            JFS_USER_CTX => user_ctx; else None)
    }

    fn order(c: &mut urma_jfs_cfg_t) -> Option<OrderField<'_>> {
        let unit = urma_jfs_flag_t::default().with(urma_jfs_flag_t::order_type, true);
        Some(OrderField::new(&mut c.flag.value, unit.value, c.trans_mode))
    }
}

impl Queue for Jfr {
    type Cfg = JfrCfg;
    type CCfg = urma_jfr_cfg_t;

    fn cfg_from_c(c: &urma_jfr_cfg_t) -> Result<JfrCfg> {
        check_flags!(urma_jfr_flag_t, c.flag, has_drv_ext);
        let mut cfg = JfrCfg::try_from(c)?;
        cfg.jfc = Object::<Jfc>::optional(c.jfc)?;
        Ok(cfg)
    }

    fn cfg_to_c(context: Context, cfg: &JfrCfg) -> urma_jfr_cfg_t {
        let jfc = context.pointer::<Jfc>(cfg.jfc);
        urma_jfr_cfg_t { jfc, ..cfg.into() }
    }

    fn port_list<'a>(c: &urma_jfr_cfg_t, cfg: &'a mut JfrCfg) -> Option<&'a mut PortList> {
        // Older ABIs have no list for it.
        (c.flag.has(urma_jfr_flag_t::has_drv_ext) && abi() == Abi::Current)
            .then_some(&mut cfg.ports)
    }

    fn fields(c: &mut urma_jfr_t) -> (&mut urma_jfr_cfg_t, &mut urma_jetty_id_t, &mut bool) {
        (
            &mut c.jfr_cfg,
            &mut c.jfr_id,
            &mut c.urma_jfr_opt.is_actived,
        )
    }

    fn opt_offset(opt: Opt) -> Option<usize> {
        offsets!(opt in urma_jfr_cfg_t: JFR_DEPTH => depth, JFR_FLAG => flag,
            JFR_TRANS_MODE => trans_mode, JFR_MAX_SGE => max_sge, JFR_MIN_RNR_TIMER => min_rnr_timer,
            JFR_BIND_JFC => jfc, JFR_TOKEN_VALUE => token_value, JFR_USER_CTX => user_ctx; else None)
    }

    fn order(c: &mut urma_jfr_cfg_t) -> Option<OrderField<'_>> {
        let unit = urma_jfr_flag_t::default().with(urma_jfr_flag_t::order_type, true);
        Some(OrderField::new(&mut c.flag.value, unit.value, c.trans_mode))
    }
}

impl Queue for Jetty {
    type Cfg = JettyCfg;
    type CCfg = urma_jetty_cfg_t;

    fn cfg_from_c(c: &urma_jetty_cfg_t) -> Result<JettyCfg> {
        check_flags!(urma_jetty_flag_t, c.flag, has_drv_ext);
        let mut cfg = JettyCfg::try_from(c)?;
        cfg.jfs = Jfs::cfg_from_c(&c.jfs_cfg)?;
        cfg.group = Object::<Group>::optional(c.jetty_grp)?;
        if c.flag.has(urma_jetty_flag_t::share_jfr) {
            // SAFETY: the flag says which member is in use.
            let shared = unsafe { c.recv.shared };
            cfg.jfr = Object::<Jfr>::optional(shared.jfr)?;
            cfg.recv_jfc = Object::<Jfc>::optional(shared.jfc)?;
        }
        Ok(cfg)
    }

    fn cfg_to_c(context: Context, cfg: &JettyCfg) -> urma_jetty_cfg_t {
        let jfr = context.pointer::<Jfr>(cfg.jfr);
        let jfc = match (cfg.recv_jfc, Object::<Jfr>::at(jfr)) {
            (None, Ok(jfr)) => jfr.read(|c| c.jfr_cfg.jfc), // NEW-9
            (jfc, _) => context.pointer::<Jfc>(jfc),
        };
        let shared = urma_jetty_cfg_shared { jfr, jfc };
        urma_jetty_cfg_t {
            jfs_cfg: Jfs::cfg_to_c(context, &cfg.jfs),
            recv: urma_jetty_cfg_recv { shared },
            jetty_grp: context.pointer::<Group>(cfg.group),
            ..cfg.into()
        }
    }

    fn port_list<'a>(c: &urma_jetty_cfg_t, cfg: &'a mut JettyCfg) -> Option<&'a mut PortList> {
        // The oldest ABI has no list for it.
        (c.flag.has(urma_jetty_flag_t::has_drv_ext) && abi() != Abi::V25_12)
            .then_some(&mut cfg.ports)
    }

    fn fields(c: &mut urma_jetty_t) -> (&mut urma_jetty_cfg_t, &mut urma_jetty_id_t, &mut bool) {
        (
            &mut c.jetty_cfg,
            &mut c.jetty_id,
            &mut c.urma_jetty_opt.is_actived,
        )
    }

    fn opt_offset(opt: Opt) -> Option<usize> {
        let in_jfs = || Some(offset_of!(urma_jetty_cfg_t, jfs_cfg) + Jfs::opt_offset(opt)?);
        offsets!(opt in urma_jetty_cfg_t: JETTY_ID => id, JETTY_FLAG => flag,
            JETTY_BIND_JFR => recv.shared.jfr, JETTY_BIND_RX_JFC => recv.shared.jfc,
            JETTY_BIND_JTG => jetty_grp, JETTY_USER_CTX => user_ctx; else in_jfs())
    }

    fn order(c: &mut urma_jetty_cfg_t) -> Option<OrderField<'_>> {
        Jfs::order(&mut c.jfs_cfg)
    }
}
