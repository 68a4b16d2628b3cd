//! The rules of handles, local and remote.

use std::{rc::Rc, time::Duration};

use tallygrad::{
    Code, Error, Fixed, Shape, TensorType, blocking,
    handle::{Address, Declaration, Handle, Handles, Key, Store},
    launch::{Assignment, Launch, Launcher, Signature},
};

use crate::common::*;

const KEY: Key = Key { op: 7, output: 1 };
const OWNED: Declaration = Declaration::new().owning(3, KEY);
const RESEND: Duration = Duration::from_micros(10);

fn one(declared: Declaration) -> (Handles<u8>, Handle) {
    let mut handles = Handles::new();
    let handle = handles.create(declared).unwrap();
    (handles, handle)
}

#[test]
fn a_remote_handle_starts_pending_and_records_its_worker_context_and_view() {
    let mut handles = Handles::new();
    handles.enter_context(9);
    handles.update_view(|_| true);
    let x = handles.create(OWNED).unwrap();
    assert!(handles.poll(x).is_pending() && handles.poll_address(x).is_pending());
    assert_eq!(handles.address(x).unwrap(), Address { context: 9, view: 1, worker: 3, key: KEY });

    // A handle from an earlier view is set like any other.
    handles.update_view(|_| true);
    handles.set_on(x, 4, vector(2), ()).unwrap();
    handles.set_on(x, 5, vector(2), ()).unwrap();
    let address = ready(handles.poll_address(x)).unwrap();
    assert_eq!((address.worker, address.view, handles.view()), (4, 1, 2));

    let local = handles.create(Declaration::new()).unwrap();
    assert_eq!(code(ready(handles.poll_address(local))), Code::InvalidArgument);
}

#[test]
fn a_second_set_changes_nothing_and_fails_unless_the_type_is_the_same() {
    let (mut handles, x) = one(Declaration::new().of(vector(Shape::ANY)));
    assert_eq!(code(handles.set(x, TensorType::i32([2]), 0)), Code::InvalidArgument);
    assert_eq!(code(handles.set(x, vector(Shape::ANY), 0)), Code::InvalidArgument);
    handles.set(x, vector(2), 1).unwrap();
    handles.set(x, vector(2), 2).unwrap();
    assert_eq!(code(handles.set(x, vector(3), 3)), Code::Internal);
    assert_eq!((ready(handles.poll(x)).unwrap(), handles.value(x).unwrap()), (vector(2), &1));
}

#[test]
fn poison_overrides_ready_and_the_first_stays_but_the_address_can_be_looked_up() {
    let (mut handles, x) = one(OWNED);
    handles.set(x, vector(2), 1).unwrap();
    handles.poison(x, BOOM);
    handles.poison(x, Error::new(Code::Closed, "later"));
    assert_eq!(text(handles.set(x, vector(2), 1)), "boom");
    assert_eq!(text(ready(handles.poll_shape(x))), "boom");
    assert_eq!(text(ready(handles.poll_address(x))), "boom");
    assert_eq!(handles.address(x).unwrap().key, KEY);
}

#[test]
fn a_declaration_answers_what_it_knows_and_the_rest_waits() {
    let handles = blocking::Handles::new(2);
    let x = handles.create(Declaration::new().of(TensorType::f32([Shape::ANY, 2]))).unwrap();
    assert_eq!((handles.rank(x, NOW).unwrap(), handles.dim(x, 1, NOW).unwrap()), (2, 2));
    assert_eq!(code(handles.dim(x, usize::MAX, NOW)), Code::InvalidArgument);
    assert_eq!(code(handles.dim(x, 0, NOW)), Code::DeadlineExceeded);
    assert_eq!(code(handles.shape(x, NOW)), Code::DeadlineExceeded);
    handles.set(x, TensorType::f32([5, 2]), ()).unwrap();
    assert_eq!(handles.shape(x, NOW).unwrap(), [5, 2].into());
    let known = handles.create(Declaration::new().of(vector(4))).unwrap();
    assert_eq!(handles.shape(known, NOW).unwrap(), [4].into());
    handles.poison(known, BOOM);
    assert_eq!(text(handles.rank(known, NOW)), "boom");
}

#[test]
fn the_last_drop_sends_one_release_until_it_is_acknowledged_even_if_pending_or_poisoned() {
    for poisoned in [false, true] {
        let (mut handles, x) = one(OWNED);
        let address = handles.address(x).unwrap();
        if poisoned {
            handles.poison(x, BOOM);
        }
        handles.retain(x).unwrap();
        handles.release(x).unwrap();
        assert_eq!(handles.poll_release(at(0), RESEND), None);
        handles.release(x).unwrap();

        // Nothing that is done to the dead handle disturbs its release.
        handles.poison(x, BOOM);
        handles.delete(x);
        assert!(handles.set(x, vector(1), 0).is_err() && handles.release(x).is_err());
        let sent = [0, 0, 9, 10, 10].map(|now| handles.poll_release(at(now), RESEND));
        assert_eq!(sent, [Some(address), None, None, Some(address), None]);
        assert_eq!((handles.poll_at(), handles.live()), (Some(at(20)), 1));
        handles.acknowledge(address);
        handles.acknowledge(address);
        assert_eq!((handles.poll_at(), handles.live()), (None, 0));
    }
}

