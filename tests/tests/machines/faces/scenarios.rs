//! The scenarios, which know nothing of how they wait.

use tallygrad::{
    Code,
    accumulator::{Applied, Contribution},
    handle::Declaration,
    outfeed::{Sent, WhenFull},
};

use super::{Cluster, Feed, Names, Op, Order, RECORD, Rounds};
use crate::common::{BOOM, FIRST, code, error, text, vector};

pub(super) fn weights_count_and_bad_contributions_leave_the_sum_alone<F: Rounds>() {
    let rounds = F::new();
    let take = rounds.start_take(2);
    rounds.apply(&[2.0], FIRST).unwrap();
    for weight in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert_eq!(code(rounds.apply(&[1.0], FIRST.weight(weight))), Code::InvalidArgument);
    }
    assert_eq!(code(rounds.apply(&[f32::NAN], FIRST)), Code::NotFinite);
    rounds.apply(&[6.0], FIRST.weight(3.0)).unwrap();
    let round = take.finish().unwrap();
    assert_eq!((round.values(), round.count(), round.weight()), (&[5.0][..], 2, 4.0));

    let next = Contribution::at(1);
    rounds.apply(&[1.0, 2.0, 3.0], next).unwrap();
    assert_eq!(code(rounds.apply(&[7.0, 7.0, f32::NAN], next)), Code::NotFinite);
    assert_eq!(rounds.take_now(1).unwrap().values(), [1.0, 2.0, 3.0]);
    let counters = rounds.with(|machine| machine.counters());
    assert_eq!((counters.accepted, counters.refused), (3, 6));
}

pub(super) fn an_overflow_is_reported_and_the_step_stays<F: Rounds>() {
    let rounds = F::new();
    let take = rounds.start_take(2);
    for _ in 0..2 {
        assert_eq!(rounds.apply(&[f32::MAX], FIRST).unwrap(), Applied::Accepted);
    }
    assert_eq!(code(take.finish()), Code::NotFinite);
    rounds.apply(&[1.0], FIRST).unwrap();
    let round = rounds.take_now(1).unwrap();
    assert_eq!((round.values(), round.step()), (&[1.0][..], 0));
}

pub(super) fn a_sender_counts_once_and_a_straggler_learns_the_step<F: Rounds>() {
    let rounds = F::new();
    let take = rounds.start_take(2);
    assert_eq!(rounds.apply(&[1.0], FIRST.sender(0)).unwrap(), Applied::Accepted);
    assert_eq!(rounds.apply(&[9.0], FIRST.sender(0)).unwrap(), Applied::Duplicate);
    assert_eq!(rounds.with(|machine| (machine.takes_waiting(), machine.count())), (1, 1));
    rounds.apply(&[3.0], FIRST.sender(1)).unwrap();
    assert_eq!(take.finish().unwrap().values(), [2.0]);
    assert_eq!(rounds.apply(&[1.0], FIRST.sender(2)).unwrap(), Applied::Stale { current: 1 });
    let counters = rounds.with(|machine| machine.counters());
    assert_eq!((counters.accepted, counters.duplicate, counters.stale), (2, 1, 1));
}

pub(super) fn a_timeout_names_the_missing_and_keeps_the_gradients<F: Rounds>() {
    let rounds = F::new();
    rounds.apply(&[4.0], FIRST.sender(1)).unwrap();
    let late = error(rounds.take_now(3));
    let shortfall = late.shortfall().unwrap();
    assert_eq!(late.code(), Code::DeadlineExceeded);
    assert_eq!((shortfall.had, shortfall.needed, shortfall.missing()), (1, 3, &[0, 2][..]));
    rounds.apply(&[8.0], FIRST.sender(2)).unwrap();
    assert_eq!(rounds.take_now(2).unwrap().values(), [6.0]);
}

