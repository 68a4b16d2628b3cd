//! The accumulator. It is always a named one: a lone tensor has the empty name.

use alloc::{boxed::Box, vec::Vec};
use core::task::Poll;

use js_sys::Array;
use tallygrad_core::{
    Heap,
    accumulator::{self, Applied, Contribution, Named, Reduction, Take, Ticket},
};
use wasm_bindgen::prelude::*;

use crate::{
    error::{Result, thrown},
    js::{self, Record, array},
    sum::{AnySum, Declaration, Gradient, JsDeclaration, JsGradient},
};

type Sums = Named<Vec<(Box<str>, AnySum)>>;

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface Round { step: number; count: number; weight: number; sums: [name: string, Sum][] }
export type Counters = Record<"accepted" | "stale" | "duplicate" | "refused", number>;
"#;

#[wasm_bindgen]
pub enum Status {
    Accepted = "accepted",
    Stale = "stale",
    Duplicate = "duplicate",
}

#[wasm_bindgen]
pub struct Accumulator {
    machine: accumulator::Accumulator<Sums, Heap>,
    declared: Vec<Declaration>,
    /// The last round's sum, whose memory the next take reuses.
    spare: Option<Sums>,
}

fn empty_sums(declared: &[Declaration]) -> Sums {
    Named::new(declared.iter().map(|it| (it.name.clone(), AnySum::new(it))).collect())
}

#[wasm_bindgen]
impl Accumulator {
    #[wasm_bindgen(constructor)]
    pub fn new(
        declared: Vec<JsDeclaration>,
        mean: bool,
        guards: bool,
        takes: usize,
        senders: usize,
        expecting: u32,
    ) -> Self {
        let declared = Vec::from_iter(declared.iter().map(JsDeclaration::read));
        let machine =
            accumulator::Accumulator::with_capacity(empty_sums(&declared), takes, senders)
                .reduction(if mean { Reduction::Mean } else { Reduction::Sum })
                .guards(guards)
                .expecting(expecting);
        Self { machine, declared, spare: None }
    }

    pub fn apply(
        &mut self,
        gradients: Vec<JsGradient>,
        step: i64,
        weight: f64,
        sender: Option<u32>,
    ) -> Result<Status> {
        let copies = gradients.iter().map(JsGradient::read).collect::<Result<Vec<Gradient>>>()?;
        let named = Vec::from_iter(copies.iter().map(|it| (&*self.declared[it.tensor].name, it)));
        let mut contribution = Contribution::at(step).weight(weight);
        if let Some(sender) = sender {
            contribution = contribution.sender(sender);
        }
        Ok(match self.machine.apply(&named[..], contribution)? {
            Applied::Accepted => Status::Accepted,
            Applied::Stale { .. } => Status::Stale,
            Applied::Duplicate => Status::Duplicate,
        })
    }

    /// Gives the take's ticket.
    pub fn take(&mut self, count: u32, deadline: f64) -> Result<u64> {
        let spare = self.spare.take().unwrap_or_else(|| empty_sums(&self.declared));
        let mut take = Take::swapping(count, spare);
        if let Some(deadline) = js::deadline(deadline) {
            take = take.until(deadline);
        }
        Ok(self.machine.take(take)?.to_bits())
    }

    pub fn abandon(&mut self, ticket: u64) {
        self.machine.abandon(Ticket::from_bits(ticket));
    }

    pub fn poll_settled(&mut self) -> Option<u64> {
        self.machine.poll_settled().map(Ticket::to_bits)
    }

    #[wasm_bindgen(unchecked_return_type = "Round | undefined")]
    pub fn poll_take(&mut self, ticket: u64) -> Result<Option<Record>> {
        let Poll::Ready(taken) = self.machine.poll_take(Ticket::from_bits(ticket)) else {
            return Ok(None);
        };
        let round = taken?;
        let sums = round.iter().map(|(name, sum)| Array::of2(&name.into(), &sum.to_js()));
        let record = Record::new()
            .with("step", round.step() as f64)
            .with("count", round.count())
            .with("weight", round.weight())
            .with("sums", array(sums));
        self.spare = Some(round.into_sum());
        Ok(Some(record))
    }

    pub fn poll_at(&self) -> Option<f64> {
        self.machine.poll_at().map(js::micros)
    }

    pub fn handle_timeout(&mut self, now: f64) {
        self.machine.handle_timeout(js::instant(now));
    }

    pub fn close(&mut self, reason: JsValue) {
        self.machine.close(thrown(reason));
    }

    pub fn step(&self) -> f64 {
        self.machine.step() as f64
    }

    pub fn set_step(&mut self, step: i64) {
        self.machine.set_step(step);
    }

    pub fn count(&self) -> u32 {
        self.machine.count()
    }

    #[wasm_bindgen(unchecked_return_type = "Counters")]
    pub fn counters(&self) -> Record {
        let counters = self.machine.counters();
        Record::new()
            .with("accepted", counters.accepted as f64)
            .with("stale", counters.stale as f64)
            .with("duplicate", counters.duplicate as f64)
            .with("refused", counters.refused as f64)
    }

    #[wasm_bindgen(unchecked_return_type = "number[]")]
    pub fn missing(&self) -> Array {
        array(self.machine.missing())
    }
}
