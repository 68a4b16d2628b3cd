//! The accumulator's rules, on dense sums.

use std::future::pending;

use futures_executor::block_on;
use futures_util::FutureExt;
use tallygrad::{
    Code, Fixed, Shape,
    accumulator::{
        Accumulator, Applied, Contribution, Dense, Gradient, Reduction, State, Take, Values,
    },
    bf16, blocking, f16,
    sync::{NoopRawMutex, Shared},
};

use crate::common::*;

type Sum = Dense<[f32; 4]>;

fn sum() -> Sum {
    Dense::new(Shape::new([Shape::ANY]), [0.0; 4])
}

fn holding(values: &[f32]) -> Accumulator<Sum> {
    let mut accumulator = Accumulator::new(sum());
    for &value in values {
        accumulator.apply(&[value], FIRST).unwrap();
    }
    accumulator
}

#[test]
fn it_starts_empty_at_step_0_and_a_take_consumes_everything() {
    assert_eq!((holding(&[]).step(), holding(&[]).count()), (0, 0));
    let mut mean = holding(&[10.0, 20.0]);
    let round = take(&mut mean).unwrap();
    assert_eq!((round.values(), round.count(), round.step()), (&[15.0][..], 2, 0));
    assert_eq!((mean.step(), mean.count()), (1, 0));
    let mut total = holding(&[10.0, 20.0]).reduction(Reduction::Sum);
    assert_eq!(take(&mut total).unwrap().values(), [30.0]);
}

#[test]
fn a_sum_that_has_been_used_starts_a_new_accumulator_empty() {
    let mut second = Accumulator::new(take(&mut holding(&[10.0])).unwrap().into_sum());
    second.apply(&[1.0], FIRST).unwrap();
    assert_eq!(take(&mut second).unwrap().values(), [1.0]);
}

#[test]
fn a_stale_gradient_is_not_looked_at_and_a_future_one_needs_the_guards_off() {
    let mut accumulator = holding(&[]);
    accumulator.set_step(5);
    let stale = accumulator.apply(&[f32::NAN; 9], Contribution::at(4).weight(-1.0));
    assert_eq!(stale.unwrap(), Applied::Stale { current: 5 });
    assert_eq!(code(accumulator.apply(&[1.0], Contribution::at(6))), Code::InvalidArgument);
    let mut accumulator = accumulator.guards(false);
    accumulator.apply(&[f32::INFINITY], Contribution::at(6)).unwrap();
    let weightless = accumulator.apply(&[1.0], Contribution::at(5).weight(0.0));
    assert_eq!(code(weightless), Code::InvalidArgument);
    assert_eq!(take(&mut accumulator).unwrap().values(), [f32::INFINITY]);
}

#[test]
fn the_first_gradient_fixes_the_shape_until_the_round_is_taken() {
    let mut accumulator = holding(&[]);
    let matrix = Gradient::shaped([1, 1], &[1.0]);
    assert_eq!(text(accumulator.apply(matrix, FIRST)), "expected the shape [?], found [1, 1]");
    assert_eq!(code(accumulator.apply(&[1.0; 5], FIRST)), Code::ResourceExhausted);
    accumulator.apply(&[1.0, 2.0], FIRST).unwrap();
    assert_eq!(text(accumulator.apply(&[1.0], FIRST)), "expected the shape [2], found [1]");
    let round = take(&mut accumulator).unwrap();
    assert_eq!(round.values(), [1.0, 2.0]);
    accumulator.give_back(round);
    accumulator.apply(&[3.0], Contribution::at(1)).unwrap();
    assert_eq!(take(&mut accumulator).unwrap().shape(), Some([1].into()));
}

