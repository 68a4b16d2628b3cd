//! The mean of eight resident gradients, through the polled accumulator on one thread.

use std::{hint::black_box, task::Poll};

use anyhow::{Result, bail, ensure};
use memmap2::MmapMut;
use serde_json::json;
use tallygrad::{
    Shape,
    accumulator::{Accumulator, Contribution, Dense, Gradient, Take},
};

use crate::measure::{emit, rate};

const SENDERS: usize = 8;
const HUGE_PAGE: usize = 2 << 20;

/// Memory like the C peer's: aligned, and on huge pages if it is large, as NumPy's is too.
struct Vector {
    map: MmapMut,
    start: usize,
    len: usize,
}

impl Vector {
    fn new(len: usize, element: impl Fn(usize) -> f32) -> Result<Self> {
        let align = if 4 * len < HUGE_PAGE { 64 } else { HUGE_PAGE };
        let map = MmapMut::map_anon((4 * len).next_multiple_of(align) + align)?;
        if align == HUGE_PAGE {
            // Like the peers, it goes on with small pages where there are no huge ones.
            let _ = map.advise(memmap2::Advice::HugePage);
        }
        let mut vector = Self { start: map.as_ptr().align_offset(align), map, len };
        vector.values().iter_mut().enumerate().for_each(|(at, value)| *value = element(at));
        Ok(vector)
    }

    fn values(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.map[self.start..][..4 * self.len])
    }
}

pub fn run() -> Result<()> {
    for len in [1_000, 1_000_000, 10_000_000] {
        let vectors = (0..SENDERS).map(|sender| Vector::new(len, |at| (at % 100 + sender) as f32));
        let mut vectors = vectors.collect::<Result<Vec<_>>>()?;
        let gradients = Vec::from_iter(vectors.iter_mut().map(|vector| &*vector.values()));
        for (variant, at_once) in [("guarded", false), ("at-once", true)] {
            let mut sum = Vector::new(len, |_| 0.0)?;
            let mut accumulator = Accumulator::new(Dense::new(Shape::new([len]), sum.values()));
            let value = rate(1 + 100_000 / len, || round(&mut accumulator, &gradients, at_once))?;
            drop(accumulator);
            let is_mean = |(at, &mean): (usize, &f32)| mean == (at % 100) as f32 + 3.5;
            ensure!(sum.values().iter().enumerate().all(is_mean), "wrong mean");
            let about = json!({ "n": len, "variant": variant });
            emit("tallygrad", "aggregate", "rounds_per_s", value, about);
        }
    }
    Ok(())
}

fn round(
    accumulator: &mut Accumulator<Dense<&mut [f32]>>,
    gradients: &[&[f32]],
    at_once: bool,
) -> Result<()> {
    let ticket =
        accumulator.take(Take::in_place(SENDERS as u32)).map_err(|refused| refused.error)?;
    let (gradients, now) = (black_box(gradients), Contribution::at(accumulator.step()));
    if at_once {
        let batch: [_; SENDERS] = std::array::from_fn(|at| (Gradient::from(gradients[at]), now));
        accumulator.apply_all(&batch, drop);
    } else {
        for &gradient in gradients {
            accumulator.apply(gradient, now)?;
        }
    }
    let Poll::Ready(Ok(round)) = accumulator.poll_take(ticket) else {
        bail!("a gradient was not accepted");
    };
    black_box(round.values());
    accumulator.give_back(round);
    Ok(())
}
