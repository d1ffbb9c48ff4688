//! The parts of a queue's configuration that options name.

use urma_provider_api::{
    JettyFlags, JettyGrpHandle, JfcFlags, JfcHandle, JfceHandle, JfrFlags, JfrHandle, JfsFlags,
    OptValue, OrderType, TokenPolicy, TransMode,
};

/// The part of a configuration that an option names.
pub(crate) enum Field<'a> {
    U8(&'a mut u8),
    U32(&'a mut u32),
    U64(&'a mut u64),
    Mode(&'a mut TransMode),
    JfcFlag(&'a mut JfcFlags),
    JfsFlag(&'a mut JfsFlags, &'a mut OrderType),
    JfrFlag(&'a mut JfrFlags, &'a mut OrderType, &'a mut TokenPolicy),
    JettyFlag(&'a mut JettyFlags),
    Jfc(&'a mut Option<JfcHandle>),
    Jfce(&'a mut Option<JfceHandle>),
    Jfr(&'a mut Option<JfrHandle>),
    Group(&'a mut Option<JettyGrpHandle>),
}

impl Field<'_> {
    pub(super) fn get(self) -> OptValue {
        match self {
            Self::U8(field) => OptValue::Int((*field).into()),
            Self::U32(field) => OptValue::Int((*field).into()),
            Self::U64(field) => OptValue::Int(*field),
            Self::Mode(field) => OptValue::Int(field.raw().into()),
            Self::JfcFlag(flags) => OptValue::JfcFlag(*flags),
            Self::JfsFlag(flags, order) => OptValue::JfsFlag(*flags, *order),
            Self::JfrFlag(flags, order, policy) => OptValue::JfrFlag(*flags, *order, *policy),
            Self::JettyFlag(flags) => OptValue::JettyFlag(*flags),
            Self::Jfc(field) => OptValue::Jfc(*field),
            Self::Jfce(field) => OptValue::Jfce(*field),
            Self::Jfr(field) => OptValue::Jfr(*field),
            Self::Group(field) => OptValue::JettyGrp(*field),
        }
    }

    /// Changes nothing if the value does not fit.
    pub(super) fn set(self, value: OptValue) -> Option<()> {
        match (self, value) {
            (Self::U8(field), OptValue::Int(value)) => *field = value.try_into().ok()?,
            (Self::U32(field), OptValue::Int(value)) => *field = value.try_into().ok()?,
            (Self::U64(field), OptValue::Int(value)) => *field = value,
            (Self::Mode(field), OptValue::Int(value)) => {
                *field = TransMode::from_raw(value.try_into().ok()?)?
            }
            (Self::JfcFlag(field), OptValue::JfcFlag(value)) => *field = value,
            (Self::JfsFlag(flags, order), OptValue::JfsFlag(new_flags, new_order)) => {
                *flags = new_flags;
                *order = new_order;
            }
            (
                Self::JfrFlag(flags, order, policy),
                OptValue::JfrFlag(new_flags, new_order, new_policy),
            ) => {
                *flags = new_flags;
                *order = new_order;
                *policy = new_policy;
            }
            (Self::JettyFlag(field), OptValue::JettyFlag(value)) => *field = value,
            (Self::Jfc(field), OptValue::Jfc(value)) => *field = value,
            (Self::Jfce(field), OptValue::Jfce(value)) => *field = value,
            (Self::Jfr(field), OptValue::Jfr(value)) => *field = value,
            (Self::Group(field), OptValue::JettyGrp(value)) => *field = value,
            _ => return None,
        }
        Some(())
    }
}
