//! Both ends of training across workers. What travels is two ranges of `f32`s each way, which
//! JavaScript copies straight from and to these blocks.

use alloc::vec::Vec;
use core::{ops::Range, task::Poll};

use tallygrad_core::{
    Heap,
    launch::Status,
    program::Interpreter,
    train::{self, Job, Order},
};
use wasm_bindgen::prelude::*;

use crate::{
    examples::Data,
    failure::{Result, invalid},
    host::{self, duration, instant},
    model::Model,
    program::{Items, Program},
    settings::settings,
    tensor::{view_to_js, zeros},
};

/// The address and the length of each range.
fn places(block: &[f32], ranges: [Range<usize>; 2]) -> JsValue {
    let [a, b] = ranges.map(|range| &block[range]);
    host::numbers(&[a.as_ptr().addr(), a.len(), b.as_ptr().addr(), b.len()].map(|n| n as f64))
}

#[wasm_bindgen]
pub struct Dispatcher {
    machine: train::Dispatcher<Model, Data, Heap>,
    block: Vec<f32>,
}

#[wasm_bindgen]
impl Dispatcher {
    #[wasm_bindgen(constructor)]
    #[expect(clippy::too_many_arguments, reason = "an object would need glue for each field")]
    pub fn new(
        model: &Model,
        data: &Data,
        weights: &JsValue,
        optimizer: &[f32],
        counts: &[u32],
        seed: u64,
        deadline: f64,
        lease: f64,
        at_once: u32,
    ) -> Result<Self> {
        let settings = settings(optimizer, counts, seed)?.deadline(duration(deadline));
        let job = Job::new(settings, model.elements(), model, data, at_once)?;
        let machine =
            train::Dispatcher::new(job, model.clone(), data.clone())?.lease(duration(lease));
        let mut block = zeros(machine.job().block_len())?;
        host::read(weights, bytemuck::cast_slice_mut(&mut block[machine.job().weights()]));
        Ok(Self { machine, block })
    }

    /// The steps, the most rows in a replica and the samples of the whole run, and the steps so far.
    pub fn counts(&self) -> JsValue {
        let (job, done) = (self.machine.job(), self.machine.position().step());
        let (steps, rows) = (job.steps(), job.most_rows() as f64);
        host::numbers(&[steps.into(), rows, job.samples(steps) as f64, done.into()])
    }

    pub fn weights(&self) -> JsValue {
        host::copy(bytemuck::cast_slice(&self.block[self.machine.job().weights()]))
    }

    pub fn advance(&mut self, now: f64) {
        self.machine.advance(&mut self.block, instant(now));
    }

    /// The words of an order.
    pub fn poll_order(&mut self, peer: u32, now: f64) -> JsValue {
        let order = self.machine.poll_order(peer, &mut self.block, instant(now));
        order.map_or(JsValue::UNDEFINED, |order| host::numbers(&order.to_words().map(f64::from)))
    }

    /// Where an order's arguments or its results are, unless its lease is over.
    pub fn places(&self, id: u64, results: bool) -> JsValue {
        let ranges = if results { self.machine.results(id) } else { self.machine.arguments(id) };
        ranges.map_or(JsValue::UNDEFINED, |ranges| places(&self.block, ranges))
    }

    pub fn columns(&self, id: u64) -> JsValue {
        let columns = self.machine.columns(id, &self.block);
        columns.map_or_else(host::list, |all| host::array(&mut all.map(|view| view_to_js(&view))))
    }

    /// The step's epoch, unless the lease was over or the loss is not finite.
    pub fn finish(&mut self, id: u64, loss: f32, now: f64) -> Option<u32> {
        Some(self.machine.finish(id, Ok(loss), &mut self.block, instant(now))?.epoch)
    }

    pub fn lose(&mut self, peer: u32) {
        self.machine.lose(peer);
    }

    pub fn poll_at(&self) -> f64 {
        host::micros(self.machine.poll_at())
    }

    pub fn handle_timeout(&mut self, now: f64) -> Option<u32> {
        self.machine.handle_timeout(instant(now))
    }

    /// The last epoch's loss, once the run is over.
    pub fn poll_outcome(&self) -> Result<Option<f64>> {
        Ok(match self.machine.poll_outcome()? {
            Poll::Ready(outcome) => Some(outcome.loss.into()),
            Poll::Pending => None,
        })
    }
}

#[wasm_bindgen]
pub struct Peer {
    machine: train::Peer<Interpreter<'static>>,
    block: Vec<f32>,
}

#[wasm_bindgen]
impl Peer {
    #[wasm_bindgen(constructor)]
    pub fn new(Program(program): &Program, most_rows: usize) -> Result<Self> {
        let executable = Interpreter::new(program.clone());
        let machine = train::Peer::new(executable, program.arguments(), most_rows)?;
        Ok(Self { block: zeros(machine.block_len())?, machine })
    }

    /// Begins an order, and says where its arguments go.
    pub fn start(&mut self, order: &[u32]) -> Result<JsValue> {
        let words = order.try_into().map_err(|_| invalid("the order is damaged"))?;
        self.machine.start(Order::from_words(words))?;
        Ok(places(&self.block, self.machine.arguments()))
    }

    /// Runs the order, adds its outfeed items to `items`, and gives its loss.
    pub fn run(&mut self, items: JsValue) -> Result<f32> {
        let mut items = Items(items);
        while self.machine.poll(&mut self.block, &mut items, usize::MAX)? != Status::Done {}
        Ok(self.machine.loss())
    }

    pub fn results(&self) -> JsValue {
        places(&self.block, self.machine.results())
    }
}
