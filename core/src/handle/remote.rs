//! Tensors that live on a worker: where they are, the releases that free them, and the store
//! that keeps them there.

use core::{fmt, task::Poll, time::Duration};

use super::{Handle, Handles, Life, Remote, SENT, UNSENT, WorkerLink};
use crate::{
    error::{Code, Error, Refused, Result},
    pool::Id,
    table::{Fixed, Table, Tables},
    tensor::TensorType,
    time::Instant,
};

/// Names a tensor on its worker. Never use an op's id twice in a context, or a late release could
/// free the newer tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Key {
    /// The op that makes the tensor.
    pub op: u64,
    /// Which of the op's outputs it is.
    pub output: u32,
}

/// Where a remote tensor is. It is also the message that releases the tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Address {
    /// The context that the handle was made in.
    pub context: u64,
    /// The view of the membership that the handle was made in.
    pub view: u64,
    /// The worker that has the tensor.
    pub worker: u32,
    /// Its name there.
    pub key: Key,
}

/// What a change in the workers means for a remote tensor.
enum Fate {
    Kept,
    /// No release will be sent for it.
    Disowned,
    /// The same, and it is poisoned.
    Poisoned(Error),
}

impl<V, S: Tables> Handles<V, S> {
    /// [`Handles::set`] for a remote tensor that turned out to be on `worker`. Only a handle that
    /// this makes ready is moved there.
    pub fn set_on(
        &mut self,
        handle: Handle,
        worker: u32,
        ty: TensorType,
        value: V,
    ) -> Result<(), Refused<V>> {
        let pending = self.is_pending(handle);
        self.set(handle, ty, value)?;
        if let Some(remote) = self.remote_mut(handle.0).filter(|_| pending) {
            remote.address.worker = worker;
        }
        Ok(())
    }

    /// Where a remote tensor is expected to be, even if it is pending or poisoned.
    pub fn address(&self, handle: Handle) -> Result<Address> {
        let remote = self.readable(handle)?.declared.remote;
        Ok(remote.ok_or_else(|| Error::invalid("the tensor is not remote"))?.address)
    }

    /// Where a remote tensor is, once it is ready, or its poison.
    pub fn poll_address(&self, handle: Handle) -> Poll<Result<Address>> {
        let address = self.address(handle)?;
        self.poll(handle).map_ok(|_| address)
    }

    /// The context that new handles are made in. It starts as 0.
    pub fn context(&self) -> u64 {
        self.link.context
    }

    /// How many times the membership has changed in this context.
    pub fn view(&self) -> u64 {
        self.link.view
    }

    /// Moves to another context, at view 0. The workers free the old context's tensors with it, so
    /// no release is sent for those, and handles that still wait for one of them are poisoned.
    pub fn enter_context(&mut self, context: u64) {
        if context != self.link.context {
            self.link = WorkerLink::new(context);
            self.disown(|_, pending| match pending {
                true => Fate::Poisoned(Error::new(Code::Closed, "the tensor's context has ended")),
                false => Fate::Disowned,
            });
        }
    }

    /// Records a change of membership, which also clears [`Handles::fail_link`]. The handles on a
    /// worker that is not a member are poisoned, and no release is sent for them.
    pub fn update_view(&mut self, is_member: impl Fn(u32) -> bool) {
        self.link.view = self.link.view.saturating_add(1);
        self.link.failed = false;
        self.disown(|worker, _| {
            let lost = Error::new(Code::Closed, "worker {} has left").numbers([worker]);
            if is_member(worker) { Fate::Kept } else { Fate::Poisoned(lost) }
        });
    }

    /// Records that workers cannot be reached. Until the next view, handles are dropped with no
    /// release. Releases that are already queued stay.
    pub fn fail_link(&mut self) {
        self.link.failed = true;
    }

    /// Drops the queued releases, and queues no more in this context.
    pub fn shut_down_link(&mut self) {
        self.link.shut_down = true;
        self.disown(|_, _| Fate::Disowned);
    }

    /// The next release to send. It comes again every `resend_after` until it is acknowledged.
    pub fn poll_release(&mut self, now: Instant, resend_after: Duration) -> Option<Address> {
        // Some time must pass before a resend, or a loop that drains the queue would never end.
        let due = now + resend_after.max(Duration::from_micros(1));
        let overdue = self.entries.front(SENT).filter(|_| self.poll_at() <= Some(now) && due > now);
        let id = self.entries.front(UNSENT).or(overdue)?;
        self.entries.get_mut(id)?.state = Life::Releasing(due);
        self.entries.enqueue(SENT, id);
        Some(self.remote_mut(id)?.address)
    }

