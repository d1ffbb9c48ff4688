//! The one table of findings and freedoms. The docs, the counters and `--allow` come from it.

use std::fmt;
use std::str::FromStr;

use urma_provider_api::{Error, Result};

use super::level::Level;

/// What an entry of the table is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Class {
    /// Upstream forbids it, and it happened in this run.
    Mistake,
    /// It did no harm in this run, or upstream's sources disagree, but hardware may punish it.
    Hazard,
    /// Upstream's documents let a device do it.
    DocumentedFreedom,
    /// Upstream is silent on it.
    UnstatedFreedom,
}

impl Class {
    /// Its name in log lines and JSON.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Mistake => "mistake",
            Self::Hazard => "hazard",
            Self::DocumentedFreedom => "documented_freedom",
            Self::UnstatedFreedom => "unstated_freedom",
        }
    }

    /// Whether it is something that the device does, rather than the program.
    pub const fn is_freedom(self) -> bool {
        matches!(self, Self::DocumentedFreedom | Self::UnstatedFreedom)
    }

    /// Whether a freedom of this class is taken at `level`.
    pub(super) const fn is_taken_at(self, level: Level) -> bool {
        matches!(
            (self, level),
            (Self::DocumentedFreedom, Level::On | Level::Pedantic)
                | (Self::UnstatedFreedom, Level::Pedantic)
        )
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

struct Row {
    name: &'static str,
    counter: Option<&'static str>,
    class: Class,
    rule: &'static str,
    meaning: &'static str,
    remedy: &'static str,
}

macro_rules! counter {
    (Mistake $name:literal) => {
        Some(concat!("mistake_", $name))
    };
    (Hazard $name:literal) => {
        Some(concat!("hazard_", $name))
    };
    ($freedom:ident $name:literal) => {
        None
    };
}

macro_rules! table {
    ($($kind:ident: $class:ident $name:literal $rule:literal $meaning:literal $remedy:literal;)*) => {
        /// A finding or a freedom.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Kind {
            $(#[doc = $meaning] $kind,)*
        }

        impl Kind {
            /// The whole table.
            pub const ALL: &[Self] = &[$(Self::$kind,)*];
        }

        const ROWS: &[Row] = &[$(Row {
            name: $name,
            counter: counter!($class $name),
            class: Class::$class,
            rule: $rule,
            meaning: $meaning,
            remedy: $remedy,
        },)*];
    };
}

// Add rows at the end: a released variant keeps its number.
table! {
    UnsignalledQueueFull: Mistake "unsignalled_queue_full" "POST-5"
        "A post finds its queue full, and no request in it is signalled"
        "Signal one request in every `depth`";
    JfcTooSmall: Mistake "jfc_too_small" "JFC-6"
        "A JFC overflows, and loses records"
        "Make it as deep as its queues together, and one more for each send queue";
    UnregisteredInUse: Mistake "unregistered_in_use" "SEG-13"
        "A segment is unregistered under a request, or under a receive that a message then takes"
        "Wait for the records, or first move the queue to ERROR or delete it";
    UnacknowledgedEvents: Mistake "unacknowledged_events" "JFC-14"
        "A delete has waited 2 s for acknowledgements, or more events are acknowledged than were fetched"
        "Acknowledge each event once";
    AliveAtUninit: Mistake "alive_at_uninit" "DEL-1"
        "A context is open at `uninit`"
        "Delete its objects, and then the context";
    ForeignAbi: Mistake "foreign_abi" "ABI"
        "A C program shows signs of other struct layouts"
        "Give the right `--abi`";
    SourceChanged: Mistake "source_changed" "POST-9"
        "The source of a request is changed or freed in flight"
        "Leave it alone until the record is polled, or send it inline";
    DestinationChanged: Mistake "destination_changed" "POST-9"
        "The buffer of a receive, READ or atomic is changed or freed in flight"
        "Leave it alone until the record is polled";
    BuffersOverlap: Mistake "buffers_overlap" "POST-9"
        "Requests in flight share local memory that one of them writes, so data is lost or depends on timing"
        "Give each its own buffer, wait for the first one's record, or fence behind a READ";
    UnorderedConflict: Mistake "unordered_conflict" "ORD-1"
        "Requests of one queue touch the same remote bytes, nothing orders them, and the order matters"
        "Post the first as RELAX and the second as STRONG, or wait for the first one's record";
    MemoryGone: Mistake "memory_gone" "SEG-15"
        "A request meets memory that is unmapped or protected while registered"
        "Unregister memory before freeing, unmapping or protecting it";
    MemoryRemapped: Mistake "memory_remapped" "SEG-15"
        "A request meets memory that was mapped anew while registered; a device would use the old pages"
        "Unregister memory before freeing it, and register the new memory";
    UnimportedInUse: Mistake "unimported_in_use" "IMP-9"
        "A target or a remote segment is unimported while a request to it awaits its record"
        "Poll the records first, or move the queue to ERROR and flush it";
    UseAfterRelease: Mistake "use_after_release" "THR-1"
        "A call names an object that was deleted, unregistered or unimported"
        "Release an object only after its last use, and only once";
    ForkWithObjects: Mistake "fork_with_objects" "THR-3"
        "The process forks while it has a context"
        "Fork before opening the device, or use `posix_spawn`";
    ReservedFlags: Mistake "reserved_flags" "POST-1"
        "Reserved or extension bits of a flag word are set"
        "Zero the whole struct before filling it in";
    LongSendOnCtp: Mistake "long_send_on_ctp" "CAP-2"
        "A SEND of more than 4 KiB goes to a target that was imported on CTP"
        "Split the message, WRITE it, or import on RTP";
    TooManyRnrRetries: Mistake "too_many_rnr_retries" "RNR-1"
        "`rnr_retry` is above 7, which the device's three bits cannot hold"
        "Give 0 to 7";
    JfcMayOverflow: Hazard "jfc_may_overflow" "JFC-6"
        "A JFC has less room than its queues and their markers can fill"
        "Make it as deep as its queues together, and one more for each send queue";
    SharedBuffer: Hazard "shared_buffer" "POST-9"
        "Requests in flight share a buffer that one of them writes, and no data was seen to be lost"
        "Give each its own buffer, unless the data does not matter";
    SourceReusedEarly: Hazard "source_reused_early" "POST-9"
        "A source is changed before its record is polled, but after a peer's message that may have been the reply"
        "Signal the request and poll its record first, or send it inline";
    FenceOrdersWrites: Hazard "fence_orders_writes" "ORD-3"
        "Only a fence orders a request behind a WRITE, which one guide prescribes and the other rules out"
        "Post the first as RELAX and the second as STRONG";
    FreedBeforeUnregister: Hazard "freed_before_unregister" "SEG-15"
        "A segment's memory is found unmapped or mapped anew when it is unregistered"
        "Unregister memory before freeing it";
    UnimportedUnconfirmed: Hazard "unimported_unconfirmed" "IMP-9"
        "A target or a remote segment is unimported behind an unsignalled request, of whose end the program cannot have learnt"
        "Signal the last request, and poll its record first";
    WrongPriority: Hazard "wrong_priority" "NEW-7"
        "A queue's priority belongs to another transport type than its target's"
        "Pick a priority whose `tp_type` in the device's `priority_info` matches the import";
    LateRearm: Hazard "late_rearm" "JFC-10"
        "A JFC is armed with records unread, and waited on without a poll in between"
        "Poll the JFC after arming it, and wait only if it is empty";
    RequestOrder: DocumentedFreedom "request_order" "ORD-1"
        "Requests that no flag or mode orders run in any order"
        "Post the earlier ones as RELAX and the later one as STRONG, or use RC";
    ReceiveRecordOrder: DocumentedFreedom "receive_record_order" "ORD-4"
        "A receiver's records come in any order without `comp_order`"
        "Set `comp_order` on the messages, or number them";
    SendRecordOrder: DocumentedFreedom "send_record_order" "ORD-5"
        "A sender's records come in any order with `outorder_comp`"
        "Go by each record's `user_ctx`, or clear `outorder_comp`";
    LateStart: DocumentedFreedom "late_start" "POST-9"
        "A request starts, and its source is read, at any time up to its record"
        "Wait for the record before reusing the buffer or telling the peer";
    DestinationRubbish: DocumentedFreedom "destination_rubbish" "POST-9"
        "A destination holds rubbish until its record"
        "Read it only after polling the record";
    ByteOrder: UnstatedFreedom "byte_order" "ORD-10"
        "The bytes of a message land in any order"
        "Signal arrival by a record, or by a STRONG request behind the data";
    ReceiveChoice: UnstatedFreedom "receive_choice" "ORD-10"
        "A message takes any of the posted receives"
        "Find the buffer by the record's `user_ctx`";
    OrderAcrossTargets: UnstatedFreedom "order_across_targets" "ORD-9"
        "STRONG and fence order only the requests to one target"
        "Wait for the record before posting to the other target";
    FenceSkipsWrites: UnstatedFreedom "fence_skips_writes" "ORD-3"
        "A fenced request waits for READs and atomics, and overtakes other requests"
        "Post the earlier ones as RELAX and the later one as STRONG";
    JfcStartsArmed: UnstatedFreedom "jfc_starts_armed" "JFC-9"
        "A new JFC raises an event without having been armed"
        "Acknowledge every event, and expect one that has no record";
    NoLateEvent: UnstatedFreedom "no_late_event" "JFC-10"
        "Arming raises no event for records that are already there"
        "Poll the JFC after arming it, and wait only if it is empty";
    BondImmediateLost: Mistake "bond_immediate_lost" "BOND-6"
        "An immediate value has bits set that a bonding device overwrites"
        "Keep to bits 0 to 19, and to bits 40 to 63 only if the receiver has turned MSNs off";
    BondMixedTargets: Mistake "bond_mixed_targets" "BOND-6"
        "A list on a bonding device has several targets, and takes the path of the first"
        "Post a list for each target";
    BondInvalidateIgnored: Mistake "bond_invalidate_ignored" "BOND-6"
        "A SEND_INVALIDATE on a bonding device revokes nothing, although its record says so"
        "Have the owner unregister the segment";
    BondUnsignalled: Hazard "bond_unsignalled" "BOND-6"
        "A bonding device with failover keeps an unsignalled request for good, and repeats it at each failover"
        "Signal every request, unless the mode is STANDALONE";
    BondReceivePort: Hazard "bond_receive_port" "BOND-6"
        "Receives wait on a member of a bonding device that messages may not come by"
        "Post them on a jetty that is bound or tied to its peer; with failover, post enough for each member";
    BondSameHost: Hazard "bond_same_host" "BOND-6"
        "A bonding device reaches its own host other than by RC on RTP in STANDALONE, which only the guide forbids"
        "Use RC on RTP within a host, or give each side its own `--addr`";
    RtpOnPrimaryEid: Hazard "rtp_on_primary_eid" "BOND-1"
        "A primary EID imports on RTP, as a bonding device at IODIE level does; the guide gives it only CTP"
        "Import on CTP, or use a port's EID or the PORT level";
    BondRepeated: Hazard "bond_repeated" "BOND-7"
        "A change of path repeats an atomic, an inline request, or a message without an MSN"
        "Make it harmless to repeat, or use STANDALONE";
    BondMsnWindow: Hazard "bond_msn_window" "BOND-7"
        "UMDK's receiver would drop a message, 4,096 requests after its sender's queue posted one that it never saw"
        "Send only messages, and to one target, on that queue; or turn MSNs off";
    PossibleConflict: Hazard "possible_conflict" "ORD-1"
        "Requests of one queue touch the same remote bytes with no order, but come from two threads, or with a pause in which the target may have told of the first"
        "Unless the order does not matter, post the first as RELAX and the second as STRONG, or wait for the first one's record";
    ReliesOnEndlessRetries: Hazard "relies_on_endless_retries" "RNR-2"
        "A message finds no receive eight times running; on UB an `rnr_retry` of 7 may mean seven, and not for ever"
        "Post receives before the peer may send, or count them as credits, or raise `min_rnr_timer`";
}

impl Kind {
    const fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// Its name in `SOFT_URMA_ALLOW`, such as `source_changed`.
    pub const fn name(self) -> &'static str {
        self.row().name
    }

    /// The key of a finding's counter, such as `mistake_source_changed`. Freedoms have none.
    pub const fn counter(self) -> Option<&'static str> {
        self.row().counter
    }

    /// Its class.
    pub const fn class(self) -> Class {
        self.row().class
    }

    /// The label of the rule behind it, such as `POST-9`.
    pub const fn rule(self) -> &'static str {
        self.row().rule
    }

    /// When it is found, or what the device does.
    pub const fn meaning(self) -> &'static str {
        self.row().meaning
    }

    /// What a correct program does.
    pub const fn remedy(self) -> &'static str {
        self.row().remedy
    }
}

impl FromStr for Kind {
    type Err = Error;

    /// Takes its name or its counter's, in any case, with dashes or underscores.
    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_ascii_lowercase().replace('-', "_");
        let is_it = |kind: &Self| kind.name() == name || kind.counter() == Some(&name);
        Self::ALL.iter().copied().find(is_it).ok_or_else(|| {
            let names: Vec<_> = ROWS.iter().map(|row| row.name).collect();
            Error::invalid(format!(
                "`{}` is no finding or freedom; write names like `shared_buffer,request_order`, from {}",
                text.trim(),
                names.join(", ")
            ))
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Names with commas or spaces between them.
pub(crate) fn parse_kinds(list: &str) -> Result<Vec<Kind>> {
    list.split(|c: char| c == ',' || c.is_whitespace())
        .filter(|name| !name.is_empty())
        .map(str::parse)
        .collect()
}
