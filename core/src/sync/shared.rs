//! A machine and its waiters behind one lock.

use core::{
    cell::RefCell,
    fmt,
    future::poll_fn,
    mem::ManuallyDrop,
    pin::Pin,
    task::{Poll, Waker},
};

use embassy_sync::blocking_mutex::Mutex;

use super::RawMutex;
use crate::{
    error::{Code, Error, Result},
    pool::{Id, Pool},
    table::{Fixed, Tables},
};

/// One of the core's state machines.
pub trait Machine {
    /// The storage of its tables, which its waiters' table has too.
    type Tables: Tables;

    /// Marks the waiters whose wait may be over. It runs at the end of every lock.
    #[doc(hidden)]
    fn notify(&mut self, waiters: &mut Waiters<Self::Tables>);
}

struct Inner<T: Machine> {
    machine: T,
    waiters: Waiters<T::Tables>,
}

/// A machine `T` behind the lock `M`. Use it as a `static`, in an `Arc`, or borrowed.
///
/// The lock is held for bookkeeping only, and wakers fire after it is released. A machine with
/// `Fixed<N>` tables has room for `N` waiters.
pub struct Shared<M: RawMutex, T: Machine> {
    inner: Mutex<M, RefCell<Inner<T>>>,
}

impl<M: RawMutex, T: Machine<Tables = Fixed<N>>, const N: usize> Shared<M, T> {
    /// Shares a machine with fixed tables.
    pub const fn new(machine: T) -> Self {
        Self { inner: Mutex::new(RefCell::new(Inner { machine, waiters: Waiters::new() })) }
    }
}

#[cfg(feature = "alloc")]
impl<M: RawMutex, T: Machine<Tables = crate::Heap>> Shared<M, T> {
    /// Shares a machine with tables on the heap, among so many waiters at once.
    pub fn with_waiters(machine: T, waiters: usize) -> Self {
        Self::sized_for(machine, waiters)
    }
}

impl<M: RawMutex, T: Machine> Shared<M, T> {
    #[inline(always)]
    pub(super) fn sized_for(machine: T, waiters: usize) -> Self {
        let waiters = Waiters::sized_for(waiters);
        Self { inner: Mutex::new(RefCell::new(Inner { machine, waiters })) }
    }

    /// Calls `f` with the machine locked, and then wakes whoever that has served.
    ///
    /// `f` must not use this `Shared` again, or call the machine's `poll_settled`.
    pub fn lock<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        self.update(|inner| f(&mut inner.machine))
    }

    fn update<R>(&self, f: impl FnOnce(&mut Inner<T>) -> R) -> R {
        // `wake` empties it, so no closure needs code of its own to drop it.
        let mut wakers = ManuallyDrop::new(Wakers::default());
        let result = self.inner.lock(|inner| {
            let inner = &mut *inner.borrow_mut();
            let result = f(inner);
            inner.machine.notify(&mut inner.waiters);
            collect(&mut inner.waiters, &mut wakers);
            result
        });
        self.wake(&mut wakers);
        result
    }

    /// Apart from `update`, so that it is compiled once and not for each closure.
    fn wake(&self, wakers: &mut Wakers) {
        while wakers.iter_mut().all(|waker| waker.take().map(Waker::wake).is_some()) {
            self.inner.lock(|inner| collect(&mut inner.borrow_mut().waiters, wakers));
        }
    }

    /// Waits until `check` is ready. The check and the registration are under one lock, so no
    /// wake-up can fall between them. `check` runs before `until` is first polled.
    pub(super) async fn wait<R>(
        &self,
        key: Interest,
        mut until: Pin<&mut impl Future<Output = ()>>,
        mut check: impl FnMut(&mut T) -> Poll<Result<R>>,
    ) -> Result<R> {
        let mut registration = Registration { shared: self, id: None };
        poll_fn(|context| {
            let id = &mut registration.id;
            let (poll, _old_waker) =
                self.update(|Inner { machine, waiters }| match check(machine) {
                    Poll::Pending => match waiters.register(id, key, context.waker()) {
                        Ok(old) => (Poll::Pending, old),
                        Err(error) => (Poll::Ready(Err(error)), None),
                    },
                    ready => (ready, waiters.remove(id)),
                });
            if poll.is_pending() && until.as_mut().poll(context).is_ready() {
                return Poll::Ready(Err(Error::new(Code::DeadlineExceeded, "the wait timed out")));
            }
            poll
        })
        .await
    }
}

/// Wakers are taken out of the lock a few at a time.
type Wakers = [Option<Waker>; 4];

