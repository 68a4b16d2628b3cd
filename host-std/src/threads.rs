//! A group of threads that can be waited for with a limit, and users' panics as errors.

use std::{
    convert::Infallible,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    thread::{self, JoinHandle},
    time::Duration,
};

use tallygrad_core::{Code, Error, Result};

pub(crate) struct Threads {
    handles: Vec<JoinHandle<()>>,
    /// Each thread holds a clone, so the channel closes when the last one ends.
    alive: Sender<Infallible>,
    ended: Receiver<Infallible>,
}

impl Threads {
    pub(crate) fn new() -> Self {
        let (alive, ended) = channel();
        Self { handles: Vec::new(), alive, ended }
    }

    pub(crate) fn spawn(
        &mut self,
        name: String,
        body: impl FnOnce() + Send + 'static,
    ) -> Result<()> {
        let alive = self.alive.clone();
        let spawned = thread::Builder::new().name(name).spawn(move || {
            let _alive = alive;
            body();
        });
        let refused = |error| {
            Error::with_cause(Code::ResourceExhausted, format!("could not start a thread: {error}"))
        };
        self.handles.push(spawned.map_err(refused)?);
        Ok(())
    }

    /// Waits up to `limit` for the threads to end. A thread cannot be killed, so one that is stuck in
    /// a user's code is left behind, with shared ownership of what it uses.
    pub(crate) fn join(self, limit: Duration) {
        drop(self.alive);
        if self.ended.recv_timeout(limit) == Err(RecvTimeoutError::Disconnected) {
            // Users' panics have been caught and reported by now.
            self.handles.into_iter().for_each(|handle| drop(handle.join()));
        }
    }
}

/// Runs a user's code. Whatever it was changing is poisoned or abandoned after a panic, never read.
pub(crate) fn catch<R>(code: impl FnOnce() -> R) -> Result<R> {
    catch_unwind(AssertUnwindSafe(code)).map_err(|payload| {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or(payload.downcast_ref::<String>().map(String::as_str));
        Error::with_cause(Code::Panicked, format!("panicked: {}", text.unwrap_or("(no message)")))
    })
}
