//! The launcher's rules.

use std::{collections::HashSet, future::pending};

use futures_executor::block_on;
use tallygrad::{
    Code, Fixed, Result, Shape, TensorType,
    handle::{Declaration, Handle},
    launch::{self, Assignment, Capacity, Context, Launch, Signature},
    sync::{NoopRawMutex, Shared},
};

use crate::common::*;

type Launcher = launch::Launcher<f32, (), Fixed<256>>;

const ONE: [TensorType; 1] = [TensorType { dtype: tallygrad::DType::F32, shape: Shape::new([1]) }];

fn unary(assignment: Assignment<'_>) -> Launch<'_, ()> {
    Launch::new((), Signature { arguments: &ONE, outputs: &ONE }, assignment)
}

fn on(device: &[u32]) -> Launch<'_, ()> {
    unary(Assignment::new(device.len() as u32, 1).on(device))
}

fn declare(launcher: &mut Launcher, declared: Declaration) -> Handle {
    launcher.handles_mut().create(declared).unwrap()
}

fn put(launcher: &mut Launcher, value: f32) -> Handle {
    let x = declare(launcher, Declaration::new());
    launcher.handles_mut().set(x, ONE[0], value).unwrap();
    x
}

fn start(launcher: &mut Launcher, launch: &Launch<()>, each: &[Handle]) -> Result<Vec<Handle>> {
    let mut outputs = vec![Handle::NONE; each.len()];
    launcher.launch(launch, each.chunks(1), &mut outputs).map(|_| outputs)
}

/// Runs a device's next part, which adds one.
fn run(launcher: &mut Launcher, device: u32) -> Option<Context> {
    let (context, ()) = launcher.poll_task(device)?;
    let x = *launcher.arguments(&context).next()?.unwrap().1;
    launcher.complete(&context, Ok([(ONE[0], x + 1.0)]));
    Some(context)
}

#[test]
fn parts_go_by_replica_then_partition_and_only_local_ones_run() {
    let devices = |assignment: Assignment| -> Vec<_> {
        assignment.placements().unwrap().map(|part| part.device).collect()
    };
    assert_eq!(devices(Assignment::new(3, 2)), [0, 3, 1, 4, 2, 5]);
    assert_eq!(devices(Assignment::new(3, 2).over(2)), [0, 1, 1, 0, 0, 1]);

    let mut launcher = Launcher::fixed(2..4);
    let [x, y] = [1.0, 10.0].map(|value| put(&mut launcher, value));
    let outputs = start(&mut launcher, &unary(Assignment::new(3, 2)), &[x, y]).unwrap();
    let parts =
        [0, 3, 2].map(|device| run(&mut launcher, device).map(|c| (c.replica, c.partition)));
    assert_eq!(parts, [None, Some((0, 1)), Some((2, 0))]);
    assert!(outputs.iter().map(|&y| *launcher.handles().value(y).unwrap()).eq([2.0, 11.0]));
    assert_eq!(text(start(&mut launcher, &on(&[0]), &[])), "the assignment has no local device");
}

#[test]
fn one_bad_argument_is_named_and_no_replica_runs_or_donates() {
    let mut launcher = Launcher::fixed(0..4);
    let [good, deleted, released, shared] = [1.0; 4].map(|value| put(&mut launcher, value));
    launcher.handles_mut().delete(deleted);
    launcher.handles_mut().release(released).unwrap();
    launcher.handles_mut().retain(shared).unwrap();
    let mut typed = |ty| declare(&mut launcher, Declaration::new().of(ty));
    let cases = [
        (typed(TensorType::f32([1, 1])), "expected the shape [1], found [1, 1]"),
        (typed(TensorType::i32([1])), "the tensor holds i32, not f32"),
        (declare(&mut launcher, Declaration::new().on(0)), "the tensor is on device 0"),
        (deleted, "the tensor has been deleted"),
        (released, "the handle has been released"),
        (shared, "a tensor with 2 owners cannot be donated"),
    ];
    let (launch, live) = (on(&[0, 3]).donating(&[0]), launcher.handles().live());
    for (bad, reason) in cases {
        let refused = error(start(&mut launcher, &launch, &[good, bad]));
        assert_eq!(refused.to_string(), format!("replica 1 on device 3: argument 0: {reason}"));
        assert_eq!(refused.code(), Code::InvalidArgument);
    }
    assert!(text(start(&mut launcher, &launch, &[good, good])).contains("appears twice"));
    assert!(text(start(&mut launcher, &launch, &[good])).starts_with("2 local parts need"));
    let short = launcher.launch(&launch, [&[good][..], &[]], &mut [Handle::NONE; 2]);
    assert_eq!(text(short), "replica 1 on device 3: expected 1 arguments, found 0");
    assert!(launcher.poll_task(0).is_none() && launcher.handles().value(good).is_ok());
    assert_eq!(launcher.handles().live(), live);
}

