//! A training run that devices share: the coordinator, the outfeed and the block.

use core::{fmt, future::pending, mem::MaybeUninit, pin::pin, task::Poll};

use super::{
    Machine, RawMutex, Shared,
    block::Block,
    shared::{Interest, Waiters, yield_now},
};
use crate::{
    buffer::Buffer,
    error::Result,
    launch::Executable,
    outfeed::{Outfeed, WhenFull},
    table::Tables,
    time::Instant,
    train::{Claim, Coordinator, Dataset, Job, Memory, Outcome, Progress, Report, Task, Worker},
};

impl<S: Tables> Machine for Coordinator<S> {
    type Tables = S::Short;

    fn notify(&mut self, waiters: &mut Waiters<S::Short>) {
        if self.poll_outcome().is_ready() {
            return waiters.wake_all();
        }
        for device in 0..if waiters.is_empty() { 0 } else { self.devices() } {
            if self.has_task(device) {
                waiters.wake(Interest::Device(device));
            }
        }
    }
}

/// Everything that a run shares. A host adds a task or thread for each device, which calls
/// [`Session::run_device`], a reader for each device's progress, and a clock.
pub struct Session<'a, M: RawMutex, B: Buffer<Element = u8>, S: Tables> {
    job: Job,
    coordinator: Shared<M, Coordinator<S>>,
    outfeed: Shared<M, Outfeed<B, S::Short>>,
    block: Block<'a, M, S::Short>,
}

/// A device and its reader can each wait on the outfeed. One more is for the host.
fn waiters(job: &Job) -> usize {
    2 * job.devices() as usize + 1
}

/// The arrays of a progress item, and those of the executable's consumers.
fn arrays(job: &Job) -> usize {
    2 + job.consumers()
}

#[cfg(feature = "alloc")]
impl<M: RawMutex> Session<'static, M, alloc::vec::Vec<u8>, crate::Heap> {
    /// A session in memory from the heap. Fails with `ResourceExhausted` if there is not enough.
    pub fn allocate(job: Job, when_full: WhenFull) -> Result<Self> {
        let ring = crate::buffer::zeros(Self::memory(&job).outfeed)?;
        let block = Block::allocate(job.block_len(), job.devices() as usize + 1)?;
        let session = Self::empty(job, block, ring);
        session.prepare(when_full).map(|()| session)
    }

    /// The weights of a session from [`Session::allocate`], whose block shrinks to them with no copy.
    pub fn into_weights(self) -> Option<alloc::vec::Vec<f32>> {
        self.block.into_start(self.job.weights().len())
    }
}

impl<'a, M: RawMutex, B: Buffer<Element = u8>, S: Tables> Session<'a, M, B, S> {
    /// The exact bytes that a session of this type needs for `job`, itself included.
    pub fn memory(job: &Job) -> Memory {
        let devices = job.devices() as usize;
        let tables = Coordinator::<S>::heap_bytes(job)
            + Outfeed::<B, S>::heap_bytes(devices, arrays(job))
            + 2 * Waiters::<S>::heap_bytes(waiters(job))
            + Block::<M, S>::heap_bytes(devices + 1);
        job.memory(size_of::<Self>() + tables)
    }

    /// A session in the caller's memory, whose weights are zeros until [`Session::with_block`]
    /// sets them. `when_full` is for the progress items in `outfeed`.
    ///
    /// Fails with `ResourceExhausted`, and the right size, if the block or the tables are too small.
    pub fn new(job: Job, block: &'a mut [f32], outfeed: B, when_full: WhenFull) -> Result<Self> {
        let block = Self::zeroed(&job, block)?;
        let session = Self::empty(job, block, outfeed);
        session.prepare(when_full).map(|()| session)
    }