#[test]
fn a_release_follows_the_last_use() {
    let mut launcher = Launcher::<(), (), Fixed<4>>::fixed(0..1);
    let x = launcher.handles_mut().create(OWNED).unwrap();
    let signature = Signature { arguments: &[vector(1)], outputs: &[] };
    launcher.launch(&Launch::new((), signature, Assignment::new(1, 1)), &[[x]], &mut []).unwrap();
    launcher.handles_mut().release(x).unwrap();
    launcher.handles_mut().set(x, vector(1), ()).unwrap();
    let (context, ()) = launcher.poll_task(0).unwrap();
    assert_eq!(launcher.handles_mut().poll_release(at(0), RESEND), None);
    launcher.complete(&context, Ok([]));
    assert_eq!(launcher.handles_mut().poll_release(at(0), RESEND).unwrap().key, KEY);
}

#[test]
fn a_release_is_skipped_if_it_is_not_ours_or_nobody_could_act_on_it() {
    let sends = |declared, event: fn(&mut Handles<u8>)| {
        let (mut handles, x) = one(declared);
        event(&mut handles);
        handles.release(x).unwrap();
        let sends = handles.poll_release(at(0), RESEND).is_some();
        assert_eq!(handles.live(), usize::from(sends));
        sends
    };
    assert!(!sends(Declaration::new().borrowing(3, KEY), |_| {}));
    assert!(!sends(OWNED, |handles| handles.enter_context(1)));
    assert!(!sends(OWNED, |handles| handles.update_view(|worker| worker != 3)));
    assert!(!sends(OWNED, Handles::fail_link));
    assert!(!sends(OWNED, Handles::shut_down_link));
    assert!(sends(OWNED, |handles| handles.enter_context(0)));
    assert!(sends(OWNED, |handles| handles.update_view(|worker| worker == 3)));
    assert!(sends(OWNED, |handles| {
        handles.fail_link();
        handles.update_view(|_| true);
    }));
}

#[test]
fn losing_a_worker_or_the_context_ends_its_waits_and_its_queued_releases() {
    let (mut handles, lost) = one(OWNED);
    let elsewhere = handles.create(Declaration::new().owning(4, KEY)).unwrap();
    let dropped = handles.create(Declaration::new().owning(3, Key { op: 8, output: 0 })).unwrap();
    handles.release(dropped).unwrap();
    handles.update_view(|worker| worker == 4);
    assert_eq!(text(ready(handles.poll(lost))), "worker 3 has left");
    assert!(handles.poll(elsewhere).is_pending() && handles.poll_at().is_none());
    handles.enter_context(1);
    assert_eq!(code(ready(handles.poll(elsewhere))), Code::Closed);
}

#[test]
fn the_store_keeps_the_first_value_and_a_release_takes_effect_once() {
    let mut store = Store::<_, Fixed<3>>::fixed(5);
    let address = |op| Address { context: 5, view: 0, worker: 0, key: Key { op, output: 0 } };
    for (op, value) in [(u64::MAX, 'a'), (1, 'b'), (4, 'c'), (1, 'd')] {
        store.register(address(op).key, value).unwrap();
    }
    assert_eq!(store.register(address(2).key, 'e').unwrap_err().value, 'e');
    assert_eq!(code(store.release(Address { context: 6, ..address(1) })), Code::InvalidArgument);
    assert_eq!(store.fetch(address(1)).unwrap(), &'b');
    store.release(address(1)).unwrap();
    assert_eq!(code(store.release(address(1))), Code::InvalidArgument);
    assert_eq!(code(store.fetch(address(1))), Code::InvalidArgument);
    assert_eq!([4, u64::MAX].map(|op| *store.fetch(address(op)).unwrap()), ['c', 'a']);
}

#[test]
fn a_waiting_host_is_given_a_release_again_until_it_acknowledges() {
    let handles = blocking::Handles::<()>::new(1);
    handles.release(handles.create(OWNED).unwrap()).unwrap();
    let [first, again] = [(); 2].map(|()| handles.next_release(RESEND, LONG).unwrap());
    assert_eq!(first, again);
    handles.acknowledge(first);
    assert_eq!(code(handles.next_release(RESEND, RESEND)), Code::DeadlineExceeded);
}

#[test]
fn a_value_that_arrives_after_a_delete_is_not_kept() {
    let (mut handles, value) = (Handles::new(), Rc::new(()));
    let x = handles.create(Declaration::new()).unwrap();
    handles.delete(x);
    handles.set(x, vector(1), value.clone()).unwrap();
    assert_eq!(Rc::strong_count(&value), 1);
}

#[test]
fn a_full_table_and_a_handle_of_nothing_are_errors() {
    let mut handles = Handles::<(), Fixed<0>>::fixed();
    assert_eq!(code(handles.create(OWNED)), Code::ResourceExhausted);
    handles.poison(Handle::NONE, BOOM);
    handles.delete(Handle::NONE);
    assert_eq!(code(handles.retain(Handle::NONE)), Code::InvalidArgument);
    assert_eq!(code(handles.set_on(Handle::NONE, 0, vector(1), ())), Code::InvalidArgument);
    assert_eq!(handles.poll_release(at(u64::MAX), Duration::MAX), None);
    let huge = Handles::<(), _>::with_capacity(usize::MAX).create(OWNED);
    assert_eq!(code(huge), Code::ResourceExhausted);
}

#[test]
fn draining_releases_ends_at_any_time_and_interval() {
    for (now, interval) in [(0, NOW), (u64::MAX, NOW), (u64::MAX, Duration::MAX)] {
        let (mut handles, x) = one(OWNED);
        handles.release(x).unwrap();
        assert_eq!(
            std::iter::from_fn(|| handles.poll_release(at(now), interval)).take(9).count(),
            1
        );
    }
}
