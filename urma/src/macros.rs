/// Declares the setters that the builders of a JFS and of a jetty share, over a `JfsCfg` field.
macro_rules! send_queue_setters {
    ($($cfg:ident).+) => {
        /// How many requests it holds; 64 unless set. Polling a record frees its slot and all
        /// earlier ones (POST-5).
        pub fn depth(mut self, depth: u32) -> Self {
            self.$($cfg).+.depth = depth;
            self
        }

        /// Most slices of a request; 1 unless set.
        pub fn max_sge(mut self, max_sge: u8) -> Self {
            self.$($cfg).+.max_sge = max_sge;
            self
        }

        /// Longest inline payload; 64 unless set, or the device's limit if that is less.
        pub fn max_inline_data(mut self, bytes: u32) -> Self {
            self.$($cfg).+.max_inline_data = bytes;
            self
        }

        /// Retries of a message that finds no receive: 0 to 6, or the default of 7, for ever.
        pub fn rnr_retry(mut self, retries: u8) -> Self {
            self.$($cfg).+.rnr_retry = retries;
            self
        }

        /// How long a request may go without progress, as URMA's code from 0 to 31 (TMO-1, TMO-2).
        /// The default of 17 is 8 s.
        pub fn err_timeout(mut self, code: u8) -> Self {
            self.$($cfg).+.err_timeout = code;
            self
        }

        /// An index into the device's `priority_info`; unless set, one that suits the mode (NEW-7).
        pub fn priority(mut self, priority: u8) -> Self {
            self.$($cfg).+.priority = priority;
            self
        }

        /// Whether a failed request suspends the queue (ST-7).
        pub fn error_suspend(mut self, suspend: bool) -> Self {
            let flag = urma_provider_api::JfsFlags::ERROR_SUSPEND;
            self.$($cfg).+.flags.set(flag, suspend);
            self
        }

        /// Whether records may come out of posting order (ORD-5). No record then vouches for an
        /// earlier request, so unsignalled requests are refused.
        pub fn outorder_comp(mut self, allow: bool) -> Self {
            let flag = urma_provider_api::JfsFlags::OUTORDER_COMP;
            self.$($cfg).+.flags.set(flag, allow);
            self
        }
    };
}

/// Declares the posts that a JFS and a jetty share, over their `sender`.
macro_rules! send_queue_posts {
    () => {
        /// Posts a request. A full queue is ENOMEM: poll, and try again.
        #[inline]
        pub fn post(&self, request: crate::Request<'_>) -> Result<()> {
            self.sender().post(&request)
        }

        /// Posts several requests. Those before a refused one are posted (POST-2).
        pub fn post_list(&self, requests: &[crate::Request<'_>]) -> Result<(), crate::ListError> {
            self.sender().post_list(requests)
        }

        /// Posts a request that owns its buffer, which [`Jfc::wait_owned`] gives back.
        pub fn post_owned(
            &self,
            request: crate::Request<'_, crate::Buffer>,
        ) -> Result<(), crate::Failure<crate::Buffer>> {
            self.sender().post_owned(request)
        }
    };
}

/// Implements `Debug` for a shared object by showing one expression about it.
macro_rules! debug_as {
    ($name:ident, |$this:ident| $shown:expr) => {
        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $this = self;
                f.debug_tuple(stringify!($name)).field(&$shown).finish()
            }
        }
    };
}

/// Handles the result of deleting an object in its `Drop`. After a failure the device may still use
/// all that the object refers to, so that is kept for ever.
macro_rules! leak_on_error {
    ($result:expr, $what:literal, $($kept:expr),+) => {
        if let Err(error) = $result {
            tracing::warn!(%error, "could not delete {}; leaking it", $what);
            $(std::mem::forget($kept.clone());)+
        }
    };
}

/// Declares `delete_batch` for a queue whose `Inner` has an `info`, and a `deleted` that its `Drop`
/// heeds. `prepare` readies one of them.
macro_rules! delete_batch {
    ($slot:ident $(, prepare: $prepare:expr)?) => {
        /// Drops these, all of one context, and deletes in one call those that have no other clone
        /// or child (DEL-8). After an error they are deleted one by one, as if dropped.
        pub fn delete_batch(batch: impl IntoIterator<Item = Self>) -> Result<()> {
            let batch: Vec<Self> = batch.into_iter().collect();
            let Some(context) = batch.first().map(|first| first.context().clone()) else {
                return Ok(());
            };
            if !batch.iter().all(|queue| queue.context().is(&context)) {
                return Err(crate::Error::invalid("a batch must belong to one context"));
            }
            let unshared = batch.into_iter().filter_map(|queue| Arc::into_inner(queue.0));
            let mut unshared: Vec<Inner> = unshared.collect();
            $(unshared.iter().try_for_each($prepare)?;)?
            let handles: Vec<_> = unshared.iter().map(|queue| queue.info.handle).collect();
            if !handles.is_empty() {
                context.ops().$slot(&handles)?;
            }
            unshared.iter_mut().for_each(|queue| queue.deleted = true);
            Ok(())
        }
    };
}
