//! Long-lived threads that run launches, and handles to their tensors that release themselves.

use std::{
    fmt,
    future::pending,
    sync::{
        Arc, Mutex, PoisonError, Weak,
        mpsc::{Receiver, Sender, SyncSender, channel, sync_channel},
    },
    thread,
    time::Duration,
};

use tallygrad_core::{
    Code, Error, Heap, Instant, Result, Shape,
    handle::{Declaration, Handle},
    launch::{self, Assignment, Capacity, Context, Launch, RunId},
};

use super::{Call, Function, GRACE, Outfeed, Shared, Tensor, WAITERS};
use crate::{
    clock::Clock,
    park::{block_on, timer},
    threads::{Threads, catch},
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
/// Dropping it poisons the outputs of unfinished launches. [`Devices::shut_down`] waits for them. A
/// drop waits half a second for the device threads, and as long for the outfeed's listeners. A thread
/// that is still in your code is then left behind.
///
/// `cargo run -p tallygrad --example launch` shows donation, a deadline and a failing replica.
pub struct Devices {
    pool: Arc<DevicePool>,
    outfeed: Outfeed,
    threads: Mutex<Threads>,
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
        let (pool, rung) = DevicePool::new(launcher);
        let kept = Arc::downgrade(&pool);
        Threads::new().spawn("keeper".into(), move || DevicePool::keep(&kept, &rung))?;
        let outfeed = Outfeed::new(self.outfeed_bytes, self.devices)?;
        // From here on, a failure drops the pool, which ends the threads that did start.
        let mut devices = Devices { pool, outfeed, threads: Mutex::new(Threads::new()) };
        let threads = devices.threads.get_mut().unwrap_or_else(PoisonError::into_inner);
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
    ///
    /// A launch can use the outputs of another before they are ready. An output is on the device that
    /// made it: to use it on another, wait for it and [`Devices::put`] it.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tallygrad::{TensorType, blocking::*, launch::{Assignment, Launch, Signature}};
    ///
    /// let (devices, timeout) = (Devices::new(2)?, Duration::from_secs(60));
    /// let square = Function::new(|call| {
    ///     let x = call.arguments[0].as_f32()?[0];
    ///     Ok(vec![Tensor::f32([1], [x * x])?])
    /// });
    /// let types = [TensorType::f32([1])];
    /// let signature = Signature { arguments: &types, outputs: &types };
    /// let launch = Launch::new(square, signature, Assignment::new(2, 1));
    ///
    /// let (a, b) = (devices.put(Tensor::f32([1], [2.0])?)?, devices.put(Tensor::f32([1], [3.0])?)?);
    /// let first = devices.launch(&launch, &[[&a], [&b]], timeout)?.outputs;
    /// let second = devices.launch(&launch, &[[&first[0][0]], [&first[1][0]]], timeout)?.outputs;
    /// assert_eq!(second[1][0].wait(timeout)?.as_f32()?, [81.0]);
    /// # Ok::<(), tallygrad::Error>(())
    /// ```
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
        std::mem::replace(threads, Threads::new()).join(GRACE);
    }
}

impl fmt::Debug for Devices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Devices").finish_non_exhaustive()
    }
}

/// A tensor on [`Devices`], which may not have been computed yet.
///
/// Dropping it never blocks. The tensor is freed when its clones are gone too, and the launches
/// that use it have finished. One that has a clone cannot be donated.
pub struct Resident {
    pool: Arc<DevicePool>,
    handle: Handle,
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
    pool: Arc<DevicePool>,
    /// It owns nothing, so that the tensor can be donated before it is supplied.
    handle: Handle,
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

type Launcher = launch::Launcher<Arc<Tensor>, Function, Heap>;

/// How long the keeper ignores its bell after each look. Every launch and drop rings it, and waking
/// a thread costs more than either.
const REST: Duration = Duration::from_millis(1);

/// What a drop leaves to be done. It may not take the launcher's lock, since it runs under that
/// lock when a finished task drops a function that owns a handle.
enum Chore {
    Release(Handle),
    /// Poison it, since its promise was dropped.
    Break(Handle),
}

/// What the threads and the handles share.
struct DevicePool {
    launcher: Shared<Launcher>,
    clock: Clock,
    chores: Sender<Chore>,
    /// Locked until the chores that were taken from it are done.
    undone: Mutex<Receiver<Chore>>,
    /// Wakes the keeper.
    bell: SyncSender<()>,
}

impl DevicePool {
    /// A pool, and the bell to pass to [`DevicePool::keep`].
    fn new(launcher: Launcher) -> (Arc<Self>, Receiver<()>) {
        let waiters = launcher.devices().len() + WAITERS;
        let (chores, undone) = channel();
        let (bell, rung) = sync_channel(1);
        let launcher = Shared::with_waiters(launcher, waiters);
        let undone = Mutex::new(undone);
        (Arc::new(Self { launcher, clock: Clock::start(), chores, undone, bell }), rung)
    }

