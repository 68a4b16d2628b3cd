//! The model is a list of every item. Bytes are held from the oldest unreceived one on.

use tallygrad::outfeed::{Framed, HEADER_BYTES, Outfeed, Sent, WhenFull, write_frame};

use super::for_each_seed;
use crate::common::{vector, view};

#[derive(PartialEq)]
enum Stage {
    Queued,
    Received,
    Finished,
}

struct Item {
    device: u32,
    consumer: u32,
    values: Vec<f32>,
    stage: Stage,
}

const CONSUMERS: [(usize, WhenFull); 3] =
    [(0, WhenFull::Stall), (1, WhenFull::Drop), (7, WhenFull::Stall)];

fn held(model: &[Item]) -> usize {
    let held = model.iter().skip_while(|item| item.stage != Stage::Queued);
    held.map(|item| HEADER_BYTES + 4 * item.values.len()).sum()
}

#[test]
fn the_outfeed_agrees_with_its_model() {
    for_each_seed(100, |random| {
        let limit = random.usize(36..120);
        let (mut real, mut model) = (Outfeed::new(vec![0; limit]), Vec::<Item>::new());
        for (consumer, (len, when_full)) in (1..).zip(CONSUMERS) {
            real.register(consumer, &[vector(len)], when_full).unwrap();
        }
        let mut barrier = (real.barrier(), 0);
        for _ in 0..300 {
            let (device, action) = (random.u32(..3), random.u8(..10));
            if action == 0 {
                barrier = (real.barrier(), model.len());
            } else if action < 5 {
                let consumer = random.u32(1..=3);
                let (len, when_full) = CONSUMERS[consumer as usize - 1];
                let (values, bytes) = (vec![random.f32(); len], &mut [0; 64]);
                let len = write_frame(consumer, &view(&values), bytes).unwrap();
                let sent = match when_full {
                    _ if held(&model) + len <= limit => Sent::Queued,
                    WhenFull::Stall => Sent::Stalled,
                    WhenFull::Drop => Sent::Dropped,
                };
                if random.bool() {
                    assert_eq!(real.send(device, consumer, &view(&values)).unwrap(), sent);
                } else {
                    assert_eq!(real.send_frame(device, bytes).unwrap(), Framed::Item { sent, len });
                }
                if sent == Sent::Queued {
                    model.push(Item { device, consumer, values, stage: Stage::Queued });
                }
            } else {
                let mut own = model.iter_mut().filter(|item| item.device == device).peekable();
                while let Some(item) = own.next_if(|item| item.stage != Stage::Queued) {
                    item.stage = Stage::Finished;
                }
                if action == 5 {
                    real.finish(device, Ok(()));
                } else {
                    let expected = own.next().map(|item| {
                        item.stage = Stage::Received;
                        (item.consumer, &item.values[..])
                    });
                    let buffer = &mut [0.0; 7];
                    let found = real.receive(device, buffer).unwrap();
                    assert_eq!(found.map(|item| (item.consumer, item.as_f32())), expected);
                }
            }
            assert_eq!(real.queued_bytes(), held(&model));
            let passed = model[..barrier.1].iter().all(|item| item.stage == Stage::Finished);
            assert_eq!(real.poll_barrier(barrier.0).is_ready(), passed);
        }
    });
}
