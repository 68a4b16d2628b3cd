//! A table of handles that threads wait on.

use std::{sync::Arc, time::Duration};

use tallygrad_core::{
    Code, Error, Heap, Result, Shape, TensorType,
    handle::{self, Address, Declaration, Handle},
};

use super::{Shared, WAITERS};
use crate::{
    clock::Clock,
    park::{block_on, timer},
};

type Machine<V> = handle::Handles<V, Heap>;

/// Tensors that are pending, ready with a value `V`, or poisoned. Its clones are the same table.
///
/// Each wait fails with the handle's poison, or once the handle names nothing. Values are cloned
/// and dropped under the table's lock, so put large ones in an `Arc`.
///
/// ```
/// use std::time::Duration;
/// use tallygrad::{Shape, TensorType, blocking::Handles, handle::Declaration};
///
/// let handles = Handles::new(16);
/// let x = handles.create(Declaration::new()).unwrap();
/// let producer = handles.clone();
/// std::thread::spawn(move || producer.set(x, TensorType::f32([2]), vec![1.0, 2.0]));
/// assert_eq!(handles.shape(x, Duration::from_secs(60)).unwrap(), Shape::new([2]));
/// handles.release(x).unwrap();
/// ```
///
/// `cargo run -p tallygrad --example handles` follows a remote tensor from its creation to its
/// release.
#[derive(Clone, Debug)]
pub struct Handles<V> {
    shared: Arc<Shared<Machine<V>>>,
    clock: Arc<Clock>,
}

impl<V> Handles<V> {
    /// An empty table with room for so many handles, and for 256 waiting threads.
    pub fn new(handles: usize) -> Self {
        let shared = Arc::new(Shared::with_waiters(Machine::with_capacity(handles), WAITERS));
        Self { shared, clock: Arc::new(Clock::start()) }
    }

    /// [`handle::Handles::create`].
    pub fn create(&self, declared: Declaration) -> Result<Handle> {
        self.shared.lock(|table| table.create(declared))
    }

    /// [`handle::Handles::set`].
    pub fn set(&self, handle: Handle, ty: TensorType, value: V) -> Result<()> {
        Ok(self.shared.lock(|table| table.set(handle, ty, value))?)
    }

    /// [`handle::Handles::poison`].
    pub fn poison(&self, handle: Handle, error: Error) {
        self.shared.lock(|table| table.poison(handle, error));
    }

    /// [`handle::Handles::release`].
    pub fn release(&self, handle: Handle) -> Result<()> {
        self.shared.lock(|table| table.release(handle))
    }

    /// Waits for the tensor, and gives its value.
    pub fn value(&self, handle: Handle, timeout: Duration) -> Result<V>
    where
        V: Clone,
    {
        block_on(self.shared.value(handle, timer(timeout)))
    }

    /// Waits for the shape, unless the declaration has all of it.
    pub fn shape(&self, handle: Handle, timeout: Duration) -> Result<Shape> {
        block_on(self.shared.shape(handle, timer(timeout)))
    }

    /// Waits for the rank, unless the declaration has it.
    pub fn rank(&self, handle: Handle, timeout: Duration) -> Result<usize> {
        block_on(self.shared.rank(handle, timer(timeout)))
    }

    /// Waits for one dimension, unless the declaration has it.
    pub fn dim(&self, handle: Handle, axis: usize, timeout: Duration) -> Result<usize> {
        block_on(self.shared.dim(handle, axis, timer(timeout)))
    }

    /// Waits for a remote tensor, and says where it is.
    pub fn address(&self, handle: Handle, timeout: Duration) -> Result<Address> {
        block_on(self.shared.address(handle, timer(timeout)))
    }

    /// Waits for a release to send to its worker. It comes again every `resend_after` until it is
    /// passed to [`Handles::acknowledge`].
    pub fn next_release(&self, resend_after: Duration, timeout: Duration) -> Result<Address> {
        let end = self.clock.now() + timeout;
        loop {
            let (due, now) = (self.shared.lock(|table| table.poll_at()), self.clock.now());
            let sleep = timer(due.map_or(end, |due| due.min(end)).since(now));
            match block_on(self.shared.next_release(|| self.clock.now(), resend_after, sleep)) {
                Err(error) if error.code() == Code::DeadlineExceeded && now < end => {}
                outcome => return outcome,
            }
        }
    }

    /// [`handle::Handles::acknowledge`].
    pub fn acknowledge(&self, release: Address) {
        self.shared.lock(|table| table.acknowledge(release));
    }

    /// The table, to await it or to lock it for its other methods.
    pub fn shared(&self) -> &Shared<Machine<V>> {
        &self.shared
    }
}
