//! What a run consists of. Any scenario is valid, so a failing one can shrink freely.

use std::fmt;

use proptest::prelude::*;
use proptest::sample::select;
use urma_provider_api::PlaceOrder;

/// Each context has this many jetties: two RM, one RC and one UM.
pub(crate) const JETTIES: usize = 4;
pub(crate) const MAX_HOSTS: usize = 3;

#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    pub(crate) setup: Setup,
    pub(crate) actions: Vec<Action>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) seed: u64,
    pub(crate) hosts: usize,
    pub(crate) addresses: Addresses,
    pub(crate) mtu: u32,
    pub(crate) socket_buffer: usize,
    /// Of a request, in bytes.
    pub(crate) max_len: u32,
    pub(crate) weather: Weather,
    pub(crate) jetties: [JettySetup; JETTIES],
}

/// Between loopback addresses there are no checksums, and packets borrow their payloads.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Addresses {
    Loopback,
    V4,
    V6,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct JettySetup {
    /// It keeps its id, and so its port, through restarts.
    pub(crate) well_known: bool,
    pub(crate) error_suspend: bool,
    pub(crate) rnr_retry: u8,
    pub(crate) err_timeout: u8,
    pub(crate) min_rnr_timer: u8,
}

/// The faults of every link, in percent and microseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weather {
    pub(crate) loss: u8,
    pub(crate) dup: u8,
    pub(crate) reorder: u8,
    pub(crate) corrupt: u8,
    pub(crate) delay: u16,
    pub(crate) jitter: u16,
}

