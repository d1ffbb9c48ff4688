//! How the types of `urma-provider-api` travel.

use std::net::IpAddr;
use std::sync::LazyLock;

use urma_provider_api::*;

use super::{Decoded, Decoder, Encoder, Put, Take, Violation, travels_as, travels_by_field};

impl Put for ContextTag {
    fn put(&self, encoder: &mut Encoder) {
        let is_own = *self == encoder.context;
        encoder.put(&is_own);
    }
}

impl Take for ContextTag {
    fn take(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        static FOREIGN: LazyLock<ContextTag> = LazyLock::new(ContextTag::unique);
        Ok(match decoder.take()? {
            true => decoder.context,
            false => *FOREIGN,
        })
    }
}

macro_rules! handles {
    ($($ty:ty)*) => {
        travels_as! {$(
            $ty: (ContextTag, u64) = |it| (it.context(), it.key()), |it| Some(Self::new(it.0, it.1));
        )*}
    };
}

handles! {
    JfcHandle JfceHandle JfsHandle JfrHandle JettyHandle JettyGrpHandle TargetHandle SegHandle
    TargetSegHandle TokenIdHandle NotifierHandle
}

macro_rules! numbered {
    ($($ty:ty)*) => {
        travels_as! {$($ty: u32 = |it| it.raw(), Self::from_raw;)*}
    };
}

numbered! {
    TransMode OrderType JettyState JfrState GroupPolicy AtomicOp PlaceOrder TokenPolicy TargetType
    TpType CrOpcode EventType Mtu
}

macro_rules! flags {
    ($($ty:ty)*) => {
        travels_as! {$($ty: u32 = |it| it.bits(), Self::from_bits;)*}
    };
}

flags!(JfcFlags JfsFlags JfrFlags JettyFlags WrFlags Access SegFlags TokenIdFlags TpTypes);

travels_as! {
    CrFlags: u8 = |it| it.bits(), |it| Some(Self::from_bits_retain(it));
    Status: i32 = |it| it.raw(), |it| Some(Self::from_raw(it));
    CrStatus: u32 = |it| it.raw(), |it| Some(Self::from_raw(it));
    Opt: u64 = |it| it.raw(), |it| Some(Self::from_raw(it));
    Token: u32 = |it| it.0, |it| Some(Self(it));
    Eid: [u8; 16] = |it| it.0, |it| Some(Self(it));
    IpAddr: Eid = |it| Eid::from(*it), |it| Some(it.ip());
    Error: (Status, String) =
        |it| (it.status(), it.reason().to_owned()), |it| Some(Self::new(it.0, it.1));
    ListError: (usize, Error) = |it| (it.index, it.error.clone()), |it| Some(it.1.at(it.0));
}

fn blank<T: Default>() -> T {
    T::default()
}

fn jfs_cfg() -> JfsCfg {
    JfsCfg::new(blank(), TransMode::Rm, 0)
}

fn jfr_cfg() -> JfrCfg {
    JfrCfg::new(blank(), TransMode::Rm, 0)
}

fn jetty_cfg() -> JettyCfg {
    JettyCfg::new(jfs_cfg(), blank())
}

fn group_cfg() -> JettyGrpCfg {
    JettyGrpCfg::new("", blank())
}

fn rjetty() -> RJetty {
    RJetty::new(blank(), TargetType::Jetty, TransMode::Rm)
}

