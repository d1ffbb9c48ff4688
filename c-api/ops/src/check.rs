//! What only the C boundary can tell checking and ThreadSanitizer.

use soft_urma::check::Kind;
use soft_urma::check::sanitizers::{acquire, release};
use urma_provider_api::Provider;

use crate::library::provider;

/// Any post may be the cause of any receive's record.
static MESSAGES: u8 = 0;

/// Reports garbage in a flag word of the C type `$flags`, whose extension bit may be named.
macro_rules! check_flags {
    ($flags:ident, $word:expr $(, $extension:ident)?) => {{
        let word: $flags = $word;
        let is_extended = false $(|| word.has($flags::$extension))?;
        if word.reserved_bits() != 0 || is_extended {
            $crate::check::note_flags(stringify!($flags), word.reserved_bits());
        }
    }};
}
pub(crate) use check_flags;

/// With no reserved bit, it is the extension bit that is set.
#[cold]
pub(crate) fn note_flags(name: &str, reserved: u64) {
    let Ok(provider) = provider() else { return };
    provider.note_finding(Kind::ReservedFlags, || {
        if reserved != 0 {
            return Some(format!("a {name} has the reserved bits {reserved:#x} set"));
        }
        let devices = provider.devices().ok()?;
        let has_bonding = devices.iter().any(|device| device.is_bonding());
        (!has_bonding).then(|| {
            format!("a {name} has has_drv_ext set, which promises a bonding device's longer struct")
        })
    });
}

#[cold]
pub(crate) fn note_released(reason: &str) {
    if let Ok(provider) = provider() {
        provider.note_finding(Kind::UseAfterRelease, || Some(reason.into()));
    }
}

/// What a thread did before a post comes before the polling of its record, or of the peer's.
#[inline]
pub(crate) fn before_post(queue: usize) {
    release(queue);
    release((&raw const MESSAGES).addr());
}

#[inline]
pub(crate) fn after_record(queue: usize, is_receive: bool) {
    acquire(if is_receive {
        (&raw const MESSAGES).addr()
    } else {
        queue
    });
}
