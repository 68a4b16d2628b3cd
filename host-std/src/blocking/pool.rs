//! What the threads of a pool of devices do.

use std::{
    future::pending,
    sync::{
        Arc, Mutex, PoisonError, Weak,
        mpsc::{Receiver, Sender, SyncSender, channel, sync_channel},
    },
    thread,
    time::Duration,
};

use tallygrad_core::{
    Code, Error, Heap, Result,
    handle::Handle,
    launch::{self, Context},
};

use super::{Call, Function, Outfeed, Shared, Tensor, WAITERS};
use crate::{clock::Clock, park::block_on, threads::catch};

pub(super) type Launcher = launch::Launcher<Arc<Tensor>, Function, Heap>;

/// How long the keeper ignores its bell after each look. Every launch and drop rings it, and waking
/// a thread costs more than either.
const REST: Duration = Duration::from_millis(1);

/// What a drop leaves to be done. It may not take the launcher's lock, since it runs under that
/// lock when a finished task drops a function that owns a handle.
pub(super) enum Chore {
    Release(Handle),
    /// Poison it, since its promise was dropped.
    Break(Handle),
}

/// What the threads and the handles share.
pub(super) struct Pool {
    pub(super) launcher: Shared<Launcher>,
    pub(super) clock: Clock,
    chores: Sender<Chore>,
    /// Locked until the chores that were taken from it are done.
    undone: Mutex<Receiver<Chore>>,
    /// Wakes the keeper.
    bell: SyncSender<()>,
}

impl Pool {
    /// A pool, and the bell to pass to [`Pool::keep`].
    pub(super) fn new(launcher: Launcher) -> (Arc<Self>, Receiver<()>) {
        let waiters = launcher.devices().len() + WAITERS;
        let ((chores, undone), (bell, rung)) = (channel(), sync_channel(1));
        let launcher = Shared::with_waiters(launcher, waiters);
        let undone = Mutex::new(undone);
        (Arc::new(Self { launcher, clock: Clock::start(), chores, undone, bell }), rung)
    }

    /// Makes a pending handle ready, or poisons it with the reason why not.
    pub(super) fn set(&self, handle: Handle, tensor: Tensor) -> Result<()> {
        let (ty, tensor) = (tensor.ty(), Arc::new(tensor));
        let set =
            self.launcher.lock(|launcher| Ok(launcher.handles_mut().set(handle, ty, tensor)?));
        set.inspect_err(|error: &Error| self.poison(handle, error.clone()))
    }

    pub(super) fn poison(&self, handle: Handle, error: Error) {
        self.launcher.lock(|launcher| launcher.handles_mut().poison(handle, error));
    }

    pub(super) fn defer(&self, chore: Chore) {
        // The pool has the receiver, so this cannot fail.
        let _ = self.chores.send(chore);
        self.wake_keeper();
    }

    pub(super) fn wake_keeper(&self) {
        // If the bell is full, the keeper is about to look anyway.
        let _ = self.bell.try_send(());
    }

    /// When this returns, every drop that came before it has taken effect.
    pub(super) fn do_chores(&self) {
        const BROKEN: Error = Error::new(Code::Cancelled, "the tensor's promise was dropped");
        for chore in self.undone.lock().unwrap_or_else(PoisonError::into_inner).try_iter() {
            self.launcher.lock(|launcher| match (chore, launcher.handles_mut()) {
                (Chore::Release(handle), handles) => drop(handles.release(handle)),
                (Chore::Break(handle), handles) => handles.poison(handle, BROKEN),
            });
        }
    }

    /// Does chores and watches deadlines. Handles can outlive the devices, so it goes on until the
    /// last of them has dropped the pool, and with it the bell.
    pub(super) fn keep(pool: &Weak<Self>, rung: &Receiver<()>) {
        while let Some(pool) = pool.upgrade() {
            pool.do_chores();
            let now = pool.clock.now();
            let due = pool.launcher.lock(|launcher| {
                if launcher.poll_at().is_some_and(|due| due <= now) {
                    launcher.handle_timeout(now);
                }
                launcher.poll_at()
            });
            drop(pool);
            let left = due.map_or(Duration::MAX, |due| due.since(now));
            let rest = left.min(REST);
            thread::sleep(rest);
            // However the wait ends, it is time to look again.
            let _ = rung.recv_timeout(left - rest);
        }
    }

    /// Runs a device's parts until the launcher is closed.
    pub(super) fn serve(&self, device: u32, outfeed: &Outfeed) {
        loop {
            match block_on(self.launcher.next_task(device, pending())) {
                Ok((context, function)) => self.run(context, function, outfeed),
                // The device could not wait, so nothing that is queued on it would ever run.
                Err(error) => return self.launcher.lock(|launcher| launcher.close(error)),
            }
        }
    }

    fn run(&self, context: Context, function: Function, outfeed: &Outfeed) {
        let call = self.launcher.lock(|launcher| {
            let arguments = launcher.arguments(&context).map(|found| Ok(found?.1.clone()));
            let arguments = arguments.collect::<Result<Vec<_>>>()?;
            // A donated argument now has no owner but the call.
            (0..arguments.len()).for_each(|at| drop(launcher.take_donated(&context, at)));
            let outputs = launcher.output_types(&context).collect();
            Ok(Call { context, arguments, outputs, outfeed })
        });
        let outputs = call.and_then(|call| function.call(call)).map(|outputs| {
            outputs.into_iter().map(|tensor| (tensor.ty(), Arc::new(tensor))).collect::<Vec<_>>()
        });
        self.launcher.lock(|launcher| launcher.complete(&context, outputs));
        // This may be the last owner of the user's closure, whose drop is the user's code too.
        let _ = catch(|| drop(function));
    }
}
