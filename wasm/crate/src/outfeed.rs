//! The outfeed.

use alloc::vec::Vec;

use js_sys::Array;
use tallygrad_core::{
    Buffer, Heap,
    outfeed::{self, Sent, State, WhenFull},
};
use wasm_bindgen::prelude::*;

use crate::{
    error::{Result, out_of_memory, thrown},
    js::{Record, array, zeros},
    tensor::{JsTensor, JsType, Tensor},
};

#[wasm_bindgen]
pub struct Outfeed {
    machine: outfeed::Outfeed<Vec<u8>, Heap>,
    /// Where an item is received.
    item: Vec<f32>,
}

#[wasm_bindgen]
pub struct Barrier(outfeed::Barrier);

#[wasm_bindgen]
pub enum Fate {
    Queued = "queued",
    Dropped = "dropped",
}

#[wasm_bindgen]
impl Outfeed {
    #[wasm_bindgen(constructor)]
    pub fn new(bytes: usize, devices: usize, arrays: usize) -> Result<Self> {
        let machine = outfeed::Outfeed::with_capacity(zeros(bytes)?, devices, arrays);
        Ok(Self { machine, item: Vec::new() })
    }

    pub fn register(&mut self, consumer: u32, arrays: Vec<JsType>, drops: bool) -> Result<()> {
        let when_full = if drops { WhenFull::Drop } else { WhenFull::Stall };
        Ok(self.machine.register(consumer, &JsType::read_all(&arrays), when_full)?)
    }

    /// Gives nothing if the sender must wait.
    pub fn send(
        &mut self,
        device: u32,
        consumer: u32,
        arrays: Vec<JsTensor>,
    ) -> Result<Option<Fate>> {
        let arrays = Tensor::copies_of(&arrays)?;
        Ok(match self.machine.send(device, consumer, &Tensor::views(&arrays)?)? {
            Sent::Queued => Some(Fate::Queued),
            Sent::Dropped => Some(Fate::Dropped),
            Sent::Stalled => None,
        })
    }

    /// The devices that have an item.
    #[wasm_bindgen(unchecked_return_type = "number[]")]
    pub fn senders(&self) -> Array {
        array(self.machine.senders())
    }

    #[wasm_bindgen(unchecked_return_type = "import('../src/outfeed.js').Item | undefined")]
    pub fn receive(&mut self, device: u32) -> Result<Option<Record>> {
        if !self.item.make_room(self.machine.largest_item()) {
            return Err(out_of_memory().into());
        }
        let Some(item) = self.machine.receive(device, &mut self.item)? else { return Ok(None) };
        let arrays = Array::new();
        for view in item.views(self.machine.arrays(item.consumer)?) {
            arrays.push(&JsTensor::new(view?));
        }
        let record = Record::new().with("device", device).with("consumer", item.consumer);
        Ok(Some(record.with("arrays", arrays)))
    }

    pub fn finish(&mut self, device: u32, failed: bool, reason: JsValue) {
        self.machine.finish(device, if failed { Err(thrown(reason)) } else { Ok(()) });
    }

    pub fn barrier(&mut self) -> Barrier {
        Barrier(self.machine.barrier())
    }

    pub fn poll_barrier(&mut self, barrier: &Barrier) -> Result<bool> {
        Ok(self.machine.poll_barrier(barrier.0)?.is_ready())
    }

    pub fn shut_down(&mut self) {
        self.machine.shut_down();
    }

    pub fn is_open(&self) -> bool {
        self.machine.state() == State::Open
    }

    pub fn queued_bytes(&self) -> usize {
        self.machine.queued_bytes()
    }

    #[wasm_bindgen(unchecked_return_type = "Record<'queued' | 'delivered' | 'dropped', number>")]
    pub fn counters(&self, consumer: u32) -> Result<Record> {
        let counters = self.machine.counters(consumer)?;
        Ok(Record::new()
            .with("queued", counters.queued as f64)
            .with("delivered", counters.delivered as f64)
            .with("dropped", counters.dropped as f64))
    }
}
