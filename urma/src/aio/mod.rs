//! URMA on tokio: requests, receives, events, connections and streams as futures. It needs the
//! `tokio` feature, and a runtime with I/O and time enabled.
//!
//! ```
//! use urma::{Access, Pool, Segment, SegmentDescriptor, Urma, aio, cm};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (context, config) = (Urma::init()?.open()?, cm::Config::default());
//!
//! // The server offers a segment to its clients.
//! let served = Segment::builder(&context, 4096).access(Access::READ).build()?;
//! served.write(0, b"hello");
//! let listener = aio::Listener::bind(&context, "127.0.0.1:0", &config).await?;
//! let (addr, offer) = (listener.local_addr(), served.descriptor().to_bytes());
//! tokio::spawn(async move {
//!     while let Ok(connection) = listener.accept(&offer).await {
//!         tokio::spawn(async move { connection.closed().await });
//!     }
//! });
//!
//! // A client reads it into a buffer, which it gets back as plain bytes.
//! let connection = aio::Connection::connect(&context, addr, &config, b"").await?;
//! let remote = context.import_segment(&SegmentDescriptor::from_bytes(connection.private_data())?)?;
//! let pool = Pool::new(&context, 16, 4096)?;
//! let read = pool.get().await.with_len(5).read_from(remote.at(0));
//! assert_eq!(&connection.perform(read).await?.buffer[..], b"hello");
//! # Ok(())
//! # }
//! ```
//!
//! A task polls each JFC in batches. After 200 µs without a record it sleeps on the JFC's descriptor,
//! so an idle program never wakes. What may wait, such as deleting a jetty, runs on tokio's blocking
//! pool.

mod connection;
mod events;
mod flow_task;
mod jetty;
mod reaper;
mod stream;
mod stream_listener;
mod tasks;

use std::time::Duration;

pub use connection::{Connection, Listener};
pub use events::next_event;
pub use jetty::Jetty;
pub use stream::Stream;
pub use stream_listener::StreamListener;

/// Lets time pass on a simulated network as it does on tokio's clock. Spawn it on a runtime whose
/// clock is paused; it never ends.
///
/// Polls that find nothing also move the network's clock, so that runs a little ahead.
pub async fn simulate(network: crate::soft::sim::Network) {
    // The resolution of tokio's timers.
    const TICK: Duration = Duration::from_millis(1);
    loop {
        tokio::time::sleep(TICK).await;
        network.advance(TICK);
    }
}
