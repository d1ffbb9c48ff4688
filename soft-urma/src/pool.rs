//! Reuse of buffers, so that posting and polling allocate nothing once warm.

/// Empty vectors that keep their capacity.
pub(crate) struct Pool<T> {
    spare: Vec<Vec<T>>,
    capacity: usize,
    limit: usize,
}

impl<T> Pool<T> {
    /// A pool that keeps room for at most `limit` elements in all.
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            spare: Vec::new(),
            capacity: 0,
            limit,
        }
    }

    pub(crate) fn take(&mut self, capacity: usize) -> Vec<T> {
        let mut buffer = self.spare.pop().unwrap_or_default();
        self.capacity -= buffer.capacity();
        buffer.reserve_exact(capacity);
        buffer
    }

    pub(crate) fn give(&mut self, mut buffer: Vec<T>) {
        if buffer.capacity() > 0 && self.capacity + buffer.capacity() <= self.limit {
            buffer.clear();
            self.capacity += buffer.capacity();
            self.spare.push(buffer);
        }
    }
}
