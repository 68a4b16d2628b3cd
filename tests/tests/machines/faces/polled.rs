//! The plain machines, driven by a loop.

use std::{cell::RefCell, rc::Rc, task::Poll};

use tallygrad::{accumulator::Take, handle::Declaration};

use super::*;
use crate::common::{at, ready, view};

pub(super) struct Polled<T>(Rc<RefCell<T>>);

pub(super) type TheRounds = Polled<Accumulator>;
pub(super) type TheNames = Polled<Handles>;
pub(super) type TheFeed = Polled<Outfeed>;
pub(super) type TheCluster = Polled<Host>;

impl<T: 'static> Polled<T> {
    fn of(machine: T) -> Self {
        Self(Rc::new(RefCell::new(machine)))
    }

    fn later<R>(&self, f: impl FnOnce(&mut T, bool) -> Result<R> + 'static) -> Waiting<R> {
        let machine = self.0.clone();
        Waiting(Box::new(move |cancel| f(&mut machine.borrow_mut(), cancel)))
    }
}

impl Rounds for TheRounds {
    fn new() -> Self {
        Self::of(accumulator())
    }

    fn with<R>(&self, f: impl FnOnce(&mut Accumulator) -> R) -> R {
        f(&mut self.0.borrow_mut())
    }

    fn apply(&self, gradient: &[f32], contribution: Contribution) -> Result<Applied> {
        self.with(|machine| machine.apply(gradient, contribution))
    }

    fn take_now(&self, count: u32) -> Result<Round<Sum>> {
        let mut machine = self.0.borrow_mut();
        let ticket = machine.take(Take::swapping(count, sum()).until(at(5)))?;
        machine.handle_timeout(at(5));
        Ok(ready(machine.poll_take(ticket))?)
    }

    fn start_take(&self, count: u32) -> Waiting<Round<Sum>> {
        let ticket = self.with(|machine| machine.take(Take::swapping(count, sum())).unwrap());
        self.later(move |machine, cancel| {
            if cancel {
                machine.cancel(ticket);
            }
            Ok(ready(machine.poll_take(ticket))?)
        })
    }
}

impl Names for TheNames {
    fn new() -> Self {
        Self::of(Handles::with_capacity(1))
    }

    fn with<R>(&self, f: impl FnOnce(&mut Handles) -> R) -> R {
        f(&mut self.0.borrow_mut())
    }

    fn watch(&self, handle: Handle) -> Waiting<f32> {
        self.later(move |table, _| ready(table.poll(handle)).and(table.value(handle).copied()))
    }
}

impl Feed for TheFeed {
    fn new() -> Self {
        Self::of(Outfeed::with_capacity(vec![0; 256], 1, 2))
    }

    fn with<R>(&self, f: impl FnOnce(&mut Outfeed) -> R) -> R {
        f(&mut self.0.borrow_mut())
    }

    fn send_now(&self, value: f32) -> Result<Sent> {
        self.with(|outfeed| outfeed.send(0, RECORD, &view(&[value])))
    }

    fn receive_now(&self) -> Option<f32> {
        self.with(next_record)
    }
}

fn next_record(outfeed: &mut Outfeed) -> Option<f32> {
    outfeed.receive(0, &mut [0.0]).unwrap().map(|item| item.as_f32()[0])
}

pub(super) struct Host {
    launcher: Launcher,
    outfeed: Outfeed,
    /// Each device's part, and how many records it has sent.
    running: [Option<(Context, Op, u32)>; DEVICES as usize],
    /// `None` while the reader is stalled.
    records: Option<Vec<f32>>,
}

impl Host {
    /// Gives the devices and the reader a turn each until `poll` is ready.
    fn turn_until<R>(&mut self, mut poll: impl FnMut(&mut Self) -> Poll<R>) -> R {
        for _ in 0..1000 {
            if let Poll::Ready(answer) = poll(self) {
                return answer;
            }
            (0..DEVICES).for_each(|device| self.turn(device));
            if let Some(records) = &mut self.records {
                records.extend(next_record(&mut self.outfeed));
            }
        }
        panic!("it is deadlocked");
    }

    fn turn(&mut self, device: u32) {
        let running = &mut self.running[device as usize];
        let started = || self.launcher.poll_task(device).map(|(context, op)| (context, op, 0));
        let Some((context, op, sent)) = running.take().or_else(started) else { return };
        if sent == op.records {
            return complete(&mut self.launcher, &context, op);
        }
        let outcome = self.outfeed.send(device, RECORD, &view(&[sent as f32])).unwrap();
        *running = Some((context, op, sent + u32::from(outcome == Sent::Queued)));
    }
}

impl Cluster for TheCluster {
    type Tensor = Handle;

    fn new(in_flight_limit: u32) -> Self {
        let (launcher, outfeed) = (launcher(in_flight_limit), small_outfeed());
        Self::of(Host { launcher, outfeed, running: [None; _], records: None })
    }

    fn gate(&self) -> (Box<dyn FnOnce(f32)>, Handle) {
        let host = self.0.clone();
        let x = host.borrow_mut().launcher.handles_mut().create(Declaration::new()).unwrap();
        let supply = move |value| {
            host.borrow_mut().launcher.handles_mut().set(x, vector(1), vec![value]).unwrap();
        };
        (Box::new(supply), x)
    }

    fn launch(&self, order: Order, arguments: &[&[&Handle]]) -> Result<Vec<Handle>> {
        let (lists, mut outputs) = (lists(arguments), vec![Handle::NONE; arguments.len()]);
        order.with(order.op, arguments, |launch| {
            self.0.borrow_mut().turn_until(|host| {
                match host.launcher.launch(launch, &lists, &mut outputs) {
                    Err(error) if order.patient && error.code() == Code::Busy => Poll::Pending,
                    launched => Poll::Ready(launched),
                }
            })
        })?;
        Ok(outputs)
    }

    fn watch(&self, &tensor: &Handle) -> Waiting<f32> {
        self.later(move |host, _| {
            host.turn_until(|host| host.launcher.handles().poll(tensor))?;
            Ok(host.launcher.handles().value(tensor)?[0])
        })
    }

    fn collect(&self, count: usize) -> Waiting<Vec<f32>> {
        self.0.borrow_mut().records = Some(Vec::new());
        self.later(move |host, _| {
            host.turn_until(|host| match &host.records {
                Some(records) if records.len() >= count => Poll::Ready(Ok(records.clone())),
                _ => Poll::Pending,
            })
        })
    }
}
