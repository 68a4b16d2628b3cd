//! Futures over an outfeed.

use core::{future::pending, pin::pin, task::Poll};

use super::{
    Machine, RawMutex, Shared,
    shared::{Interest, Waiters, ready_if, yield_now},
};
use crate::{
    buffer::Buffer,
    error::Result,
    launch::Status,
    outfeed::{Framed, Item, Outfeed, Sent, Sink, State},
    table::Tables,
    tensor::View,
};

impl<B: Buffer<Element = u8>, S: Tables> Machine for Outfeed<B, S> {
    type Tables = S;

    fn notify(&mut self, waiters: &mut Waiters<S>) {
        if self.take_progress() {
            if self.state() == State::Open {
                waiters.wake(Interest::Progress)
            } else {
                waiters.wake_all()
            }
        }
        if !waiters.is_empty() {
            self.active().for_each(|device| waiters.wake(Interest::Device(device)));
            if self.is_urgent() {
                waiters.wake(Interest::Urgent);
            }
        }
    }
}

/// Items are copied in and out under the lock, so keep them small where it masks interrupts.
impl<M: RawMutex, B: Buffer<Element = u8>, S: Tables> Shared<M, Outfeed<B, S>> {
    /// [`Outfeed::send`], which waits rather than give [`Sent::Stalled`].
    ///
    /// Cancel safe: if the future is dropped or times out, nothing was sent.
    pub async fn send(
        &self,
        device: u32,
        consumer: u32,
        arrays: &[View<'_>],
        until: impl Future<Output = ()>,
    ) -> Result<Sent> {
        self.wait(Interest::Progress, pin!(until), |outfeed| {
            match outfeed.send(device, consumer, arrays) {
                Ok(Sent::Stalled) => Poll::Pending,
                sent => Poll::Ready(sent),
            }
        })
        .await
    }

    /// [`Outfeed::send_frame`], which waits rather than give [`Sent::Stalled`]. Cancel safe, as
    /// [`Shared::send`].
    pub async fn send_frame(
        &self,
        device: u32,
        bytes: &[u8],
        until: impl Future<Output = ()>,
    ) -> Result<Framed> {
        self.wait(Interest::Progress, pin!(until), |outfeed| {
            match outfeed.send_frame(device, bytes) {
                Ok(Framed::Item { sent: Sent::Stalled, .. }) => Poll::Pending,
                framed => Poll::Ready(framed),
            }
        })
        .await
    }

    /// [`Outfeed::receive`], which waits for an item. It gives `None` once the device has no more
    /// and the outfeed is not open to it.
    ///
    /// Cancel safe: an item is removed only if it is returned.
    pub async fn receive<'a>(
        &self,
        device: u32,
        buffer: &'a mut [f32],
        until: impl Future<Output = ()>,
    ) -> Result<Option<Item<'a>>> {
        let poll = |outfeed: &mut Outfeed<B, S>| match outfeed.copy_out(device, buffer) {
            Ok(None) if outfeed.is_open_to(device) => Poll::Pending,
            received => Poll::Ready(received),
        };
        let receipt = self.wait(Interest::Device(device), pin!(until), poll).await?;
        Ok(receipt.map(|receipt| receipt.item(buffer)))
    }

    /// Passes each of a device's items to `callback`, until the device has no more and the
    /// outfeed is not open to it. A callback's error goes to the next barrier, and delivery goes on.
    ///
    /// After catching up it rests for a `linger()`, unless the queue is filling or someone waits
    /// for it. A busy producer then wakes the reader once for many items. Cancel safe: every item
    /// that was removed has been passed to the callback.
    pub async fn listen<L: Future<Output = ()>>(
        &self,
        device: u32,
        buffer: &mut [f32],
        mut linger: impl FnMut() -> L,
        mut callback: impl FnMut(Item<'_>) -> Result<()>,
    ) -> Result<()> {
        while let Some(item) = self.receive(device, buffer, pending()).await? {
            self.finish_and_rest(device, callback(item), &mut linger).await;
        }
        Ok(())
    }

    /// [`Shared::listen`], which receives many small items for each turn at the lock. That holds the
    /// lock for longer, and a `callback` that unwinds loses the rest of them.
    #[cfg(feature = "alloc")]
    #[doc(hidden)] // For the blocking outfeed, and not stable.
    pub async fn listen_in_runs<L: Future<Output = ()>>(
        &self,
        device: u32,
        buffer: &mut [f32],
        mut linger: impl FnMut() -> L,
        mut callback: impl FnMut(Item<'_>) -> Result<()>,
    ) -> Result<()> {
        loop {
            let poll = |outfeed: &mut Outfeed<B, S>| match outfeed.copy_run(device, buffer) {
                Ok(None) if outfeed.is_open_to(device) => Poll::Pending,
                received => Poll::Ready(received),
            };
            let run = self.wait(Interest::Device(device), pin!(pending()), poll).await?;
            let Some(run) = run else { return Ok(()) };
            let last_error = run.items(buffer).filter_map(|item| callback(item).err()).last();
            self.finish_and_rest(device, last_error.map_or(Ok(()), Err), &mut linger).await;
        }
    }

    /// Ends a delivery, and lingers if the device has nothing more.
    async fn finish_and_rest<L: Future<Output = ()>>(
        &self,
        device: u32,
        outcome: Result<()>,
        linger: impl FnOnce() -> L,
    ) {
        let more = self.lock(|outfeed| {
            outfeed.finish(device, outcome);
            outfeed.has_items(device)
        });
        if !more {
            // However the rest ends, it is time to look again.
            let _ = self
                .wait(Interest::Urgent, pin!(linger()), |outfeed| ready_if(outfeed.is_urgent()))
                .await;
        }
    }

    /// Waits until the readers have finished with everything sent so far, and gives the last error
    /// that one reported. Cancel safe.
    pub async fn barrier(&self, until: impl Future<Output = ()>) -> Result<()> {
        let barrier = self.lock(Outfeed::barrier);
        self.wait(Interest::Progress, pin!(until), |outfeed| outfeed.poll_barrier(barrier)).await
    }

    /// [`Outfeed::shut_down`], and then [`Shared::barrier`]. If the future is dropped, the outfeed
    /// stays shut down.
    pub async fn drain(&self, until: impl Future<Output = ()>) -> Result<()> {
        self.lock(Outfeed::shut_down);
        self.barrier(until).await
    }

    /// Calls `poll`, the poll of an executable on `device`, until it is done. Other tasks run
    /// whenever it yields, and it waits for room whenever it stalls. A shutdown ends that wait. It
    /// fails as `poll` does. If the future is dropped, the run is left unfinished.
    pub async fn drive(
        &self,
        device: u32,
        mut poll: impl FnMut(&mut dyn Sink) -> Result<Status>,
    ) -> Result<()> {
        loop {
            let mut stalled_on = None;
            let status = poll(&mut |consumer: u32, arrays: &[View<'_>]| {
                let sent = self.lock(|outfeed| outfeed.send(device, consumer, arrays))?;
                stalled_on = (sent == Sent::Stalled).then_some(consumer);
                Ok(sent)
            })?;
            match (status, stalled_on) {
                (Status::Done, _) => return Ok(()),
                (Status::Stalled, Some(consumer)) => {
                    self.wait(Interest::Progress, pin!(pending()), |outfeed| {
                        ready_if(outfeed.would_answer(consumer))
                    })
                    .await?;
                }
                _ => yield_now().await,
            }
        }
    }
}
