//! An outfeed with a listener thread for each device.

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tallygrad_core::{
    Code, Error, Heap, Result, TensorType, View,
    outfeed::{self, Counters, Framed, Item, Sent, WhenFull},
};

use super::{GRACE, Shared, WAITERS, tensor::zeroed};
use crate::{
    BoxError,
    park::{block_on, timer},
    threads::{Threads, catch},
};

type Machine = outfeed::Outfeed<Vec<u8>, Heap>;

/// The arrays that all consumers can have between them.
const ARRAYS: usize = 256;
/// How long items may gather before a listener that has caught up is woken.
const LINGER: Duration = Duration::from_millis(2);

/// Carries values out of running programs, in a fixed number of bytes. Its clones are the same
/// outfeed, and dropping the last shuts it down.
///
/// ```
/// use std::{sync::mpsc, time::Duration};
/// use tallygrad::{TensorType, View, blocking::Outfeed, outfeed::{Sent, WhenFull}};
///
/// let (outfeed, timeout) = (Outfeed::new(256, 1).unwrap(), Duration::from_secs(60));
/// let (log, losses) = mpsc::channel();
/// outfeed.register(1, &[TensorType::f32([1])], WhenFull::Stall).unwrap();
/// outfeed.listen(move |item| Ok(log.send(item.as_f32()[0])?)).unwrap();
///
/// let loss = View::f32([1], &[0.25]).unwrap();
/// assert_eq!(outfeed.send(0, 1, &[loss], timeout).unwrap(), Sent::Queued);
/// outfeed.barrier(timeout).unwrap();
/// assert_eq!(losses.try_recv(), Ok(0.25));
/// ```
///
/// `cargo run -p tallygrad --example outfeed` streams from two devices.
#[derive(Clone)]
pub struct Outfeed(Arc<Inner>);

struct Inner {
    shared: Arc<Shared<Machine>>,
    bytes: usize,
    devices: u32,
    listeners: Mutex<Option<Threads>>,
}

/// An item that its reader owns.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// The consumer that it is for.
    pub consumer: u32,
    /// Its arrays.
    pub arrays: Vec<super::Tensor>,
}

impl Outfeed {
    /// An outfeed for devices `0..devices` that never holds more than `bytes`. Its consumers can have
    /// 256 arrays between them. Fails with `ResourceExhausted` if there is not enough memory.
    pub fn new(bytes: usize, devices: u32) -> Result<Self> {
        let machine = Machine::with_capacity(zeroed(bytes)?, devices as usize, ARRAYS);
        let waiters = (devices as usize).saturating_mul(2).saturating_add(WAITERS);
        let shared = Arc::new(Shared::with_waiters(machine, waiters));
        Ok(Self(Arc::new(Inner { shared, bytes, devices, listeners: Mutex::new(None) })))
    }

    /// [`outfeed::Outfeed::register`].
    pub fn register(
        &self,
        consumer: u32,
        arrays: &[TensorType],
        when_full: WhenFull,
    ) -> Result<()> {
        self.shared().lock(|outfeed| outfeed.register(consumer, arrays, when_full))
    }

    /// Starts a thread for each device that passes its items to `callback`, in order. An error or a
    /// panic in the callback is reported by the next barrier, and delivery goes on.
    ///
    /// A thread receives up to 64 waiting items at once, and then calls `callback` for each. Those
    /// behind the first add up to at most a 64th of the byte limit.
    ///
    /// Fails with `FailedPrecondition` the second time.
    pub fn listen(
        &self,
        callback: impl Fn(Item<'_>) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Result<()> {
        let mut listeners = self.0.listeners.lock().unwrap_or_else(PoisonError::into_inner);
        if listeners.is_some() {
            return Err(Error::new(Code::FailedPrecondition, "the outfeed already has listeners"));
        }
        let (threads, callback) = (listeners.insert(Threads::new()), Arc::new(callback));
        for device in 0..self.0.devices {
            let (shared, callback) = (self.0.shared.clone(), callback.clone());
            // The system supplies zeroed pages as they are touched, so only the largest item costs.
            let mut buffer = vec![0.0; self.0.bytes / 4];
            threads.spawn(format!("outfeed {device}"), move || {
                let deliver = |item: Item<'_>| {
                    catch(|| callback(item))?
                        .map_err(|error| Error::with_cause(Code::Failed, error))
                };
                let linger = || timer(LINGER);
                let ended = block_on(shared.listen_in_runs(device, &mut buffer, linger, deliver));
                shared.lock(|outfeed| outfeed.finish(device, ended));
            })?;
        }
        Ok(())
    }