#[test]
fn replicas_share_a_fresh_run_id_and_seeds_do_not_depend_on_devices() {
    let contexts = |devices: u32, seed, step| {
        let mut launcher = Launcher::fixed(0..devices);
        let (x, assignment) = (put(&mut launcher, 0.0), Assignment::new(2, 2).over(devices));
        for _ in 0..2 {
            start(&mut launcher, &unary(assignment).seeded(seed, step), &[x; 4]).unwrap();
        }
        let all = (0..devices * 8).filter_map(|turn| run(&mut launcher, turn % devices));
        let mut all: Vec<_> = all.map(|c| (c.run.0, c.replica, c.partition, c.seed)).collect();
        all.sort();
        all
    };
    assert!(contexts(1, 7, 3).iter().map(|part| part.0).eq([1, 1, 1, 1, 2, 2, 2, 2]));
    assert_eq!(contexts(1, 7, 3), contexts(4, 7, 3));
    let all = [contexts(1, 7, 3), contexts(1, 8, 3), contexts(1, 7, i64::MIN)].concat();
    let seeds: HashSet<_> = all.iter().map(|part| part.3).collect();
    assert!(seeds.len() == 12 && !seeds.contains(&0));
}

#[test]
fn the_device_and_not_the_caller_waits_for_an_argument_and_checks_its_type() {
    let mut launcher = Launcher::fixed(0..2);
    let [x, wrong] = [(); 2].map(|()| declare(&mut launcher, Declaration::new()));
    let outputs = start(&mut launcher, &on(&[0, 1]), &[x, wrong]).unwrap();
    assert!(run(&mut launcher, 0).is_none() && launcher.handles().poll(outputs[0]).is_pending());
    launcher.handles_mut().set(x, ONE[0], 1.0).unwrap();
    launcher.handles_mut().set(wrong, vector(2), 1.0).unwrap();
    assert!(run(&mut launcher, 0).is_some() && run(&mut launcher, 1).is_none());
    assert_eq!(
        text(ready(launcher.handles().poll_all(&outputs))),
        "replica 1 on device 1: argument 0: expected the shape [1], found [2]"
    );
}

#[test]
fn a_device_has_32_launches_in_flight_and_arguments_are_checked_first() {
    let mut launcher = Launcher::fixed(0..2);
    let x = put(&mut launcher, 0.0);
    for _ in 0..32 {
        start(&mut launcher, &on(&[0, 0]), &[x, x]).unwrap();
    }
    assert_eq!(code(start(&mut launcher, &on(&[0]), &[Handle::NONE])), Code::InvalidArgument);
    start(&mut launcher, &on(&[1]), &[x]).unwrap();
    for _ in 0..2 {
        assert_eq!(code(start(&mut launcher, &on(&[0]), &[x])), Code::Busy);
        let (context, ()) = launcher.poll_task(0).unwrap();
        launcher.complete(&context, Err::<[_; 0], _>(BOOM));
    }
    start(&mut launcher, &on(&[0]), &[x]).unwrap();
}

#[test]
fn a_delete_is_immediate_but_queued_uses_keep_the_value() {
    let mut launcher = Launcher::fixed(0..1);
    let x = put(&mut launcher, 1.0);
    let y = start(&mut launcher, &on(&[0]), &[x]).unwrap()[0];
    launcher.handles_mut().delete(x);
    launcher.handles_mut().delete(x);
    assert_eq!(code(launcher.handles().value(x)), Code::InvalidArgument);
    run(&mut launcher, 0).unwrap();
    assert_eq!(launcher.handles().value(y).unwrap(), &2.0);
}

#[test]
fn a_donation_is_immediate_but_its_launch_waits_for_earlier_readers() {
    let mut launcher = Launcher::fixed(0..2);
    let x = put(&mut launcher, 1.0);
    start(&mut launcher, &on(&[0]), &[x]).unwrap();
    start(&mut launcher, &on(&[1]).donating(&[0]), &[x]).unwrap();
    assert!(text(start(&mut launcher, &on(&[0]), &[x])).ends_with("donated to a launch"));
    let (reader, ()) = launcher.poll_task(0).unwrap();
    assert!(launcher.poll_task(1).is_none() && launcher.take_donated(&reader, 0).is_none());
    launcher.complete(&reader, Ok([(ONE[0], 0.0)]));
    let (donee, ()) = launcher.poll_task(1).unwrap();
    assert_eq!([(); 2].map(|()| launcher.take_donated(&donee, 0)), [Some(1.0), None]);
}

