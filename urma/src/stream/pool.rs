//! A bounded pool of registered blocks, which grows on demand.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::handshake::{Error, ErrorKind, Result};
use crate::sys::Bell;
use crate::{Context, Segment, Slice};

/// How much is registered at a time.
const SEGMENT_BYTES: usize = 4 << 20;

pub(super) struct BlockPool {
    context: Context,
    block_size: usize,
    limit: usize,
    stock: Mutex<Stock>,
    /// Lent to threads while they sleep on a stream, so that a stream needs none of its own.
    pub(super) bells: Mutex<Vec<Arc<Bell>>>,
}

#[derive(Default)]
struct Stock {
    /// The last one returned is the first one taken, so that few pages are ever touched.
    free: Vec<(Segment, usize)>,
    lent: usize,
}

impl BlockPool {
    pub(super) fn new(context: &Context, block_size: u32, limit: u32) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            block_size: block_size as usize,
            limit: limit as usize,
            stock: Mutex::default(),
            bells: Mutex::default(),
        })
    }

    pub(super) fn context(&self) -> &Context {
        &self.context
    }

    pub(super) fn lent(&self) -> usize {
        self.stock.lock().lent
    }

    /// All the blocks of a new stream, or none.
    pub(super) fn take(self: &Arc<Self>, count: usize) -> Result<Vec<Block>> {
        let mut stock = self.stock.lock();
        if count > self.limit - stock.lent {
            let (lent, limit) = (stock.lent, self.limit);
            let message = format!(
                "the buffer pool is exhausted: a stream needs {count} blocks, and {lent} of the \
                 {limit} pool_blocks are in use"
            );
            return Err(Error::new(ErrorKind::Exhausted, message));
        }
        self.grow(&mut stock, count)?;
        Ok((0..count).filter_map(|_| self.lend(&mut stock)).collect())
    }

    /// One more block for a writer. The last quarter of the pool is left for new streams.
    pub(super) fn borrow(self: &Arc<Self>) -> Option<Block> {
        let mut stock = self.stock.lock();
        if stock.lent >= self.limit - self.limit / 4 {
            return None;
        }
        self.grow(&mut stock, 1).ok()?;
        self.lend(&mut stock)
    }

    fn grow(&self, stock: &mut Stock, wanted: usize) -> crate::Result<()> {
        while stock.free.len() < wanted {
            let room = self.limit - stock.lent - stock.free.len();
            let count = SEGMENT_BYTES.div_ceil(self.block_size).min(room);
            let segment = Segment::new(&self.context, count * self.block_size)?;
            let blocks = (0..count).map(|index| (segment.clone(), index * self.block_size));
            stock.free.extend(blocks);
        }
        Ok(())
    }

    fn lend(self: &Arc<Self>, stock: &mut Stock) -> Option<Block> {
        let (segment, offset) = stock.free.pop()?;
        stock.lent += 1;
        let pool = self.clone();
        Some(Block {
            segment,
            offset,
            pool,
        })
    }
}

/// Goes back to its pool when dropped.
pub(super) struct Block {
    segment: Segment,
    offset: usize,
    pool: Arc<BlockPool>,
}

impl Block {
    pub(super) fn size(&self) -> usize {
        self.pool.block_size
    }

    /// Its first `len` bytes.
    pub(super) fn slice(&self, len: usize) -> Slice<'_> {
        self.segment.slice(self.offset..self.offset + len)
    }

    pub(super) fn read(&self, at: usize, out: &mut [u8]) {
        self.segment.read(self.offset + at, out);
    }

    pub(super) fn write(&self, at: usize, data: &[u8]) {
        self.segment.write(self.offset + at, data);
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut stock = self.pool.stock.lock();
        stock.free.push((self.segment.clone(), self.offset));
        stock.lent -= 1;
    }
}
