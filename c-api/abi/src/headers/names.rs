//! `urma_types_str.h`: inline functions that name the values of enums and flags.

use super::syntax::{Syntax, find_item};
use crate::{Abi, meta::Kind};

pub(super) const HEADER: &str = "urma_types_str.h";

/// A function's subject, its parameter's type, its enum, and the prefix that the names go without.
#[rustfmt::skip]
const ENUMS: &[(&str, &str, &str, &str)] = &[
    ("mtu", "urma_mtu_t", "urma_mtu_t", "URMA_"),
    ("port_state", "urma_port_state_t", "urma_port_state_t", "URMA_PORT_"),
    ("speed", "urma_speed_t", "urma_speed_t", "URMA_"),
    ("link_width", "urma_link_width_t", "urma_link_width_t", "URMA_"),
    ("trans_mode", "urma_transport_mode_t", "urma_transport_mode_t", "URMA_TM_"),
    ("tp_type", "urma_transport_type_t", "urma_transport_type_t", "URMA_TRANSPORT_"),
    ("congestion_ctrl_alg", "uint8_t", "urma_tp_cc_alg_t", "URMA_TP_CC_"),
    ("jfc_state", "uint8_t", "urma_jfc_state_t", "URMA_JFC_STATE_"),
    ("jetty_state", "uint8_t", "urma_jetty_state_t", "URMA_JETTY_STATE_"),
    ("jfr_state", "uint8_t", "urma_jfr_state_t", "URMA_JFR_STATE_"),
];

/// Scripts read these names in the output of upstream's tools.
const IRREGULAR: &[(&str, &str)] = &[
    ("URMA_SP_2_5G", "SP_2.5G"),
    ("URMA_TM_RM", "RM(Reliable message)"),
    ("URMA_TM_RC", "RC(Reliable connection)"),
    ("URMA_TM_UM", "UM(Unreliable message)"),
    ("URMA_TRANSPORT_INVALID", INVALID),
    ("URMA_TRANSPORT_MAX", INVALID),
    ("URMA_TP_CC_NUM", INVALID),
];
const INVALID: &str = "Invalid Value";

/// A function's subject, and the names of the bits from 0 on.
const BITS: &[(&str, &str)] = &[
    (
        "device_feat",
        "OUT_OF_ORDER JFC_PER_WR STRIDE_OP LOAD_STORE_OP NON_PIN PERSISTENCE_MEM JFC_INLINE \
         SPRAY_ENABLE SELECTIVE_RETRANS",
    ),
    (
        "atomic_feat",
        "compare_and_swap swap fetch_and_add fetch_and_sub fetch_and_and fetch_and_or fetch_and_xor",
    ),
];

pub(super) fn functions(syntax: Syntax) -> String {
    let mut blocks = Vec::new();
    for &(subject, parameter, item, prefix) in ENUMS {
        let Some(Kind::Enum(values)) = find_item(item).map(|item| &item.kind) else {
            unreachable!("{item} is a declared enum");
        };
        let cases = syntax.values(values).map(|(constant, value)| {
            let irregular = IRREGULAR.iter().find(|(other, _)| *other == constant);
            let regular = constant.trim_start_matches(prefix);
            (value, irregular.map_or(regular, |(_, name)| name))
        });
        blocks.push(function(subject, parameter, "value", cases));
    }
    for &(subject, names) in BITS {
        let count = names.split(' ').count();
        blocks.push(format!(
            "#define URMA_{}_NUM {count}",
            subject.to_uppercase()
        ));
        blocks.push(function(
            subject,
            "uint8_t",
            "value",
            (0..).zip(names.split(' ')),
        ));
    }
    if syntax.0 != Abi::V25_12 {
        let cases = [(1, "RTP"), (2, "CTP"), (4, "UTP")].into_iter();
        blocks.push(function(
            "tp_type_en",
            "union urma_tp_type_en",
            "(value.value & 7)",
            cases,
        ));
    }
    blocks.join("\n\n")
}

fn function<'a>(
    subject: &str,
    parameter: &str,
    selector: &str,
    cases: impl Iterator<Item = (i64, &'a str)>,
) -> String {
    let cases: String = cases
        .map(|(value, name)| format!("    case {value}: return \"{name}\";\n"))
        .collect();
    format!(
        "static inline const char *urma_{subject}_to_string({parameter} value)\n{{\n    \
         switch ((int){selector}) {{\n{cases}    default: return \"{INVALID}\";\n    }}\n}}"
    )
}
