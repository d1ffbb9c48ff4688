//! Providers, queues and streams for the tests.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::RwLock;
use urma::soft::sim::Network;
use urma::stream::{self, Endpoint, Stream};
use urma::{
    Access, Context, Cr, CrStatus, Jetty, JettyBuilder, Jfc, Jfr, Options, ProviderChoice,
    RemoteSegment, Request, Segment, Target, TransMode, Urma, cm,
};

/// How long to wait for what must happen.
pub(crate) const LONG: Duration = Duration::from_secs(60);
/// How long to wait for what must not.
pub(crate) const BRIEF: Duration = Duration::from_millis(20);
pub(crate) const ANY_PORT: &str = "127.0.0.1:0";
pub(crate) const ALL_ACCESS: Access = Access::READ.union(Access::WRITE).union(Access::ATOMIC);

/// Every test holds this; one that counts the process's descriptors holds it alone.
pub(crate) static PROCESS: RwLock<()> = RwLock::new(());

/// Declares tests that take a started provider, and runs each on both providers. Call it with
/// parentheses, or rustfmt skips them.
macro_rules! on_both_providers {
    ($(fn $name:ident($urma:ident: &Urma $(,)?) $body:block)*) => {$(
        fn $name($urma: &urma::Urma) $body

        mod $name {
            #[test]
            fn soft() {
                crate::support::run(&crate::support::soft(), super::$name);
            }

            #[test]
            fn hw() {
                crate::support::run(&crate::support::hw(), super::$name);
            }
        }
    )*};
}

pub(crate) fn soft() -> Options {
    let mut options = Options::default();
    options.provider = ProviderChoice::Soft;
    options
}

pub(crate) fn soft_with(variable: &str, value: &str) -> Options {
    let mut options = soft();
    options.set(variable, value).unwrap();
    options
}

pub(crate) fn hw() -> Options {
    let mut options = Options::default();
    options.provider = ProviderChoice::Hw;
    options.library = Some(drop_in());
    options
}

/// Cargo builds the drop-in beside the tests, since they depend on its crate.
pub(crate) fn drop_in() -> PathBuf {
    let tests = std::env::current_exe().unwrap();
    tests.with_file_name("liburma_dropin.so")
}

/// Runs a test, and checks that it leaks no object: any would keep the provider alive.
pub(crate) fn run(options: &Options, test: impl FnOnce(&Urma)) {
    let _shared = PROCESS.read();
    let urma = Urma::with_options(options).unwrap();
    let provider = Arc::downgrade(urma.provider());
    test(&urma);
    drop(urma);
    assert_eq!(provider.strong_count(), 0, "an object was leaked");
}

/// Runs a future on a new runtime of two threads, which is gone when this returns.
pub(crate) fn block_on<T>(test: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(2).enable_all().build().unwrap();
    let bounded = async { tokio::time::timeout(LONG, test).await };
    runtime.block_on(bounded).expect("the test hangs")
}

/// Runs a future on a paused clock, which a new network follows.
pub(crate) fn on_simulated_network<T>(seed: u64, test: impl AsyncFnOnce(&Network) -> T) -> T {
    let (_shared, network) = (PROCESS.read(), Network::new(seed));
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().start_paused(true).build().unwrap();
    runtime.spawn(urma::aio::simulate(network.clone()));
    let bounded = async { tokio::time::timeout(LONG, test(&network)).await };
    runtime.block_on(bounded).expect("the test hangs")
}

/// Bytes that differ from place to place and from seed to seed.
pub(crate) fn pattern(len: usize, seed: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|at| ((at + seed) % 251) as u8).collect();
    let mut bytes = period.repeat(len.div_ceil(period.len()));
    bytes.truncate(len);
    bytes
}

pub(crate) fn bytes(segment: &Segment, offset: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    segment.read(offset, &mut bytes);
    bytes
}

/// The next record, whatever its status.
#[track_caller]
pub(crate) fn next_record(jfc: &Jfc) -> Cr {
    let mut crs = [Cr::default()];
    assert_eq!(jfc.wait(&mut crs, LONG), Ok(1), "no record came");
    crs[0]
}

