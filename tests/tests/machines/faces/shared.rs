//! The futures: on one thread with embassy-sync's lock, and on many with the spin lock.

use std::{
    cell::RefCell,
    future::{pending, poll_fn, ready},
    sync::Arc,
    task::Poll,
    thread,
};

use futures_channel::oneshot;
use futures_executor::{LocalPool, block_on};
use futures_util::{
    FutureExt,
    future::{AbortHandle, Abortable},
    task::LocalSpawnExt,
};
use tallygrad::{
    handle::Declaration,
    sync::{CriticalSectionRawMutex, Machine, RawMutex, Shared, SpinRawMutex},
};

use super::*;
use crate::common::view;

pub(super) trait Executor: 'static {
    type Lock: RawMutex + Send + Sync;
    fn spawn<F: Future<Output = ()> + 'static>(task: impl FnOnce() -> F + Send + 'static);
    fn run<F: Future>(future: F) -> F::Output;
}

/// Tasks take turns on one thread, and only one that has been woken is polled.
pub(super) struct Embassy;

thread_local!(static POOL: RefCell<LocalPool> = RefCell::default());

impl Executor for Embassy {
    type Lock = CriticalSectionRawMutex;

    fn spawn<F: Future<Output = ()> + 'static>(task: impl FnOnce() -> F + Send + 'static) {
        POOL.with_borrow_mut(|pool| {
            pool.spawner().spawn_local(task()).unwrap();
            pool.run_until_stalled();
        });
    }

    fn run<F: Future>(future: F) -> F::Output {
        POOL.with_borrow_mut(|pool| pool.run_until(future))
    }
}

/// Each task has a thread.
pub(super) struct Spin;

impl Executor for Spin {
    type Lock = SpinRawMutex;

    fn spawn<F: Future<Output = ()> + 'static>(task: impl FnOnce() -> F + Send + 'static) {
        thread::spawn(|| block_on(task()));
    }

    fn run<F: Future>(future: F) -> F::Output {
        block_on(future)
    }
}

type Link<E, T> = Arc<Shared<<E as Executor>::Lock, T>>;

pub(super) struct Async<E: Executor, T: Machine>(Link<E, T>);

pub(super) type TheRounds<E> = Async<E, Accumulator>;
pub(super) type TheNames<E> = Async<E, Handles>;
pub(super) type TheFeed<E> = Async<E, Outfeed>;

impl<E: Executor, T: Machine<Tables = Heap> + Send + 'static> Async<E, T> {
    fn of(machine: T) -> Self {
        Self(Arc::new(Shared::with_waiters(machine, 16)))
    }

    /// Runs `wait` as a task, whose future is dropped to cancel it.
    fn start<R: Send + 'static>(
        &self,
        wait: impl AsyncFnOnce(Link<E, T>) -> Result<R> + Send + 'static,
    ) -> Waiting<R> {
        let ((answer, answered), shared) = (oneshot::channel(), self.0.clone());
        let (abort, registration) = AbortHandle::new_pair();
        E::spawn(move || async move {
            let outcome = Abortable::new(wait(shared), registration).await;
            drop(answer.send(outcome.unwrap_or(Err(CANCELLED))));
        });
        Waiting(Box::new(move |cancel| {
            if cancel {
                abort.abort();
            }
            E::run(answered).unwrap()
        }))
    }
}

impl<E: Executor> Rounds for TheRounds<E> {
    fn new() -> Self {
        Self::of(accumulator())
    }

    fn with<R>(&self, f: impl FnOnce(&mut Accumulator) -> R) -> R {
        self.0.lock(f)
    }

    fn apply(&self, gradient: &[f32], contribution: Contribution) -> Result<Applied> {
        E::run(self.0.apply(gradient, contribution, pending()))
    }

    fn take_now(&self, count: u32) -> Result<Round<Sum>> {
        Ok(E::run(self.0.take(count, sum(), ready(())))?)
    }

