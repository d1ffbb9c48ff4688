//! What a context counts. The names are public: they are the keys of `SOFT_URMA_STATS`.

use urma_provider_api::Counters;

use crate::check::{Journal, Kind};

macro_rules! counters {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(crate) struct Tally {
            $(pub(crate) $name: u64,)*
        }

        impl Tally {
            pub(crate) const NAMES: &[&str] = &[$(stringify!($name),)*];

            /// In the order of the names.
            pub(crate) fn values(self) -> [u64; Self::NAMES.len()] {
                [$(self.$name,)*]
            }

            pub(crate) fn plus(self, other: Self) -> Self {
                Self { $($name: self.$name + other.$name,)* }
            }

            pub(crate) fn minus(self, other: Self) -> Self {
                Self { $($name: self.$name.saturating_sub(other.$name),)* }
            }

            pub(crate) fn named(self) -> Counters {
                [$((stringify!($name), self.$name),)*].into_iter().collect()
            }
        }
    };
}

counters! {
    contexts_opened,
    requests_completed,
    requests_failed,
    receives_completed,
    receives_failed,
    request_bytes,
    accesses_refused,
    calls_refused,
    rnr_retries,
    um_dropped,
    records_lost,
    datagrams_sent,
    datagrams_received,
    bytes_sent,
    bytes_received,
    retransmissions,
    probes,
    duplicate_datagrams,
    stray_datagrams,
    corrupt_datagrams,
    datagrams_over_limit,
    datagrams_overflowed,
    datagrams_dropped_by_faults,
    channels_opened,
    channels_closed,
    bond_die0_primary_requests,
    bond_die0_port0_requests,
    bond_die0_port1_requests,
    bond_die1_primary_requests,
    bond_die1_port0_requests,
    bond_die1_port1_requests,
    bond_failovers,
    bond_failbacks,
    bond_requests_repeated,
    bond_repeats_dropped,
    mistake_unsignalled_queue_full,
    mistake_jfc_too_small,
    mistake_unregistered_in_use,
    mistake_unacknowledged_events,
    mistake_alive_at_uninit,
    mistake_foreign_abi,
}

impl Tally {
    /// A context counts the mistakes that need no checking. The journal counts every finding.
    pub(crate) fn count_finding(&mut self, kind: Kind) {
        match kind {
            Kind::UnsignalledQueueFull => self.mistake_unsignalled_queue_full += 1,
            Kind::JfcTooSmall => self.mistake_jfc_too_small += 1,
            Kind::UnregisteredInUse => self.mistake_unregistered_in_use += 1,
            Kind::UnacknowledgedEvents => self.mistake_unacknowledged_events += 1,
            _ => {}
        }
    }

    /// A provider's sums, with the counter of every finding.
    pub(crate) fn named_with(self, journal: &Journal) -> Counters {
        let named = self.named();
        let others = named
            .iter()
            .filter(|(name, _)| !name.starts_with("mistake_"));
        others.chain(journal.counters()).collect()
    }
}
