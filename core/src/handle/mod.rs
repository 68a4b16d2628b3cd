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
//!
//! # States
//!
//! A handle is *poisoned* when it has an error in place of its tensor. Whoever asks for the tensor
//! gets that error.
//!
//! ```text
//!            set                poison
//! Pending ---------> Ready ---------------> Poisoned        (Pending can be poisoned too)
//!    |                 |                       |
//!    +-----------------+-----------------------+
//!                      | the last owner has released it, and its last use is over
//!         +------------+-------------+
//!         | owning and remote        | otherwise
//!         v         acknowledge      v
//!     Releasing ------------------> Free
//!       ^   | sent again
//!       +---+
//! ```
//!
//! # Remote tensors
//!
//! [`Declaration::owning`] and [`Declaration::borrowing`] say that a tensor lives on a worker, under
//! a [`Key`]. If an op that makes or reads the tensor does not go through a launcher,
//! [`Handles::retain`] the handle until that op is done.
//!
//! Releasing an owning handle does no I/O. The release waits in the handle's own entry until it is
//! acknowledged, so it cannot fail for lack of room:
//!
//! 1. The host sends what [`Handles::poll_release`] gives, which comes again until it is answered.
//! 2. The worker passes it to [`Store::release`]. A repeat finds no such key, so a release takes
//!    effect once.
//! 3. The host passes any answer, an error included, to [`Handles::acknowledge`], which frees the
//!    entry.

mod remote;

use core::{fmt, task::Poll};

pub use self::remote::{Address, Key, Store};
use crate::{
    error::{Code, Error, Refused, Result},
    pool::{Id, Pool},
    shape::Shape,
    table::{Fixed, Tables},
    tensor::TensorType,
    time::Instant,
};

/// Names a tensor in a [`Handles`] table. Once released it names nothing, never another tensor.
///
/// It carries a 32-bit generation, which repeats only after its one slot has been reused 2^32 times.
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

#[derive(Clone, Copy, Debug)]
struct Remote {
    address: Address,
    /// Whether the tensor is to be released on its worker.
    owning: bool,
}

/// The table's connection to its workers.
struct WorkerLink {
    context: u64,
    view: u64,
    failed: bool,
    shut_down: bool,
}

impl WorkerLink {
    const fn new(context: u64) -> Self {
        Self { context, view: 0, failed: false, shut_down: false }
    }

    fn must_release(&self, remote: Remote) -> bool {
        remote.owning && !self.failed && !self.shut_down
    }
}

/// Where a tensor is in its life.
enum Life<V> {
    Pending,
    /// The value is gone once a launch that it was donated to has taken it.
    Ready(Option<V>),
    Poisoned(Error),
    /// Nobody here needs it, and its worker is to be told so at this time.
    Releasing(Instant),
}

struct Entry<V> {
    state: Life<V>,
    /// Once the tensor is ready, this has its whole type.
    declared: Declaration,
    owners: u32,
    /// Launches and waits that keep the entry, even if it has no owner left.
    uses: u32,
    /// Why the owners can no longer read it.
    ended: Option<Ended>,
}

impl<V> Entry<V> {
    /// Its type, unless it is pending.
    fn ready(&self) -> Result<Option<&TensorType>> {
        match &self.state {
            Life::Pending => Ok(None),
            Life::Ready(_) => Ok(self.declared.ty.as_ref()),
            Life::Poisoned(error) => Err(error.clone()),
            Life::Releasing(_) => Err(stale()),
        }
    }

    fn value(&self) -> Result<&V> {
        match &self.state {
            Life::Pending => Err(Error::out_of_turn("the tensor is not ready yet")),
            Life::Ready(value) => value.as_ref().ok_or_else(stale),
            Life::Poisoned(error) => Err(error.clone()),
            Life::Releasing(_) => Err(stale()),
        }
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
    link: WorkerLink,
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
        Self { entries, link: WorkerLink::new(0), poisonings: 0 }
    }