    fn start_take(&self, count: u32) -> Waiting<Round<Sum>> {
        let ahead = self.with(|machine| machine.takes_waiting());
        let take = self.start(async move |shared| Ok(shared.take(count, sum(), pending()).await?));
        while self.with(|machine| machine.takes_waiting()) == ahead {
            thread::yield_now();
        }
        take
    }
}

impl<E: Executor> Names for TheNames<E> {
    fn new() -> Self {
        Self::of(Handles::with_capacity(1))
    }

    fn with<R>(&self, f: impl FnOnce(&mut Handles) -> R) -> R {
        self.0.lock(f)
    }

    fn watch(&self, handle: Handle) -> Waiting<f32> {
        self.start(async move |shared| shared.value(handle, pending()).await)
    }
}

impl<E: Executor> Feed for TheFeed<E> {
    fn new() -> Self {
        Self::of(Outfeed::with_capacity(vec![0; 256], 1, 2))
    }

    fn with<R>(&self, f: impl FnOnce(&mut Outfeed) -> R) -> R {
        self.0.lock(f)
    }

    fn send_now(&self, value: f32) -> Result<Sent> {
        or_stalled(self.0.send(0, RECORD, &view(&[value]), ready(())).now_or_never().unwrap())
    }

    fn receive_now(&self) -> Option<f32> {
        Some(E::run(self.0.receive(0, &mut [0.0], ready(()))).ok()??.as_f32()[0])
    }
}

pub(super) struct TheCluster<E: Executor> {
    launcher: Async<E, Launcher>,
    outfeed: Async<E, Outfeed>,
}

impl<E: Executor> Cluster for TheCluster<E> {
    type Tensor = Handle;

    fn new(in_flight_limit: u32) -> Self {
        let launcher = Async::<E, _>::of(launcher(in_flight_limit));
        let outfeed = Async::<E, _>::of(small_outfeed());
        for device in 0..DEVICES {
            let (launcher, outfeed) = (launcher.0.clone(), outfeed.0.clone());
            E::spawn(move || async move {
                while let Ok((context, op)) = launcher.next_task(device, pending()).await {
                    for record in 0..op.records {
                        let record = [record as f32];
                        let sent = outfeed.send(device, RECORD, &view(&record), pending()).await;
                        assert_eq!(sent.unwrap(), Sent::Queued);
                    }
                    launcher.lock(|launcher| complete(launcher, &context, op));
                }
            });
        }
        Self { launcher, outfeed }
    }

    fn gate(&self) -> (Box<dyn FnOnce(f32)>, Handle) {
        let shared = self.launcher.0.clone();
        let x = shared.lock(|launcher| launcher.handles_mut().create(Declaration::new())).unwrap();
        let supply = move |value| {
            shared.lock(|launcher| launcher.handles_mut().set(x, vector(1), vec![value]).unwrap());
        };
        (Box::new(supply), x)
    }

    fn launch(&self, order: Order, arguments: &[&[&Handle]]) -> Result<Vec<Handle>> {
        let (lists, mut outputs) = (lists(arguments), vec![Handle::NONE; arguments.len()]);
        let until = poll_fn(|_| if order.patient { Poll::Pending } else { Poll::Ready(()) });
        order.with(order.op, arguments, |launch| {
            E::run(self.launcher.0.launch(launch, &lists, &mut outputs, until))
        })?;
        Ok(outputs)
    }

    fn watch(&self, &tensor: &Handle) -> Waiting<f32> {
        self.launcher.start(async move |shared| Ok(shared.value(tensor, pending()).await?[0]))
    }

    fn collect(&self, count: usize) -> Waiting<Vec<f32>> {
        self.outfeed.start(async move |shared| {
            let mut records = vec![0.0; count];
            for record in records.chunks_mut(1) {
                shared.receive(0, record, pending()).await?;
            }
            Ok(records)
        })
    }
}

impl<E: Executor> Drop for TheCluster<E> {
    fn drop(&mut self) {
        self.launcher.0.lock(|launcher| launcher.close(CANCELLED));
    }
}
