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

/// About how long a sleeping thread takes to run again. Two threads that hand work to and fro must
/// each stay awake for longer than this, or both will sleep at every turn.
const WAKING: Duration = Duration::from_micros(50);
/// A yield that takes this long has given the core to another program. A sleeper would have got it
/// back when it was woken, so the next `CROWDED_WAITS` sleep at once.
const CROWDED: Duration = Duration::from_millis(1);
const CROWDED_WAITS: u32 = 64;
/// Looks at the flag between yields, which take about a microsecond in all.
const SPINS: usize = 32;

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
    /// How many more waits have no patience.
    static IMPATIENT: Cell<u32> = const { Cell::new(0) };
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
    block_on_eagerly(WAKING, future)
}

/// Like [`block_on`], but stays awake for `patience` before each sleep.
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
        let impatient = IMPATIENT.replace(IMPATIENT.get().saturating_sub(1)) > 0;
        let (start, patience) = (Instant::now(), if impatient { Duration::ZERO } else { patience });
        while !self.woken.swap(false, Ordering::Acquire) {
            let now = Instant::now();
            match alarm {
                Some(alarm) if alarm <= now => return,
                _ if now - start < patience => self.stay_awake(now),
                Some(alarm) => thread::park_timeout(alarm - now),
                None => thread::park(),
            }
        }
    }

    /// Spinning leaves the most to a core's other hardware thread, and yielding keeps more threads
    /// than cores from starving each other.
    fn stay_awake(&self, now: Instant) {
        for _ in 0..SPINS {
            if self.woken.load(Ordering::Relaxed) {
                return;
            }
            std::hint::spin_loop();
        }
        thread::yield_now();
        if now.elapsed() > CROWDED {
            IMPATIENT.set(CROWDED_WAITS);
        }
    }
}
