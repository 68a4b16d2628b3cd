//! The launcher and its handles, whose values and executables stay in JavaScript's heap.

use alloc::{vec, vec::Vec};
use core::task::Poll;

use tallygrad_core::{
    Heap, TensorType,
    handle::{Declaration, Handle},
    launch::{self, Assignment, Capacity, Context, Launch, RunId, Signature},
};
use wasm_bindgen::prelude::*;

use crate::{
    failure::{Result, thrown},
    host::{self, tuple},
    tensor::{type_to_js, types},
};

#[wasm_bindgen]
pub struct Launcher {
    machine: launch::Launcher<JsValue, JsValue, Heap>,
    /// The part that each device last started.
    running: Vec<Context>,
}

#[wasm_bindgen]
impl Launcher {
    /// With no devices, it is only a table of handles.
    #[wasm_bindgen(constructor)]
    pub fn new(devices: u32, handles: usize, tasks: usize, operands: usize, limit: u32) -> Self {
        let capacity = Capacity::new(handles, tasks, operands);
        let machine = launch::Launcher::with_capacity(0..devices, capacity).in_flight_limit(limit);
        Self { machine, running: vec![Context::default(); devices as usize] }
    }

    pub fn create(&mut self, ty: &[usize], device: Option<u32>) -> Result<u64> {
        let declared = types(ty)?.pop().map_or(Declaration::new(), |ty| Declaration::new().of(ty));
        let declared = device.map_or(declared, |device| declared.on(device));
        Ok(self.machine.handles_mut().create(declared)?.to_bits())
    }

    pub fn set(&mut self, handle: u64, ty: &[usize], value: JsValue) -> Result<()> {
        Ok(self.machine.handles_mut().set(Handle::from_bits(handle), types(ty)?[0], value)?)
    }

    pub fn poison(&mut self, handle: u64, reason: JsValue) {
        self.machine.handles_mut().poison(Handle::from_bits(handle), thrown(reason));
        self.machine.propagate();
    }

    pub fn retain(&mut self, handle: u64) -> Result<()> {
        Ok(self.machine.handles_mut().retain(Handle::from_bits(handle))?)
    }

    pub fn release(&mut self, handle: u64) -> Result<()> {
        Ok(self.machine.handles_mut().release(Handle::from_bits(handle))?)
    }

    pub fn delete(&mut self, handle: u64) {
        self.machine.handles_mut().delete(Handle::from_bits(handle));
    }

    pub fn poll_value(&self, handle: u64) -> Result<JsValue> {
        let (handles, handle) = (self.machine.handles(), Handle::from_bits(handle));
        let is_ready = handles.poll(handle)?.is_ready();
        Ok(if is_ready { handles.value(handle)?.clone() } else { JsValue::UNDEFINED })
    }

    pub fn poll_shape(&self, handle: u64) -> Result<JsValue> {
        Ok(match self.machine.handles().poll_shape(Handle::from_bits(handle))? {
            Poll::Ready(shape) => type_to_js(TensorType::f32(shape)),
            Poll::Pending => JsValue::UNDEFINED,
        })
    }

    pub fn poll_settled(&mut self) -> Option<u64> {
        self.machine.handles_mut().poll_settled().map(Handle::to_bits)
    }

    pub fn live(&self) -> usize {
        self.machine.handles().live()
    }

    /// `handles` has every part's arguments, and `counts` how many are each part's. Gives the run,
    /// and then every part's outputs.
    #[expect(clippy::too_many_arguments, reason = "an object would need glue for each field")]
    pub fn launch(
        &mut self,
        executable: JsValue,
        argument_types: &[usize],
        output_types: &[usize],
        replicas: u32,
        partitions: u32,
        devices: Option<Vec<u32>>,
        handles: &[u64],
        counts: &[usize],
        donated: &[usize],
        seed: u64,
        step: i64,
        deadline: f64,
    ) -> Result<Vec<u64>> {
        let signature =
            Signature { arguments: &types(argument_types)?, outputs: &types(output_types)? };
        let assignment = Assignment::new(replicas, partitions).over(self.machine.devices().end);
        let assignment = devices.as_deref().map_or(assignment, |devices| assignment.on(devices));
        let launch = Launch::new(executable, signature, assignment);
        let launch = launch.donating(donated).seeded(seed, step);
        let launch =
            if deadline.is_finite() { launch.until(host::instant(deadline)) } else { launch };

        let handles = Vec::from_iter(handles.iter().map(|&bits| Handle::from_bits(bits)));
        let mut rest = &handles[..];
        let lists = Vec::from_iter(counts.iter().map(|&n| rest.split_off(..n).unwrap_or(&[])));
        let mut outputs = vec![Handle::NONE; 1 + counts.len() * signature.outputs.len()];
        let run = self.machine.launch(&launch, &lists, &mut outputs[1..])?;
        outputs[0] = Handle::from_bits(run.0);
        Ok(outputs.iter().map(|handle| handle.to_bits()).collect())
    }

    /// Starts a part: `[executable, [run, step, replica, partition], seed, arguments]`.
    pub fn poll_task(&mut self, device: u32) -> JsValue {
        let Some((context, executable)) = self.machine.poll_task(device) else {
            return JsValue::UNDEFINED;
        };
        self.running[device as usize] = context;
        let Context { run, step, replica, partition, seed, .. } = context;
        let place = host::numbers(&[run.0 as f64, step as f64, replica.into(), partition.into()]);
        // A part starts only when all its arguments are ready.
        let mut arguments = self.machine.arguments(&context).flatten().map(|(_, v)| v.clone());
        tuple![executable, place, seed, host::array(&mut arguments)]
    }

    /// Finishes a device's part with `outputs` or, if there are none, with `reason`.
    pub fn complete(
        &mut self,
        device: usize,
        ty: &[usize],
        outputs: Option<Vec<JsValue>>,
        reason: JsValue,
    ) -> Result<()> {
        let types = types(ty)?;
        let outputs = outputs.map(|outputs| types.into_iter().zip(outputs));
        self.machine.complete(&self.running[device], outputs.ok_or_else(|| thrown(reason)));
        Ok(())
    }

    pub fn has_finished(&self, run: u64) -> bool {
        self.machine.has_finished(RunId(run))
    }

    pub fn poll_at(&self) -> f64 {
        host::micros(self.machine.poll_at())
    }

    pub fn handle_timeout(&mut self, now: f64) {
        self.machine.handle_timeout(host::instant(now));
    }
}
