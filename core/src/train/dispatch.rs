//! Synchronous training on peers that share no memory with the coordinator, and may be lost.
//!
//! JavaScript's workers and those across machines both use it, so leases, retries and replica order
//! are decided once.

use core::{fmt, ops::Range, task::Poll, time::Duration};

use super::{
    coordinator::Coordinator,
    job::Job,
    layout::Region,
    peer::Order,
    progress::{Outcome, Position, Progress},
    replica::check_loss,
    task::{Answer, Report, Task, Work},
    tensors::trainables,
    update::Update,
};
use crate::{
    data::{Dataset, dataset::Arguments},
    error::{Code, Error, Result},
    launch::{Context, Executable},
    table::{Fixed, Table, Tables},
    tensor::View,
    time::Instant,
};

/// A replica that has one of the job's devices for its batch and its gradient.
#[derive(Clone, Copy)]
struct Staged {
    context: Context,
    /// How many peers have been lost with it.
    losses: u32,
    lease: Option<LeasedOrder>,
}

#[derive(Clone, Copy)]
struct LeasedOrder {
    order: Order,
    expiry: Instant,
}

/// Leases a job's replicas to peers, such as Web Workers or other machines, and takes their
/// gradients back. A lost or late peer's replica runs again on another, to the same weights.
///
/// Peers are numbered by the host, and can come and go. Each of the job's devices is a staging
/// buffer, so that many replicas can be out at once. The dispatcher sums and updates in its own
/// block, inside [`Dispatcher::finish`], so between calls the block is fit for a checkpoint.
///
/// ```
/// use core::task::Poll;
/// use tallygrad_core::{Heap, Instant, launch::Status, outfeed::Discard, train::*};
///
/// let data = Examples::floats(1, vec![-1.0, -2.0, 1.0, 2.0], vec![0, 0, 1, 1])?;
/// let model = Model::mlp(1, &[4], 2)?;
/// let settings = Settings::new(Optimizer::sgd(0.5)).batch(4).epochs(20);
/// let job = Job::new(settings, model.parameters().elements(), &model.executable(), &data, 2)?;
/// let mut peer = Peer::new(model.executable(), model.training().arguments(), job.most_rows())?;
/// let mut dispatcher = Dispatcher::<_, _, Heap>::new(job, model.executable(), &data)?;
///
/// let (mut here, mut there) = (vec![0.0; dispatcher.job().block_len()], vec![0.0; peer.block_len()]);
/// model.parameters().initialise(1, &mut here[dispatcher.job().weights()])?;
/// while let Some(order) = dispatcher.poll_order(0, &mut here, Instant::ZERO) {
///     peer.start(order)?;
///     for (from, to) in dispatcher.arguments(order.id).unwrap().into_iter().zip(peer.arguments()) {
///         there[to].copy_from_slice(&here[from]);
///     }
///     while peer.poll(&mut there, &mut Discard, 1_000)? != Status::Done {}
///     for (to, from) in dispatcher.results(order.id).unwrap().into_iter().zip(peer.results()) {
///         here[to].copy_from_slice(&there[from]);
///     }
///     dispatcher.finish(order.id, Ok(peer.loss()), &mut here, Instant::ZERO);
/// }
/// assert!(matches!(dispatcher.poll_outcome(), Poll::Ready(Ok(outcome)) if outcome.steps == 20));
/// # Ok::<(), tallygrad_core::Error>(())
/// ```
pub struct Dispatcher<E, D, S: Tables = Fixed<20>> {
    /// It is given one step at a time, so that the position between two steps can be kept.
    coordinator: Coordinator<S>,
    job: Job,
    executable: E,
    dataset: D,
    staged: S::Of<Option<Staged>>,
    position: Position,
    stop: u32,
    /// The step whose batches are in the block, if they were gathered before it began.
    ahead: Option<u32>,
    last_id: u64,
    lease: Duration,
    attempts: u32,
}

