//! The outfeed.

use alloc::vec::Vec;

use tallygrad_core::{
    Heap,
    outfeed::{self, Sent, State, WhenFull},
};
use wasm_bindgen::prelude::*;

use crate::{
    failure::{Result, out_of_memory, thrown},
    host::{self, tuple},
    tensor::{tensors, types, view_to_js, views, zeros},
};

#[wasm_bindgen]
pub struct Outfeed {
    machine: outfeed::Outfeed<Vec<u8>, Heap>,
    item: Vec<f32>,
}

#[wasm_bindgen]
pub struct Barrier(outfeed::Barrier);

#[wasm_bindgen]
impl Outfeed {
    #[wasm_bindgen(constructor)]
    pub fn new(bytes: usize, devices: usize, arrays: usize) -> Result<Self> {
        let machine = outfeed::Outfeed::with_capacity(zeros(bytes)?, devices, arrays);
        Ok(Self { machine, item: Vec::new() })
    }

    pub fn register(&mut self, consumer: u32, ty: &[usize], drops: bool) -> Result<()> {
        let when_full = if drops { WhenFull::Drop } else { WhenFull::Stall };
        Ok(self.machine.register(consumer, &types(ty)?, when_full)?)
    }

    /// Gives 0 for queued, 1 for dropped, 2 for stalled.
    pub fn send(
        &mut self,
        device: u32,
        consumer: u32,
        ty: &[usize],
        arrays: Vec<JsValue>,
    ) -> Result<u32> {
        Ok(match self.machine.send(device, consumer, &views(&tensors(ty, &arrays)?)?)? {
            Sent::Queued => 0,
            Sent::Dropped => 1,
            Sent::Stalled => 2,
        })
    }

    pub fn senders(&self) -> JsValue {
        host::array(&mut self.machine.senders().map(|device| f64::from(device).into()))
    }

    /// `[consumer, arrays]`, if the device has an item.
    pub fn receive(&mut self, device: u32) -> Result<JsValue> {
        if !tallygrad_core::Buffer::make_room(&mut self.item, self.machine.largest_item()) {
            return Err(out_of_memory());
        }
        let Some(item) = self.machine.receive(device, &mut self.item)? else {
            return Ok(JsValue::UNDEFINED);
        };
        let arrays = item.views(self.machine.arrays(item.consumer)?).flatten();
        Ok(tuple![f64::from(item.consumer), host::array(&mut arrays.map(|view| view_to_js(&view)))])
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

    pub fn counters(&self, consumer: u32) -> Result<JsValue> {
        let all = self.machine.counters(consumer)?;
        Ok(host::numbers(&[all.queued, all.delivered, all.dropped].map(|count| count as f64)))
    }
}
