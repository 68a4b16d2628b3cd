//! The threads that help one device, and sleep when it has nothing for them.

#![expect(unsafe_code, reason = "threads that outlive a call are lent its borrowed work")]

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Poll, Waker},
    time::Duration,
};

use tallygrad_core::{
    Result,
    launch::Crew,
    train::{Dataset, FrozenCache},
};

use crate::{park::block_on_eagerly, threads::Threads};

/// How long a thread stays awake for more work.
const PATIENCE: Duration = Duration::from_micros(500);

type Work = &'static (dyn Fn() + Sync);

/// Dropping it ends the threads.
pub(crate) struct Helpers {
    seats: Vec<Arc<Mutex<Seat>>>,
    /// The helpers that have yet to finish the latest work.
    busy: Arc<AtomicUsize>,
    /// Held through a call of `run`.
    turn: Mutex<()>,
}

#[derive(Default)]
struct Seat {
    work: Option<Work>,
    is_closed: bool,
    waker: Option<Waker>,
    panic: Option<Box<dyn Any + Send>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Changes a seat, and wakes its thread.
fn tell(seat: &Mutex<Seat>, change: impl FnOnce(&mut Seat)) {
    let mut seat = lock(seat);
    change(&mut seat);
    seat.waker.take().into_iter().for_each(Waker::wake);
}

impl Helpers {
    /// A crew of `size`, with the thread of `device` as one.
    pub(crate) fn spawn(threads: &mut Threads, device: u32, size: usize) -> Result<Self> {
        let mut helpers = Self { seats: Vec::new(), busy: Arc::default(), turn: Mutex::default() };
        for number in 1..size {
            let (seat, busy) = (Arc::<Mutex<Seat>>::default(), helpers.busy.clone());
            helpers.seats.push(seat.clone());
            threads.spawn(format!("helper {device}.{number}"), move || {
                while let Some(work) = next(&seat) {
                    lock(&seat).panic = catch_unwind(AssertUnwindSafe(work)).err();
                    busy.fetch_sub(1, Ordering::Release);
                }
            })?;
        }
        Ok(helpers)
    }
}

/// [`FrozenCache::fill`] on so many `threads`. Fails as that does, or if a thread cannot be started.
pub fn fill_cache(
    cache: &mut FrozenCache,
    weights: &[f32],
    dataset: &impl Dataset,
    threads: usize,
) -> Result<()> {
    let crew = Helpers::spawn(&mut Threads::new(), 0, threads.min(<dyn Crew>::MOST))?;
    cache.fill(weights, dataset, Some(&crew))
}

fn next(seat: &Mutex<Seat>) -> Option<Work> {
    let next = std::future::poll_fn(|context| match &mut *lock(seat) {
        Seat { work: None, is_closed: false, waker, .. } => {
            *waker = Some(context.waker().clone());
            Poll::Pending
        }
        Seat { work, .. } => Poll::Ready(work.take()),
    });
    block_on_eagerly(PATIENCE, next)
}

impl Crew for Helpers {
    fn size(&self) -> usize {
        self.seats.len() + 1
    }

    fn run(&self, threads: usize, work: &(dyn Fn() + Sync)) {
        let (_turn, seats) = (lock(&self.turn), &self.seats[..threads.clamp(1, self.size()) - 1]);
        // SAFETY: each helper has let go of it when it counts itself out, and this call waits for all
        // of them, even if the work panics here.
        let lent = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), Work>(work) };
        self.busy.store(seats.len(), Ordering::Relaxed);
        seats.iter().for_each(|seat| tell(seat, |seat| seat.work = Some(lent)));
        let own = catch_unwind(AssertUnwindSafe(work)).err();
        while self.busy.load(Ordering::Acquire) > 0 {
            self.wait();
        }
        if let Some(panic) = own.or_else(|| seats.iter().find_map(|seat| lock(seat).panic.take())) {
            resume_unwind(panic);
        }
    }

    fn wait(&self) {
        std::thread::yield_now();
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.seats.iter().for_each(|seat| tell(seat, |seat| seat.is_closed = true));
    }
}

impl std::fmt::Debug for Helpers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Helpers").field("size", &self.size()).finish_non_exhaustive()
    }
}