    /// A pending handle with one owner. Fails with `ResourceExhausted` if the table is full.
    pub fn create(&mut self, mut declared: Declaration) -> Result<Handle> {
        if let Some(Remote { address, .. }) = &mut declared.remote {
            (address.context, address.view) = (self.link.context, self.link.view);
        }
        let entry = Entry { state: Life::Pending, declared, owners: 1, uses: 0, ended: None };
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
            Life::Pending => ty.shape.len().and_then(|_| declared.check(&ty)),
            Life::Ready(_) if declared == ty => return Ok(()),
            Life::Ready(_) => {
                Err(Error::new(Code::Internal, "the handle is ready as {}, and cannot become {}")
                    .shapes(&declared.shape, &ty.shape))
            }
            Life::Poisoned(error) => Err(error.clone()),
            Life::Releasing(_) => Err(stale()),
        };
        if let Err(error) = checked {
            return Err(Refused { error, value });
        }
        entry.state = Life::Ready(Some(value));
        entry.declared.ty = Some(ty);
        self.entries.enqueue(NEWS, handle.0);
        self.collect(handle);
        Ok(())
    }

    /// Poisons a pending or ready handle. The first poison stays, and a handle that names nothing
    /// has nobody to tell, so this cannot fail.
    pub fn poison(&mut self, handle: Handle, error: Error) {
        if let Some(entry) = self.entries.get_mut(handle.0)
            && !matches!(entry.state, Life::Poisoned(_) | Life::Releasing(_))
        {
            entry.state = Life::Poisoned(error);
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
        self.entries.values().filter(|entry| entry.owners == 0 && entry.uses > 0).count()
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

/// Questions about a handle. Each fails with its poison, or if it names nothing.
impl<V, S: Tables> Handles<V, S> {
    /// The tensor's type once it is ready, or its poison. A handle that has been released or
    /// deleted gives `InvalidArgument`.
    pub fn poll(&self, handle: Handle) -> Poll<Result<TensorType>> {
        self.readable(handle)?.ready()?.map_or(Poll::Pending, |ty| Poll::Ready(Ok(*ty)))
    }

    /// Pending until none of `handles` is. Then the first error in their order, not in time.
    pub fn poll_all(&self, handles: &[Handle]) -> Poll<Result<()>> {
        let mut outcome = Ok(());
        for &handle in handles {
            outcome = outcome.and(core::task::ready!(self.poll(handle)).map(drop));
        }
        Poll::Ready(outcome)
    }

    /// The shape. A pending handle answers if its declaration has every dimension. Fails as
    /// [`Handles::poll`] does.
    pub fn poll_shape(&self, handle: Handle) -> Poll<Result<Shape>> {
        self.ask(handle, |shape| shape.is_known().then_some(Ok(shape)))
    }

    /// The rank. A pending handle answers if it was declared with a type. Fails as
    /// [`Handles::poll`] does.
    pub fn poll_rank(&self, handle: Handle) -> Poll<Result<usize>> {
        self.ask(handle, |shape| Some(Ok(shape.rank())))
    }

    /// One dimension. A pending handle answers if its declaration has that one. Fails as
    /// [`Handles::poll`] does, or if there is no such axis.
    pub fn poll_dim(&self, handle: Handle, axis: usize) -> Poll<Result<usize>> {
        self.ask(handle, |shape| match shape.dim(axis) {
            Some(dim) if !Shape::is_fixed(dim) => None,
            Some(dim) => Some(Ok(dim)),
            None => {
                let error = Error::invalid("there is no axis {} at rank {}");
                Some(Err(error.numbers([axis, shape.rank()])))
            }
        })
    }

    /// The value of a ready handle. A pending one gives `FailedPrecondition`.
    pub fn value(&self, handle: Handle) -> Result<&V> {
        self.readable(handle)?.value()
    }

    /// Fails unless the handle could be an argument of type `expected` on `device`.
    pub(crate) fn check_argument(
        &self,
        handle: Handle,
        expected: &TensorType,
        device: u32,
    ) -> Result<()> {
        let declared = &self.readable(handle)?.declared;
        if let Some(home) = declared.device.filter(|&home| home != device) {
            return Err(Error::invalid("the tensor is on device {}").numbers([home]));
        }
        declared.ty.as_ref().map_or(Ok(()), |ty| expected.check(ty))
    }

    pub(crate) fn is_pending(&self, handle: Handle) -> bool {
        self.entries.get(handle.0).is_some_and(|entry| matches!(entry.state, Life::Pending))
    }

    /// The type, unless it is pending, for whoever has pinned the handle, whatever its owners have
    /// done since.
    pub(crate) fn pinned_type(&self, handle: Handle) -> Result<Option<&TensorType>> {
        self.entries.get(handle.0).ok_or_else(stale)?.ready()
    }

    /// [`Handles::value`] for whoever has pinned the handle.
    pub(crate) fn pinned_value(&self, handle: Handle) -> Result<&V> {
        self.entries.get(handle.0).ok_or_else(stale)?.value()
    }

    fn ask<T>(
        &self,
        handle: Handle,
        answer: impl FnOnce(Shape) -> Option<Result<T>>,
    ) -> Poll<Result<T>> {
        let entry = self.readable(handle)?;
        entry.ready()?;
        entry.declared.ty.and_then(|ty| answer(ty.shape)).map_or(Poll::Pending, Poll::Ready)
    }
}

/// Who keeps an entry alive: its owners, and the launches and waits that use it.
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
            Life::Ready(value) => value.take(),
            _ => None,
        }
    }

    fn owners(&mut self, handle: Handle) -> Result<&mut u32> {
        let owners = self.entries.get_mut(handle.0).map(|entry| &mut entry.owners);
        owners.filter(|owners| **owners > 0).ok_or_else(stale)
    }

    fn end(&mut self, handle: Handle, how: Ended) {
        let Some(entry) = self.entries.get_mut(handle.0) else { return };
        if entry.ended.is_none() && entry.owners > 0 {
            entry.ended = Some(how);
            self.entries.enqueue(NEWS, handle.0);
            self.collect(handle);
        }
    }

    /// Frees what nobody can read any more.
    fn collect(&mut self, handle: Handle) {
        let Some(entry) = self.entries.get_mut(handle.0).filter(|entry| entry.uses == 0) else {
            return;
        };
        if entry.owners > 0 {
            if entry.ended.is_some() {
                self.take_donated(handle);
            }
        } else if entry.declared.remote.is_some_and(|remote| self.link.must_release(remote)) {
            entry.state = Life::Releasing(Instant::ZERO);
            self.entries.enqueue(UNSENT, handle.0);
        } else {
            self.entries.remove(handle.0);
        }
    }
}

impl<V, S: Tables> fmt::Debug for Handles<V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handles").field("live", &self.live()).finish_non_exhaustive()
    }
}