/// A context with a jetty, and 8 KiB that peers may use.
pub(crate) struct Side {
    pub(crate) context: Context,
    pub(crate) jfc: Jfc,
    pub(crate) jetty: Jetty,
    pub(crate) memory: Segment,
}

impl Side {
    pub(crate) fn new(urma: &Urma, mode: TransMode) -> Self {
        Self::with(urma, mode, |jetty| jetty)
    }

    pub(crate) fn with(
        urma: &Urma,
        mode: TransMode,
        configure: impl FnOnce(JettyBuilder<'_>) -> JettyBuilder<'_>,
    ) -> Self {
        let context = urma.open().unwrap();
        let jfc = Jfc::new(&context, 1024).unwrap();
        let jfr = Jfr::builder(&jfc, mode)
            .depth(256)
            .max_sge(2)
            .build()
            .unwrap();
        let jetty = Jetty::builder(&jfc, &jfr).depth(256).max_sge(3);
        let jetty = configure(jetty).build().unwrap();
        let memory = Segment::builder(&context, 8192)
            .access(ALL_ACCESS)
            .build()
            .unwrap();
        Self {
            context,
            jfc,
            jetty,
            memory,
        }
    }

    /// Imports the peer's jetty and memory, and binds if the mode needs it.
    pub(crate) fn reach(&self, peer: &Self) -> (Target, RemoteSegment) {
        let target = self.context.import(&peer.jetty.descriptor()).unwrap();
        if self.jetty.cfg().trans_mode == TransMode::Rc {
            self.jetty.bind(&target).unwrap();
        }
        let remote = self.context.import_segment(&peer.memory.descriptor());
        (target, remote.unwrap())
    }

    /// Posts a request, and returns how it ended.
    #[track_caller]
    pub(crate) fn attempt(&self, request: Request<'_>) -> CrStatus {
        self.jetty
            .post(request.user_ctx(0xfeed_f00d_0bad_cafe))
            .unwrap();
        let cr = next_record(&self.jfc);
        assert_eq!((cr.user_ctx, cr.is_recv()), (0xfeed_f00d_0bad_cafe, false));
        cr.status
    }

    #[track_caller]
    pub(crate) fn perform(&self, request: Request<'_>) {
        assert_eq!(self.attempt(request), CrStatus::SUCCESS);
    }
}

pub(crate) fn cm_config() -> cm::Config {
    let mut config = cm::Config::default();
    config.timeout = LONG;
    config
}

pub(crate) fn stream_config() -> stream::Config {
    let mut config = stream::Config::default();
    config.timeout = LONG;
    config
}

/// An endpoint with a context of its own.
pub(crate) fn endpoint(urma: &Urma, configure: impl FnOnce(&mut stream::Config)) -> Endpoint {
    let mut config = stream_config();
    configure(&mut config);
    Endpoint::new(Some(&urma.open().unwrap()), &config).unwrap()
}

/// The two ends of a stream, with timeouts so that no test hangs.
pub(crate) fn stream_pair(client: &Endpoint, server: &Endpoint) -> (Stream, Stream) {
    let listener = server.listen(ANY_PORT).unwrap();
    thread::scope(|scope| {
        let accepted = scope.spawn(|| listener.accept_timeout(LONG).unwrap());
        let connected = client.connect(listener.local_addr()).unwrap();
        (bounded(connected), bounded(accepted.join().unwrap()))
    })
}

pub(crate) fn bounded(stream: Stream) -> Stream {
    stream.set_read_timeout(Some(LONG)).unwrap();
    stream.set_write_timeout(Some(LONG)).unwrap();
    stream
}

/// Raises the soft limit on descriptors, which is often 1,024.
#[allow(unsafe_code)]
pub(crate) fn allow_descriptors(needed: u64) {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` outlives the call.
    let status = unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    assert_eq!(status, 0);
    assert!(
        limit.rlim_max >= needed,
        "this test needs `ulimit -Hn {needed}`"
    );
    limit.rlim_cur = limit.rlim_max;
    // SAFETY: As above.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
}