    /// Makes a pending handle ready, or poisons it with the reason why not.
    fn set(&self, handle: Handle, tensor: Tensor) -> Result<()> {
        let (ty, tensor) = (tensor.ty(), Arc::new(tensor));
        let set =
            self.launcher.lock(|launcher| Ok(launcher.handles_mut().set(handle, ty, tensor)?));
        set.inspect_err(|error: &Error| self.poison(handle, error.clone()))
    }

    fn poison(&self, handle: Handle, error: Error) {
        self.launcher.lock(|launcher| launcher.handles_mut().poison(handle, error));
    }

    fn defer(&self, chore: Chore) {
        // The pool has the receiver, so this cannot fail.
        let _ = self.chores.send(chore);
        self.wake_keeper();
    }

    fn wake_keeper(&self) {
        // If the bell is full, the keeper is about to look anyway.
        let _ = self.bell.try_send(());
    }

    /// When this returns, every drop that came before it has taken effect. It is the one place where
    /// the host's locks nest.
    fn do_chores(&self) {
        const BROKEN: Error = Error::new(Code::Cancelled, "the tensor's promise was dropped");
        for chore in self.undone.lock().unwrap_or_else(PoisonError::into_inner).try_iter() {
            self.launcher.lock(|launcher| match (chore, launcher.handles_mut()) {
                (Chore::Release(handle), handles) => drop(handles.release(handle)),
                (Chore::Break(handle), handles) => handles.poison(handle, BROKEN),
            });
        }
    }

    /// Does chores and watches deadlines. Handles can outlive the devices, so it goes on until the
    /// last of them has dropped the pool, and with it the bell.
    fn keep(pool: &Weak<Self>, rung: &Receiver<()>) {
        while let Some(pool) = pool.upgrade() {
            pool.do_chores();
            let now = pool.clock.now();
            let due = pool.launcher.lock(|launcher| {
                if launcher.poll_at().is_some_and(|due| due <= now) {
                    launcher.handle_timeout(now);
                }
                launcher.poll_at()
            });
            drop(pool);
            let left = due.map_or(Duration::MAX, |due| due.since(now));
            let rest = left.min(REST);
            thread::sleep(rest);
            // However the wait ends, it is time to look again.
            let _ = rung.recv_timeout(left - rest);
        }
    }

    /// Runs a device's parts until the launcher is closed.
    fn serve(&self, device: u32, outfeed: &Outfeed) {
        loop {
            match block_on(self.launcher.next_task(device, pending())) {
                Ok((context, function)) => self.run(context, function, outfeed),
                // The device could not wait, so nothing that is queued on it would ever run.
                Err(error) => return self.launcher.lock(|launcher| launcher.close(error)),
            }
        }
    }

    fn run(&self, context: Context, function: Function, outfeed: &Outfeed) {
        let call = self.launcher.lock(|launcher| {
            let arguments = launcher.arguments(&context).map(|found| Ok(found?.1.clone()));
            let arguments = arguments.collect::<Result<Vec<_>>>()?;
            // A donated argument now has no owner but the call.
            (0..arguments.len()).for_each(|at| drop(launcher.take_donated(&context, at)));
            let outputs = launcher.output_types(&context).collect();
            Ok(Call { context, arguments, outputs, outfeed })
        });
        let outputs = call.and_then(|call| function.call(call)).map(|outputs| {
            outputs.into_iter().map(|tensor| (tensor.ty(), Arc::new(tensor))).collect::<Vec<_>>()
        });
        self.launcher.lock(|launcher| launcher.complete(&context, outputs));
        // This may be the last owner of the user's closure, whose drop is the user's code too.
        let _ = catch(|| drop(function));
    }
}
