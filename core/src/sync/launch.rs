//! Futures over a launcher.

use core::{pin::pin, task::Poll};

use super::{
    HoldsHandles, Machine, RawMutex, Shared,
    shared::{Interest, Waiters, ready_if, unless_busy},
};
use crate::{
    error::Result,
    handle::{Handle, Handles},
    launch::{Context, Launch, Launcher, RunId},
    table::Tables,
};

impl<V, X, S: Tables> Machine for Launcher<V, X, S> {
    type Tables = S;

    fn notify(&mut self, waiters: &mut Waiters<S>) {
        self.propagate();
        // Looking for a device's next part can fail that part, which another device may wait for.
        loop {
            let finished = self.finished();
            for device in self.devices_in_use() {
                if self.peek(device).is_some() {
                    waiters.wake(Interest::Device(device));
                }
            }
            if finished == self.finished() {
                break;
            }
        }
        self.handles_mut().notify(waiters);
        if waiters.changed([self.finished(), self.closed().is_some().into()]) {
            if self.closed().is_some() {
                waiters.wake_all()
            } else {
                waiters.wake(Interest::Progress)
            }
        }
    }
}

impl<V, X, S: Tables> HoldsHandles for Launcher<V, X, S> {
    type Value = V;

    fn table(&mut self) -> &mut Handles<V, S> {
        self.handles_mut()
    }
}

impl<M: RawMutex, V, X: Clone, S: Tables> Shared<M, Launcher<V, X, S>> {
    /// [`Launcher::launch`], which waits while a device is at its in-flight limit.
    ///
    /// Cancel safe: if the future is dropped or times out, nothing was launched or donated.
    pub async fn launch<'h, A: AsRef<[Handle]> + ?Sized + 'h>(
        &self,
        launch: &Launch<'_, X>,
        arguments: impl IntoIterator<Item = &'h A, IntoIter: Clone>,
        outputs: &mut [Handle],
        until: impl Future<Output = ()>,
    ) -> Result<RunId> {
        let arguments = arguments.into_iter();
        self.wait(Interest::Progress, pin!(until), |launcher| {
            unless_busy(launcher.launch(launch, arguments.clone(), outputs))
        })
        .await
    }

    /// Waits until every launch so far has left its devices, whatever its outcome. Cancel safe.
    pub async fn finish(&self, until: impl Future<Output = ()>) -> Result<()> {
        let run = self.lock(|launcher| launcher.last_run());
        self.wait(Interest::Progress, pin!(until), |launcher| ready_if(launcher.has_finished(run)))
            .await
    }

    /// Waits for [`Launcher::poll_task`]. Fails with the error that the launcher is closed with.
    ///
    /// Cancel safe: a part is started only if it is returned.
    pub async fn next_task(
        &self,
        device: u32,
        until: impl Future<Output = ()>,
    ) -> Result<(Context, X)> {
        self.wait(Interest::Device(device), pin!(until), |launcher| match launcher.closed() {
            Some(error) => Poll::Ready(Err(error.clone())),
            None => launcher.poll_task(device).map_or(Poll::Pending, |task| Poll::Ready(Ok(task))),
        })
        .await
    }
}
