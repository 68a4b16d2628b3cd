//! The model keeps every contribution, and sums them when a take is served.

use std::{collections::VecDeque, task::Poll};

use tallygrad::{
    Code, Shape,
    accumulator::{Accumulator, Applied, Contribution, Dense, Take, Ticket},
};

use super::for_each_seed;
use crate::common::at;

/// The step, the count and the mean's bits.
type Outcome = Result<(i64, u32, u32), Code>;

#[derive(Default)]
struct Model {
    step: i64,
    round: Vec<(f32, f64, Option<u32>)>,
    takes: VecDeque<(Ticket, usize, u64)>,
    settled: Vec<(Ticket, Outcome)>,
}

impl Model {
    fn apply(&mut self, step: i64, term: (f32, f64, Option<u32>)) -> Result<Applied, Code> {
        let (value, weight, sender) = term;
        if step < self.step {
            Ok(Applied::Stale { current: self.step })
        } else if step > self.step || weight <= 0.0 {
            Err(Code::InvalidArgument)
        } else if sender.is_some() && self.round.iter().any(|term| term.2 == sender) {
            Ok(Applied::Duplicate)
        } else if value.is_nan() {
            Err(Code::NotFinite)
        } else {
            self.round.push(term);
            Ok(Applied::Accepted)
        }
    }

    fn end(&mut self, code: Code, ends: impl Fn(Ticket, u64) -> bool) {
        let ended = self.takes.iter().filter(|take| ends(take.0, take.2));
        self.settled.extend(ended.map(|take| (take.0, Err(code))));
        self.takes.retain(|take| !ends(take.0, take.2));
    }

    fn serve(&mut self) {
        let Some((ticket, ..)) = self.takes.pop_front_if(|take| take.1 <= self.round.len()) else {
            return;
        };
        let round = std::mem::take(&mut self.round);
        let sum = round.iter().map(|term| term.1 as f32 * term.0).reduce(|a, b| a + b).unwrap();
        let mean = sum / round.iter().map(|term| term.1).sum::<f64>() as f32;
        let result = (self.step, round.len() as u32, mean.to_bits());
        self.settled.push((ticket, sum.is_finite().then_some(result).ok_or(Code::NotFinite)));
        self.step += i64::from(sum.is_finite());
    }
}

#[test]
fn the_accumulator_agrees_with_its_model() {
    for_each_seed(200, |random| {
        let sum = || Dense::new(Shape::new([1]), [0.0_f32]);
        let (mut real, mut model) = (Accumulator::new(sum()), Model::default());
        for now in 0..300 {
            match random.u8(..12) {
                0 | 1 => {
                    let (count, deadline) = (random.usize(1..5), now + random.u64(..30));
                    let ticket = real.take(Take::swapping(count as u32, sum()).until(at(deadline)));
                    assert_eq!(ticket.is_ok(), model.takes.len() < 4);
                    model.takes.extend(ticket.map(|ticket| (ticket, count, deadline)));
                }
                2 => {
                    if let Some(&(ticket, ..)) = model.takes.get(random.usize(..4)) {
                        real.cancel(ticket);
                        model.end(Code::Cancelled, |other, _| other == ticket);
                    }
                }
                3 => {
                    real.handle_timeout(at(now));
                    model.end(Code::DeadlineExceeded, |_, deadline| deadline <= now);
                }
                4 => {
                    model.step += random.i64(-1..=1);
                    real.set_step(model.step);
                }
                _ => {
                    let step = model.step + random.i64(-5..=5) / 5;
                    let special = [f32::NAN, f32::MAX, -0.0].get(random.usize(..25)).copied();
                    let value = special.unwrap_or(random.f32() - 0.5);
                    let (weight, sender) =
                        (random.f64() * 3.0 - 0.2, random.u32(..8).checked_sub(3));
                    let anonymous = Contribution::at(step).weight(weight);
                    let applied =
                        real.apply(&[value], sender.map_or(anonymous, |s| anonymous.sender(s)));
                    let expected = model.apply(step, (value, weight, sender));
                    assert_eq!(applied.map_err(|error| error.code()), expected);
                }
            }
            model.serve();
            for (ticket, expected) in model.settled.drain(..) {
                assert_eq!(real.poll_settled(), Some(ticket));
                let taken = real.poll_take(ticket).map_err(|refused| refused.error.code());
                let found = taken.map_ok(|r| (r.step(), r.count(), r.values()[0].to_bits()));
                assert_eq!(found, Poll::Ready(expected));
            }
            assert_eq!(real.poll_settled(), None);
            assert_eq!((real.step(), real.count() as usize), (model.step, model.round.len()));
            assert_eq!(real.poll_at(), model.takes.iter().map(|take| at(take.2)).min());
        }
    });
}
