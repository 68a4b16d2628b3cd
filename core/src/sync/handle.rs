//! Futures over handles, alone or inside a launcher.

use core::{pin::pin, task::Poll, time::Duration};

use super::{
    Machine, RawMutex, Shared,
    shared::{Interest, OnDrop, Waiters},
};
use crate::{
    error::Result,
    handle::{Address, Handle, Handles},
    shape::Shape,
    table::Tables,
    tensor::TensorType,
    time::Instant,
};

/// A machine with a table of handles: [`Handles`] itself, or a [`Launcher`](crate::launch::Launcher).
pub trait HoldsHandles: Machine {
    /// The handles' values.
    type Value;

    /// The table.
    fn table(&mut self) -> &mut Handles<Self::Value, Self::Tables>;
}

impl<V, S: Tables> Machine for Handles<V, S> {
    type Tables = S;

    fn notify(&mut self, waiters: &mut Waiters<S>) {
        while let Some(handle) = self.poll_settled() {
            waiters.wake(Interest::Entry(handle.0));
        }
        if self.has_unsent() {
            waiters.wake(Interest::Urgent);
        }
    }
}

impl<V, S: Tables> HoldsHandles for Handles<V, S> {
    type Value = V;

    fn table(&mut self) -> &mut Self {
        self
    }
}

/// Each of these fails with the handle's poison, or once it names nothing. All are cancel safe.
///
/// A wait ends when the handle is set, poisoned, deleted, donated or released.
impl<M: RawMutex, T: HoldsHandles> Shared<M, T> {
    /// Waits for the tensor, and gives its type.
    pub async fn ready(
        &self,
        handle: Handle,
        until: impl Future<Output = ()>,
    ) -> Result<TensorType> {
        self.watch(handle, until, |handles| handles.poll(handle)).await
    }

    /// Waits for the tensor, and gives a clone of its value, which is made under the lock.
    pub async fn value(&self, handle: Handle, until: impl Future<Output = ()>) -> Result<T::Value>
    where
        T::Value: Clone,
    {
        self.watch(handle, until, |handles| {
            handles.poll(handle)?.map(|_| handles.value(handle).cloned())
        })
        .await
    }

    /// Waits until [`Handles::poll_shape`] answers.
    pub async fn shape(&self, handle: Handle, until: impl Future<Output = ()>) -> Result<Shape> {
        self.watch(handle, until, |handles| handles.poll_shape(handle)).await
    }

    /// Waits until [`Handles::poll_rank`] answers.
    pub async fn rank(&self, handle: Handle, until: impl Future<Output = ()>) -> Result<usize> {
        self.watch(handle, until, |handles| handles.poll_rank(handle)).await
    }

    /// Waits until [`Handles::poll_dim`] answers.
    pub async fn dim(
        &self,
        handle: Handle,
        axis: usize,
        until: impl Future<Output = ()>,
    ) -> Result<usize> {
        self.watch(handle, until, |handles| handles.poll_dim(handle, axis)).await
    }

    /// Waits until [`Handles::poll_address`] answers.
    pub async fn address(
        &self,
        handle: Handle,
        until: impl Future<Output = ()>,
    ) -> Result<Address> {
        self.watch(handle, until, |handles| handles.poll_address(handle)).await
    }

    /// Waits until [`Handles::poll_all`] answers.
    pub async fn all_ready(&self, all: &[Handle], until: impl Future<Output = ()>) -> Result<()> {
        let (mut until, mut outcome) = (pin!(until), Ok(()));
        for &handle in all {
            let settled =
                self.watch(handle, until.as_mut(), |handles| handles.poll(handle).map(Ok)).await?;
            outcome = outcome.and(settled.map(drop));
        }
        outcome
    }

    async fn watch<R>(
        &self,
        handle: Handle,
        until: impl Future<Output = ()>,
        ask: impl Fn(&Handles<T::Value, T::Tables>) -> Poll<Result<R>>,
    ) -> Result<R> {
        // The pin keeps the entry, so that a release by its last owner still reaches this waiter.
        let first = self.lock(|machine| {
            let poll = ask(machine.table());
            if poll.is_pending() {
                machine.table().pin(handle);
            }
            poll
        });
        if let Poll::Ready(answer) = first {
            return answer;
        }
        let _unpin = OnDrop(|| self.lock(|machine| machine.table().unpin(handle)));
        self.wait(Interest::Entry(handle.0), pin!(until), |machine| ask(machine.table())).await
    }
}

impl<M: RawMutex, T: HoldsHandles> Shared<M, T> {
    /// Waits for [`Handles::poll_release`]. A new release ends the wait, but time does not, so call
    /// it in a loop with an `until` that ends by [`Handles::poll_at`].
    ///
    /// Cancel safe: a release is marked as sent only if it is returned.
    pub async fn next_release(
        &self,
        clock: impl Fn() -> Instant,
        resend_after: Duration,
        until: impl Future<Output = ()>,
    ) -> Result<Address> {
        self.wait(Interest::Urgent, pin!(until), |machine| {
            let release = machine.table().poll_release(clock(), resend_after);
            release.map_or(Poll::Pending, |release| Poll::Ready(Ok(release)))
        })
        .await
    }
}
