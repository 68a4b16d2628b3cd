//! Names for tensors that may not have been computed yet, or may never be.
//!
//! ```
//! use core::task::Poll;
//! use tallygrad_core::{TensorType, handle::{Declaration, Handles}};
//!
//! let mut handles = Handles::new();
//! let x = handles.create(Declaration::new())?;
//! assert!(handles.poll(x).is_pending());
//!
//! handles.set(x, TensorType::f32([2]), [1.0, 2.0])?;
//! assert_eq!(handles.value(x)?, &[1.0, 2.0]);
//!
//! handles.release(x)?;
//! assert!(matches!(handles.poll(x), Poll::Ready(Err(_))));
//! # Ok::<(), tallygrad_core::Error>(())
//! ```

mod lifetime;
mod query;
mod remote;
mod store;

use core::fmt;

use self::remote::{Link, Remote};
pub use self::{
    remote::{Address, Key},
    store::Store,
};
use crate::{
    error::{Code, Error, Refused, Result},
    pool::{Id, Pool},
    table::{Fixed, Tables},
    tensor::TensorType,
    time::Instant,
};

/// Names a tensor in a [`Handles`] table. Once released it names nothing, never another tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Handle(pub(crate) Id);

impl Handle {
    /// A handle that names nothing, to fill an array before it is written.
    pub const NONE: Self = Self(Id::NONE);

    /// The handle as a number, for bindings to other languages.
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub const fn to_bits(self) -> u64 {
        self.0.to_bits()
    }

    /// The handle that gave `bits`.
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub const fn from_bits(bits: u64) -> Self {
        Self(Id::from_bits(bits))
    }
}

/// What is known of a tensor before it exists.
#[derive(Clone, Copy, Debug, Default)]
pub struct Declaration {
    ty: Option<TensorType>,
    device: Option<u32>,
    remote: Option<Remote>,
}

impl Declaration {
    /// A tensor of any type, which every device can read.
    pub const fn new() -> Self {
        Self { ty: None, device: None, remote: None }
    }

    /// States the type, in which dimensions may be unknown. A value that does not fit is refused.
    #[must_use]
    pub const fn of(self, ty: TensorType) -> Self {
        Self { ty: Some(ty), ..self }
    }

    /// States that only `device` can read it.
    #[must_use]
    pub const fn on(self, device: u32) -> Self {
        Self { device: Some(device), ..self }
    }

    /// States that it lives on `worker`, and is to be released there after its last use here.
    #[must_use]
    pub const fn owning(self, worker: u32, key: Key) -> Self {
        self.remote(worker, key, true)
    }

    /// States that it lives on `worker`, and that someone else releases it there.
    #[must_use]
    pub const fn borrowing(self, worker: u32, key: Key) -> Self {
        self.remote(worker, key, false)
    }

    const fn remote(self, worker: u32, key: Key, owning: bool) -> Self {
        let address = Address { context: 0, view: 0, worker, key };
        Self { remote: Some(Remote { address, owning }), ..self }
    }
}

/// Where a tensor is in its life.
enum State<V> {
    Pending,
    /// The value is gone once a launch that it was donated to has taken it.
    Ready(Option<V>),
    Poisoned(Error),
    /// Nobody here needs it, and its worker is to be told so at this time.
    Releasing(Instant),
}

pub(crate) struct Entry<V> {
    state: State<V>,
    /// Once the tensor is ready, this has its whole type.
    declared: Declaration,
    owners: u32,
    /// Launches and waits that keep the entry, even if it has no owner left.
    uses: u32,
    /// Why the owners can no longer read it.
    ended: Option<Ended>,
}

impl<V> Entry<V> {
    fn is_releasing(&self) -> bool {
        matches!(self.state, State::Releasing(_))
    }
}

#[derive(Clone, Copy)]
enum Ended {
    Deleted,
    Donated,
}

/// Handles that have changed since `poll_settled` last reported them.
const NEWS: u32 = 0;
/// Releases that have never been sent.
const UNSENT: u32 = 1;
/// Releases that have not been acknowledged, the least recently sent first.
const SENT: u32 = 2;

type Entries<V, S> = Pool<Entry<V>, S, 3>;

fn stale() -> Error {
    Error::invalid("the handle has been released")
}

/// A table of tensors that are pending, ready with a value `V`, or poisoned with an error.
///
/// `V` is whatever stands for the data in the host: a buffer, an index, or `()`.
pub struct Handles<V, S: Tables = Fixed<8>> {
    entries: Entries<V, S>,
    link: Link,
    /// Counts poisonings, so that a launcher can tell when there is one to pass on.
    poisonings: u32,
}

impl<V> Handles<V> {
    /// An empty table with room for eight handles.
    pub const fn new() -> Self {
        Self::fixed()
    }
}