#[test]
fn a_take_of_none_or_one_cancelled_beforehand_consumes_nothing() {
    let mut accumulator = holding(&[1.0]);
    assert_eq!(code(accumulator.take(Take::in_place(0).cancelled(true))), Code::InvalidArgument);
    assert_eq!(code(accumulator.take(Take::in_place(1).cancelled(true))), Code::Cancelled);
    assert_eq!(accumulator.count(), 1);

    let (threads, cancel) = (blocking::Accumulator::dense([1]), blocking::Cancel::new());
    threads.apply(&[1.0_f32], FIRST, NOW).unwrap();
    cancel.cancel();
    assert_eq!(code(threads.take_or_cancel(0, &cancel, LONG)), Code::InvalidArgument);
    assert_eq!(code(threads.take_or_cancel(1, &cancel, LONG)), Code::Cancelled);
    assert_eq!(threads.take(1, NOW).unwrap().values(), [1.0]);
}

#[test]
fn an_unmet_head_blocks_smaller_takes_and_a_late_cancel_hands_over_the_round() {
    let mut accumulator = holding(&[]);
    let [head, next] = [2, 1].map(|count| accumulator.take(Take::swapping(count, sum())).unwrap());
    accumulator.apply(&[1.0], FIRST).unwrap();
    assert!(accumulator.poll_take(next).is_pending() && accumulator.poll_settled().is_none());
    accumulator.apply(&[3.0], FIRST).unwrap();
    assert_eq!(accumulator.poll_settled(), Some(head));
    [head, next].into_iter().for_each(|ticket| accumulator.cancel(ticket));
    assert_eq!(ready(accumulator.poll_take(head)).unwrap().values(), [2.0]);
    let cancelled = ready(accumulator.poll_take(next)).unwrap_err();
    assert!(cancelled.error.code() == Code::Cancelled && cancelled.value.is_some());
    assert_eq!(code(ready(accumulator.poll_take(next))), Code::InvalidArgument);
}

#[test]
fn setting_the_step_leaves_the_sum_and_the_takes() {
    let mut accumulator = holding(&[1.0]);
    let ticket = accumulator.take(Take::in_place(2)).unwrap();
    accumulator.set_step(-7);
    accumulator.apply(&[3.0], Contribution::at(-7)).unwrap();
    let round = ready(accumulator.poll_take(ticket)).unwrap();
    assert_eq!((round.values(), round.step(), accumulator.step()), (&[2.0][..], -7, -6));
}

#[test]
fn deadlines_come_in_order_of_time() {
    let mut accumulator = holding(&[1.0]).expecting(20);
    let head = accumulator.take(Take::in_place(3).until(at(9))).unwrap();
    let next = accumulator.take(Take::in_place(1).until(at(20))).unwrap();
    accumulator.handle_timeout(at(8));
    assert_eq!((accumulator.poll_at(), accumulator.takes_waiting()), (Some(at(9)), 2));
    accumulator.handle_timeout(at(9));
    assert!(text(ready(accumulator.poll_take(head))).ends_with("10, 11 and 8 more"));
    assert_eq!(ready(accumulator.poll_take(next)).unwrap().values(), [1.0]);
    assert_eq!(accumulator.poll_at(), None);
}

#[test]
fn a_borrowed_sum_is_busy_until_it_is_given_back() {
    let shared = Shared::<NoopRawMutex, _>::new(holding(&[1.0]));
    let round = block_on(shared.take_in_place(1, pending())).unwrap();
    assert_eq!(shared.lock(|accumulator| accumulator.state()), State::Lent);
    assert_eq!(code(shared.try_apply(&[2.0], Contribution::at(1))), Code::Busy);
    let mut apply = Box::pin(shared.apply(&[2.0], Contribution::at(1), pending()));
    assert!(apply.as_mut().now_or_never().is_none());
    drop(round);
    assert_eq!(block_on(apply).unwrap(), Applied::Accepted);
    assert_eq!(shared.lock(|accumulator| accumulator.counters().refused), 0);
}

