//! One end of a test, and the traffic that it makes. Every byte is checked.

use std::sync::Arc;
use std::time::Duration;

use soft_urma::{Config, SoftProvider};
use urma::{
    Access, AtomicOp, Context, Cr, CrStatus, Jetty, Jfc, Jfr, QueueDescriptor, RemoteSegment,
    Request, Segment, SegmentDescriptor, Target, TransMode, Urma,
};

/// Longer than any `err_timeout` here, so that a failure shows as its status.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// Codes of `err_timeout`.
pub(crate) const ONE_SECOND: u8 = 8;
pub(crate) const HALF_A_MINUTE: u8 = 23;

/// A server's memory is areas of this size: its words, its receives, then one for each client.
pub(crate) const AREA: usize = 256 << 10;
pub(crate) const RECEIVES: usize = 32;
const AREAS: usize = 1 + RECEIVES + 32;
/// The first word is for atomics. The second counts the messages that the server has checked.
pub(crate) const MESSAGES_WORD: usize = 1;
/// Around the edges of a frame, a packet and a batch.
const SIZES: [usize; 7] = [1, 1100, 1400, 4096, 65_536, 100_001, AREA];

pub(crate) fn pattern(seed: u64, len: usize) -> Vec<u8> {
    // A prime period, so that bytes in the wrong place differ.
    const PERIOD: usize = 4099;
    let mut state = seed;
    let period = (0..PERIOD.min(len)).map(|_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005) ^ 0x9e37_79b9;
        (state >> 56) as u8
    });
    let mut bytes = period.collect::<Vec<_>>().repeat(len.div_ceil(PERIOD));
    bytes.truncate(len);
    bytes
}

pub(crate) fn open(address: &str) -> Context {
    let mut config = Config::from_env().unwrap();
    config.addrs = vec![address.parse().unwrap()];
    let urma = Urma::with_provider(Arc::new(SoftProvider::new(config)));
    urma.unwrap().open().unwrap()
}

pub(crate) struct Node {
    pub(crate) jetty: Jetty,
    pub(crate) jfc: Jfc,
    pub(crate) memory: Segment,
}

/// What a node has imported of another.
pub(crate) struct Remote {
    pub(crate) jetty: Target,
    pub(crate) memory: RemoteSegment,
}

impl Node {
    pub(crate) fn new(address: &str) -> Self {
        Self::on(&open(address), 0, HALF_A_MINUTE)
    }

    pub(crate) fn on(context: &Context, id: u32, err_timeout: u8) -> Self {
        let jfc = Jfc::new(context, 256).unwrap();
        let jfr = Jfr::builder(&jfc, TransMode::Rm).build().unwrap();
        let jetty = Jetty::builder(&jfc, &jfr).id(id).err_timeout(err_timeout);
        let access = Access::READ | Access::WRITE | Access::ATOMIC;
        let memory = Segment::builder(context, AREAS * AREA).access(access);
        Self {
            jetty: jetty.build().unwrap(),
            memory: memory.build().unwrap(),
            jfc,
        }
    }

    /// One line, for [`import`](Self::import).
    pub(crate) fn card(&self) -> String {
        let (jetty, memory) = (self.jetty.descriptor(), self.memory.descriptor());
        let bytes = jetty.to_bytes().into_iter().chain(memory.to_bytes());
        bytes.map(|byte| format!("{byte},")).collect()
    }

    pub(crate) fn import(&self, card: &str) -> Remote {
        let bytes: Vec<u8> = card.split(',').flat_map(str::parse).collect();
        let (jetty, memory) = bytes.split_at(QueueDescriptor::LEN);
        let (jetty, memory) = (
            QueueDescriptor::from_bytes(jetty).unwrap(),
            SegmentDescriptor::from_bytes(memory).unwrap(),
        );
        Remote {
            jetty: self.jetty.context().import(&jetty).unwrap(),
            memory: self.jetty.context().import_segment(&memory).unwrap(),
        }
    }

    pub(crate) fn counter(&self, name: &str) -> u64 {
        self.jetty.context().counters().get(name).unwrap()
    }

    pub(crate) fn record(&self) -> Cr {
        let mut crs = [Cr::default()];
        let count = self.jfc.wait(&mut crs, PATIENCE).unwrap();
        assert_eq!(count, 1, "no record: {:?}", self.jetty.context().counters());
        crs[0]
    }

    pub(crate) fn attempt(&self, request: Request<'_>, remote: &Remote) -> CrStatus {
        self.jetty.post(request.to(&remote.jetty)).unwrap();
        self.record().status
    }

    /// Adds to a word of the remote's, and returns what it held.
    pub(crate) fn add(&self, remote: &Remote, word: usize, addend: u64) -> u64 {
        let (old, word) = (self.memory.slice(0..8), remote.memory.at(8 * word));
        let request = Request::atomic(AtomicOp::Fadd, old, word, addend);
        assert_eq!(self.attempt(request, remote), CrStatus::SUCCESS);
        self.memory.words()[0].load(std::sync::atomic::Ordering::Relaxed)
    }

    /// Posts a WRITE, a SEND and a READ together, then adds 1 to the first word.
    pub(crate) fn exchange(&self, remote: &Remote, client: usize, seed: u64, len: usize) {
        let (data, mut back) = (pattern(seed, len), vec![0; len]);
        self.memory.write(AREA, &data);
        let out = || self.memory.slice(AREA..AREA + len);
        let place = || remote.memory.at((1 + RECEIVES + client) * AREA);
        let requests = [
            Request::write(out(), place()),
            Request::send_imm(out(), seed),
            Request::read(self.memory.slice(2 * AREA..2 * AREA + len), place()),
        ];
        let requests = requests.map(|request| request.to(&remote.jetty));
        self.jetty.post_list(&requests).unwrap();
        for _ in &requests {
            assert_eq!(self.record().status, CrStatus::SUCCESS);
        }
        self.memory.read(2 * AREA, &mut back);
        assert!(back == data, "{len} bytes came back changed");
        self.add(remote, 0, 1);
    }

    /// Exchanges every size, and returns how many exchanges that was.
    pub(crate) fn exercise(&self, remote: &Remote, client: usize) -> u64 {
        for len in SIZES {
            self.exchange(remote, client, rand::random(), len);
        }
        SIZES.len() as u64
    }

    /// Checks that a server has seen exactly this many exchanges.
    pub(crate) fn audit(&self, remote: &Remote, exchanges: u64) {
        assert_eq!(self.add(remote, 0, 0), exchanges, "atomics");
        while self.add(remote, MESSAGES_WORD, 0) < exchanges {
            std::thread::sleep(Duration::from_millis(1));
        }
        assert_eq!(self.add(remote, MESSAGES_WORD, 0), exchanges, "messages");
    }
}