travels_by_field! {
    JettyId = blank() => eid uasid id;
    NetAddr = Self::new(Eid::default().ip()) => ip vlan mac prefix_len;
    ContextInfo = Self::new(blank(), blank(), 0, 0) => tag eid eid_index uasid;
    JfcCfg = Self::new(0) => depth flags ceqn jfce user_ctx;
    JfsCfg = jfs_cfg() => depth flags trans_mode order_type priority max_sge max_rsge
        max_inline_data rnr_retry err_timeout jfc user_ctx;
    JfrCfg = jfr_cfg() => id depth flags trans_mode order_type max_sge min_rnr_timer jfc
        token_policy token user_ctx;
    JettyCfg = jetty_cfg() => id flags jfs jfr recv_jfc group user_ctx;
    JettyGrpCfg = group_cfg() => name id policy token_policy token user_ctx;
    JfcAttr = blank() => moderate_count moderate_period;
    JfsAttr = blank() => state;
    JfrAttr = blank() => state rx_threshold;
    JettyAttr = blank() => state rx_threshold;
    JfcInfo = Self::new(blank(), blank(), JfcCfg::new(0)) => handle id cfg;
    JfsInfo = Self::new(blank(), blank(), jfs_cfg()) => handle id cfg;
    JfrInfo = Self::new(blank(), blank(), jfr_cfg()) => handle id cfg;
    JettyInfo = Self::new(blank(), blank(), jetty_cfg()) => handle id cfg;
    JettyGrpInfo = Self::new(blank(), blank(), group_cfg()) => handle id cfg;
    JfceInfo = Self::new(blank(), 0) => handle fd;
    NotifierInfo = Self::new(blank(), 0) => handle fd;
    Notify = Self::new(NotifySubject::Bind(blank()), blank(), 0) => subject status user_ctx;
    AsyncEvent = Self::new(EventType::JfcErr, Element::Device) => event_type element;
    RJetty = rjetty() => id target_type trans_mode order_type token_policy policy tp_type share_tp;
    TargetInfo = Self::new(blank(), rjetty(), 0) => handle remote tpn;
    TokenIdInfo = Self::new(blank(), 0) => handle token_id;
    SegCfg = Self::new(0, 0, blank()) => va len access token_policy token token_id flags iova
        user_ctx;
    Seg = blank() => eid uasid va len access token_policy flags token_id;
    SegInfo = Self::new(blank(), blank()) => handle seg;
    ImportSegCfg = blank() => access cacheable;
    TargetSegInfo = Self::new(blank(), 0) => handle mva;
    Sge = blank() => addr len seg;
    RemoteSge = Self::new(0, 0, RemoteSeg::Imported(blank())) => addr len seg;
    Cr = blank() => status user_ctx flags opcode completion_len local_id queue remote_id imm_data
        invalid_token_id invalid_token tpn;
    TpQuery = Self::new(TransMode::Rm, blank(), blank(), blank()) => trans_mode tp_types local_eid
        peer_eid other_flags;
    ActiveTpCfg = blank() => tp_handle peer_tp_handle tag tx_psn rx_psn;
    TpCfg = blank() => flag trans_mode retry_num retry_factor ack_timeout dscp oor_cnt;
    TpAttr = blank() => flag peer_tpn state tx_psn rx_psn mtu cc_pattern_idx oos_cnt
        local_net_addr_idx peer_net_addr data_udp_start ack_udp_start udp_range hop_limit
        flow_label port_id mn peer_trans_type;
}

/// Has an enum travel as a number and the variant's fields. A variant that is not listed is refused
/// by the receiver.
macro_rules! variants {
    ($($ty:ty {$($number:literal => $variant:ident $fields:tt [$($field:ident)*],)*})*) => {$(
        impl Put for $ty {
            fn put(&self, encoder: &mut Encoder) {
                match self {
                    $(Self::$variant $fields => encoder.put(&u8::to_le_bytes($number))$(.put($field))*,)*
                    _ => encoder.put(&u8::MAX),
                };
            }
        }

        impl Take for $ty {
            fn take(decoder: &mut Decoder<'_>) -> Decoded<Self> {
                match decoder.take::<u8>()? {
                    $($number => {
                        $(let $field = decoder.take()?;)*
                        Ok(Self::$variant $fields)
                    })*
                    _ => Err(Violation(concat!("an invalid ", stringify!($ty)).into())),
                }
            }
        }
    )*};
}

variants! {
    QueueHandle {
        0 => Jfs(it) [it],
        1 => Jfr(it) [it],
        2 => Jetty(it) [it],
    }
    Element {
        0 => Jfc(it) [it],
        1 => Jfs(it) [it],
        2 => Jfr(it) [it],
        3 => Jetty(it) [it],
        4 => JettyGrp(it) [it],
        5 => Port(it) [it],
        6 => Eid(it) [it],
        7 => Device {} [],
    }
    NotifySubject {
        0 => Import(it) [it],
        1 => Bind(it) [it],
    }
    RemoteSeg {
        0 => Imported(it) [it],
        1 => User { token_id, token_policy, token } [token_id token_policy token],
    }
    OptValue {
        0 => Int(it) [it],
        1 => JfcFlag(it) [it],
        2 => JfsFlag(it, order) [it order],
        3 => JfrFlag(it, order, policy) [it order policy],
        4 => JettyFlag(it) [it],
        5 => Jfc(it) [it],
        6 => Jfce(it) [it],
        7 => Jfr(it) [it],
        8 => JettyGrp(it) [it],
    }
}
