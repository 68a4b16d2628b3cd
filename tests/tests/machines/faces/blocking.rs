//! The blocking face, with a thread for each wait in the background.

use std::{sync::Arc, thread};

use tallygrad::{
    blocking::{self, Cancel, Devices, Function, Resident, Tensor},
    handle::Declaration,
};

use super::*;
use crate::common::{NOW, view};

pub(super) type TheRounds = blocking::Accumulator<Sum>;
pub(super) type TheNames = blocking::Handles<f32>;
pub(super) type TheFeed = blocking::Outfeed;
pub(super) type TheCluster = Devices;

fn start<R: Send + 'static>(wait: impl FnOnce(Cancel) -> Result<R> + Send + 'static) -> Waiting<R> {
    let switch = Cancel::new();
    let theirs = switch.clone();
    let thread = thread::spawn(|| wait(theirs));
    Waiting(Box::new(move |cancel| {
        if cancel {
            switch.cancel();
        }
        thread.join().unwrap()
    }))
}

/// These waits never time out, since one that did would look again and hide a lost wake-up.
const NEVER: std::time::Duration = std::time::Duration::MAX;

impl Rounds for TheRounds {
    fn new() -> Self {
        Self::configured(sum(), |machine| machine.expecting(3))
    }

    fn with<R>(&self, f: impl FnOnce(&mut Accumulator) -> R) -> R {
        self.shared().lock(f)
    }

    fn apply(&self, gradient: &[f32], contribution: Contribution) -> Result<Applied> {
        self.apply(gradient, contribution, NEVER)
    }

    fn take_now(&self, count: u32) -> Result<Round<Sum>> {
        self.take(count, NOW)
    }

    fn start_take(&self, count: u32) -> Waiting<Round<Sum>> {
        let (this, waiting) = (self.clone(), || self.with(|machine| machine.takes_waiting()));
        let (ahead, take) =
            (waiting(), start(move |stop| this.take_or_cancel(count, &stop, NEVER)));
        while waiting() == ahead {
            thread::yield_now();
        }
        take
    }
}

impl Names for TheNames {
    fn new() -> Self {
        Self::new(1)
    }

    fn with<R>(&self, f: impl FnOnce(&mut Handles) -> R) -> R {
        self.shared().lock(f)
    }

    fn watch(&self, handle: Handle) -> Waiting<f32> {
        let this = self.clone();
        start(move |_| this.value(handle, NEVER))
    }
}

impl Feed for TheFeed {
    fn new() -> Self {
        Self::new(256, 1).unwrap()
    }

    fn with<R>(&self, f: impl FnOnce(&mut Outfeed) -> R) -> R {
        self.shared().lock(f)
    }

    fn send_now(&self, value: f32) -> Result<Sent> {
        or_stalled(self.send(0, RECORD, &view(&[value]), NOW))
    }

    fn receive_now(&self) -> Option<f32> {
        Some(self.receive(0, NOW).ok()??.arrays[0].as_f32().unwrap()[0])
    }
}

impl Cluster for TheCluster {
    /// A clone of the `Resident` itself would be another owner, which forbids donation.
    type Tensor = Arc<Resident>;

    fn new(in_flight_limit: u32) -> Self {
        let builder = Self::builder(DEVICES).in_flight_limit(in_flight_limit).outfeed_bytes(24);
        let devices = builder.start().unwrap();
        devices.outfeed().register(RECORD, &[vector(1)], WhenFull::Stall).unwrap();
        devices
    }

    fn gate(&self) -> (Box<dyn FnOnce(f32)>, Self::Tensor) {
        let (promise, x) = self.promise(Declaration::new()).unwrap();
        (Box::new(|value| promise.set(Tensor::f32([1], [value]).unwrap()).unwrap()), Arc::new(x))
    }

    fn launch(&self, order: Order, arguments: &[&[&Self::Tensor]]) -> Result<Vec<Self::Tensor>> {
        let function = Function::new(move |call| {
            for record in 0..order.op.records {
                assert_eq!(call.send(RECORD, &view(&[record as f32]))?, Sent::Queued);
            }
            let total = call.arguments.iter().map(|x| x.as_f32().unwrap()[0]).sum();
            let output = (order.op.compute)(&call.context, total)?;
            Ok(vec![Tensor::f32([output.len()], output)?])
        });
        let lists: Vec<Vec<&Resident>> =
            arguments.iter().map(|list| list.iter().map(|&x| &**x).collect()).collect();
        let timeout = if order.patient { NEVER } else { NOW };
        let launched =
            order.with(function, arguments, |launch| self.launch(launch, &lists, timeout))?;
        Ok(launched.outputs.into_iter().flatten().map(Arc::new).collect())
    }

    fn watch(&self, tensor: &Self::Tensor) -> Waiting<f32> {
        let tensor = tensor.clone();
        start(move |_| Ok(tensor.wait(NEVER)?.as_f32()?[0]))
    }

    fn collect(&self, count: usize) -> Waiting<Vec<f32>> {
        let outfeed = self.outfeed().clone();
        let next = move |_| Ok(outfeed.receive(0, NEVER)?.unwrap().arrays[0].as_f32()?[0]);
        start(move |_| (0..count).map(next).collect())
    }
}
