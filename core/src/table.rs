//! Where a machine keeps its bookkeeping: inline, or in one allocation made at the start.
//!
//! One type parameter chooses, so that one signature serves a `static` on embassy, an owned wasm
//! object and an `Arc` across threads. If the caller supplied a slice for every table, the owned
//! cases would be self-referential.

use core::{fmt::Debug, ops::DerefMut};

/// Chooses the storage of a machine's tables: [`Fixed`] or, with the feature `alloc`, `Heap`.
///
/// Neither grows. A full table refuses the call with
/// [`Code::ResourceExhausted`](crate::Code::ResourceExhausted).
pub trait Tables: Debug + 'static {
    #[doc(hidden)]
    type Of<T>: Table<T>;

    /// The storage of the tables that have an entry for each replica, device, waiter or consumer.
    type Short: Tables;

    /// The bytes that a table of `len` entries takes outside the machine.
    #[doc(hidden)]
    fn heap_bytes<T>(len: usize) -> usize;
}

/// Tables of `N` entries, stored inside the machine. It needs no allocator and can be a `static`.
///
/// A training run needs `N` only for its handles, so a smaller `SHORT` for the rest saves RAM.
#[derive(Debug)]
pub struct Fixed<const N: usize, const SHORT: usize = N>;

impl<const N: usize, const SHORT: usize> Tables for Fixed<N, SHORT> {
    type Of<T> = heapless::Vec<T, N>;
    type Short = Fixed<SHORT>;

    fn heap_bytes<T>(_: usize) -> usize {
        0
    }
}

/// Tables whose size is chosen at run time, allocated once when the machine is made.
#[cfg(feature = "alloc")]
#[derive(Debug)]
pub struct Heap;

#[cfg(feature = "alloc")]
impl Tables for Heap {
    type Of<T> = alloc::vec::Vec<T>;
    type Short = Self;

    fn heap_bytes<T>(len: usize) -> usize {
        len * size_of::<T>()
    }
}

/// A vector that never grows. Nobody outside can name it, which seals [`Tables`].
pub trait Table<T>: DerefMut<Target = [T]> {
    /// An empty table. Whether it does have room for `len` is for `capacity` to say.
    fn sized_for(len: usize) -> Self;
    fn capacity(&self) -> usize;
    fn try_push(&mut self, item: T) -> Result<(), T>;
    fn remove_at(&mut self, index: usize);

    /// Adds items until there are `len`. If they would not fit, it adds none and says so.
    fn extend_to(&mut self, len: usize, mut item: impl FnMut() -> T) -> bool {
        let fits = len <= self.capacity();
        if fits {
            (self.len()..len).for_each(|_| _ = self.try_push(item()));
        }
        fits
    }
}

impl<T, const N: usize> Table<T> for heapless::Vec<T, N> {
    #[inline(always)]
    fn sized_for(_: usize) -> Self {
        Self::new()
    }

    fn capacity(&self) -> usize {
        N
    }

    fn try_push(&mut self, item: T) -> Result<(), T> {
        self.push(item)
    }

    fn remove_at(&mut self, index: usize) {
        self.remove(index);
    }
}

#[cfg(feature = "alloc")]
impl<T> Table<T> for alloc::vec::Vec<T> {
    fn sized_for(len: usize) -> Self {
        let mut table = Self::new();
        // A failed allocation leaves a table with no room, which refuses its first use.
        let _ = table.try_reserve_exact(len);
        table
    }

    fn capacity(&self) -> usize {
        self.capacity()
    }

    fn try_push(&mut self, item: T) -> Result<(), T> {
        if self.len() == self.capacity() {
            return Err(item);
        }
        self.push(item);
        Ok(())
    }

    fn remove_at(&mut self, index: usize) {
        self.remove(index);
    }
}
