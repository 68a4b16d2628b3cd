//! Tensors that live on a worker: where they are, and the releases that free them there.

use core::{task::Poll, time::Duration};

use super::{Handle, Handles, SENT, State, UNSENT};
use crate::{
    error::{Code, Error, Refused, Result},
    pool::Id,
    table::Tables,
    tensor::TensorType,
    time::Instant,
};

/// Names a tensor on its worker. Within a context an op's id is never used again.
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

#[derive(Clone, Copy, Debug)]
pub(super) struct Remote {
    pub(super) address: Address,
    /// Whether the tensor is to be released on its worker.
    pub(super) owning: bool,
}

/// The table's connection to its workers.
pub(super) struct Link {
    pub(super) context: u64,
    pub(super) view: u64,
    failed: bool,
    shut_down: bool,
}

impl Link {
    pub(super) const fn new(context: u64) -> Self {
        Self { context, view: 0, failed: false, shut_down: false }
    }

    pub(super) fn must_release(&self, remote: Remote) -> bool {
        remote.owning && !self.failed && !self.shut_down
    }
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
        let pending = matches!(self.pinned_type(handle), Ok(None));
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
            self.link = Link::new(context);
            self.disown(|_, pending| {
                Some(pending.then(|| Error::new(Code::Closed, "the tensor's context has ended")))
            });
        }
    }

    /// Records a change of membership, which also clears [`Handles::fail_link`]. The handles on a
    /// worker that is not a member are poisoned, and no release is sent for them.
    pub fn update_view(&mut self, is_member: impl Fn(u32) -> bool) {
        (self.link.view, self.link.failed) = (self.link.view.saturating_add(1), false);
        self.disown(|worker, _| {
            let lost = Error::new(Code::Closed, "worker {} has left").numbers([worker]);
            (!is_member(worker)).then_some(Some(lost))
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
        self.disown(|_, _| Some(None));
    }

    /// The next release to send. It comes again every `resend_after` until it is acknowledged.
    pub fn poll_release(&mut self, now: Instant, resend_after: Duration) -> Option<Address> {
        // Some time must pass before a resend, or a loop that drains the queue would never end.
        let due = now + resend_after.max(Duration::from_micros(1));
        let overdue = self.entries.front(SENT).filter(|_| self.poll_at() <= Some(now) && due > now);
        let id = self.entries.front(UNSENT).or(overdue)?;
        self.entries.get_mut(id)?.state = State::Releasing(due);
        self.entries.enqueue(SENT, id);
        Some(self.remote_mut(id)?.address)
    }

    /// When [`Handles::poll_release`] next has something to send, if it ever will.
    pub fn poll_at(&self) -> Option<Instant> {
        let id = self.entries.front(UNSENT).or(self.entries.front(SENT))?;
        let State::Releasing(due) = self.entries.get(id)?.state else { return None };
        Some(due)
    }

    /// Ends a release, and frees its entry. Call it for any answer from the worker, an error
    /// included, and for a worker that the host does not know. A repeat does nothing.
    pub fn acknowledge(&mut self, release: Address) {
        let found = self
            .entries
            .iter(SENT)
            .find_map(|(id, entry)| (entry.declared.remote?.address == release).then_some(id));
        self.entries.remove(found.unwrap_or(Id::NONE));
    }

    pub(crate) fn has_unsent(&self) -> bool {
        self.entries.front(UNSENT).is_some()
    }

    /// Gives up the tensors that `fate` picks, from their worker and whether they are pending, and
    /// poisons those that it gives an error for.
    fn disown(&mut self, fate: impl Fn(u32, bool) -> Option<Option<Error>>) {
        for index in 0..self.entries.extent() {
            let Some(id) = self.entries.nth(index) else { continue };
            let pending = matches!(self.pinned_type(Handle(id)), Ok(None));
            let Some(remote) = self.remote_mut(id) else { continue };
            let Some(poison) = fate(remote.address.worker, pending) else { continue };
            remote.owning = false;
            if self.entries.get(id).is_some_and(|entry| entry.is_releasing()) {
                self.entries.remove(id);
            } else if let Some(error) = poison {
                self.poison(Handle(id), error);
            }
        }
    }

    fn remote_mut(&mut self, id: Id) -> Option<&mut Remote> {
        self.entries.get_mut(id)?.declared.remote.as_mut()
    }
}
