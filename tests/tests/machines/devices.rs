//! The pool of device threads.

use std::{
    sync::{Arc, Mutex, mpsc::channel},
    thread,
    time::Duration,
};

use tallygrad::{
    Code, Result,
    blocking::{Devices, Function, Resident, Tensor},
    handle::Declaration,
    launch::{Assignment, Capacity, Executable, Frame, Launch, Signature, Status},
    outfeed::{Sent, WhenFull},
};

use crate::common::*;

fn number(value: f32) -> Tensor {
    Tensor::f32([1], [value]).unwrap()
}

fn identity() -> Function {
    Function::new(|mut call| Ok(vec![Arc::unwrap_or_clone(call.arguments.remove(0))]))
}

fn try_call(
    devices: &Devices,
    function: &Function,
    x: &Resident,
    configure: impl FnOnce(Launch<Function>) -> Launch<Function>,
) -> Result<Resident> {
    let signature = Signature { arguments: &[vector(1)], outputs: &[vector(1)] };
    let launch = configure(Launch::new(function.clone(), signature, Assignment::new(1, 1)));
    Ok(devices.launch(&launch, &[[x]], LONG)?.outputs.remove(0).remove(0))
}

fn call(devices: &Devices, function: &Function, x: &Resident) -> Resident {
    try_call(devices, function, x, |launch| launch).unwrap()
}

fn one_device() -> (Devices, Resident) {
    let devices = Devices::new(1).unwrap();
    let x = devices.put(number(1.0)).unwrap();
    (devices, x)
}

#[test]
fn a_panic_poisons_the_outputs_and_the_same_thread_runs_the_next_launch() {
    let ((devices, x), (log, logged)) = (one_device(), channel());
    let function = Function::new(move |call| {
        log.send(thread::current().id())?;
        assert!(call.context.run.0 > 1, "too early");
        Ok(vec![number(2.0)])
    });
    let [first, second] = [(); 2].map(|()| call(&devices, &function, &x));
    assert_eq!(text(first.wait(LONG)), "replica 0 on device 0: panicked: too early");
    assert_eq!(*second.wait(LONG).unwrap(), number(2.0));
    assert_eq!(logged.recv().unwrap(), logged.recv().unwrap());
}

#[test]
fn a_deadline_ends_the_wait_for_a_stuck_device() {
    let ((devices, x), (open, gate)) = (one_device(), channel::<()>());
    let gate = Mutex::new(gate);
    let stuck = Function::new(move |_| Ok(gate.lock().unwrap().recv().map(|()| vec![])?));
    let deadline = devices.now() + Duration::from_millis(5);
    let y = try_call(&devices, &stuck, &x, |launch| launch.until(deadline)).unwrap();
    assert!(text(y.wait(LONG)).ends_with("it did not finish before the deadline"));
    drop(open);
    assert_eq!(*call(&devices, &identity(), &x).wait(LONG).unwrap(), number(1.0));
}

#[test]
fn a_donated_buffer_is_reused_unless_a_clone_forbids_it() {
    let (devices, x) = one_device();
    let place = |x: &Resident| x.wait(LONG).unwrap().as_f32().unwrap().as_ptr();
    let (before, clone) = (place(&x), x.clone());
    let donate = || try_call(&devices, &identity(), &x, |launch| launch.donating(&[0]));
    assert!(text(donate()).ends_with("a tensor with 2 owners cannot be donated"));
    drop(clone);
    assert_eq!(place(&donate().unwrap()), before);
    assert_eq!(code(x.wait(NOW)), Code::InvalidArgument);
}

#[test]
fn dropped_handles_free_their_slots_even_from_inside_a_queued_function() {
    let capacity = Capacity::new(4, 4, 8);
    let devices = Devices::builder(1).capacity(capacity).start().unwrap();
    for _ in 0..200 {
        let (promise, x) = devices.promise(Declaration::new()).unwrap();
        let captured = devices.put(number(1.0)).unwrap();
        let y = call(&devices, &Function::new(move |_| Err(format!("{captured:?}").into())), &x);
        // The launcher now has the only function, and drops it under its lock.
        promise.poison(BOOM);
        assert_eq!(code(y.wait(LONG)), Code::Failed);
    }
}

#[test]
fn a_promise_that_is_dropped_or_kept_wrongly_poisons_its_dependents() {
    let (devices, _) = one_device();
    for expected in [Code::Cancelled, Code::InvalidArgument] {
        let (promise, x) = devices.promise(Declaration::new().of(vector(1))).unwrap();
        let y = call(&devices, &identity(), &x);
        assert_eq!(
            (y.shape(NOW).unwrap(), code(y.wait(NOW))),
            ([1].into(), Code::DeadlineExceeded)
        );
        match expected {
            Code::Cancelled => drop(promise),
            _ => assert_eq!(code(promise.set(Tensor::i32([1], [1]).unwrap())), expected),
        }
        assert_eq!(code(y.wait(LONG)), expected);
    }
}

/// Sends 0 to 19, yielding after each, and then gives how many runs it has had.
#[derive(Clone, Default)]
struct Counter {
    runs: f32,
}

impl Executable for Counter {
    fn arena_len(&self, _: &Signature<'_>) -> Result<usize> {
        Ok(1)
    }

    fn start(&mut self) {
        self.runs += 1.0;
    }

    fn poll(&mut self, frame: &mut Frame<'_, '_>, _: usize) -> Result<Status> {
        let next = frame.arena[0];
        if next == 20.0 {
            (frame.arena[0], frame.outputs[0].as_f32()?[0]) = (0.0, self.runs);
            return Ok(Status::Done);
        }
        if frame.send(1, &view(&[next]))? == Sent::Stalled {
            return Ok(Status::Stalled);
        }
        frame.arena[0] += 1.0;
        Ok(Status::Yielded)
    }
}

#[test]
fn an_executable_stalls_on_the_outfeed_and_shutdown_comes_behind_its_work() {
    let (devices, (log, logged)) =
        (Devices::builder(1).outfeed_bytes(24).start().unwrap(), channel());
    devices.outfeed().register(1, &[vector(1)], WhenFull::Stall).unwrap();
    let (counter, x) =
        (Function::executable(Counter::default()), devices.put(number(0.0)).unwrap());
    let outputs = [(); 2].map(|()| call(&devices, &counter, &x));
    assert_eq!(code(devices.barrier(NOW)), Code::DeadlineExceeded);
    devices.outfeed().listen(move |item| Ok(log.send(item.as_f32()[0] as u32)?)).unwrap();
    devices.shut_down(LONG).unwrap();
    assert!(logged.try_iter().eq((0..20).chain(0..20)));
    assert_eq!(outputs.map(|y| y.wait(NOW).unwrap().as_f32().unwrap()[0]), [1.0, 2.0]);
}

#[test]
fn dropping_the_pool_poisons_what_is_unfinished_and_pools_do_not_mix() {
    let ((devices, _), (_other, foreign)) = (one_device(), one_device());
    let mixed = try_call(&devices, &identity(), &foreign, |launch| launch);
    assert_eq!(text(mixed), "an argument is from another pool");
    let (_promise, x) = devices.promise(Declaration::new()).unwrap();
    let y = call(&devices, &identity(), &x);
    drop(devices);
    assert_eq!(code(y.wait(NOW)), Code::Closed);
    foreign.delete();
    assert_eq!(text(foreign.wait(NOW)), "the tensor has been deleted");
    assert_eq!([0, u32::MAX].map(|count| code(Devices::new(count))), [Code::InvalidArgument; 2]);
}