impl<E: Executable, D: Dataset, S: Tables> Dispatcher<E, D, S> {
    /// A dispatcher before the first step. It never runs the executable, and asks it only which
    /// tensors are trained. Fails with `ResourceExhausted` if `S` is too small.
    pub fn new(job: Job, executable: E, dataset: D) -> Result<Self> {
        let job = job.without_arenas();
        let devices = job.devices() as usize;
        let mut this = Self {
            coordinator: Coordinator::empty(job.clone()),
            job,
            executable,
            dataset,
            staged: Table::sized_for(devices),
            lease: Duration::from_secs(30),
            position: Position::default(),
            attempts: 8,
            last_id: 0,
            stop: 0,
            ahead: None,
        };
        this.coordinator.fill_tables()?;
        if !this.staged.extend_to(devices, || None) {
            return Err(Error::exhausted("there is no room for {} devices").numbers([devices]));
        }
        this.resume(Position::default(), u32::MAX).map(|()| this)
    }

    /// Sets how long a peer may take over a replica: 30 seconds by default. The run still fails if
    /// a whole step passes [`Job::deadline`], as it does when there are no peers.
    #[must_use]
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease;
        self
    }

    /// Sets how many peers can be lost with one replica of one step before the run fails: 8 by default.
    #[must_use]
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// The job, whose block is smaller than it was: peers have the arenas.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Where the weights and the optimizer's state in the block are, unless the run has failed.
    pub fn position(&self) -> Position {
        self.position
    }

    /// As [`Coordinator::resume`], before the first order or after the run has finished.
    pub fn resume(&mut self, position: Position, stop: u32) -> Result<()> {
        self.coordinator.resume(position, stop.min(position.step.saturating_add(1)))?;
        (self.position, self.stop) = (position, stop.min(self.job.steps()));
        Ok(())
    }

    /// Leases the first replica that needs a peer to `peer`, unless it has one. Ask again for each
    /// free peer after [`Dispatcher::finish`], [`Dispatcher::lose`] and [`Dispatcher::handle_timeout`].
    pub fn poll_order(&mut self, peer: u32, block: &mut [f32], now: Instant) -> Option<Order> {
        self.advance(block, now);
        if self.find(|lease| lease.order.peer == peer).is_some() {
            return None;
        }
        let is_waiting = self.staged.iter().flatten().any(|staged| staged.lease.is_none());
        if is_waiting && self.ahead > Some(self.position.step) {
            // A replica that was lost needs its own rows back.
            self.gather_step(self.position.step, block).unwrap_or_else(|error| self.abort(error));
        }
        let staged = self.staged.iter_mut().flatten().find(|staged| staged.lease.is_none())?;
        let Context { step, replica, seed, .. } = staged.context;
        let (step, id) = (step as u32, self.last_id + 1);
        let rows = self.job.batches.cut(step).rows(replica);
        let order = Order { id, step, replica, rows, peer, seed };
        staged.lease = Some(LeasedOrder { order, expiry: now + self.lease });
        self.last_id = id;
        Some(order)
    }

    /// Gathers the next step's rows while the peers work, if every replica of this one is out or done.
    /// They take the place of this step's, so the host must have copied those of each order.
    pub fn gather_ahead(&mut self, block: &mut [f32]) {
        let next = self.position.step + 1;
        let is_idle = self.staged.iter().flatten().all(|staged| staged.lease.is_some())
            && self.leases().next().is_some()
            && self.job.batches.replicas == self.job.devices();
        if is_idle && next < self.job.steps() && self.ahead != Some(next) {
            // An error will come again in its own step.
            if self.gather_step(next, block).is_err() {
                self.ahead = Some(u32::MAX);
            }
        }
    }

    /// Each replica has a device of its own.
    fn gather_step(&mut self, step: u32, block: &mut [f32]) -> Result<()> {
        self.job.check_block(block)?;
        self.ahead = Some(step);
        (0..self.job.batches.cut(step).parts).try_for_each(|replica| {
            let context = Context { step: step.into(), replica, ..Context::default() };
            let batch = &mut block[self.job.layout.piece(Region::Workspaces, replica)];
            self.job.gather(&self.dataset, &context, batch)
        })
    }

    /// Where the weights and the batch of an order are in the block, or `None` if its lease is over.
    pub fn arguments(&self, id: u64) -> Option<[Range<usize>; 2]> {
        let (device, order) = self.leased(id)?;
        let start = self.job.layout.piece(Region::Workspaces, device).start;
        let len = self.job.columns.words(order.rows as usize).ok()?;
        Some([self.job.weights(), start..start + len])
    }

    /// Visits the batch of an order, column by column, for a peer that is not a [`Peer`].
    pub fn columns<'a>(
        &self,
        id: u64,
        block: &'a [f32],
        visit: impl FnMut(&View<'a>),
    ) -> Option<()> {
        let ([_, batch], (_, order)) = (self.arguments(id)?, self.leased(id)?);
        let mut views = Arguments::new();
        self.job.columns.view_into(&mut views, &[], order.rows as usize, block.get(batch)?).ok()?;
        views.get(1..).map(|columns| columns.iter().for_each(visit))
    }

    /// Where an order's dense gradient and sparse ones go in the block, or `None` if its lease is over.
    pub fn results(&self, id: u64) -> Option<[Range<usize>; 2]> {
        let ((device, order), layout) = (self.leased(id)?, &self.job.layout);
        let start = layout.piece(Region::Staging, order.replica).start;
        let len = order.rows as usize * self.job.totals.staged;
        Some([layout.gradient(device), start..start + len])
    }

    /// Ends a lease whose results are whole, with their loss, and updates the weights if that
    /// completes the step. The executable's error ends the run. A lease that is over is ignored.
    pub fn finish(
        &mut self,
        id: u64,
        loss: Result<f32>,
        block: &mut [f32],
        now: Instant,
    ) -> Option<Progress> {
        let (device, &Order { step, replica, rows, peer, .. }) = self.leased(id)?;
        let loss = loss.and_then(|loss| check_loss(loss, step));
        let progress = loss.as_ref().ok().map(|&loss| {
            let epoch = self.job.batches.epoch(step);
            Progress { step, epoch, replica, device: peer, rows, loss }
        });
        self.report(device, loss.map_err(|error| error.at(peer, Some(replica))));
        self.advance(block, now);
        progress
    }

    /// Starts a peer's lease and the step's deadline again, since it is making progress.
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub(crate) fn renew(&mut self, peer: u32, now: Instant) {
        let leases = self.staged.iter_mut().flatten().filter_map(|staged| staged.lease.as_mut());
        for lease in leases.filter(|lease| lease.order.peer == peer) {
            lease.expiry = now + self.lease;
            self.coordinator.postpone(now);
        }
    }

    /// Ends a lost peer's lease, if it has one, so that another can run its replica.
    pub fn lose(&mut self, peer: u32) {
        let Some((device, &order)) = self.find(|lease| lease.order.peer == peer) else { return };
        let Some(staged) = &mut self.staged[device as usize] else { return };
        staged.lease = None;
        staged.losses += 1;
        if staged.losses >= self.attempts {
            let error = Error::new(Code::Closed, "{} workers were lost or late with it in step {}");
            let error = error.numbers([staged.losses, order.step]);
            self.report(device, Err(error.at(peer, Some(order.replica))));
        }
    }

    /// When to call [`Dispatcher::handle_timeout`] next, if a step is under way.
    pub fn poll_at(&self) -> Option<Instant> {
        let step = self.coordinator.poll_at()?;
        Some(self.leases().map(|(_, lease)| lease.expiry).fold(step, Ord::min))
    }

    /// Ends one lease that has expired, and gives its peer, which may still be busy with it. Call it
    /// until it gives `None`. It also ends the run if the step has passed its deadline.
    pub fn handle_timeout(&mut self, now: Instant) -> Option<u32> {
        if self.coordinator.poll_at().is_some_and(|deadline| deadline <= now) {
            let error = Error::new(
                Code::DeadlineExceeded,
                "step {} missed its deadline: {} replicas were running, and {} had no worker",
            );
            let (all, running) = (self.staged.iter().flatten().count(), self.leases().count());
            self.abort(error.numbers([self.position.step as usize, running, all - running]));
        }
        let (_, &Order { peer, .. }) = self.find(|lease| lease.expiry <= now)?;
        self.lose(peer);
        Some(peer)
    }

    /// Ends the run with `error`, unless it is already over.
    pub fn abort(&mut self, error: Error) {
        self.coordinator.abort(error);
        self.staged.fill(None);
    }

    /// Ready when the run is over: with what it did, or with the first failure.
    pub fn poll_outcome(&self) -> Poll<Result<Outcome>> {
        self.coordinator.poll_outcome()
    }

    /// Does whatever needs no peer, such as launching the first step, which starts its deadline.
    /// [`Dispatcher::poll_order`] does this too, so only a host that has no peer yet needs it.
    pub fn advance(&mut self, block: &mut [f32], now: Instant) {
        if let Err(error) = self.job.check_block(block) {
            return self.abort(error);
        }
        loop {
            let task =
                (0..self.job.devices()).find_map(|device| self.coordinator.poll_task(device, now));
            match (task, self.coordinator.poll_outcome()) {
                (Some(task), _) => self.take(task, block),
                (None, Poll::Ready(Ok(outcome))) if outcome.steps > self.position.step => {
                    // It has just finished a step of this job, so it can go on from there.
                    drop(self.resume(outcome.position, self.stop));
                }
                (None, Poll::Ready(_)) => return self.staged.fill(None),
                (None, Poll::Pending) => return,
            }
        }
    }

    /// Stages a replica for a peer, or does any other task here.
    fn take(&mut self, Task { device, step, work }: Task, block: &mut [f32]) {
        match work {
            Work::Replica(context) => {
                self.staged[device as usize] = Some(Staged { context, losses: 0, lease: None });
                if self.ahead == Some(step) {
                    return;
                }
                self.ahead = None;
                let batch = &mut block[self.job.layout.piece(Region::Workspaces, device)];
                if let Err(error) = self.job.gather(&self.dataset, &context, batch) {
                    self.report(device, Err(error));
                }
            }
            Work::Update(chore) => {
                let tensors = trainables(&self.executable, self.job.weights().len());
                let outcome = Update::<_>::new(&self.job, tensors, step).finish(&chore, block);
                self.coordinator.handle_report(Report { device, outcome });
            }
        }
    }

    fn report(&mut self, device: u32, loss: Result<f32>) {
        self.staged[device as usize] = None;
        self.coordinator.handle_report(Report { device, outcome: loss.map(Answer::Loss) });
        if self.coordinator.poll_outcome().is_ready() {
            self.staged.fill(None);
        }
    }

    /// Each lease, with its device.
    fn leases(&self) -> impl Iterator<Item = (u32, &LeasedOrder)> {
        let devices = (0..).zip(self.staged.iter());
        devices.filter_map(|(device, staged)| Some((device, staged.as_ref()?.lease.as_ref()?)))
    }

    /// The device and the order of the first such lease.
    fn find(&self, is_it: impl Fn(&LeasedOrder) -> bool) -> Option<(u32, &Order)> {
        self.leases().find(|(_, lease)| is_it(lease)).map(|(device, lease)| (device, &lease.order))
    }

    fn leased(&self, id: u64) -> Option<(u32, &Order)> {
        self.find(|lease| lease.order.id == id)
    }
}

impl<E, D, S: Tables> fmt::Debug for Dispatcher<E, D, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dispatcher").field("coordinator", &self.coordinator).finish_non_exhaustive()
    }
}
