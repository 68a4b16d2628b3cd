//! An accumulator that threads wait on, and a switch that ends their takes.

use std::{
    future::poll_fn,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    task::{Poll, Waker},
    time::Duration,
};

use tallygrad_core::{
    Code, Error, Float, Heap, Result, Shape,
    accumulator::{self, Applied, Contribution, Counters, Dense, Round, Row, Sparse, Sum, Take},
};

use super::{Shared, WAITERS};
use crate::park::{block_on, timer};

type Machine<K> = accumulator::Accumulator<K, Heap>;

/// Senders are numbered below this.
const SENDERS: usize = 1 << 16;

/// Averages gradients from many threads, round by round. Its clones are the same accumulator.
///
/// ```
/// use std::time::Duration;
/// use tallygrad::{accumulator::Contribution, blocking::Accumulator};
///
/// let (mean, timeout) = (Accumulator::dense([1]), Duration::from_secs(1));
/// mean.apply(&[2.0_f32], Contribution::at(0).sender(0), timeout)?;
/// mean.apply(&[6.0], Contribution::at(0).sender(1).weight(3.0), timeout)?;
/// assert_eq!(mean.take(2, timeout)?.values(), [5.0]);
/// # Ok::<(), tallygrad::Error>(())
/// ```
///
/// `cargo run -p tallygrad --example accumulator` does this with four threads, a straggler and a
/// timeout.
#[derive(Clone, Debug)]
pub struct Accumulator<K: Sum> {
    shared: Arc<Shared<Machine<K>>>,
    /// What each take leaves behind to collect the next round.
    empty: Arc<K>,
}

impl<T: Float> Accumulator<Dense<Vec<T>>> {
    /// The mean of dense tensors of `shape`, in which a dimension may be [`Shape::ANY`].
    pub fn dense(shape: impl Into<Shape>) -> Self {
        Self::new(Dense::new(shape.into(), Vec::new()))
    }
}

impl<T: Float> Accumulator<Sparse<Vec<T>, Vec<Row>>> {
    /// The mean of each row that is sent, of a tensor of `shape`.
    pub fn sparse(shape: impl Into<Shape>) -> Self {
        Self::new(Sparse::new(shape.into(), Vec::new(), Vec::new()))
    }
}

impl<K: Sum + Clone> Accumulator<K> {
    /// The mean in any kind of sum, at step 0 and with guards on. It has room for 65,536 senders and
    /// 256 waiting threads.
    pub fn new(sum: K) -> Self {
        Self::configured(sum, |machine| machine)
    }

    /// Like [`Accumulator::new`], with `configure` to set the reduction, guards or expected senders.
    pub fn configured(sum: K, configure: impl FnOnce(Machine<K>) -> Machine<K>) -> Self {
        let machine = configure(Machine::with_capacity(sum.clone(), WAITERS, SENDERS));
        Self { shared: Arc::new(Shared::with_waiters(machine, WAITERS)), empty: Arc::new(sum) }
    }

    /// [`accumulator::Accumulator::apply`], which waits while another thread is adding.
    pub fn apply<'a>(
        &self,
        gradient: impl Into<K::Gradient<'a>>,
        contribution: Contribution,
        timeout: Duration,
    ) -> Result<Applied> {
        block_on(self.shared.apply(gradient, contribution, timer(timeout)))
    }

    /// [`accumulator::Accumulator::apply_all`]. It gives each gradient's outcome, which is the
    /// timeout for those that it did not get to.
    pub fn apply_all(
        &self,
        batch: &[(K::Gradient<'_>, Contribution)],
        timeout: Duration,
    ) -> Vec<Result<Applied>> {
        let mut outcomes = Vec::with_capacity(batch.len());
        let all = self.shared.apply_all(batch, |outcome| outcomes.push(outcome), timer(timeout));
        if let Err(error) = block_on(all) {
            outcomes.resize(batch.len(), Err(error));
        }
        outcomes
    }

    /// Waits for a round of at least `count` contributions. If it times out they stay for the next
    /// take, and [`Error::shortfall`] says how many there were and who is missing.
    pub fn take(&self, count: u32, timeout: Duration) -> Result<Round<K>> {
        self.take_reusing(count, K::clone(&self.empty), timeout)
    }

    /// Like [`Accumulator::take`], but allocates nothing: `spare`, an earlier [`Round::into_sum`],
    /// collects the next round.
    pub fn take_reusing(&self, count: u32, spare: K, timeout: Duration) -> Result<Round<K>> {
        Ok(block_on(self.shared.take(count, spare, timer(timeout)))?)
    }

    /// Like [`Accumulator::take`], but another thread can end it with `Cancelled`, which consumes
    /// nothing. If the cancel comes too late, the round is returned.
    pub fn take_or_cancel(
        &self,
        count: u32,
        cancel: &Cancel,
        timeout: Duration,
    ) -> Result<Round<K>> {
        if cancel.is_cancelled() {
            self.shared.lock(|machine| machine.take(Take::in_place(count).cancelled(true)))?;
        }
        let take = self.shared.take(count, K::clone(&self.empty), cancel.or(timer(timeout)));
        block_on(take).map_err(|refused| match refused.error.shortfall() {
            Some(_) if cancel.is_cancelled() => {
                Error::new(Code::Cancelled, "the take was cancelled")
            }
            _ => refused.error,
        })
    }

    /// The step that contributions must have been computed at.
    pub fn step(&self) -> i64 {
        self.shared.lock(|machine| machine.step())
    }

    /// Sets the step, forwards or backwards. The sum and the takes stay as they are.
    pub fn set_step(&self, step: i64) {
        self.shared.lock(|machine| machine.set_step(step));
    }

    /// What has become of all contributions so far.
    pub fn counters(&self) -> Counters {
        self.shared.lock(|machine| machine.counters())
    }

    /// Fails every waiting take, and every later call, with `error`.
    pub fn close(&self, error: Error) {
        self.shared.lock(|machine| machine.close(error));
    }

    /// The machine, to await it or to lock it for its other methods.
    pub fn shared(&self) -> &Shared<Machine<K>> {
        &self.shared
    }
}

/// A switch that cancels the takes that it is passed to. Its clones are the same switch.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<Switch>);

#[derive(Debug, Default)]
struct Switch {
    cancelled: AtomicBool,
    /// One for each thread that has waited.
    wakers: Mutex<Vec<Waker>>,
}

impl Cancel {
    /// A switch that has not been thrown.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cancels the takes that are waiting with this switch, and every later one.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::SeqCst);
        self.with_wakers(std::mem::take).into_iter().for_each(Waker::wake);
    }

    /// Whether [`Cancel::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst)
    }

    /// Ready once this is cancelled or `timer` is ready.
    async fn or(&self, timer: impl Future<Output = ()>) {
        let mut timer = std::pin::pin!(timer);
        poll_fn(|context| {
            self.with_wakers(|wakers| {
                if !wakers.iter().any(|waker| waker.will_wake(context.waker())) {
                    wakers.push(context.waker().clone());
                }
            });
            if self.is_cancelled() { Poll::Ready(()) } else { timer.as_mut().poll(context) }
        })
        .await;
    }

    fn with_wakers<R>(&self, f: impl FnOnce(&mut Vec<Waker>) -> R) -> R {
        f(&mut self.0.wakers.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
