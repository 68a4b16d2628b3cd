//! A client's memory, whose size it learns only from the coordinator.

#[cfg(feature = "alloc")]
use alloc::vec::Vec;

use crate::{
    buffer::Data,
    error::{Error, Result},
};

pub(super) enum Room<'a, T> {
    Lent(&'a mut [T]),
    /// With the most bytes that it may grow to.
    #[cfg(feature = "alloc")]
    Heap(Vec<T>, usize),
}

impl<'a, T: Clone + Default> Room<'a, T> {
    /// Makes it `len` long. The error's message is given the bytes needed and those there are.
    pub(super) fn fit(&mut self, len: usize, message: &'static str) -> Result<()> {
        let needed = len.saturating_mul(size_of::<T>());
        let most = match self {
            Self::Lent(elements) => size_of_val(*elements),
            #[cfg(feature = "alloc")]
            Self::Heap(_, most) => *most,
        };
        if needed > most {
            return Err(Error::exhausted(message).numbers([needed, most]));
        }
        match self {
            Self::Lent(elements) => *elements = &mut core::mem::take(elements)[..len],
            #[cfg(feature = "alloc")]
            Self::Heap(elements, _) => *elements = crate::buffer::zeros(len)?,
        }
        Ok(())
    }

    pub(super) fn get(&self) -> &[T] {
        match self {
            Self::Lent(elements) => elements,
            #[cfg(feature = "alloc")]
            Self::Heap(elements, _) => elements,
        }
    }

    pub(super) fn get_mut(&mut self) -> &mut [T] {
        match self {
            Self::Lent(elements) => elements,
            #[cfg(feature = "alloc")]
            Self::Heap(elements, _) => elements,
        }
    }

    /// Gives up the elements, to be read from now on.
    pub(super) fn freeze(&mut self) -> Data<'a, T> {
        match core::mem::replace(self, Self::Lent(&mut [])) {
            Self::Lent(elements) => (&*elements).into(),
            #[cfg(feature = "alloc")]
            Self::Heap(elements, _) => elements.into(),
        }
    }
}
