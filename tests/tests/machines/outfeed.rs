//! The outfeed's rules, its frames and its listeners.

use std::sync::{
    Mutex,
    mpsc::{Receiver, Sender, channel},
};

use tallygrad::{
    Code, Fixed, Shape, TensorType, View,
    blocking::{self, Tensor},
    outfeed::{Framed, Outfeed, Sent, State, WhenFull, write_frame},
};

use crate::common::*;

fn outfeed<const BYTES: usize>() -> Outfeed<[u8; BYTES]> {
    let mut outfeed = Outfeed::new([0; BYTES]);
    outfeed.register(1, &[vector(1)], WhenFull::Stall).unwrap();
    outfeed
}

fn frame(consumer: u32, arrays: &[View<'_>]) -> Vec<u8> {
    let mut bytes = [0; 1024];
    let len = write_frame(consumer, arrays, &mut bytes).unwrap();
    bytes[..len].to_vec()
}

#[test]
fn a_frame_is_the_magic_word_the_consumer_and_the_elements() {
    let bytes = frame(1, &view(&[1.0]));
    assert_eq!(bytes, [0xd4, 0x25, 4, 0, 1, 0, 0, 0, 0, 0, 0x80, 0x3f]);
    assert_eq!(code(write_frame(1, &view(&[1.0]), &mut [0; 11])), Code::ResourceExhausted);
    assert_eq!(code(write_frame(0, &view(&[1.0]), &mut [0; 12])), Code::InvalidArgument);

    let mut outfeed = outfeed::<12>();
    for len in 0..12 {
        let needed = if len < 8 { 8 } else { 12 };
        assert_eq!(outfeed.send_frame(0, &bytes[..len]).unwrap(), Framed::Incomplete { needed });
    }
    for sent in [Sent::Queued, Sent::Stalled] {
        assert_eq!(
            outfeed.send_frame(0, &bytes.repeat(2)).unwrap(),
            Framed::Item { sent, len: 12 }
        );
    }
    assert_eq!(outfeed.receive(0, &mut [0.0]).unwrap().unwrap().as_f32(), [1.0]);
}

#[test]
fn a_bad_frame_is_an_error_that_changes_nothing() {
    let mut outfeed = outfeed::<64>();
    assert_eq!(text(outfeed.send_frame(0, &[0; 12])), "a frame begins with 271828, not 0");
    assert_eq!(text(outfeed.send_frame(0, &frame(2, &[]))), "consumer 2 is not registered");
    assert_eq!(code(outfeed.send_frame(u32::MAX, &frame(0, &[]))), Code::ResourceExhausted);
    assert_eq!((outfeed.queued_bytes(), outfeed.state()), (0, State::Open));
    assert_eq!(outfeed.send(0, 1, &view(&[1.0])).unwrap(), Sent::Queued);
}

#[test]
fn a_last_frame_ends_one_device_behind_its_items() {
    let outfeed = blocking::Outfeed::new(1024, 2).unwrap();
    let long: Vec<i32> = (0..100).collect();
    let arrays = [Tensor::i32([100], long).unwrap(), Tensor::f32([], [0.5]).unwrap()];
    outfeed.register(1, &arrays.each_ref().map(Tensor::ty), WhenFull::Stall).unwrap();
    let item = frame(1, &arrays.each_ref().map(Tensor::view));
    let queued = Framed::Item { sent: Sent::Queued, len: 412 };
    assert_eq!(outfeed.send_frame(0, &item, NOW).unwrap(), queued);
    let theirs = outfeed.clone();
    let reader = std::thread::spawn(move || [(); 2].map(|()| theirs.receive(0, LONG).unwrap()));
    outfeed.barrier(LONG).unwrap();
    assert_eq!(outfeed.send_frame(0, &frame(0, &[]), NOW).unwrap(), Framed::End);
    let [record, end] = reader.join().unwrap();
    assert_eq!((record.unwrap().arrays, end), (arrays.to_vec(), None));
    assert_eq!(code(outfeed.send_frame(0, &item, NOW)), Code::Closed);
    assert_eq!(outfeed.send_frame(1, &item, NOW).unwrap(), queued);
}

#[test]
fn a_consumer_is_registered_for_good_and_never_as_0() {
    let mut outfeed = outfeed::<64>();
    outfeed.register(1, &[vector(1)], WhenFull::Stall).unwrap();
    for (id, ty) in
        [(0, vector(1)), (1, vector(2)), (1, TensorType::i32([1])), (2, vector(Shape::ANY))]
    {
        assert_eq!(code(outfeed.register(id, &[ty], WhenFull::Stall)), Code::InvalidArgument);
    }
    assert_eq!(
        text(outfeed.send(0, 1, &view(&[1.0; 2]))),
        "tensor 0: expected the shape [1], found [2]"
    );
    assert_eq!(code(outfeed.send(0, 1, &[])), Code::InvalidArgument);
    assert_eq!(code(outfeed.send(0, 2, &view(&[1.0]))), Code::InvalidArgument);
}

#[test]
fn devices_share_a_hard_limit_that_counts_headers_and_is_credited_on_receipt() {
    let mut outfeed = outfeed::<31>();
    outfeed.register(2, &[], WhenFull::Stall).unwrap();
    for device in [0, 1] {
        assert_eq!(outfeed.send(device, 1, &view(&[1.0])).unwrap(), Sent::Queued);
    }
    assert_eq!((outfeed.send(2, 2, &[]).unwrap(), outfeed.queued_bytes()), (Sent::Stalled, 24));
    assert_eq!(code(outfeed.receive(0, &mut [])), Code::ResourceExhausted);
    assert!(outfeed.receive(0, &mut [0.0]).unwrap().is_some());
    assert_eq!((outfeed.send(2, 2, &[]).unwrap(), outfeed.queued_bytes()), (Sent::Queued, 20));
}

#[test]
fn shutdown_delivers_what_was_sent_and_there_is_no_restart() {
    let mut outfeed = outfeed::<12>();
    assert_eq!(outfeed.send(0, 1, &view(&[1.0])).unwrap(), Sent::Queued);
    outfeed.shut_down();
    let barrier = outfeed.barrier();
    assert!(outfeed.receive(0, &mut [0.0]).unwrap().is_some());
    assert!(outfeed.state() == State::Draining && outfeed.poll_barrier(barrier).is_pending());
    outfeed.finish(0, Ok(()));
    ready(outfeed.poll_barrier(barrier)).unwrap();
    assert_eq!(outfeed.state(), State::Closed);
    assert_eq!(code(outfeed.send(0, 1, &view(&[1.0]))), Code::Closed);
}

#[test]
fn callbacks_run_in_order_off_the_senders_thread_and_a_panic_is_reported_once() {
    let (outfeed, (log, logged)) = (blocking::Outfeed::new(24, 1).unwrap(), channel());
    for consumer in [1, 2] {
        outfeed.register(consumer, &[vector(1)], WhenFull::Stall).unwrap();
    }
    let sender = std::thread::current().id();
    let listening = outfeed.listen(move |item| match item.as_f32()[0] as u32 {
        1 => Err("an earlier error".into()),
        2 => panic!("two"),
        value => Ok(log.send((item.consumer, value, std::thread::current().id() == sender))?),
    });
    listening.unwrap();
    assert_eq!(code(outfeed.listen(|_| Ok(()))), Code::FailedPrecondition);
    for value in 0..5 {
        let sent = outfeed.send(0, 1 + value % 2, &view(&[value as f32]), LONG);
        assert_eq!(sent.unwrap(), Sent::Queued);
    }
    assert_eq!(text(outfeed.barrier(LONG)), "device 0: panicked: two");
    assert!(logged.try_iter().eq([(1, 0, false), (2, 3, false), (1, 4, false)]));
    outfeed.shut_down(LONG).unwrap();
}

#[test]
fn a_stuck_callback_times_the_shutdown_out_and_spares_other_devices() {
    let (outfeed, (open, gate), (log, logged)) =
        (blocking::Outfeed::new(64, 2).unwrap(), channel::<()>(), channel());
    let gate = Mutex::new(gate);
    outfeed.register(1, &[], WhenFull::Stall).unwrap();
    let listening = outfeed.listen(move |item| match item.device {
        0 => Ok(gate.lock().unwrap().recv()?),
        _ => Ok(log.send(())?),
    });
    listening.unwrap();
    assert_eq!([0, 1].map(|device| outfeed.send(device, 1, &[], NOW).unwrap()), [Sent::Queued; 2]);
    logged.recv_timeout(LONG).unwrap();
    assert_eq!(code(outfeed.shut_down(NOW)), Code::DeadlineExceeded);
    open.send(()).unwrap();
    outfeed.shut_down(LONG).unwrap();
}

#[test]
fn listeners_get_every_item_of_mixed_sizes_in_order_as_the_ring_wraps() {
    const ITEMS: u32 = 3000;
    let (outfeed, (log, logged)) = (blocking::Outfeed::new(8191, 2).unwrap(), channel());
    let lens = [0, 1, 3, 40];
    for (consumer, len) in (1..).zip(lens) {
        outfeed.register(consumer, &[vector(len)], WhenFull::Stall).unwrap();
    }
    outfeed
        .listen(move |it| Ok(log.send((it.device, it.consumer, it.as_f32().to_vec()))?))
        .unwrap();
    let item = |n: u32| {
        let kind = n % 13 % 4;
        (n % 5 % 2, 1 + kind, vec![n as f32; lens[kind as usize]])
    };
    for (device, consumer, values) in (0..ITEMS).map(item) {
        assert_eq!(outfeed.send(device, consumer, &view(&values), LONG).unwrap(), Sent::Queued);
    }
    outfeed.shut_down(LONG).unwrap();
    let (mut seen, mut sent) =
        (Vec::from_iter(logged.try_iter()), Vec::from_iter((0..ITEMS).map(item)));
    seen.sort_by_key(|item| item.0);
    sent.sort_by_key(|item| item.0);
    assert_eq!(seen, sent);
}

/// A listener to `outfeed` that says when it has an item, and then waits for its outcome.
fn gated(outfeed: &blocking::Outfeed) -> (Receiver<()>, Sender<Result<(), &'static str>>) {
    let ((enter, entered), (open, gate)) = (channel(), channel::<Result<(), &str>>());
    let gate = Mutex::new(gate);
    let listening = outfeed.listen(move |_| {
        enter.send(())?;
        Ok(gate.lock().unwrap().recv()??)
    });
    listening.unwrap();
    (entered, open)
}

#[test]
fn a_listener_takes_a_64th_of_the_limit_ahead_and_a_barrier_waits_for_all_of_that() {
    let outfeed = blocking::Outfeed::new(64 * 24, 1).unwrap();
    outfeed.register(1, &[vector(1)], WhenFull::Drop).unwrap();
    let sent = || outfeed.send(0, 1, &view(&[1.0]), NOW).unwrap() == Sent::Queued;
    let fill = || (0..).take_while(|_| sent()).count();
    assert_eq!(fill(), 128);
    let (entered, open) = gated(&outfeed);
    entered.recv_timeout(LONG).unwrap();
    assert_eq!(fill(), 3);
    let outcomes = [Err("first"), Err("last")].into_iter().chain([Ok(()); 128]);
    outcomes.for_each(|outcome| open.send(outcome).unwrap());
    (0..130).for_each(|_| entered.recv_timeout(LONG).unwrap());
    assert_eq!(code(outfeed.barrier(NOW)), Code::DeadlineExceeded);
    open.send(Ok(())).unwrap();
    assert_eq!(text(outfeed.barrier(LONG)), "device 0: last");
}

#[test]
fn a_barrier_does_not_wait_for_a_later_item() {
    let outfeed = blocking::Outfeed::new(1 << 16, 1).unwrap();
    outfeed.register(1, &[], WhenFull::Stall).unwrap();
    assert_eq!(outfeed.send(0, 1, &[], NOW).unwrap(), Sent::Queued);
    let barrier = outfeed.shared().lock(Outfeed::barrier);
    assert_eq!(outfeed.send(0, 1, &[], NOW).unwrap(), Sent::Queued);
    let (entered, open) = gated(&outfeed);
    open.send(Ok(())).unwrap();
    (0..2).for_each(|_| entered.recv_timeout(LONG).unwrap());
    ready(outfeed.shared().lock(|outfeed| outfeed.poll_barrier(barrier))).unwrap();
    open.send(Ok(())).unwrap();
}

#[test]
fn no_bytes_no_tables_and_huge_sizes_are_errors() {
    let mut empty = Outfeed::new([0; 0]);
    assert_eq!(code(empty.register(1, &[], WhenFull::Stall)), Code::ResourceExhausted);
    assert!(empty.receive(u32::MAX, &mut []).unwrap().is_none());
    let mut bare = Outfeed::<_, Fixed<0>>::fixed([0; 64]);
    assert_eq!(code(bare.register(1, &[], WhenFull::Stall)), Code::ResourceExhausted);
    let (mut outfeed, huge) = (outfeed::<64>(), [vector(Shape::MAX_ELEMENTS); 3]);
    assert_eq!(code(outfeed.register(2, &huge, WhenFull::Drop)), Code::ResourceExhausted);
    assert_eq!(code(outfeed.send(u32::MAX, 1, &view(&[1.0]))), Code::ResourceExhausted);
    assert_eq!(code(blocking::Outfeed::new(usize::MAX, 1)), Code::ResourceExhausted);
}
