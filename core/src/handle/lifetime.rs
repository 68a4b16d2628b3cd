//! Who keeps an entry alive: its owners, and the launches and waits that use it.

use super::{Ended, Handle, Handles, NEWS, State, UNSENT, stale};
use crate::{
    error::{Error, Result},
    table::Tables,
    time::Instant,
};

impl<V, S: Tables> Handles<V, S> {
    /// Adds an owner, who must call [`Handles::release`] too. Fails if the handle names nothing.
    pub fn retain(&mut self, handle: Handle) -> Result<()> {
        let owners = self.owners(handle)?;
        *owners = owners
            .checked_add(1)
            .ok_or_else(|| Error::exhausted("the handle has too many owners"))?;
        Ok(())
    }

    /// Removes an owner. After the last, the handle names nothing, and its value is dropped when the
    /// launches that use it have finished. Fails only if it already named nothing.
    pub fn release(&mut self, handle: Handle) -> Result<()> {
        let owners = self.owners(handle)?;
        *owners -= 1;
        if *owners == 0 {
            self.entries.enqueue(NEWS, handle.0);
        }
        self.collect(handle);
        Ok(())
    }

    /// Makes the tensor unreadable for all its owners at once, and drops its value when the launches
    /// that use it have finished. The owners still release the handle. A second delete does nothing.
    pub fn delete(&mut self, handle: Handle) {
        self.end(handle, Ended::Deleted);
    }

    /// Keeps the entry until [`Handles::unpin`].
    pub(crate) fn pin(&mut self, handle: Handle) {
        if let Some(entry) = self.entries.get_mut(handle.0) {
            entry.uses += 1;
        }
    }

    pub(crate) fn unpin(&mut self, handle: Handle) {
        if let Some(entry) = self.entries.get_mut(handle.0) {
            entry.uses -= 1;
        }
        self.collect(handle);
    }

    pub(crate) fn uses(&self, handle: Handle) -> u32 {
        self.entries.get(handle.0).map_or(0, |entry| entry.uses)
    }

    pub(crate) fn check_donation(&self, handle: Handle) -> Result<()> {
        match self.readable(handle)?.owners {
            1 => Ok(()),
            owners => {
                Err(Error::invalid("a tensor with {} owners cannot be donated").numbers([owners]))
            }
        }
    }

    /// Makes a pinned tensor unreadable for its owner.
    pub(crate) fn donate(&mut self, handle: Handle) {
        self.end(handle, Ended::Donated);
    }

    pub(crate) fn take_donated(&mut self, handle: Handle) -> Option<V> {
        match &mut self.entries.get_mut(handle.0)?.state {
            State::Ready(value) => value.take(),
            _ => None,
        }
    }

    fn owners(&mut self, handle: Handle) -> Result<&mut u32> {
        let owners = self.entries.get_mut(handle.0).map(|entry| &mut entry.owners);
        owners.filter(|owners| **owners > 0).ok_or_else(stale)
    }

    fn end(&mut self, handle: Handle, how: Ended) {
        if let Some(entry) =
            self.entries.get_mut(handle.0).filter(|entry| entry.ended.is_none() && entry.owners > 0)
        {
            entry.ended = Some(how);
            self.entries.enqueue(NEWS, handle.0);
            self.collect(handle);
        }
    }

    /// Frees what nobody can read any more.
    pub(super) fn collect(&mut self, handle: Handle) {
        let Some(entry) = self.entries.get_mut(handle.0).filter(|entry| entry.uses == 0) else {
            return;
        };
        if entry.owners > 0 {
            if entry.ended.is_some() {
                self.take_donated(handle);
            }
        } else if entry.declared.remote.is_some_and(|remote| self.link.must_release(remote)) {
            entry.state = State::Releasing(Instant::ZERO);
            self.entries.enqueue(UNSENT, handle.0);
        } else {
            self.entries.remove(handle.0);
        }
    }
}
