//! The memory room: registered segments, and the pieces of them that requests name.

mod buffers;
mod segments;
mod sharers;

pub(super) use buffers::{BufferPools, Buffers, total_len};
pub(super) use segments::{Guard, Piece, Segment, Segments};