pub(super) fn cancelling_the_head_serves_the_next_take<F: Rounds>() {
    let rounds = F::new();
    let (head, next) = (rounds.start_take(3), rounds.start_take(1));
    rounds.apply(&[4.0], FIRST).unwrap();
    assert_eq!(rounds.with(|machine| machine.takes_waiting()), 2);
    assert_eq!(code(head.cancel()), Code::Cancelled);
    assert_eq!(next.finish().unwrap().values(), [4.0]);
}

pub(super) fn closing_ends_every_take<F: Rounds>() {
    let rounds = F::new();
    let takes = [rounds.start_take(1), rounds.start_take(2)];
    rounds.with(|machine| machine.close(BOOM));
    assert_eq!(takes.map(|take| text(take.finish())), ["boom", "boom"]);
    assert_eq!([text(rounds.apply(&[1.0], FIRST)), text(rounds.take_now(1))], ["boom", "boom"]);
}

pub(super) fn a_freed_handle_never_names_its_slots_next_tensor<F: Names>() {
    let names = F::new();
    let old = names.with(|table| table.create(Declaration::new())).unwrap();
    names.with(|table| table.release(old)).unwrap();
    let new = names.with(|table| table.create(Declaration::new())).unwrap();
    let watch = names.watch(new);
    assert_eq!(names.with(|table| code(table.set(old, vector(1), 1.0))), Code::InvalidArgument);
    names.with(|table| table.set(new, vector(1), 2.0).unwrap());
    assert_eq!(code(names.watch(old).finish()), Code::InvalidArgument);
    assert_eq!(code(names.with(|table| table.release(old))), Code::InvalidArgument);
    assert_eq!(watch.finish().unwrap(), 2.0);
}

pub(super) fn poison_and_release_end_every_wait<F: Names>() {
    let names = F::new();
    for expected in [Code::Failed, Code::InvalidArgument] {
        let x = names.with(|table| table.create(Declaration::new())).unwrap();
        let watches = [(); 3].map(|()| names.watch(x));
        names.with(|table| match expected {
            Code::Failed => table.poison(x, BOOM),
            _ => table.release(x).unwrap(),
        });
        assert_eq!(watches.map(|watch| code(watch.finish())), [expected; 3]);
        assert_eq!(names.with(|table| table.release(x)).is_ok(), expected == Code::Failed);
        assert_eq!(names.with(|table| table.live()), 0);
    }
}

pub(super) fn a_million_records_stay_within_the_limit<F: Feed>() {
    let feed = F::new();
    let too_large = feed.with(|outfeed| outfeed.register(2, &[vector(75)], WhenFull::Drop));
    assert_eq!(code(too_large), Code::ResourceExhausted);
    feed.with(|outfeed| outfeed.register(RECORD, &[vector(1)], WhenFull::Drop)).unwrap();
    for index in 0..1_000_000 {
        let expected = if index < 256 / 12 { Sent::Queued } else { Sent::Dropped };
        assert_eq!(feed.send_now(index as f32).unwrap(), expected);
        assert!(feed.with(|outfeed| outfeed.queued_bytes()) <= 256);
    }
    assert!(std::iter::from_fn(|| feed.receive_now()).eq((0..21).map(|index| index as f32)));
    let counters = feed.with(|outfeed| outfeed.counters(RECORD)).unwrap();
    assert_eq!((counters.delivered, counters.delivered + counters.dropped), (21, 1_000_000));
}

pub(super) fn a_stalled_record_goes_in_once_there_is_room<F: Feed>() {
    let feed = F::new();
    feed.with(|outfeed| outfeed.register(RECORD, &[vector(1)], WhenFull::Stall)).unwrap();
    let send = |index: u8| feed.send_now(index.into()).unwrap();
    assert_eq!((0..30).find(|&index| send(index) != Sent::Queued), Some(21));
    assert_eq!((send(21), feed.receive_now(), send(21)), (Sent::Stalled, Some(0.0), Sent::Queued));
    assert!(std::iter::from_fn(|| feed.receive_now()).eq((1..22_u8).map(f32::from)));
}