    /// Like [`Session::new`], but made in `place`, which spares a small stack copies of the tables.
    #[inline(never)]
    pub fn new_in<'p>(
        place: &'p mut MaybeUninit<Self>,
        job: &Job,
        block: &'a mut [f32],
        outfeed: B,
        when_full: WhenFull,
    ) -> Result<&'p Self> {
        let block = Self::zeroed(job, block)?;
        let session = place.write(Self::empty(job.clone(), block, outfeed));
        session.prepare(when_full).map(|()| &*session)
    }

    fn zeroed(job: &Job, block: &'a mut [f32]) -> Result<Block<'a, M, S::Short>> {
        job.check_block(block)?;
        let block = &mut block[..job.block_len()];
        block.fill(0.0);
        Ok(Block::borrowed(block, job.devices() as usize + 1))
    }

    /// The constructors that it calls are inlined too, so the tables are never copied.
    #[inline(always)]
    fn empty(job: Job, block: Block<'a, M, S::Short>, ring: B) -> Self {
        let outfeed = Outfeed::sized_for(ring, job.devices() as usize, arrays(&job));
        Self {
            coordinator: Shared::sized_for(Coordinator::empty(job.clone()), waiters(&job)),
            outfeed: Shared::sized_for(outfeed, waiters(&job)),
            block,
            job,
        }
    }

    #[inline(never)]
    fn prepare(&self, when_full: WhenFull) -> Result<()> {
        self.coordinator.lock(Coordinator::fill_tables)?;
        self.outfeed.lock(|outfeed| Progress::register(outfeed, when_full))
    }

    /// The job.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// The coordinator, to pass on the time and failures.
    pub fn coordinator(&self) -> &Shared<M, Coordinator<S>> {
        &self.coordinator
    }

    /// The outfeed, to read each device's [`Progress`] from.
    pub fn outfeed(&self) -> &Shared<M, Outfeed<B, S::Short>> {
        &self.outfeed
    }

    /// Registers the outfeed consumers of the job's executable, which must be done before it runs.
    /// Fails as [`Outfeed::register`] does.
    pub fn register(&self, executable: &impl Executable, when_full: WhenFull) -> Result<()> {
        let mut consumers = (0..).map_while(|index| executable.consumer(index));
        consumers.try_for_each(|(id, ty)| {
            self.outfeed.lock(|outfeed| outfeed.register(id, &[ty], when_full))
        })
    }

    /// Calls `f` with the whole block, in which [`Job::weights`] come first. After the run, the rest
    /// is free to use. Fails with `Busy` while a device is working.
    pub fn with_block<R>(&self, f: impl FnOnce(&mut [f32]) -> R) -> Result<R> {
        let mut lease = self
            .block
            .lease(Claim { read: 0..0, writes: [0..self.job.block_len(), 0..0, 0..0] })?;
        let [block, ..] = lease.slices().writes;
        Ok(f(block))
    }

    /// Does a device's tasks until the run is over, and lets other tasks run after about every
    /// `budget` arithmetic operations. If it is dropped before that, the run ends at its deadline.
    pub async fn run_device<E: Executable, D: Dataset, const PARTS: u32>(
        &self,
        device: u32,
        worker: &mut Worker<E, D, PARTS>,
        budget: usize,
        clock: impl Fn() -> Instant,
    ) {
        let mut report = None;
        loop {
            // Reporting and asking under one lock gives this device first pick of what that starts.
            let next = |coordinator: &mut Coordinator<S>| {
                if let Some(report) = report.take() {
                    coordinator.handle_report(report);
                }
                match coordinator.poll_task(device, clock()) {
                    Some(task) => Poll::Ready(Ok(Some(task))),
                    None => coordinator.poll_outcome().map(|_| Ok(None)),
                }
            };
            let done = match self
                .coordinator
                .wait(Interest::Device(device), pin!(pending()), next)
                .await
            {
                Ok(Some(task)) => self.work(device, &task, worker, budget).await,
                Ok(None) => return,
                Err(error) => Err(error),
            };
            report = done
                .map_or_else(|error| Some(Report::failure(device, error)), |()| worker.report());
            if budget < usize::MAX {
                yield_now().await;
            }
        }
    }

    async fn work<E: Executable, D: Dataset, const PARTS: u32>(
        &self,
        device: u32,
        task: &Task,
        worker: &mut Worker<E, D, PARTS>,
        budget: usize,
    ) -> Result<()> {
        let mut lease = self.block.lease(worker.claim(task))?;
        worker.start(task.clone());
        self.outfeed
            .drive(device, |outfeed| {
                Ok(worker.poll_slices::<PARTS>(Ok(lease.slices()), outfeed, budget))
            })
            .await
    }

    /// Waits for the end of the run, and then shuts the outfeed down. Gives `None` if `until` comes
    /// first, after telling the coordinator the time, so call it in a loop. Cancel safe. The errors
    /// are those of [`Coordinator::poll_outcome`].
    pub async fn outcome(
        &self,
        until: impl Future<Output = ()>,
        clock: impl Fn() -> Instant,
    ) -> Option<Result<Outcome>> {
        self.stopped(until, clock).await.inspect(|_| self.outfeed.lock(Outfeed::shut_down))
    }

    /// Like [`Session::outcome`], but the outfeed stays open unless the run has failed. A host can
    /// then save a checkpoint, call [`Coordinator::resume`], and run its devices again. Cancel
    /// safe.
    pub async fn stopped(
        &self,
        until: impl Future<Output = ()>,
        clock: impl Fn() -> Instant,
    ) -> Option<Result<Outcome>> {
        let over = |coordinator: &mut Coordinator<S>| coordinator.poll_outcome().map(|_| Ok(()));
        // However the wait ends, the coordinator has the answer.
        let _ = self.coordinator.wait(Interest::Progress, pin!(until), over).await;
        let Poll::Ready(outcome) = self.coordinator.lock(|coordinator| {
            coordinator.handle_timeout(clock());
            coordinator.poll_outcome()
        }) else {
            return None;
        };
        Some(outcome.inspect_err(|_| self.outfeed.lock(Outfeed::shut_down)))
    }
}

impl<M: RawMutex, B: Buffer<Element = u8>, S: Tables> fmt::Debug for Session<'_, M, B, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("job", &self.job).finish_non_exhaustive()
    }
}