    /// When [`Handles::poll_release`] next has something to send, if it ever will.
    pub fn poll_at(&self) -> Option<Instant> {
        let id = self.entries.front(UNSENT).or(self.entries.front(SENT))?;
        let Life::Releasing(due) = self.entries.get(id)?.state else { return None };
        Some(due)
    }

    /// Ends a release, and frees its entry. Call it for any answer from the worker, an error
    /// included, and for a worker that the host does not know. A repeat does nothing.
    pub fn acknowledge(&mut self, release: Address) {
        let found = self
            .entries
            .iter(SENT)
            .find_map(|(id, entry)| (entry.declared.remote?.address == release).then_some(id));
        if let Some(id) = found {
            self.entries.remove(id);
        }
    }

    pub(crate) fn has_unsent(&self) -> bool {
        self.entries.front(UNSENT).is_some()
    }

    /// Gives each remote tensor its `fate`, which follows from its worker and whether it is pending.
    fn disown(&mut self, fate: impl Fn(u32, bool) -> Fate) {
        for index in 0..self.entries.extent() {
            let Some(id) = self.entries.nth(index) else { continue };
            let Some(entry) = self.entries.get_mut(id) else { continue };
            let Some(remote) = &mut entry.declared.remote else { continue };
            let fate = fate(remote.address.worker, matches!(entry.state, Life::Pending));
            remote.owning &= matches!(fate, Fate::Kept);
            match (fate, &entry.state) {
                (Fate::Kept, _) => {}
                (_, Life::Releasing(_)) => drop(self.entries.remove(id)),
                (Fate::Poisoned(error), _) => self.poison(Handle(id), error),
                (Fate::Disowned, _) => {}
            }
        }
    }

    fn remote_mut(&mut self, id: Id) -> Option<&mut Remote> {
        self.entries.get_mut(id)?.declared.remote.as_mut()
    }
}

/// The values that a worker keeps for one context, by [`Key`].
pub struct Store<V, S: Tables = Fixed<8>> {
    context: u64,
    /// In order of key.
    entries: S::Of<(Key, V)>,
}

impl<V, const N: usize> Store<V, Fixed<N>> {
    /// An empty store for `context`, with room for `N` values.
    pub const fn fixed(context: u64) -> Self {
        Self { context, entries: heapless::Vec::new() }
    }
}

#[cfg(feature = "alloc")]
impl<V> Store<V, crate::Heap> {
    /// An empty store for `context`, with room for so many values.
    pub fn with_capacity(context: u64, values: usize) -> Self {
        Self { context, entries: Table::sized_for(values) }
    }
}

impl<V, S: Tables> Store<V, S> {
    /// Keeps `value`, unless `key` already has one. Fails with `ResourceExhausted` if it is full.
    pub fn register(&mut self, key: Key, value: V) -> Result<(), Refused<V>> {
        let Err(at) = self.search(key) else { return Ok(()) };
        if let Err((_, value)) = self.entries.try_push((key, value)) {
            let error = Error::exhausted("the store has room for only {} tensors");
            return Err(Refused { error: error.numbers([self.entries.capacity()]), value });
        }
        self.entries[at..].rotate_right(1);
        Ok(())
    }

    /// The value at `address`. Fails with `InvalidArgument` if the key or the context is unknown.
    pub fn fetch(&self, address: Address) -> Result<&V> {
        Ok(&self.entries[self.find(address)?].1)
    }

    /// Drops the value at `address`. It fails as [`Store::fetch`] does, so a release that was sent
    /// again has no effect. Acknowledge it either way.
    pub fn release(&mut self, address: Address) -> Result<()> {
        let at = self.find(address)?;
        self.entries.remove_at(at);
        Ok(())
    }

    /// How many values it has.
    pub fn live(&self) -> usize {
        self.entries.len()
    }

    fn find(&self, Address { context, key, .. }: Address) -> Result<usize> {
        if context != self.context {
            return Err(Error::invalid("the address is from another context"));
        }
        self.search(key).map_err(|_| {
            Error::invalid("output {} of op {} is not here").numbers([key.output.into(), key.op])
        })
    }

    fn search(&self, key: Key) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&key, |&(key, _)| key)
    }
}

impl<V, S: Tables> fmt::Debug for Store<V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("live", &self.live()).finish_non_exhaustive()
    }
}
