//! The worker's side of remote handles: the tensors that it keeps for its peers.

use core::fmt;

use super::{Address, Key};
use crate::{
    error::{Error, Refused, Result},
    table::{Fixed, Table, Tables},
};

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
        self.entries[at..].rotate_left(1);
        self.entries.swap_out(self.entries.len() - 1);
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
