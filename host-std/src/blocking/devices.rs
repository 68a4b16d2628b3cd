//! Long-lived threads that run launches.

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tallygrad_core::{
    Code, Error, Instant, Result,
    handle::{Declaration, Handle},
    launch::{Assignment, Capacity, Launch, RunId},
};

use super::{
    Function, GRACE, Outfeed, Promise, Resident, Tensor,
    pool::{Launcher, Pool},
};
use crate::{
    park::{block_on, timer},
    threads::Threads,
};

/// A pool of device threads, with an outfeed.
///
/// ```
/// use std::time::Duration;
/// use tallygrad::{TensorType, blocking::*, launch::{Assignment, Launch, Signature}};
///
/// let (devices, second) = (Devices::new(2)?, Duration::from_secs(1));
/// let scale = Function::new(|call| {
///     let x = call.arguments[0].as_f32()?[0];
///     Ok(vec![Tensor::f32([1], [x * call.context.replica as f32])?])
/// });
/// let types = [TensorType::f32([1])];
/// let signature = Signature { arguments: &types, outputs: &types };
///
/// let x = devices.put(Tensor::f32([1], [3.0])?)?;
/// let launch = Launch::new(scale, signature, Assignment::new(2, 1));
/// let launched = devices.launch(&launch, &[[&x], [&x]], second)?;
/// assert_eq!(launched.outputs[1][0].wait(second)?.as_f32()?, [3.0]);
/// # Ok::<(), tallygrad::Error>(())
/// ```
///
/// Dropping it poisons the outputs of unfinished launches. [`Devices::shut_down`] waits for them.
pub struct Devices {
    pool: Arc<Pool>,
    outfeed: Outfeed,
    threads: Mutex<Option<Threads>>,
}

/// The sizes of [`Devices`], none of which can change later.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct DevicesBuilder {
    devices: u32,
    in_flight_limit: u32,
    outfeed_bytes: usize,
    capacity: Capacity,
}

/// A launch that has been queued.
#[derive(Debug)]
#[non_exhaustive]
pub struct Launched {
    /// Its id.
    pub run: RunId,
    /// Each part's outputs, by replica and then by partition.
    pub outputs: Vec<Vec<Resident>>,
}

impl DevicesBuilder {
    /// Sets how many unfinished launches a device may have: 32 by default.
    pub fn in_flight_limit(self, in_flight_limit: u32) -> Self {
        Self { in_flight_limit, ..self }
    }

    /// Sets the outfeed's byte limit: 1 MiB by default.
    pub fn outfeed_bytes(self, outfeed_bytes: usize) -> Self {
        Self { outfeed_bytes, ..self }
    }

    /// Sets the sizes of the tables: by default 16,384 handles, 4,096 tasks and 16,384 operands.
    pub fn capacity(self, capacity: Capacity) -> Self {
        Self { capacity, ..self }
    }

    /// Starts the threads. Fails if there are to be none, or the system refuses one.
    pub fn start(self) -> Result<Devices> {
        if !(1..=Assignment::MAX_PARTS).contains(&self.devices) {
            return Err(Error::new(Code::InvalidArgument, "a pool has from 1 to 65,536 devices"));
        }
        let launcher = Launcher::with_capacity(0..self.devices, self.capacity)
            .in_flight_limit(self.in_flight_limit);
        let (pool, rung) = Pool::new(launcher);
        let kept = Arc::downgrade(&pool);
        Threads::new().spawn("keeper".into(), move || Pool::keep(&kept, &rung))?;
        let outfeed = Outfeed::new(self.outfeed_bytes, self.devices)?;
        // From here on, a failure drops the pool, which ends the threads that did start.
        let mut devices = Devices { pool, outfeed, threads: Mutex::new(None) };
        let slot = devices.threads.get_mut().unwrap_or_else(PoisonError::into_inner);
        let threads = slot.insert(Threads::new());
        for device in 0..self.devices {
            let (pool, outfeed) = (devices.pool.clone(), devices.outfeed.clone());
            threads.spawn(format!("device {device}"), move || pool.serve(device, &outfeed))?;
        }
        Ok(devices)
    }
}

