//! Reads and changes the configuration of a queue, one option at a time.

use urma_provider_api::{Error, Opt, OptValue, Result};

use super::Control;
use super::field::Field;
use super::life_cycle::Queue;
use super::staged::Staged;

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

pub(crate) fn set<Q: Queue>(
    control: &mut Control<'_>,
    queue: Q,
    opt: Opt,
    value: OptValue,
) -> Result<()> {
    let Staged { cfg, id, .. } = Q::table(control.objects).inactive(queue)?;
    if Q::INDEX_OPTS.contains(&opt) {
        return Err(Error::invalid(format!("{opt} is read-only [OPT-5]")));
    }
    // The value may be a token, so it is not quoted.
    field::<Q>(cfg, id, opt)?
        .set(value)
        .ok_or_else(|| Error::invalid(format!("the value does not fit {opt} [OPT-2]")))
}

pub(crate) fn get<Q: Queue>(control: &mut Control<'_>, queue: Q, opt: Opt) -> Result<OptValue> {
    let &Staged { cfg, id, active } = Q::table(control.objects).get(queue)?;
    if let Some(index) = Q::INDEX_OPTS.iter().position(|&known| known == opt) {
        return Ok(OptValue::Int(
            active.map_or(0, |active| Q::indexes(control, active.key)[index]),
        ));
    }
    let (mut cfg, mut id) = active.map_or((cfg, id), |active| (active.cfg, active.id));
    Ok(field::<Q>(&mut cfg, &mut id, opt)?.get())
}
