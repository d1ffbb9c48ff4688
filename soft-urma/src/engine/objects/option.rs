//! Reads and changes the configuration of a queue, one option at a time.

use urma_provider_api::{
    Error, JettyFlags, JettyGrpHandle, JfcFlags, JfcHandle, JfceHandle, JfrFlags, JfrHandle,
    JfsFlags, Opt, OptValue, OrderType, Result, TokenPolicy, TransMode,
};

use super::life_cycle::{Queue, Staged};
use crate::engine::Engine;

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
    fn get(self) -> OptValue {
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
    fn set(self, value: OptValue) -> Option<()> {
        match (self, value) {
            (Self::U8(field), OptValue::Int(value)) => *field = value.try_into().ok()?,
            (Self::U32(field), OptValue::Int(value)) => *field = value.try_into().ok()?,
            (Self::U64(field), OptValue::Int(value)) => *field = value,
            (Self::Mode(field), OptValue::Int(value)) => {
                *field = TransMode::from_raw(value.try_into().ok()?)?
            }
            (Self::JfcFlag(field), OptValue::JfcFlag(value)) => *field = value,
            (Self::JfsFlag(flags, order), OptValue::JfsFlag(new_flags, new_order)) => {
                (*flags, *order) = (new_flags, new_order)
            }
            (
                Self::JfrFlag(flags, order, policy),
                OptValue::JfrFlag(new_flags, new_order, new_policy),
            ) => {
                (*flags, *order, *policy) = (new_flags, new_order, new_policy);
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

fn field<'a, Q: Queue>(cfg: &'a mut Q::Cfg, id: &'a mut u32, opt: Opt) -> Result<Field<'a>> {
    if Q::ID_OPTS.contains(&opt) {
        return Ok(Field::U32(id));
    }
    Q::field(cfg, opt).ok_or_else(|| {
        Error::invalid(format!(
            "{opt} is not an option of a {}; the software device has no rings or doorbells [OPT-2]",
            Q::NOUN
        ))
    })
}

impl Engine {
    pub(crate) fn set_opt<Q: Queue>(&mut self, queue: Q, opt: Opt, value: OptValue) -> Result<()> {
        let Staged { cfg, id, .. } = Q::table(&mut self.objects).inactive(queue)?;
        if Q::INDEX_OPTS.contains(&opt) {
            return Err(Error::invalid(format!("{opt} is read-only [OPT-5]")));
        }
        // The value may be a token, so it is not quoted.
        field::<Q>(cfg, id, opt)?
            .set(value)
            .ok_or_else(|| Error::invalid(format!("the value does not fit {opt} [OPT-2]")))
    }

    pub(crate) fn get_opt<Q: Queue>(&mut self, queue: Q, opt: Opt) -> Result<OptValue> {
        let &Staged { cfg, id, active } = Q::table(&mut self.objects).get(queue)?;
        if let Some(index) = Q::INDEX_OPTS.iter().position(|&known| known == opt) {
            return Ok(OptValue::Int(
                active.map_or(0, |active| Q::indexes(self, active.key)[index]),
            ));
        }
        let (mut cfg, mut id) = active.map_or((cfg, id), |active| (active.cfg, active.id));
        Ok(field::<Q>(&mut cfg, &mut id, opt)?.get())
    }
}