#[test]
fn the_first_error_is_by_position_and_a_poisoned_argument_still_launches() {
    let mut launcher = Launcher::fixed(0..2);
    let x = put(&mut launcher, 1.0);
    let outputs = start(&mut launcher, &on(&[0, 1]), &[x, x]).unwrap();
    for (device, returned) in [(1, 2), (0, 0)] {
        assert!(launcher.handles().poll_all(&outputs).is_pending());
        let (context, ()) = launcher.poll_task(device).unwrap();
        launcher.complete(&context, Ok(vec![(ONE[0], 0.0); returned]));
    }
    let first = "replica 0 on device 0: output 0: the executable did not return it";
    assert_eq!(text(ready(launcher.handles().poll_all(&outputs))), first);
    let later = start(&mut launcher, &on(&[1]), &[outputs[1]]).unwrap();
    let second = "replica 1 on device 1: the executable returned more than 1 outputs";
    assert_eq!(text(ready(launcher.handles().poll(later[0]))), second);
    assert!(launcher.has_finished(launcher.last_run()));
}

#[test]
fn a_deadline_poisons_a_stuck_part_which_keeps_its_device_until_it_returns() {
    let mut launcher = Launcher::fixed(0..1);
    let x = put(&mut launcher, 1.0);
    let stuck = start(&mut launcher, &on(&[0]).until(at(5)), &[x]).unwrap()[0];
    let [dependent, unrelated] =
        [stuck, x].map(|x| start(&mut launcher, &on(&[0]), &[x]).unwrap()[0]);
    let (context, ()) = launcher.poll_task(0).unwrap();
    launcher.handle_timeout(at(4));
    assert_eq!(launcher.poll_at(), Some(at(5)));
    launcher.handle_timeout(at(5));
    assert!(launcher.poll_at().is_none() && launcher.poll_task(0).is_none());
    launcher.complete(&context, Ok([(ONE[0], 0.0)]));
    run(&mut launcher, 0).unwrap();
    let [stuck, dependent, unrelated] =
        [stuck, dependent, unrelated].map(|y| launcher.handles().value(y));
    assert_eq!([code(stuck), code(dependent)], [Code::DeadlineExceeded; 2]);
    assert_eq!(unrelated.unwrap(), &2.0);
}

#[test]
fn a_table_that_unfinished_launches_fill_is_busy_and_not_exhausted() {
    let capacity = Capacity::new(1, 4, 4);
    let mut launcher = launch::Launcher::with_capacity(0..1, capacity);
    let launch =
        Launch::new((), Signature { arguments: &[], outputs: &ONE }, Assignment::new(1, 1));
    let output = &mut [Handle::NONE];
    launcher.launch(&launch, &[[]], output).unwrap();
    assert_eq!(code(launcher.launch(&launch, &[[]], output)), Code::ResourceExhausted);
    launcher.handles_mut().release(output[0]).unwrap();
    assert_eq!(code(launcher.launch(&launch, &[[]], output)), Code::Busy);
    let (context, ()) = launcher.poll_task(0).unwrap();
    launcher.complete(&context, Ok([(ONE[0], ())]));
    launcher.launch(&launch, &[[]], output).unwrap();
}

#[test]
fn extreme_assignments_and_contexts_that_are_not_running_are_harmless() {
    let mut launcher = Launcher::fixed(0..1);
    let (x, output) = (put(&mut launcher, 1.0), &mut [Handle::NONE]);
    let one = Assignment::new(1, 1);
    for assignment in
        [Assignment::new(0, 1), Assignment::new(u32::MAX, u32::MAX), one.over(0), one.on(&[])]
    {
        assert_eq!(code(start(&mut launcher, &unary(assignment), &[x])), Code::InvalidArgument);
    }
    let beyond = unary(one).donating(&[usize::MAX]);
    assert_eq!(code(start(&mut launcher, &beyond, &[x])), Code::InvalidArgument);
    let endless = launcher.launch(&unary(one), std::iter::repeat(&[x]), output);
    assert_eq!(code(endless), Code::InvalidArgument);

    launcher.launch(&unary(one), &[[x]], output).unwrap();
    let context = run(&mut launcher, 0).unwrap();
    launcher.complete(&context, Err::<[_; 0], _>(BOOM));
    assert_eq!((launcher.arguments(&context).count(), launcher.poll_task(u32::MAX)), (0, None));
    assert_eq!(launcher.handles().value(output[0]).unwrap(), &2.0);

    let vast = Shared::<NoopRawMutex, _>::new(Launcher::fixed(0..u32::MAX));
    let launched =
        block_on(vast.launch(&unary(one), &[[vast.lock(|l| put(l, 1.0))]], output, pending()));
    assert_eq!(code(launched), Code::ResourceExhausted);
}
