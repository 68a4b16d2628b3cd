//! The outfeed.

use alloc::vec::Vec;

use tallygrad_core::{
    Buffer, Heap, TensorType, View,
    outfeed::{self, Barrier, State, WhenFull},
};

use crate::call::{
    Done, JsValue, List, Made, Mut, Ref, Result, Sent, exports, list, out_of_memory, thrown, tuple,
    zeros,
};

pub struct Outfeed {
    machine: outfeed::Outfeed<Vec<u8>, Heap>,
    item: Vec<f32>,
}

exports!(
    fn outfeed_new(bytes: usize, devices: usize, arrays: usize) -> Result<Made<Outfeed>> {
        Ok(Made(Outfeed {
            machine: outfeed::Outfeed::with_capacity(zeros(bytes)?, devices, arrays),
            item: Vec::new(),
        }))
    }

    fn outfeed_register(
        it: Mut<Outfeed>,
        consumer: u32,
        arrays: List<TensorType>,
        drops: bool,
    ) -> Done {
        it.machine.register(consumer, arrays, if drops { WhenFull::Drop } else { WhenFull::Stall })
    }

    /// Gives 0 for queued, 1 for dropped, 2 for stalled.
    fn outfeed_send(
        it: Mut<Outfeed>,
        device: u32,
        consumer: u32,
        arrays: List<View>,
    ) -> Result<u32> {
        Ok(match it.machine.send(device, consumer, arrays)? {
            outfeed::Sent::Queued => 0,
            outfeed::Sent::Dropped => 1,
            outfeed::Sent::Stalled => 2,
        })
    }

    fn outfeed_senders(it: Ref<Outfeed>) -> Sent {
        list(it.machine.senders())
    }

    /// `[consumer, arrays]`, if the device has an item.
    fn outfeed_receive(it: Mut<Outfeed>, device: u32) -> Result<Sent> {
        if !it.item.make_room(it.machine.largest_item()) {
            return Err(out_of_memory());
        }
        if let Some(item) = it.machine.receive(device, &mut it.item)? {
            let arrays = item.views(it.machine.arrays(item.consumer)?);
            tuple![item.consumer, list(arrays.map(Result::ok))];
        }
        Ok(Sent)
    }

    fn outfeed_finish(it: Mut<Outfeed>, device: u32, failed: bool, reason: JsValue) {
        it.machine.finish(device, if failed { Err(thrown(reason)) } else { Ok(()) });
    }

    fn outfeed_barrier(it: Mut<Outfeed>) -> Made<Barrier> {
        Made(it.machine.barrier())
    }

    fn outfeed_poll_barrier(it: Mut<Outfeed>, barrier: Ref<Barrier>) -> Result<bool> {
        Ok(it.machine.poll_barrier(*barrier)?.is_ready())
    }

    fn outfeed_shut_down(it: Mut<Outfeed>) {
        it.machine.shut_down();
    }

    fn outfeed_is_open(it: Ref<Outfeed>) -> bool {
        it.machine.state() == State::Open
    }

    fn outfeed_queued_bytes(it: Ref<Outfeed>) -> usize {
        it.machine.queued_bytes()
    }

    fn outfeed_counters(it: Ref<Outfeed>, consumer: u32) -> Result<Sent> {
        let all = it.machine.counters(consumer)?;
        Ok(tuple![all.queued as f64, all.delivered as f64, all.dropped as f64])
    }
);
