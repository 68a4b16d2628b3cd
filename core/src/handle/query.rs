//! Questions about a handle. Each fails with its poison, or if it names nothing.

use core::task::Poll;

use super::{Entry, Handle, Handles, State, stale};
use crate::{
    error::{Error, Result},
    shape::Shape,
    table::Tables,
    tensor::TensorType,
};

impl<V> Entry<V> {
    fn poll(&self) -> Poll<Result<TensorType>> {
        self.ready()?.map_or(Poll::Pending, |ty| Poll::Ready(Ok(*ty)))
    }

    /// Its type, unless it is pending.
    fn ready(&self) -> Result<Option<&TensorType>> {
        match &self.state {
            State::Pending => Ok(None),
            State::Ready(_) => Ok(self.declared.ty.as_ref()),
            State::Poisoned(error) => Err(error.clone()),
            State::Releasing(_) => Err(stale()),
        }
    }

    fn value(&self) -> Result<&V> {
        match &self.state {
            State::Pending => Err(Error::out_of_turn("the tensor is not ready yet")),
            State::Ready(value) => value.as_ref().ok_or_else(stale),
            State::Poisoned(error) => Err(error.clone()),
            State::Releasing(_) => Err(stale()),
        }
    }
}

impl<V, S: Tables> Handles<V, S> {
    /// The tensor's type once it is ready, or its poison. A handle that has been released or
    /// deleted gives `InvalidArgument`.
    pub fn poll(&self, handle: Handle) -> Poll<Result<TensorType>> {
        self.readable(handle)?.poll()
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
            Some(Shape::ANY) => None,
            Some(dim) => Some(Ok(dim)),
            None => Some(Err(
                Error::invalid("there is no axis {} at rank {}").numbers([axis, shape.rank()])
            )),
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

    /// The type, unless it is pending, for whoever has pinned the handle, whatever its owners have done since.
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
