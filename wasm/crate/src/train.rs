//! Both ends of training across workers. One `Float32Array`, the *words*, goes out with each order
//! and comes back: out with the weights and the batch, and back with the dense and the sparse gradient.

use alloc::vec::Vec;
use core::{ops::Range, task::Poll};

use js_sys::{Array, Float32Array};
use tallygrad_core::{
    Heap,
    launch::{Executable, Form, Frame, Signature, Status, Trainable},
    program::Interpreter,
    train::{self, Job, Order},
};
use wasm_bindgen::prelude::*;

use crate::{
    error::Result,
    examples::Data,
    js::{self, Elements, Record, zeros},
    model::{Kind, Model},
    program::{Items, Program},
    settings::JsSettings,
    tensor::JsTensor,
};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface Order { id: bigint; step: number; replica: number; rows: number; seed: bigint }
"#;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "Order")]
    pub type JsOrder;

    #[wasm_bindgen(method, getter)]
    fn step(this: &JsOrder) -> u32;
    #[wasm_bindgen(method, getter)]
    fn replica(this: &JsOrder) -> u32;
    #[wasm_bindgen(method, getter)]
    fn rows(this: &JsOrder) -> u32;
    #[wasm_bindgen(method, getter)]
    fn seed(this: &JsOrder) -> u64;
}

impl JsOrder {
    fn new(order: Order) -> Self {
        Record::new()
            .with("id", order.id)
            .with("step", order.step)
            .with("replica", order.replica)
            .with("rows", order.rows)
            .with("seed", order.seed)
            .unchecked_into()
    }

    /// What a peer needs of it.
    fn read(&self) -> Order {
        let mut order = Order::default();
        order.step = self.step();
        order.replica = self.replica();
        order.rows = self.rows();
        order.seed = self.seed();
        order
    }
}

/// Each range of a block that is not empty, with its place in `words`, where they are end to end.
fn pieces(
    ranges: [Range<usize>; 2],
    words: &Float32Array,
) -> impl Iterator<Item = (Range<usize>, Float32Array)> {
    let mut end = 0;
    ranges.into_iter().filter(|range| !range.is_empty()).map(move |range| {
        let start = end;
        end += range.len() as u32;
        (range, words.subarray(start, end))
    })
}

fn pack(block: &[f32], ranges: [Range<usize>; 2], words: &Float32Array) {
    pieces(ranges, words).for_each(|(range, piece)| piece.copy_from(&block[range]));
}

fn unpack(block: &mut [f32], ranges: [Range<usize>; 2], words: &Float32Array) {
    pieces(ranges, words).for_each(|(range, piece)| piece.copy_to(&mut block[range]));
}

/// What is trained, as the dispatcher sees it. Only the peers run it.
enum Trained {
    Program(Interpreter<'static>),
    /// The user's own code, with each tensor's place in the weights.
    Own(Vec<Range<usize>>),
}

impl Executable for Trained {
    fn arena_len(&self, signature: &Signature<'_>) -> tallygrad_core::Result<usize> {
        if let Self::Program(program) = self { program.arena_len(signature) } else { Ok(0) }
    }

    /// The user's own code may leave out any tensor's gradient, so for that every tensor is optional.
    fn trainable(&self, index: usize) -> Option<Trainable> {
        match self {
            Self::Program(program) => program.trainable(index),
            Self::Own(tensors) => {
                Some(Trainable { weights: tensors.get(index)?.clone(), form: Form::Optional })
            }
        }
    }

    fn poll(&mut self, _: &mut Frame<'_, '_>, _: usize) -> tallygrad_core::Result<Status> {
        unreachable!("a dispatcher runs nothing itself")
    }
}

#[wasm_bindgen]
pub struct Dispatcher {
    machine: train::Dispatcher<Trained, Data, Heap>,
    block: Vec<f32>,
    /// The user's own code is given its batch as tensors, and not in the words.
    sends_batch: bool,
}

impl Dispatcher {
    /// What goes out with an order that has just been given.
    fn arguments(&self, id: u64, with_weights: bool) -> [Range<usize>; 2] {
        let [weights, batch] = self.machine.arguments(id).unwrap_or_default();
        [if with_weights { weights } else { 0..0 }, if self.sends_batch { batch } else { 0..0 }]
    }
}

#[wasm_bindgen]
impl Dispatcher {
    #[wasm_bindgen(constructor)]
    pub fn new(
        model: &Model,
        data: &Data,
        weights: &Elements,
        settings: &JsSettings,
        deadline: f64,
        lease: f64,
        at_once: u32,
    ) -> Result<Self> {
        let trained = match &model.0 {
            Kind::Built(model) => Trained::Program(model.executable()),
            Kind::Own(tensors) => Trained::Own(tensors.iter().map(|it| it.range.clone()).collect()),
        };
        let sends_batch = matches!(trained, Trained::Program(_));
        let settings = settings.read().deadline(js::duration(deadline));
        let weights = weights.copy()?;
        let job = Job::new(settings, weights.len(), &trained, data, at_once)?;
        let machine =
            train::Dispatcher::new(job, trained, data.clone())?.lease(js::duration(lease));
        let mut block = zeros(machine.job().block_len())?;
        block[machine.job().weights()].copy_from_slice(&weights);
        Ok(Self { machine, block, sends_batch })
    }

