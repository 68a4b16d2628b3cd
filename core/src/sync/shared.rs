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

use super::{
    RawMutex,
    waiters::{Key, Waiters},
};
use crate::{
    error::{Code, Error, Result},
    pool::Id,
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

pub(super) fn timed_out() -> Error {
    Error::new(Code::DeadlineExceeded, "the wait timed out")
}

impl<M: RawMutex, T: Machine> Shared<M, T> {
    #[inline(always)]
    pub(super) fn sized_for(machine: T, waiters: usize) -> Self {
        Self {
            inner: Mutex::new(RefCell::new(Inner {
                machine,
                waiters: Waiters::sized_for(waiters),
            })),
        }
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
        key: Key,
        mut until: Pin<&mut impl Future<Output = ()>>,
        mut check: impl FnMut(&mut T) -> Poll<Result<R>>,
    ) -> Result<R> {
        let mut registration = Registration { shared: self, id: Id::NONE };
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
            if poll.is_ready() {
                poll
            } else {
                until.as_mut().poll(context).map(|()| Err(timed_out()))
            }
        })
        .await
    }
}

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
    id: Id,
}

impl<M: RawMutex, T: Machine> Drop for Registration<'_, M, T> {
    fn drop(&mut self) {
        if self.id != Id::NONE {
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

impl<M: RawMutex, T: Machine> fmt::Debug for Shared<M, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").finish_non_exhaustive()
    }
}
