//! Runs one future on the calling thread, which sleeps while it is pending.

use std::{
    cell::Cell,
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

struct Parker {
    thread: Thread,
    woken: AtomicBool,
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.woken.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

thread_local! {
    /// Kept so that a wait allocates nothing. A nested wait finds it taken, and makes its own.
    static PARKER: Cell<Option<Arc<Parker>>> = const { Cell::new(None) };
    /// The earliest deadline of the timers in the poll that is under way.
    static ALARM: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// A future that is ready after `duration`. It works only inside [`block_on`].
pub(crate) fn timer(duration: Duration) -> impl Future<Output = ()> {
    // The clock is not read unless the wait really has to wait.
    let mut deadline = None;
    poll_fn(move |_| {
        let now = Instant::now();
        match *deadline.get_or_insert(now.checked_add(duration)) {
            Some(deadline) if deadline <= now => return Poll::Ready(()),
            deadline => ALARM.set(ALARM.get().into_iter().chain(deadline).min()),
        }
        Poll::Pending
    })
}

pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    block_on_eagerly(Duration::ZERO, future)
}

/// Like [`block_on`], but stays awake for `patience` before each sleep, since waking a sleeping
/// thread takes longer than many of a step's waits.
pub(crate) fn block_on_eagerly<F: Future>(patience: Duration, future: F) -> F::Output {
    let new = || Arc::new(Parker { thread: thread::current(), woken: AtomicBool::new(false) });
    let parker = PARKER.try_with(Cell::take).ok().flatten().unwrap_or_else(new);
    let (waker, mut future) = (Waker::from(parker.clone()), pin!(future));
    let outer_alarm = ALARM.take();
    let output = loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => break output,
            Poll::Pending => parker.wait(patience, ALARM.take()),
        }
    };
    ALARM.set(outer_alarm);
    // While the thread's locals are being destroyed there is nowhere to keep it.
    let _ = PARKER.try_with(|kept| kept.set(Some(parker)));
    output
}

impl Parker {
    fn wait(&self, patience: Duration, alarm: Option<Instant>) {
        let start = Instant::now();
        while !self.woken.swap(false, Ordering::Acquire) {
            let now = Instant::now();
            match alarm {
                Some(alarm) if alarm <= now => return,
                // Yielding, not spinning, so that more threads than cores do not starve each other.
                _ if now - start < patience => thread::yield_now(),
                Some(alarm) => thread::park_timeout(alarm - now),
                None => thread::park(),
            }
        }
    }
}