    pub fn steps(&self) -> u32 {
        self.machine.job().steps()
    }

    pub fn steps_done(&self) -> u32 {
        self.machine.position().step()
    }

    /// The rows of the whole run.
    pub fn samples(&self) -> f64 {
        self.machine.job().samples(self.steps()) as f64
    }

    /// The most rows in a replica.
    pub fn most_rows(&self) -> usize {
        self.machine.job().most_rows()
    }

    #[wasm_bindgen(unchecked_return_type = "Float32Array<ArrayBuffer>")]
    pub fn weights(&self) -> Float32Array {
        self.block[self.machine.job().weights()].into()
    }

    pub fn advance(&mut self, now: f64) {
        self.machine.advance(&mut self.block, js::instant(now));
    }

    pub fn poll_order(&mut self, peer: u32, now: f64) -> Option<JsOrder> {
        self.machine.poll_order(peer, &mut self.block, js::instant(now)).map(JsOrder::new)
    }

    /// How many words an order needs, there and back.
    pub fn words_len(&self, id: u64) -> usize {
        let len = |[first, second]: [Range<usize>; 2]| first.len() + second.len();
        len(self.arguments(id, true)).max(len(self.machine.results(id).unwrap_or_default()))
    }

    /// A peer that already has the step's weights is sent none.
    pub fn write_arguments(&self, id: u64, with_weights: bool, words: &Float32Array) {
        pack(&self.block, self.arguments(id, with_weights), words);
    }

    #[wasm_bindgen(unchecked_return_type = "Tensor[]")]
    pub fn columns(&self, id: u64) -> Array {
        let columns = Array::new();
        self.machine.columns(id, &self.block, |&column| {
            columns.push(&JsTensor::new(column));
        });
        columns
    }

    /// Takes an order's results. Gives the step's epoch, unless the lease was over or the loss is not
    /// finite.
    pub fn finish(&mut self, id: u64, loss: f32, words: &Float32Array, now: f64) -> Option<u32> {
        unpack(&mut self.block, self.machine.results(id)?, words);
        Some(self.machine.finish(id, Ok(loss), &mut self.block, js::instant(now))?.epoch)
    }

    pub fn lose(&mut self, peer: u32) {
        self.machine.lose(peer);
    }

    pub fn poll_at(&self) -> Option<f64> {
        self.machine.poll_at().map(js::micros)
    }

    /// Gives a peer whose lease has ended.
    pub fn handle_timeout(&mut self, now: f64) -> Option<u32> {
        self.machine.handle_timeout(js::instant(now))
    }

    /// The last epoch's loss, once the run is over.
    pub fn poll_outcome(&self) -> Result<Option<f32>> {
        Ok(match self.machine.poll_outcome()? {
            Poll::Ready(outcome) => Some(outcome.loss),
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
    pub fn new(program: &Elements, most_rows: usize) -> Result<Self> {
        let Program(program) = Program::load(program)?;
        let interpreter = Interpreter::new(program.clone());
        let machine = train::Peer::new(interpreter, program.arguments(), most_rows)?;
        Ok(Self { block: zeros(machine.block_len())?, machine })
    }

    /// Runs an order, and replaces its arguments in `words` with its results.
    #[wasm_bindgen(unchecked_return_type = "{ loss: number; items: Items }")]
    pub fn run(
        &mut self,
        order: &JsOrder,
        has_weights: bool,
        words: &Float32Array,
    ) -> Result<Record> {
        self.machine.start(order.read())?;
        let [weights, batch] = self.machine.arguments();
        unpack(&mut self.block, [if has_weights { weights } else { 0..0 }, batch], words);
        let mut items = Items::default();
        while self.machine.poll(&mut self.block, &mut items, usize::MAX)? != Status::Done {}
        pack(&self.block, self.machine.results(), words);
        Ok(Record::new().with("loss", self.machine.loss()).with("items", items.0))
    }
}