    /// [`outfeed::Outfeed::send`], which waits for room rather than give [`Sent::Stalled`].
    pub fn send(
        &self,
        device: u32,
        consumer: u32,
        arrays: &[View<'_>],
        timeout: Duration,
    ) -> Result<Sent> {
        // Being ready to wait or to fail costs more than sending a small item. An item that stalls or
        // is refused changes nothing, so it can be sent again.
        match self.shared().lock(|outfeed| outfeed.send(device, consumer, arrays).ok()) {
            Some(sent @ (Sent::Queued | Sent::Dropped)) => Ok(sent),
            _ => block_on(self.shared().send(device, consumer, arrays, timer(timeout))),
        }
    }

    /// [`outfeed::Outfeed::send_frame`], which waits for room rather than give [`Sent::Stalled`].
    pub fn send_frame(&self, device: u32, bytes: &[u8], timeout: Duration) -> Result<Framed> {
        block_on(self.shared().send_frame(device, bytes, timer(timeout)))
    }

    /// Waits for a device's next item, for a reader that does not [`Outfeed::listen`]. It gives
    /// `None` once no more can come.
    pub fn receive(&self, device: u32, timeout: Duration) -> Result<Option<Record>> {
        let mut buffer = vec![0.0; self.shared().lock(|outfeed| outfeed.largest_item())];
        let mut until = std::pin::pin!(timer(timeout));
        let item = loop {
            match block_on(self.shared().receive(device, &mut buffer, until.as_mut())) {
                Ok(Some(item)) => break item,
                Ok(None) => return Ok(None),
                // A larger consumer may have been registered during the wait.
                Err(error) => match self.shared().lock(|outfeed| outfeed.largest_item()) {
                    len if len > buffer.len() && error.code() == Code::ResourceExhausted => {
                        buffer = vec![0.0; len];
                    }
                    _ => return Err(error),
                },
            }
        };
        let types = self.shared().lock(|outfeed| {
            outfeed.finish(device, Ok(()));
            outfeed.arrays(item.consumer).map(<[_]>::to_vec)
        })?;
        let arrays = item.views(&types).map(|view| view.map(Into::into)).collect::<Result<_>>()?;
        Ok(Some(Record { consumer: item.consumer, arrays }))
    }

    /// Waits until everything sent so far has been delivered, and gives the last error or panic of a
    /// callback since the previous barrier.
    pub fn barrier(&self, timeout: Duration) -> Result<()> {
        block_on(self.shared().barrier(timer(timeout)))
    }

    /// Refuses further items, and then waits as [`Outfeed::barrier`] does.
    pub fn shut_down(&self, timeout: Duration) -> Result<()> {
        block_on(self.shared().drain(timer(timeout)))
    }

    /// [`outfeed::Outfeed::counters`].
    pub fn counters(&self, consumer: u32) -> Result<Counters> {
        self.shared().lock(|outfeed| outfeed.counters(consumer))
    }

    /// The machine, to await it or to lock it for its other methods.
    pub fn shared(&self) -> &Shared<Machine> {
        &self.0.shared
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.shared.lock(Machine::shut_down);
        let listeners = self.listeners.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some(threads) = listeners.take() {
            threads.join(GRACE);
        }
    }
}

impl fmt::Debug for Outfeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outfeed").field("bytes", &self.0.bytes).finish_non_exhaustive()
    }
}
