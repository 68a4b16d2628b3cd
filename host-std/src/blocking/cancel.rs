//! Ending another thread's wait.

use std::{
    future::poll_fn,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    task::{Poll, Waker},
};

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
    pub(super) async fn or(&self, timer: impl Future<Output = ()>) {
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