fn collect<S: Tables>(waiters: &mut Waiters<S>, wakers: &mut Wakers) {
    for waker in wakers {
        *waker = waiters.pop_woken();
        if waker.is_none() {
            break;
        }
    }
}

struct Registration<'a, M: RawMutex, T: Machine> {
    shared: &'a Shared<M, T>,
    id: Option<Id>,
}

impl<M: RawMutex, T: Machine> Drop for Registration<'_, M, T> {
    fn drop(&mut self) {
        if self.id.is_some() {
            let _waker = self.shared.update(|inner| inner.waiters.remove(&mut self.id));
        }
    }
}

/// Runs a closure when a future is dropped or finishes.
pub(super) struct OnDrop<F: FnMut()>(pub(super) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

pub(super) fn ready_if(condition: bool) -> Poll<Result<()>> {
    if condition { Poll::Ready(Ok(())) } else { Poll::Pending }
}

/// Turns a `Busy` error into a reason to wait.
pub(super) fn unless_busy<T>(result: Result<T>) -> Poll<Result<T>> {
    match result {
        Err(error) if error.code() == Code::Busy => Poll::Pending,
        result => Poll::Ready(result),
    }
}

/// Lets the executor run other tasks.
pub(super) async fn yield_now() {
    let mut yielded = false;
    poll_fn(|context| {
        if core::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

impl<M: RawMutex, T: Machine> fmt::Debug for Shared<M, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").finish_non_exhaustive()
    }
}

/// What a waiter is waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Interest {
    /// A take or a handle to settle.
    Entry(Id),
    /// Work or items for a device.
    Device(u32),
    /// Room, or anything else that all such waiters then check for themselves.
    Progress,
    /// The outfeed to need its readers at once, or a release to need sending.
    Urgent,
}

struct Waiter {
    key: Interest,
    waker: Option<Waker>,
}

/// Waiters whose wakers are to be fired once the lock is free. Later queues are hash buckets.
const WOKEN: u32 = 0;

/// Who is waiting for what. Each waiter has its own waker, found by its key in constant time.
///
/// Nobody outside can name this, which seals [`Machine`].
#[expect(missing_debug_implementations, reason = "it cannot be named outside")]
pub struct Waiters<S: Tables> {
    pool: Pool<Waiter, S, 1>,
    stamp: [u64; 2],
}

impl<const N: usize> Waiters<Fixed<N>> {
    const fn new() -> Self {
        Self { pool: Pool::new(), stamp: [0; 2] }
    }
}

impl<S: Tables> Waiters<S> {
    #[inline(always)]
    fn sized_for(waiters: usize) -> Self {
        Self { pool: Pool::sized_for(waiters, waiters), stamp: [0; 2] }
    }

    pub(super) fn heap_bytes(waiters: usize) -> usize {
        Pool::<Waiter, S, 1>::heap_bytes(waiters, waiters)
    }

    /// Adds a waiter, or renews one. Returns the waker that it had, to be dropped outside the lock.
    fn register(
        &mut self,
        known: &mut Option<Id>,
        key: Interest,
        waker: &Waker,
    ) -> Result<Option<Waker>> {
        let id = match *known {
            Some(id) => id,
            None => *known.insert(self.add(key)?),
        };
        self.pool.enqueue(self.bucket(key), id);
        Ok(self.pool.get_mut(id).and_then(|waiter| waiter.waker.replace(waker.clone())))
    }

    fn add(&mut self, key: Interest) -> Result<Id> {
        let capacity = self.pool.capacity();
        if self.pool.add_queues(capacity)
            && let Ok(id) = self.pool.insert(Waiter { key, waker: None })
        {
            return Ok(id);
        }
        Err(Error::exhausted("there is room for only {} waiters").numbers([capacity]))
    }

    fn remove(&mut self, id: &mut Option<Id>) -> Option<Waker> {
        self.pool.remove(id.take()?)?.waker
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pool.len() == 0
    }

    pub(super) fn wake(&mut self, key: Interest) {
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

    fn pop_woken(&mut self) -> Option<Waker> {
        loop {
            let id = self.pool.pop_front(WOKEN)?;
            if let Some(waker) = self.pool.get_mut(id).and_then(|waiter| waiter.waker.take()) {
                return Some(waker);
            }
        }
    }

    fn bucket(&self, key: Interest) -> u32 {
        let hash = match key {
            Interest::Entry(id) => id.index(),
            Interest::Device(device) => device,
            Interest::Progress | Interest::Urgent => u32::MAX,
        };
        1 + hash.checked_rem(self.pool.capacity() as u32).unwrap_or(0)
    }
}
