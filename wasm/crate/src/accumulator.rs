//! The accumulator. It is always a named one: a lone tensor has the empty name.

use alloc::{string::String, vec::Vec};
use core::task::Poll;

use bytemuck::cast_slice_mut;
use tallygrad_core::{
    Buffer, Heap,
    accumulator::{self, Applied, Contribution, Named, Reduction, Take, Ticket},
};
use wasm_bindgen::prelude::*;

use crate::{
    failure::{Failure, Result, out_of_memory, thrown},
    host::{self, tuple},
    sum::{AnySum, Declared, Encoding, Staged},
    tensor::shape,
};

type Sums = Named<Vec<(String, AnySum)>>;

/// The tensors of an accumulator that is yet to be made.
#[wasm_bindgen]
#[derive(Default)]
pub struct Declarations(Vec<(String, Declared)>);

#[wasm_bindgen]
impl Declarations {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add(
        &mut self,
        name: String,
        wide: bool,
        dims: Option<Vec<usize>>,
        sparse: bool,
        whole_round_mean: bool,
        capacity: usize,
    ) -> Result<()> {
        let shape = dims.as_deref().map(shape).transpose()?;
        self.0.push((name, Declared { wide, shape, sparse, whole_round_mean, capacity }));
        Ok(())
    }

    fn sums(&self) -> Sums {
        Named::new(self.0.iter().map(|(name, declared)| (name.clone(), declared.sum())).collect())
    }
}

#[wasm_bindgen]
pub struct Accumulator {
    machine: accumulator::Accumulator<Sums, Heap>,
    declarations: Declarations,
    /// The last round's sum, whose memory the next take reuses.
    spare: Option<Sums>,
    staged: Vec<(String, Staged)>,
}

#[wasm_bindgen]
impl Accumulator {
    #[wasm_bindgen(constructor)]
    pub fn new(
        declarations: Declarations,
        mean: bool,
        guards: bool,
        takes: usize,
        senders: usize,
        expecting: u32,
    ) -> Self {
        let machine = accumulator::Accumulator::with_capacity(declarations.sums(), takes, senders)
            .reduction(if mean { Reduction::Mean } else { Reduction::Sum })
            .guards(guards)
            .expecting(expecting);
        Self { machine, declarations, spare: None, staged: Vec::new() }
    }

    /// Copies in one tensor of the next contribution. Positions count up from 0.
    #[expect(clippy::too_many_arguments, reason = "an object would need glue for each field")]
    pub fn stage(
        &mut self,
        position: usize,
        name: String,
        array: &JsValue,
        bytes: usize,
        encoding: usize,
        dims: Option<Vec<usize>>,
        indices: Option<Vec<i64>>,
        dense_dims: Option<Vec<usize>>,
    ) -> Result<()> {
        if position == self.staged.len() {
            self.staged.push(Default::default());
        }
        let (staged_name, staged) = &mut self.staged[position];
        if !staged.words.make_room(bytes.div_ceil(8)) {
            return Err(out_of_memory());
        }
        host::read(array, &mut cast_slice_mut(&mut staged.words)[..bytes]);
        (*staged_name, staged.bytes, staged.indices) = (name, bytes, indices.unwrap_or_default());
        staged.encoding = [Encoding::Same, Encoding::F16, Encoding::Bf16][encoding];
        staged.shape = dims.as_deref().map(shape).transpose()?;
        staged.dense_shape = dense_dims.as_deref().map(shape).transpose()?;
        Ok(())
    }

    /// Applies the first `tensors` that were staged. Gives 0 for accepted, 1 for stale, 2 for duplicate.
    pub fn apply(
        &mut self,
        tensors: usize,
        step: i64,
        weight: f64,
        sender: Option<u32>,
    ) -> Result<u32> {
        let staged = self.staged[..tensors].iter();
        let gradients = Vec::from_iter(staged.map(|(name, staged)| (name.as_str(), staged)));
        let contribution = Contribution::at(step).weight(weight);
        let contribution = sender.map_or(contribution, |sender| contribution.sender(sender));
        Ok(match self.machine.apply(&gradients, contribution)? {
            Applied::Accepted => 0,
            Applied::Stale { .. } => 1,
            Applied::Duplicate => 2,
        })
    }

    pub fn take(&mut self, count: u32, deadline: f64) -> Result<u64> {
        let spare = self.spare.take().unwrap_or_else(|| self.declarations.sums());
        let take = Take::swapping(count, spare);
        let take = if deadline.is_finite() { take.until(host::instant(deadline)) } else { take };
        Ok(self.machine.take(take)?.to_bits())
    }

    pub fn abandon(&mut self, ticket: u64) {
        self.machine.abandon(Ticket::from_bits(ticket));
    }

    pub fn poll_settled(&mut self) -> Option<u64> {
        self.machine.poll_settled().map(Ticket::to_bits)
    }

    /// `[step, count, weight, [name, sum][]]`, once the take has been served.
    pub fn poll_take(&mut self, ticket: u64) -> Result<JsValue> {
        let Poll::Ready(taken) = self.machine.poll_take(Ticket::from_bits(ticket)) else {
            return Ok(JsValue::UNDEFINED);
        };
        let round = taken.map_err(Failure::from)?;
        let sums = host::array(&mut round.iter().map(|(name, sum)| tuple![name, sum.to_js()]));
        let outcome = tuple![round.step() as f64, f64::from(round.count()), round.weight(), sums];
        self.spare = Some(round.into_sum());
        Ok(outcome)
    }

    pub fn poll_at(&self) -> f64 {
        host::micros(self.machine.poll_at())
    }

    pub fn handle_timeout(&mut self, now: f64) {
        self.machine.handle_timeout(host::instant(now));
    }

    pub fn close(&mut self, reason: JsValue) {
        self.machine.close(thrown(reason));
    }

    pub fn set_step(&mut self, step: i64) {
        self.machine.set_step(step);
    }

    pub fn step(&self) -> i64 {
        self.machine.step()
    }

    /// The count, and then the counters.
    pub fn counts(&self) -> JsValue {
        let (count, all) = (self.machine.count().into(), self.machine.counters());
        let counts = [count, all.accepted, all.stale, all.duplicate, all.refused];
        host::numbers(&counts.map(|count| count as f64))
    }

    pub fn missing(&self) -> JsValue {
        host::array(&mut self.machine.missing().map(|sender| f64::from(sender).into()))
    }
}
