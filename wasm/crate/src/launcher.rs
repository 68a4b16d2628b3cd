//! The launcher and its handles, whose values and executables stay in JavaScript's heap. A handle
//! crosses as its bits.

use alloc::{vec, vec::Vec};
use core::task::Poll;

use tallygrad_core::{
    Heap,
    handle::{Declaration, Handle},
    launch::{self, Assignment, Capacity, Context, Launch, RunId, Signature},
};
use wasm_bindgen::prelude::*;

use crate::{
    error::{Result, thrown},
    js::{self, Elements, Record, array},
    tensor::{JsShape, JsTensor, JsType},
};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface Launch {
  takes: CheckedType[]; gives: CheckedType[]; replicas: number; partitions: number;
  devices: Uint32Array | undefined; donated: Uint32Array; seed: bigint; step: bigint; deadline: number;
}
export interface Task {
  launch: Launch; args: Tensor[]; run: number; step: number; replica: number; partition: number; seed: bigint;
}
"#;

#[wasm_bindgen]
extern "C" {
    /// It is also the executable, which each of its tasks hands back.
    #[wasm_bindgen(typescript_type = "Launch")]
    pub type JsLaunch;

    #[wasm_bindgen(method, getter)]
    fn takes(this: &JsLaunch) -> Vec<JsType>;
    #[wasm_bindgen(method, getter)]
    fn gives(this: &JsLaunch) -> Vec<JsType>;
    #[wasm_bindgen(method, getter)]
    fn replicas(this: &JsLaunch) -> u32;
    #[wasm_bindgen(method, getter)]
    fn partitions(this: &JsLaunch) -> u32;
    #[wasm_bindgen(method, getter)]
    fn devices(this: &JsLaunch) -> Option<Vec<u32>>;
    #[wasm_bindgen(method, getter)]
    fn donated(this: &JsLaunch) -> Vec<usize>;
    #[wasm_bindgen(method, getter)]
    fn seed(this: &JsLaunch) -> u64;
    #[wasm_bindgen(method, getter)]
    fn step(this: &JsLaunch) -> i64;
    #[wasm_bindgen(method, getter)]
    fn deadline(this: &JsLaunch) -> f64;
}

#[wasm_bindgen]
pub struct Launcher {
    machine: launch::Launcher<JsValue, JsValue, Heap>,
    /// The part that each device last started.
    running: Vec<Context>,
}

/// Its table of handles.
#[wasm_bindgen]
impl Launcher {
    pub fn create(&mut self, ty: Option<JsType>, device: Option<u32>) -> Result<u64> {
        let mut declaration = Declaration::new();
        if let Some(ty) = ty {
            declaration = declaration.of(ty.read());
        }
        if let Some(device) = device {
            declaration = declaration.on(device);
        }
        Ok(self.machine.handles_mut().create(declaration)?.to_bits())
    }

    pub fn set(&mut self, handle: u64, value: JsTensor) -> Result<()> {
        Ok(self.machine.handles_mut().set(Handle::from_bits(handle), value.read(), value.into())?)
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

    #[wasm_bindgen(unchecked_return_type = "Tensor | undefined")]
    pub fn poll_value(&self, handle: u64) -> Result<JsValue> {
        let (handles, handle) = (self.machine.handles(), Handle::from_bits(handle));
        let is_ready = handles.poll(handle)?.is_ready();
        Ok(if is_ready { handles.value(handle)?.clone() } else { JsValue::UNDEFINED })
    }

    #[wasm_bindgen(unchecked_return_type = "number[] | undefined")]
    pub fn poll_shape(&self, handle: u64) -> Result<Option<JsShape>> {
        Ok(match self.machine.handles().poll_shape(Handle::from_bits(handle))? {
            Poll::Ready(shape) => Some(JsShape::new(&shape)),
            Poll::Pending => None,
        })
    }

    pub fn poll_settled(&mut self) -> Option<u64> {
        self.machine.handles_mut().poll_settled().map(Handle::to_bits)
    }

    pub fn live(&self) -> usize {
        self.machine.handles().live()
    }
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

    /// Each of `parts` is a `BigUint64Array` of its arguments. The outputs are part after part.
    #[wasm_bindgen(unchecked_return_type = "{ run: bigint; outputs: bigint[] }")]
    pub fn launch(&mut self, given: &JsLaunch, parts: Vec<Elements>) -> Result<Record> {
        let mut arguments = Vec::new();
        for part in parts {
            arguments.push(Vec::from_iter(part.copy()?.into_iter().map(Handle::from_bits)));
        }
        let (takes, gives) = (JsType::read_all(&given.takes()), JsType::read_all(&given.gives()));
        let (devices, donated) = (given.devices(), given.donated());
        let mut assignment =
            Assignment::new(given.replicas(), given.partitions()).over(self.machine.devices().end);
        if let Some(devices) = &devices {
            assignment = assignment.on(devices);
        }
        let signature = Signature { arguments: &takes, outputs: &gives };
        let mut launch = Launch::new(JsValue::from(given), signature, assignment)
            .donating(&donated)
            .seeded(given.seed(), given.step());
        if let Some(deadline) = js::deadline(given.deadline()) {
            launch = launch.until(deadline);
        }
        let mut outputs = vec![Handle::NONE; arguments.len() * gives.len()];
        let run = self.machine.launch(&launch, &arguments, &mut outputs)?;
        let outputs = array(outputs.into_iter().map(Handle::to_bits));
        Ok(Record::new().with("run", run.0).with("outputs", outputs))
    }

    /// Starts a part.
    #[wasm_bindgen(unchecked_return_type = "Task | undefined")]
    pub fn poll_task(&mut self, device: u32) -> Option<Record> {
        let (context, launch) = self.machine.poll_task(device)?;
        self.running[device as usize] = context;
        // A part starts only when all its arguments are ready.
        let args = array(self.machine.arguments(&context).map(|it| Some(it.ok()?.1)));
        let task = Record::new()
            .with("launch", launch)
            .with("args", args)
            .with("run", context.run.0 as f64)
            .with("step", context.step as f64)
            .with("replica", context.replica)
            .with("partition", context.partition)
            .with("seed", context.seed);
        Some(task)
    }

    /// Finishes a device's part with `outputs` or, if there are none, with `reason`.
    pub fn complete(&mut self, device: usize, outputs: Option<Vec<JsTensor>>, reason: JsValue) {
        let typed = |output: JsTensor| (output.read(), output.into());
        let outcome = outputs.map(|all| all.into_iter().map(typed)).ok_or_else(|| thrown(reason));
        self.machine.complete(&self.running[device], outcome);
    }

    pub fn has_finished(&self, run: u64) -> bool {
        self.machine.has_finished(RunId(run))
    }

    pub fn poll_at(&self) -> Option<f64> {
        self.machine.poll_at().map(js::micros)
    }

    pub fn handle_timeout(&mut self, now: f64) {
        self.machine.handle_timeout(js::instant(now));
    }
}
