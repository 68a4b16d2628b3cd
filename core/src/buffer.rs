//! Storage that the caller hands to a machine.

#[cfg(feature = "alloc")]
use alloc::{boxed::Box, vec::Vec};

/// Elements that a machine keeps its data in: an array, a `&mut [T]`, a `Box<[T]>` or a `Vec<T>`.
///
/// The buffer's length is the machine's capacity. Only a `Vec` grows, to fit what arrives.
pub trait Buffer: AsRef<[Self::Element]> + AsMut<[Self::Element]> {
    /// The type of the elements.
    type Element;

    /// Whether [`Buffer::make_room`] can lengthen the buffer.
    const GROWS: bool = false;

    /// Whether there are at least `len` elements, after growing if it can.
    fn make_room(&mut self, len: usize) -> bool {
        len <= self.as_ref().len()
    }
}

impl<T, const N: usize> Buffer for [T; N] {
    type Element = T;
}

impl<T> Buffer for &mut [T] {
    type Element = T;
}

#[cfg(feature = "alloc")]
impl<T> Buffer for Box<[T]> {
    type Element = T;
}

#[cfg(feature = "alloc")]
impl<T: Clone + Default> Buffer for Vec<T> {
    type Element = T;
    const GROWS: bool = true;

    fn make_room(&mut self, len: usize) -> bool {
        if len > self.len() && self.try_reserve(len - self.len()).is_ok() {
            self.resize(len, T::default());
        }
        len <= self.len()
    }
}

/// So many zeros, or `ResourceExhausted` if the allocator does not have them.
#[cfg(feature = "alloc")]
pub(crate) fn zeros<T: Clone + Default>(len: usize) -> crate::Result<Vec<T>> {
    let mut zeros = room(len)?;
    zeros.resize(len, T::default());
    Ok(zeros)
}

/// An empty vector with room for `len` elements, or an error if there is not so much memory.
#[cfg(feature = "alloc")]
pub(crate) fn room<T>(len: usize) -> crate::Result<Vec<T>> {
    let (mut room, bytes) = (Vec::new(), len.saturating_mul(size_of::<T>()));
    let refused = |_| crate::Error::exhausted("could not allocate {} bytes").numbers([bytes]);
    room.try_reserve_exact(len).map_err(refused)?;
    Ok(room)
}

/// Whether `new` can hold whatever `old` can.
pub(crate) fn can_replace<B: Buffer>(new: &B, old: &B) -> bool {
    B::GROWS || new.as_ref().len() >= old.as_ref().len()
}

/// Read-only elements that are cheap to clone: borrowed, as from flash, or shared on the heap.
#[derive(Clone)]
pub struct Data<'a, T>(Source<'a, T>);

#[derive(Clone)]
enum Source<'a, T> {
    Borrowed(&'a [T]),
    #[cfg(feature = "alloc")]
    Shared(Counted<Vec<T>>),
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
pub(crate) type Counted<T> = alloc::sync::Arc<T>;
#[cfg(all(feature = "alloc", not(target_has_atomic = "ptr")))]
pub(crate) type Counted<T> = alloc::rc::Rc<T>;

impl<'a, T> From<&'a [T]> for Data<'a, T> {
    fn from(elements: &'a [T]) -> Self {
        Self(Source::Borrowed(elements))
    }
}

#[cfg(feature = "alloc")]
impl<T> From<Vec<T>> for Data<'_, T> {
    fn from(elements: Vec<T>) -> Self {
        Self(Source::Shared(Counted::new(elements)))
    }
}

impl<T: Clone> Data<'_, T> {
    #[cfg(feature = "alloc")]
    pub(crate) fn is_on_heap(&self) -> bool {
        matches!(self.0, Source::Shared(_))
    }

    /// Some of the elements. Those on the heap are copied.
    pub(crate) fn part(&self, range: core::ops::Range<usize>) -> Self {
        match &self.0 {
            Source::Borrowed(elements) => elements[range].into(),
            #[cfg(feature = "alloc")]
            Source::Shared(elements) => elements[range].to_vec().into(),
        }
    }
}

impl<T> core::ops::Deref for Data<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.0 {
            Source::Borrowed(elements) => elements,
            #[cfg(feature = "alloc")]
            Source::Shared(elements) => elements,
        }
    }
}

impl<T> core::fmt::Debug for Data<'_, T> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "[{} elements]", self.len())
    }
}
