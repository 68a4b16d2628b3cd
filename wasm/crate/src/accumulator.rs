//! The accumulator. It is always a named one: a lone tensor has the empty name.

use alloc::{boxed::Box, vec::Vec};
use core::task::Poll;

use tallygrad_core::{
    Heap, Instant,
    accumulator::{self, Applied, Contribution, Named, Reduction, Take, Ticket},
};

use crate::{
    call::{
        Argument, Call, Deadline, JsValue, Later, List, Made, Mut, Ref, Result, Sent, Text,
        exports, list, thrown, tuple,
    },
    host,
    sum::{AnySum, Gradient},
};

pub type Sums = Named<Vec<(Box<str>, AnySum)>>;
type Declared = (Box<str>, AnySum);
type Part<'a> = (Text<'a>, &'a Gradient<'a>);

pub struct Accumulator {
    machine: accumulator::Accumulator<Sums, Heap>,
    /// The last round's sum, whose memory the next take reuses.
    spare: Option<Sums>,
}

impl Argument<'_> for Declared {
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        host::spread();
        Ok((Text::pull(call)?.into(), AnySum::pull(call)?))
    }
}

impl<'a> Argument<'a> for Part<'a> {
    const FAILS: bool = true;

    #[inline(always)]
    fn pull(call: &'a Call) -> Result<Self> {
        host::spread();
        Ok((Text::pull(call)?, call.keep(Gradient::pull(call)?)))
    }
}

#[inline(never)]
fn sums(declared: Later<Declared>) -> Result<Sums> {
    let mut sums = Vec::new();
    for sum in declared {
        sums.push(sum?);
    }
    Ok(Named::new(sums))
}

exports!(
    fn accumulator_new(
        mean: bool,
        guards: bool,
        takes: usize,
        senders: usize,
        expecting: u32,
        declared: Later<Declared>,
    ) -> Result<Made<Accumulator>> {
        let machine = accumulator::Accumulator::with_capacity(sums(declared)?, takes, senders)
            .reduction(if mean { Reduction::Mean } else { Reduction::Sum })
            .guards(guards)
            .expecting(expecting);
        Ok(Made(Accumulator { machine, spare: None }))
    }

    /// Gives 0 for accepted, 1 for stale, 2 for duplicate.
    fn accumulator_apply(
        it: Mut<Accumulator>,
        step: i64,
        weight: f64,
        sender: Option<u32>,
        parts: List<Part>,
    ) -> Result<u32> {
        let contribution = Contribution::at(step).weight(weight);
        let contribution = sender.map_or(contribution, |sender| contribution.sender(sender));
        Ok(match it.machine.apply(parts, contribution)? {
            Applied::Accepted => 0,
            Applied::Stale { .. } => 1,
            Applied::Duplicate => 2,
        })
    }

    fn accumulator_take(
        it: Mut<Accumulator>,
        count: u32,
        deadline: Deadline,
        declared: Later<Declared>,
    ) -> Result<u64> {
        let take = Take::swapping(count, it.spare.take().map_or_else(|| sums(declared), Ok)?);
        Ok(it.machine.take(deadline.0.into_iter().fold(take, Take::until))?.to_bits())
    }

    fn accumulator_abandon(it: Mut<Accumulator>, ticket: u64) {
        it.machine.abandon(Ticket::from_bits(ticket));
    }

    fn accumulator_poll_settled(it: Mut<Accumulator>) -> Option<u64> {
        it.machine.poll_settled().map(Ticket::to_bits)
    }

    /// `[step, count, weight, [name, sum][]]`, once the take has been served.
    fn accumulator_poll_take(it: Mut<Accumulator>, ticket: u64) -> Result<Sent> {
        if let Poll::Ready(taken) = it.machine.poll_take(Ticket::from_bits(ticket)) {
            let round = taken?;
            let sums = round.iter().map(|(name, sum)| tuple![name, sum]);
            tuple![round.step() as f64, round.count(), round.weight(), list(sums)];
            it.spare = Some(round.into_sum());
        }
        Ok(Sent)
    }

    fn accumulator_poll_at(it: Ref<Accumulator>) -> Option<Instant> {
        it.machine.poll_at()
    }

    fn accumulator_handle_timeout(it: Mut<Accumulator>, now: Instant) {
        it.machine.handle_timeout(now);
    }

    fn accumulator_close(it: Mut<Accumulator>, reason: JsValue) {
        it.machine.close(thrown(reason));
    }

    fn accumulator_set_step(it: Mut<Accumulator>, step: i64) {
        it.machine.set_step(step);
    }

    /// The step, the count, and then the counters.
    fn accumulator_counts(it: Ref<Accumulator>) -> Sent {
        let (machine, all) = (&it.machine, it.machine.counters());
        let (step, count) = (machine.step() as f64, machine.count());
        tuple![
            step,
            count,
            all.accepted as f64,
            all.stale as f64,
            all.duplicate as f64,
            all.refused as f64
        ]
    }

    fn accumulator_missing(it: Ref<Accumulator>) -> Sent {
        list(it.machine.missing())
    }
);