impl<V> Default for Handles<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V, const N: usize> Handles<V, Fixed<N>> {
    /// An empty table with room for `N` handles.
    pub const fn fixed() -> Self {
        Self::over(Pool::new())
    }
}

#[cfg(feature = "alloc")]
impl<V> Handles<V, crate::Heap> {
    /// An empty table with room for so many handles.
    pub fn with_capacity(handles: usize) -> Self {
        Self::sized_for(handles)
    }
}

impl<V, S: Tables> Handles<V, S> {
    #[inline(always)]
    pub(crate) fn sized_for(handles: usize) -> Self {
        Self::over(Pool::sized_for(handles, 0))
    }

    pub(crate) fn heap_bytes(handles: usize) -> usize {
        Entries::<V, S>::heap_bytes(handles, 0)
    }

    #[inline(always)]
    const fn over(entries: Entries<V, S>) -> Self {
        Self { entries, link: Link::new(0), poisonings: 0 }
    }

    /// A pending handle with one owner. Fails with `ResourceExhausted` if the table is full.
    pub fn create(&mut self, mut declared: Declaration) -> Result<Handle> {
        if let Some(Remote { address, .. }) = &mut declared.remote {
            (address.context, address.view) = (self.link.context, self.link.view);
        }
        let entry = Entry { state: State::Pending, declared, owners: 1, uses: 0, ended: None };
        self.entries.insert(entry).map(Handle).map_err(|_| self.full())
    }

    /// Makes a pending handle ready. Setting a ready one to the same type again changes nothing.
    ///
    /// # Errors
    ///
    /// - `InvalidArgument`: the type does not fit the declaration, or the handle names nothing.
    /// - `Internal`: it is ready with another type.
    /// - The error that it is poisoned with.
    pub fn set(&mut self, handle: Handle, ty: TensorType, value: V) -> Result<(), Refused<V>> {
        let Some(entry) = self.entries.get_mut(handle.0) else {
            return Err(Refused { error: stale(), value });
        };
        let declared = entry.declared.ty.unwrap_or(ty);
        let checked = match &entry.state {
            State::Pending => ty.shape.len().and_then(|_| declared.check(&ty)),
            State::Ready(_) if declared == ty => return Ok(()),
            State::Ready(_) => {
                Err(Error::new(Code::Internal, "the handle is ready as {}, and cannot become {}")
                    .shapes(&declared.shape, &ty.shape))
            }
            State::Poisoned(error) => Err(error.clone()),
            State::Releasing(_) => Err(stale()),
        };
        if let Err(error) = checked {
            return Err(Refused { error, value });
        }
        (entry.state, entry.declared.ty) = (State::Ready(Some(value)), Some(ty));
        self.entries.enqueue(NEWS, handle.0);
        self.collect(handle);
        Ok(())
    }

    /// Poisons a pending or ready handle. The first poison stays, and a handle that names nothing
    /// has nobody to tell, so this cannot fail.
    pub fn poison(&mut self, handle: Handle, error: Error) {
        if let Some(entry) = self.entries.get_mut(handle.0)
            && !matches!(entry.state, State::Poisoned(_) | State::Releasing(_))
        {
            entry.state = State::Poisoned(error);
            self.poisonings = self.poisonings.wrapping_add(1);
            self.entries.enqueue(NEWS, handle.0);
        }
    }

    /// The next handle that has been set, poisoned, deleted or donated since the last call.
    pub fn poll_settled(&mut self) -> Option<Handle> {
        self.entries.pop_front(NEWS).map(Handle)
    }

    /// How many entries are in use, including released ones that a launch still needs or a worker
    /// has yet to acknowledge.
    pub fn live(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn check_room(&self, handles: usize) -> Result<()> {
        if handles <= self.entries.room() { Ok(()) } else { Err(self.full()) }
    }

    /// The entries that only launches and waits keep, which are free once those are over.
    pub(crate) fn lingering(&self) -> usize {
        let entries =
            (0..self.entries.extent()).filter_map(|at| self.entries.get(self.entries.nth(at)?));
        entries.filter(|entry| entry.owners == 0 && entry.uses > 0).count()
    }

    pub(crate) fn poisonings(&self) -> u32 {
        self.poisonings
    }

    fn full(&self) -> Error {
        Error::exhausted("the table has room for only {} handles")
            .numbers([self.entries.capacity()])
    }

    /// The entry as its owners may see it.
    fn readable(&self, handle: Handle) -> Result<&Entry<V>> {
        let entry =
            self.entries.get(handle.0).filter(|entry| entry.owners > 0).ok_or_else(stale)?;
        match entry.ended {
            None => Ok(entry),
            Some(Ended::Deleted) => Err(Error::invalid("the tensor has been deleted")),
            Some(Ended::Donated) => Err(Error::invalid("the tensor has been donated to a launch")),
        }
    }
}

impl<V, S: Tables> fmt::Debug for Handles<V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handles").field("live", &self.live()).finish_non_exhaustive()
    }
}
