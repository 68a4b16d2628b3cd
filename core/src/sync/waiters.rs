//! Who is waiting for what. Each waiter has its own waker, found by its key in constant time.

use core::task::Waker;

use crate::{
    error::{Error, Result},
    pool::{Id, Pool},
    table::{Fixed, Tables},
};

/// What a waiter is waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Key {
    /// A take or a handle to settle.
    Entry(Id),
    /// Work or items for a device.
    Device(u32),
    /// Room, or anything else that all such waiters then check for themselves.
    Progress,
    /// The outfeed to need its readers at once, or a release to need sending.
    Urgent,
}

pub(super) struct Waiter {
    key: Key,
    waker: Option<Waker>,
}

/// Waiters whose wakers are to be fired once the lock is free. Later queues are hash buckets.
const WOKEN: u32 = 0;

/// Nobody outside can name this, which seals [`Machine`](super::Machine).
#[expect(missing_debug_implementations, reason = "it cannot be named outside")]
pub struct Waiters<S: Tables> {
    pool: Pool<Waiter, S, 1>,
    stamp: [u64; 2],
}

impl<const N: usize> Waiters<Fixed<N>> {
    pub(super) const fn new() -> Self {
        Self { pool: Pool::new(), stamp: [0; 2] }
    }
}

impl<S: Tables> Waiters<S> {
    #[inline(always)]
    pub(super) fn sized_for(waiters: usize) -> Self {
        Self { pool: Pool::sized_for(waiters, waiters), stamp: [0; 2] }
    }

    pub(super) fn heap_bytes(waiters: usize) -> usize {
        Pool::<Waiter, S, 1>::heap_bytes(waiters, waiters)
    }

    /// Adds a waiter, or renews one. Returns the waker that it had, to be dropped outside the lock.
    pub(super) fn register(
        &mut self,
        id: &mut Id,
        key: Key,
        waker: &Waker,
    ) -> Result<Option<Waker>> {
        let capacity = self.pool.capacity();
        if self.pool.get(*id).is_none() {
            let added = self
                .pool
                .add_queues(capacity)
                .then(|| self.pool.insert(Waiter { key, waker: None }).ok());
            *id = added.flatten().ok_or_else(|| {
                Error::exhausted("there is room for only {} waiters").numbers([capacity])
            })?;
        }
        self.pool.enqueue(self.bucket(key), *id);
        Ok(self.pool.get_mut(*id).and_then(|waiter| waiter.waker.replace(waker.clone())))
    }

    pub(super) fn remove(&mut self, id: &mut Id) -> Option<Waker> {
        self.pool.remove(core::mem::replace(id, Id::NONE))?.waker
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pool.len() == 0
    }

    pub(super) fn wake(&mut self, key: Key) {
        let mut next = self.pool.front(self.bucket(key));
        while let Some(id) = next {
            next = self.pool.behind(id);
            if self.pool.get(id).is_some_and(|waiter| waiter.key == key) {
                self.pool.enqueue(WOKEN, id);
            }
        }
    }

    pub(super) fn wake_all(&mut self) {
        for index in 0..self.pool.extent() {
            if let Some(id) = self.pool.nth(index) {
                self.pool.enqueue(WOKEN, id);
            }
        }
    }

    /// Whether a machine's `stamp` differs from the one that it last gave.
    pub(super) fn changed(&mut self, stamp: [u64; 2]) -> bool {
        core::mem::replace(&mut self.stamp, stamp) != stamp
    }

    pub(super) fn pop_woken(&mut self) -> Option<Waker> {
        loop {
            let id = self.pool.pop_front(WOKEN)?;
            if let Some(waker) = self.pool.get_mut(id).and_then(|waiter| waiter.waker.take()) {
                return Some(waker);
            }
        }
    }

    fn bucket(&self, key: Key) -> u32 {
        let hash = match key {
            Key::Entry(id) => id.index(),
            Key::Device(device) => device,
            Key::Progress | Key::Urgent => u32::MAX,
        };
        1 + hash.checked_rem(self.pool.capacity() as u32).unwrap_or(0)
    }
}