const INCREMENT: Op = Op { records: 0, compute: |_, total| Ok(vec![total + 1.0]) };

fn order(op: Op) -> Order {
    Order { op, donated: &[], patient: true }
}

pub(super) fn a_failed_replica_poisons_only_what_depends_on_it<F: Cluster>() {
    let fails = Op {
        records: 0,
        compute: |context, total| if context.replica == 2 { Err(BOOM) } else { Ok(vec![total]) },
    };
    let misshapes = Op {
        records: 0,
        compute: |context, total| Ok(vec![total; if context.replica == 2 { 3 } else { 1 }]),
    };
    let cluster = F::new(32);
    let each = |op, inputs: [&F::Tensor; 4]| {
        let lists = inputs.map(|input| [input]);
        cluster.launch(order(op), &lists.each_ref().map(|list| &list[..])).unwrap()
    };
    for (op, cause) in [(fails, "boom"), (misshapes, "output 0: expected the shape [1], found [3]")]
    {
        let ((supply, x), other) = (cluster.gate(), cluster.put(10.0));
        let first = each(op, [&x; 4]);
        let second = each(INCREMENT, [0, 1, 2, 3].map(|replica| &first[replica]));
        let third = each(INCREMENT, [0, 1, 2, 3].map(|replica| &second[replica]));
        let unrelated = each(INCREMENT, [&other; 4]);
        let watches = [&first[2], &second[2], &third[2], &third[2]].map(|y| cluster.watch(y));
        supply(1.0);
        for watch in watches {
            assert_eq!(text(watch.finish()), format!("replica 2 on device 2: {cause}"));
        }
        assert_eq!([0, 1, 3].map(|replica| cluster.value(&third[replica]).unwrap()), [3.0; 3]);
        assert!(unrelated.iter().all(|y| cluster.value(y).unwrap() == 11.0));
        assert!(each(INCREMENT, [&x; 4]).iter().all(|y| cluster.value(y).unwrap() == 2.0));
    }
}

pub(super) fn donating_an_argument_that_appears_twice_is_refused<F: Cluster>() {
    let cluster = F::new(32);
    let (x, y) = (cluster.put(3.0), cluster.put(4.0));
    let donating = Order { donated: &[0], ..order(INCREMENT) };
    assert_eq!(
        text(cluster.launch(donating, &[&[&x, &x]]).map(drop)),
        "replica 0 on device 0: argument 0: a donated tensor appears twice in the launch"
    );
    assert_eq!(cluster.value(&x).unwrap(), 3.0);
    let twice = cluster.launch(order(INCREMENT), &[&[&x, &x]]).unwrap();
    let donated = cluster.launch(donating, &[&[&x, &y]]).unwrap();
    assert_eq!(code(cluster.value(&x)), Code::InvalidArgument);
    assert_eq!([&twice[0], &donated[0], &y].map(|z| cluster.value(z).unwrap()), [7.0, 8.0, 4.0]);
}

pub(super) fn a_full_outfeed_at_the_in_flight_limit_does_not_deadlock<F: Cluster>() {
    let cluster = F::new(1);
    let (x, chatty) = (cluster.put(0.0), order(Op { records: 10, ..INCREMENT }));
    let first = cluster.launch(chatty, &[&[&x]]).unwrap();
    let hasty = cluster.launch(Order { patient: false, ..chatty }, &[&[&x]]).map(drop);
    assert!(matches!(code(hasty), Code::Busy | Code::DeadlineExceeded));
    let records = cluster.collect(20);
    let second = cluster.launch(chatty, &[&[&first[0]]]).unwrap();
    assert_eq!(cluster.value(&second[0]).unwrap(), 2.0);
    assert!(records.finish().unwrap().into_iter().eq((0..20_u8).map(|at| f32::from(at % 10))));
}