/// A host, and one of its jetties.
pub(crate) type Place = (usize, usize);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Post(Post),
    /// Posts this many receives, perhaps too short for most messages.
    Receive(Place, u8, bool),
    /// Lets this many microseconds pass.
    Wait(u32),
    Poll,
    /// Unregisters the local memory of a recent request, the remote, or that of a receive.
    UnregisterLocal(usize),
    UnregisterRemote(usize),
    UnregisterReceive(Place),
    Suspend(Place),
    Fail(Place),
    FailJfr(Place),
    /// Makes a jetty and its JFR READY again, if they have been flushed.
    Recover(Place),
    /// Deletes a jetty and its JFR, and creates others.
    Replace(Place),
    /// Crashes or stops a host's context, and starts another.
    Restart {
        host: usize,
        crash: bool,
    },
    /// Makes a host import its targets anew.
    Reimport(usize),
    /// Drops what the first host sends to the second.
    Cut(usize, usize),
    Repair,
    /// A post into a partition that lasts so long, and then the same post again.
    Outage {
        post: Post,
        millis: u32,
        both_ways: bool,
    },
    Weather(Weather),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verb {
    Write,
    Read,
    Send,
    SendImm,
    WriteImm,
    WriteNotify,
    Add,
    Nop,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Post {
    pub(crate) from: Place,
    pub(crate) to: Place,
    /// They take turns through the burst.
    pub(crate) verbs: [Verb; 2],
    pub(crate) burst: u8,
    /// In thousandths of the longest.
    pub(crate) size: u32,
    pub(crate) sges: u32,
    /// It goes to the remote memory that the last request on its route used.
    pub(crate) same_memory: bool,
    pub(crate) wrong_token: bool,
    pub(crate) signalled: bool,
    pub(crate) inline: bool,
    pub(crate) fence: bool,
    pub(crate) order: PlaceOrder,
}

impl Post {
    /// One short, signalled request.
    pub(crate) fn plain(from: Place, to: Place, verb: Verb) -> Self {
        Self {
            from,
            to,
            verbs: [verb; 2],
            burst: 1,
            size: 10,
            sges: 1,
            same_memory: false,
            wrong_token: false,
            signalled: true,
            inline: false,
            fence: false,
            order: PlaceOrder::None,
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}", self.setup)?;
        self.actions
            .iter()
            .try_for_each(|action| writeln!(f, "{action:?}"))
    }
}

fn chance(probability: f64) -> impl Strategy<Value = bool> {
    proptest::bool::weighted(probability)
}

/// Most of the action is at a few jetties, so that things happen to queues that are busy.
fn place() -> impl Strategy<Value = Place> {
    (select(&[0, 0, 1, 1, 2]), select(&[0, 0, 0, 0, 1, 2, 2, 3]))
}

fn weather() -> impl Strategy<Value = Weather> {
    let percent = |most: u8| prop_oneof![Just(0), 0..=most];
    let micros = || prop_oneof![2 => Just(0), 1 => 0..100u16, 1 => 0..3000u16];
    (
        percent(30),
        percent(20),
        percent(40),
        percent(5),
        micros(),
        micros(),
    )
        .prop_map(|(loss, dup, reorder, corrupt, delay, jitter)| Weather {
            loss,
            dup,
            reorder,
            corrupt,
            delay,
            jitter,
        })
}

fn post() -> impl Strategy<Value = Post> {
    use Verb::*;
    let verb = select(&[
        Write,
        Write,
        Read,
        Read,
        Send,
        Send,
        SendImm,
        WriteImm,
        WriteNotify,
        Add,
        Add,
        Nop,
    ]);
    let order = select(&[
        PlaceOrder::None,
        PlaceOrder::None,
        PlaceOrder::Relax,
        PlaceOrder::Strong,
    ]);
    let burst = prop_oneof![6 => Just(1), 3 => 1..4u8, 1 => 1..20u8];
    let size = prop_oneof![0..10u32, 0..=1000u32];
    let flags = (
        chance(0.5),
        chance(0.03),
        chance(0.3),
        chance(0.2),
        chance(0.1),
    );
    (
        place(),
        place(),
        [verb.clone(), verb],
        burst,
        size,
        1..=3u32,
        order,
        flags,
    )
        .prop_map(|(from, to, verbs, burst, size, sges, order, flags)| {
            let (same_memory, wrong_token, unsignalled, inline, fence) = flags;
            let signalled = !unsignalled;
            Post {
                from,
                to,
                verbs,
                burst,
                size,
                sges,
                same_memory,
                wrong_token,
                signalled,
                inline,
                fence,
                order,
            }
        })
}

fn upset() -> impl Strategy<Value = Action> {
    let host = || 0..MAX_HOSTS;
    prop_oneof![
        3 => (0..8usize).prop_map(Action::UnregisterLocal),
        3 => (0..8usize).prop_map(Action::UnregisterRemote),
        1 => place().prop_map(Action::UnregisterReceive),
        1 => place().prop_map(Action::Suspend),
        2 => place().prop_map(Action::Fail),
        1 => place().prop_map(Action::FailJfr),
        2 => place().prop_map(Action::Replace),
        2 => (host(), chance(0.5)).prop_map(|(host, crash)| Action::Restart { host, crash }),
        3 => (host(), host()).prop_map(|(from, to)| Action::Cut(from, to)),
        // They outlast each `err_timeout`, cookies, fresh channels and a peer's probes.
        2 => (post(), select(&[50, 200, 9000, 20_000, 70_000, 200_000]), chance(0.5))
            .prop_map(|(post, millis, both_ways)| Action::Outage { post, millis, both_ways }),
        2 => weather().prop_map(Action::Weather),
    ]
}

fn action() -> impl Strategy<Value = Action> {
    // The longest waits outlast cookies and fresh channels.
    let wait = prop_oneof![12 => 0..30u32, 6 => 0..1000u32, 3 => 0..20_000u32, 1 => 0..300_000u32, 1 => 0..80_000_000u32];
    prop_oneof![
        8 => Just(Action::Poll),
        36 => post().prop_map(Action::Post),
        10 => (place(), 1..6u8, chance(0.05)).prop_map(|(at, count, short)| Action::Receive(at, count, short)),
        22 => wait.prop_map(Action::Wait),
        14 => upset(),
        6 => place().prop_map(Action::Recover),
        3 => (0..MAX_HOSTS).prop_map(Action::Reimport),
        3 => Just(Action::Repair),
    ]
}

fn setup() -> impl Strategy<Value = Setup> {
    let jetty = || {
        (
            chance(0.5),
            chance(0.2),
            select(&[7, 7, 7, 0, 2]),
            select(&[17, 17, 0, 24]),
            6..14u8,
        )
            .prop_map(
                |(well_known, error_suspend, rnr_retry, err_timeout, min_rnr_timer)| JettySetup {
                    well_known,
                    error_suspend,
                    rnr_retry,
                    err_timeout,
                    min_rnr_timer,
                },
            )
    };
    // Long requests need long datagrams, or a run would take too long.
    let sizes = prop_oneof![
        60 => (select(&[1280, 1500]), select(&[100, 3000, 12_000])),
        8 => (select(&[1280, 9000]), Just(60_000)),
        30 => (Just(65_536), select(&[3000, 40_000, 100_000])),
        1 => (Just(65_536), Just(1_300_000)),
    ];
    let addresses = select(&[
        Addresses::Loopback,
        Addresses::Loopback,
        Addresses::V4,
        Addresses::V6,
    ]);
    let buffer = select(&[8 << 20, 212_992]);
    let jetties = [jetty(), jetty(), jetty(), jetty()];
    (
        any::<u64>().no_shrink(),
        2..=MAX_HOSTS,
        addresses,
        sizes,
        buffer,
        weather(),
        jetties,
    )
        .prop_map(
            |(seed, hosts, addresses, (mtu, max_len), socket_buffer, weather, jetties)| Setup {
                seed,
                hosts,
                addresses,
                mtu,
                socket_buffer,
                max_len,
                weather,
                jetties,
            },
        )
}

pub(crate) fn scenarios() -> impl Strategy<Value = Scenario> {
    (setup(), proptest::collection::vec(action(), 0..100))
        .prop_map(|(setup, actions)| Scenario { setup, actions })
}
