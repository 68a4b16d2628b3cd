//! Handles that release themselves.

use std::{fmt, sync::Arc, time::Duration};

use tallygrad_core::{Error, Result, Shape, handle::Handle};

use super::{
    Tensor,
    pool::{Chore, Pool},
};
use crate::park::{block_on, timer};

/// A tensor on [`Devices`](super::Devices), which may not have been computed yet.
///
/// Dropping it never blocks. The tensor is freed when its clones are gone too, and the launches
/// that use it have finished. One that has a clone cannot be donated.
pub struct Resident {
    pub(super) pool: Arc<Pool>,
    pub(super) handle: Handle,
}

impl Resident {
    /// Waits for the tensor. Fails with its poison, or if it has been deleted or donated.
    pub fn wait(&self, timeout: Duration) -> Result<Arc<Tensor>> {
        block_on(self.ready(timer(timeout)))
    }

    /// [`Resident::wait`] for `async` code, on any executor. Cancel safe.
    pub async fn ready(&self, until: impl Future<Output = ()>) -> Result<Arc<Tensor>> {
        self.pool.launcher.value(self.handle, until).await
    }

    /// Waits for the shape, unless the launch's signature has all of it. Fails as
    /// [`Resident::wait`] does.
    pub fn shape(&self, timeout: Duration) -> Result<Shape> {
        block_on(self.pool.launcher.shape(self.handle, timer(timeout)))
    }

    /// Makes it unreadable at once, for its clones too. Launches that already use it go on.
    pub fn delete(&self) {
        self.pool.launcher.lock(|launcher| launcher.handles_mut().delete(self.handle));
    }
}

impl Clone for Resident {
    fn clone(&self) -> Self {
        let retained =
            self.pool.launcher.lock(|launcher| launcher.handles_mut().retain(self.handle));
        Self { pool: self.pool.clone(), handle: retained.map_or(Handle::NONE, |()| self.handle) }
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        self.pool.defer(Chore::Release(self.handle));
    }
}

impl fmt::Debug for Resident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resident").field(&self.handle).finish()
    }
}

/// The right to supply a pending [`Resident`]. Dropping it unused poisons the tensor, so that
/// nobody waits for what can no longer come.
pub struct Promise {
    pub(super) pool: Arc<Pool>,
    /// It owns nothing, so that the tensor can be donated before it is supplied.
    pub(super) handle: Handle,
}

impl Promise {
    /// Makes the tensor ready. One that does not fit the declaration poisons it, and is an error, as
    /// is one that nobody is left to use.
    pub fn set(mut self, tensor: Tensor) -> Result<()> {
        self.pool.set(std::mem::replace(&mut self.handle, Handle::NONE), tensor)
    }

    /// Poisons the tensor, and every launch that depends on it.
    pub fn poison(self, error: Error) {
        self.pool.poison(self.handle, error);
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.pool.defer(Chore::Break(self.handle));
    }
}

impl fmt::Debug for Promise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Promise").field(&self.handle).finish()
    }
}
