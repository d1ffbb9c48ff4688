//! Descriptor bytes that a release made, used with queues that have the same ids and tokens today.

use std::sync::Arc;
use std::time::Duration;

use urma::soft::sim::Network;
use urma::{
    Access, Context, GroupPolicy, Jetty, JettyGroup, Jfc, Jfr, Jfs, QueueDescriptor, Request,
    Segment, SegmentDescriptor, Token, TransMode, Urma,
};

use crate::release::Release;

const TIMEOUT: Duration = Duration::from_secs(10);
const TOKEN: Option<Token> = Some(Token(0x0102_0304));

/// What the stored descriptors describe. Its address, ids and tokens must never change.
struct Owner {
    jetty: Jetty,
    group: JettyGroup,
    jfr: Jfr,
    jfc: Jfc,
    memory: Segment,
}

fn open(network: &Network, host: u8) -> Context {
    let urma = Urma::with_provider(Arc::new(network.node([10, 0, 0, host])));
    urma.unwrap().open().unwrap()
}

impl Owner {
    fn new(network: &Network) -> urma::Result<Self> {
        let context = open(network, 1);
        let jfc = Jfc::new(&context, 1024)?;
        let jfr = Jfr::builder(&jfc, TransMode::Rm).id(11).token(TOKEN);
        let jfr = jfr.build()?;
        let group = JettyGroup::builder(&context, GroupPolicy::HashHint);
        let group = group.id(12).token(TOKEN).build()?;
        let jetty = Jetty::builder(&jfc, &jfr).id(13).group(&group).build()?;
        let memory = Segment::builder(&context, 8192).token(TOKEN);
        let memory = memory.access(Access::READ | Access::WRITE).build()?;
        Ok(Self {
            jetty,
            group,
            jfr,
            jfc,
            memory,
        })
    }

    fn queues(&self) -> [(&'static str, QueueDescriptor); 3] {
        [
            ("jfr", self.jfr.descriptor()),
            ("group", self.group.descriptor()),
            ("jetty", self.jetty.descriptor()),
        ]
    }
}

/// Prints this version's `descriptors.txt`.
pub(crate) fn print() {
    let owner = Owner::new(&Network::new(1)).unwrap();
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    for (name, queue) in owner.queues() {
        println!("{name} {}", hex(&queue.to_bytes()));
    }
    println!("segment {}", hex(&owner.memory.descriptor().to_bytes()));
}

fn stored(release: &Release, name: &str) -> Vec<u8> {
    let lines = release.read("descriptors.txt");
    let hex = lines.lines().find_map(|line| line.strip_prefix(name));
    let hex = hex.unwrap().trim();
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    (0..hex.len()).step_by(2).map(byte).collect()
}

pub(crate) fn stored_queues_import_and_take_messages(release: &Release) {
    let network = Network::new(1);
    let owner = Owner::new(&network).unwrap();
    let context = open(&network, 2);
    let jfc = Jfc::new(&context, 1024).unwrap();
    let jfs = Jfs::builder(&jfc, TransMode::Rm).build().unwrap();
    let message = Segment::new(&context, 4096).unwrap();

    for (name, mut live) in owner.queues() {
        let bytes = stored(release, name);
        let descriptor = QueueDescriptor::from_bytes(&bytes).unwrap();
        assert_eq!(descriptor.to_bytes()[..], bytes, "{name}");
        // Each run draws its own.
        live.queue.id.uasid = descriptor.queue.id.uasid;
        assert_eq!(descriptor, live, "{name}");

        let target = context.import(&descriptor).unwrap();
        owner.jfr.post(owner.memory.slice(..64), 0).unwrap();
        message.write(0, name.as_bytes());
        let send = Request::send(message.slice(..name.len()));
        jfs.post(send.to(&target)).unwrap();
        jfc.complete(TIMEOUT).unwrap();
        let mut received = vec![0; owner.jfc.complete(TIMEOUT).unwrap().completion_len as usize];
        owner.memory.read(0, &mut received);
        assert_eq!(received, name.as_bytes());
    }
}

pub(crate) fn a_stored_segment_imports(release: &Release) {
    let network = Network::new(1);
    let mut live = Owner::new(&network).unwrap().memory.descriptor();
    let bytes = stored(release, "segment");
    let descriptor = SegmentDescriptor::from_bytes(&bytes).unwrap();
    assert_eq!(descriptor.to_bytes()[..], bytes);
    // These belong to the run that made the bytes, so they are read from their documented places.
    live.seg.uasid = u32::from_be_bytes(bytes[20..24].try_into().unwrap());
    live.seg.va = u64::from_be_bytes(bytes[24..32].try_into().unwrap());
    live.seg.token_id = u32::from_be_bytes(bytes[40..44].try_into().unwrap());
    assert_eq!(descriptor, live);

    let imported = open(&network, 2).import_segment(&descriptor).unwrap();
    assert_eq!(*imported.descriptor(), descriptor);
}