#[test]
fn an_abandoned_round_goes_only_to_a_take_whose_spare_can_reopen_the_sum() {
    let other = || Dense::new(Shape::new([3]), [0.0; 4]);
    let mut accumulator = holding(&[5.0]);
    assert_eq!(code(accumulator.take(Take::swapping(1, other()))), Code::InvalidArgument);
    let served = accumulator.take(Take::in_place(1)).unwrap();
    let unsuited = accumulator.take(Take::swapping(1, other())).unwrap();
    accumulator.abandon(served);
    assert_eq!(code(ready(accumulator.poll_take(unsuited))), Code::InvalidArgument);
    assert_eq!(code(accumulator.take(Take::swapping(1, other()))), Code::InvalidArgument);
    let suited = accumulator.take(Take::swapping(1, sum())).unwrap();
    assert_eq!(ready(accumulator.poll_take(suited)).unwrap().values(), [5.0]);
    assert_eq!(accumulator.state(), State::Open);
}

#[test]
fn an_f32_sum_takes_narrower_gradients_and_an_f16_one_reports_too_much_weight() {
    let wide = blocking::Accumulator::dense([100]);
    wide.apply(Values::f16(&[f16::MAX; 100]), FIRST, NOW).unwrap();
    wide.apply(Values::bf16(&[bf16::from_f32(32.0); 100]), FIRST, NOW).unwrap();
    assert_eq!(code(wide.apply(Values::f16(&[f16::NAN; 100]), FIRST, NOW)), Code::NotFinite);
    assert_eq!(wide.take(2, NOW).unwrap().values(), [32768.0; 100]);

    let narrow = blocking::Accumulator::dense([1]);
    assert_eq!(code(narrow.apply(&[f16::ONE], FIRST.weight(1e5), NOW)), Code::InvalidArgument);
    for _ in 0..2 {
        narrow.apply(&[f16::ZERO], FIRST.weight(6e4), NOW).unwrap();
    }
    assert_eq!(code(narrow.take(2, NOW)), Code::NotFinite);
}

#[test]
fn applying_many_at_once_gives_the_outcomes_and_bits_of_one_at_a_time() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let len = [1, 33, 700][seed as usize % 3];
        let mut gradients: Vec<Vec<f32>> =
            (0..20).map(|_| (0..len).map(|_| random.f32() - 0.5).collect()).collect();
        gradients[random.usize(..20)][len / 2] = f32::NAN;
        gradients[random.usize(..20)].push(1.0);
        let mut contribution =
            || Contribution::at(random.i64(0..8) / 6).weight(random.f64()).sender(random.u32(..24));
        let batch: Vec<_> = gradients.iter().map(|g| (Gradient::from(g), contribution())).collect();
        let [fused, single] = [true, false].map(|fuse| {
            let accumulator = blocking::Accumulator::dense([len]);
            let spare = Dense::new(Shape::new([len]), Vec::new());
            let shared = accumulator.shared();
            let ticket = shared.lock(|machine| machine.take(Take::swapping(6, spare)).unwrap());
            let outcomes = match fuse {
                true => accumulator.apply_all(&batch, NOW),
                false => batch.iter().map(|&(g, c)| accumulator.apply(g, c, NOW)).collect(),
            };
            let first = shared.lock(|machine| machine.poll_take(ticket));
            let rest = accumulator.take(1, NOW).map(|round| bits(round.values())).ok();
            let first = first.map(|round| bits(round.unwrap().values()));
            (format!("{outcomes:?}"), first, rest, accumulator.counters())
        });
        assert_eq!(fused, single, "seed {seed}");
    }
}

