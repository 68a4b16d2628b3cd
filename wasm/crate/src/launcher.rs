//! The launcher and its handles, whose values and executables stay in JavaScript's heap.

use alloc::{vec, vec::Vec};
use core::task::Poll;

use tallygrad_core::{
    Heap, Instant, TensorType,
    handle::{Declaration, Handle},
    launch::{self, Assignment, Capacity, Context, Launch, RunId, Signature},
};

use crate::{
    call::{
        Argument, Call, Deadline, Done, JsValue, Later, List, Made, Mut, Ref, Reply, Result, Sent,
        exports, list, thrown, tuple,
    },
    tensor::Typed,
};

pub struct Launcher {
    machine: launch::Launcher<JsValue, JsValue, Heap>,
    /// The part that each device last started.
    running: Vec<Context>,
}

impl Argument<'_> for Handle {
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        u64::pull(call).map(Self::from_bits)
    }
}

impl Reply for Handle {
    #[inline(always)]
    fn send(self) {
        self.to_bits().send();
    }
}

exports!(
    /// With no devices, it is only a table of handles.
    fn launcher_new(
        devices: u32,
        handles: usize,
        tasks: usize,
        operands: usize,
        limit: u32,
    ) -> Made<Launcher> {
        let capacity = Capacity::new(handles, tasks, operands);
        let machine = launch::Launcher::with_capacity(0..devices, capacity).in_flight_limit(limit);
        Made(Launcher { machine, running: vec![Context::default(); devices as usize] })
    }

    fn handle_create(
        it: Mut<Launcher>,
        ty: Option<TensorType>,
        device: Option<u32>,
    ) -> Result<Handle> {
        let declared = ty.into_iter().fold(Declaration::new(), Declaration::of);
        it.machine.handles_mut().create(device.into_iter().fold(declared, Declaration::on))
    }

    fn handle_set(it: Mut<Launcher>, handle: Handle, value: Typed<JsValue>) -> Done {
        Ok(it.machine.handles_mut().set(handle, value.0, value.1)?)
    }

    fn handle_poison(it: Mut<Launcher>, handle: Handle, reason: JsValue) {
        it.machine.handles_mut().poison(handle, thrown(reason));
        it.machine.propagate();
    }

    fn handle_retain(it: Mut<Launcher>, handle: Handle) -> Done {
        it.machine.handles_mut().retain(handle)
    }

    fn handle_release(it: Mut<Launcher>, handle: Handle) -> Done {
        it.machine.handles_mut().release(handle)
    }

    fn handle_delete(it: Mut<Launcher>, handle: Handle) {
        it.machine.handles_mut().delete(handle);
    }

    fn handle_poll_value(it: Ref<Launcher>, handle: Handle) -> Result<Sent> {
        if it.machine.handles().poll(handle)?.is_ready() {
            it.machine.handles().value(handle)?.send();
        }
        Ok(Sent)
    }

    fn handle_poll_shape(it: Ref<Launcher>, handle: Handle) -> Result<Sent> {
        if let Poll::Ready(shape) = &it.machine.handles().poll_shape(handle)? {
            shape.send();
        }
        Ok(Sent)
    }

    fn launcher_poll_settled(it: Mut<Launcher>) -> Option<Handle> {
        it.machine.handles_mut().poll_settled()
    }

    fn launcher_live(it: Ref<Launcher>) -> usize {
        it.machine.handles().live()
    }

    /// Gives the run, and a list of every part's outputs.
    fn launcher_launch(
        it: Mut<Launcher>,
        executable: JsValue,
        takes: List<TensorType>,
        gives: List<TensorType>,
        replicas: u32,
        partitions: u32,
        devices: Option<List<u32>>,
        lists: List<List<Handle>>,
        donated: List<usize>,
        seed: u64,
        step: i64,
        deadline: Deadline,
    ) -> Result<Sent> {
        let assignment = Assignment::new(replicas, partitions).over(it.machine.devices().end);
        let assignment = devices.into_iter().fold(assignment, Assignment::on);
        let launch =
            Launch::new(executable, Signature { arguments: takes, outputs: gives }, assignment);
        let launch =
            deadline.0.into_iter().fold(launch.donating(donated).seeded(seed, step), Launch::until);
        let mut outputs = vec![Handle::NONE; lists.len() * gives.len()];
        let run = it.machine.launch(&launch, lists, &mut outputs)?;
        Ok(tuple![run.0, list(outputs.iter().copied())])
    }

    /// Starts a part: `[executable, run, step, replica, partition, seed, arguments]`.
    fn launcher_poll_task(it: Mut<Launcher>, device: u32) -> Sent {
        let Some((context, executable)) = &it.machine.poll_task(device) else { return Sent };
        it.running[device as usize] = *context;
        let Context { run, step, replica, partition, seed, .. } = *context;
        // A part starts only when all its arguments are ready.
        let arguments = it.machine.arguments(context).map(|it| it.ok().map(|(_, value)| value));
        tuple![executable, run.0 as f64, step as f64, replica, partition, seed, list(arguments)]
    }

    /// Finishes a device's part with `outputs` or, if there are none, with `reason`.
    fn launcher_complete(
        it: Mut<Launcher>,
        device: usize,
        reason: JsValue,
        outputs: Option<Later<Typed<JsValue>>>,
    ) {
        let outputs = outputs.map(|all| all.map_while(|it| it.ok().map(|it| (it.0, it.1))));
        it.machine.complete(&it.running[device], outputs.ok_or_else(|| thrown(reason)));
    }

    fn launcher_has_finished(it: Ref<Launcher>, run: u64) -> bool {
        it.machine.has_finished(RunId(run))
    }

    fn launcher_poll_at(it: Ref<Launcher>) -> Option<Instant> {
        it.machine.poll_at()
    }

    fn launcher_handle_timeout(it: Mut<Launcher>, now: Instant) {
        it.machine.handle_timeout(now);
    }
);