impl Devices {
    /// Starts devices `0..devices` with the default sizes. Fails as [`DevicesBuilder::start`] does.
    pub fn new(devices: u32) -> Result<Self> {
        Self::builder(devices).start()
    }

    /// The default sizes, to change before starting.
    pub fn builder(devices: u32) -> DevicesBuilder {
        let capacity = Capacity::new(1 << 14, 1 << 12, 1 << 14);
        DevicesBuilder { devices, in_flight_limit: 32, outfeed_bytes: 1 << 20, capacity }
    }

    /// Makes a tensor available to every device. Fails with `ResourceExhausted` if the table of
    /// handles is full.
    pub fn put(&self, tensor: Tensor) -> Result<Resident> {
        let resident = self.create(Declaration::new())?;
        self.pool.set(resident.handle, tensor).map(|()| resident)
    }

    /// A tensor that can be launched on now and supplied later. Fails as [`Devices::put`] does.
    pub fn promise(&self, declared: Declaration) -> Result<(Promise, Resident)> {
        let resident = self.create(declared)?;
        Ok((Promise { pool: self.pool.clone(), handle: resident.handle }, resident))
    }

    /// [`Launcher::launch`](crate::launch::Launcher::launch), with a list of arguments for each
    /// part. It waits while a device is at its in-flight limit, but not for the launch to run. An
    /// argument from another pool is `InvalidArgument`.
    pub fn launch<'r, A: AsRef<[&'r Resident]>>(
        &self,
        launch: &Launch<'_, Function>,
        arguments: &[A],
        timeout: Duration,
    ) -> Result<Launched> {
        let id = |resident: &&Resident| {
            let foreign = Error::new(Code::InvalidArgument, "an argument is from another pool");
            Arc::ptr_eq(&resident.pool, &self.pool).then_some(resident.handle).ok_or(foreign)
        };
        let lists = arguments.iter().map(|list| list.as_ref().iter().map(id).collect());
        let lists: Vec<Vec<Handle>> = lists.collect::<Result<_>>()?;
        let each = launch.signature().outputs.len();
        let mut handles = vec![Handle::NONE; lists.len() * each];
        self.pool.do_chores();
        let run =
            block_on(self.pool.launcher.launch(launch, &lists, &mut handles, timer(timeout)))?;
        self.pool.wake_keeper();
        let mut residents = handles.into_iter().map(|handle| self.adopt(handle));
        let outputs = lists.iter().map(|_| residents.by_ref().take(each).collect()).collect();
        Ok(Launched { run, outputs })
    }

    /// The time that [`Launch::until`] is measured in: pass it `devices.now() + timeout`.
    pub fn now(&self) -> Instant {
        self.pool.clock.now()
    }

    /// The outfeed that launches send to, to register consumers with and to listen to.
    pub fn outfeed(&self) -> &Outfeed {
        &self.outfeed
    }

    /// Waits for every launch so far, and then for the [`Outfeed::barrier`] behind their items. It
    /// fails as that does, and not because a launch has.
    pub fn barrier(&self, timeout: Duration) -> Result<()> {
        let end = self.now() + timeout;
        block_on(self.pool.launcher.finish(timer(timeout)))?;
        self.outfeed.barrier(end.since(self.now()))
    }

    /// [`Devices::barrier`], after which the threads end. Tensors that are ready stay readable.
    pub fn shut_down(self, timeout: Duration) -> Result<()> {
        self.barrier(timeout)
    }

    fn create(&self, declared: Declaration) -> Result<Resident> {
        self.pool.do_chores();
        let handle = self.pool.launcher.lock(|launcher| launcher.handles_mut().create(declared))?;
        Ok(self.adopt(handle))
    }

    fn adopt(&self, handle: Handle) -> Resident {
        Resident { pool: self.pool.clone(), handle }
    }
}

impl Drop for Devices {
    fn drop(&mut self) {
        let closed = Error::new(Code::Closed, "the devices have been shut down");
        self.pool.launcher.lock(|launcher| launcher.close(closed));
        self.outfeed.shared().lock(|outfeed| outfeed.shut_down());
        let threads = self.threads.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some(threads) = threads.take() {
            threads.join(GRACE);
        }
    }
}

impl fmt::Debug for Devices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Devices").finish_non_exhaustive()
    }
}