#[test]
fn extreme_steps_counts_senders_and_sizes_are_answered() {
    let mut accumulator = holding(&[]).expecting(u32::MAX);
    accumulator.set_step(i64::MAX);
    let (last, stale) = (Contribution::at(i64::MAX), Applied::Stale { current: i64::MAX });
    assert_eq!(accumulator.apply(&[1.0], Contribution::at(i64::MIN)).unwrap(), stale);
    assert_eq!(code(accumulator.apply(&[1.0], last.sender(u32::MAX))), Code::ResourceExhausted);
    for shape in [[usize::MAX, 1], [1 << 30, 1 << 30], [usize::MAX - 1, 0]] {
        let gradient = Gradient::shaped(shape, &[0.0; 0]);
        let mut any = Accumulator::new(Dense::any_shape(Vec::<f32>::new()));
        assert_eq!(code(any.apply(gradient, FIRST)), Code::InvalidArgument);
    }
    accumulator.apply(&[0.0; 0], last).unwrap();
    assert_eq!(take(&mut accumulator).unwrap().values(), [0.0; 0]);
    assert_eq!((accumulator.step(), accumulator.missing().count()), (i64::MAX, 128));
    let endless = accumulator.take(Take::in_place(u32::MAX).until(at(u64::MAX))).unwrap();
    accumulator.handle_timeout(at(u64::MAX));
    assert_eq!(code(ready(accumulator.poll_take(endless))), Code::DeadlineExceeded);

    let none = Accumulator::<_, Fixed<0>>::fixed(Dense::any_shape([0.0_f32; 0]));
    let none = Shared::<NoopRawMutex, _>::new(none);
    assert_eq!(code(none.try_apply(&[1.0], FIRST)), Code::ResourceExhausted);
    let take = block_on(none.take_in_place(1, pending())).map(drop);
    assert_eq!(code(take), Code::ResourceExhausted);
}

#[test]
fn a_mean_is_divided_once_whether_or_not_a_take_was_waiting_for_its_last_gradient() {
    for (weights, at_once) in [[1.0, 3.0], [1.0, 2.0], [0.25, 0.125]]
        .into_iter()
        .flat_map(|weights| [(weights, false), (weights, true)])
    {
        let batch = [(&[0.7_f32], weights[0]), (&[1.9], weights[1])]
            .map(|(values, weight)| (Gradient::from(values), FIRST.weight(weight)));
        let [a, b] = weights.map(|weight| weight as f32);
        let add = |accumulator: &mut Accumulator<Sum>| {
            let accepted =
                |outcome: tallygrad::Result<_>| assert_eq!(outcome.unwrap(), Applied::Accepted);
            batch
                .chunks(1 + usize::from(at_once))
                .for_each(|some| accumulator.apply_all(some, accepted));
        };
        let mut accumulator = Accumulator::new(sum());
        let ticket = accumulator.take(Take::in_place(2)).unwrap();
        add(&mut accumulator);
        let round = ready(accumulator.poll_take(ticket)).unwrap();
        assert_eq!(round.values(), [(a * 0.7 + b * 1.9) / (a + b)]);

        let mut accumulator = Accumulator::new(round.into_sum());
        add(&mut accumulator);
        assert_eq!(take(&mut accumulator).unwrap().values(), [(a * 0.7 + b * 1.9) / (a + b)]);
    }
}

#[test]
fn a_round_that_was_expected_to_close_and_did_not_is_still_undivided() {
    // The last gradient is refused.
    let mut accumulator = Accumulator::new(sum());
    let ticket = accumulator.take(Take::in_place(2)).unwrap();
    let batch = [&[2.0], &[f32::NAN]].map(|values| (Gradient::from(values), FIRST));
    accumulator.apply_all(&batch, drop);
    accumulator.apply(&[6.0], FIRST).unwrap();
    let round = ready(accumulator.poll_take(ticket)).unwrap();
    assert_eq!(round.values(), [4.0]);

    // The take is refused, for a spare that could not be checked while the sum was lent.
    let spare = Dense::new(Shape::new([3]), [0.0; 4]);
    let ticket = accumulator.take(Take::swapping(2, spare)).unwrap();
    accumulator.give_back(round);
    for value in [1.0, 2.0, 6.0] {
        accumulator.apply(&[value], Contribution::at(1)).unwrap();
    }
    assert_eq!(code(ready(accumulator.poll_take(ticket))), Code::InvalidArgument);
    assert_eq!(take(&mut accumulator).unwrap().values(), [3.0]);
}
