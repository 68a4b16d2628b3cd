//! A worker.

use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use js_sys::{Array, Float32Array, Uint8Array};
use tallygrad_core::{
    Code, Error,
    train::Examples,
    wire::{self, ClientState, MAX_FRAME, Membership, Topics},
};
use wasm_bindgen::prelude::*;

use super::dialer::Dialer;
use crate::{
    error::Result,
    js::{self, Record, array, zeros},
    settings::{JsRows, JsScaling, far_features},
};

/// The arithmetic between two turns of the event loop: a few milliseconds' worth.
const BUDGET: usize = 1 << 24;

#[wasm_bindgen(typescript_custom_section)]
const CLIENT_TYPES: &str = r#"
import type { Plan, WorkerProgress } from "../src/mqtt/join.js";
"#;

#[wasm_bindgen]
pub struct Client {
    machine: wire::Client<'static, Examples<'static>>,
    topics: Topics,
    name: String,
    buffer: Vec<u8>,
    /// Its own rows, until it accepts a plan.
    rows: Option<Examples<'static>>,
}

#[wasm_bindgen]
impl Client {
    #[wasm_bindgen(constructor)]
    pub fn new(
        run: &str,
        name: String,
        nonce: u64,
        patience: f64,
        memory: usize,
        contributions: u32,
        final_weights: bool,
    ) -> Result<Self> {
        let membership = Membership::new()
            .patience(js::duration(patience))
            .max_memory(memory)
            .rounds(contributions)
            .final_weights(final_weights);
        let machine = wire::Client::allocating(run, membership, nonce);
        Ok(Self { machine, topics: Topics::new(run)?, name, buffer: zeros(MAX_FRAME)?, rows: None })
    }

    #[wasm_bindgen(unchecked_return_type = "[string, string]")]
    pub fn topics(&self) -> Result<Array> {
        Ok(array([&*self.topics.to(&self.name)?, &*self.topics.from(&self.name)?]))
    }

    pub fn frame_limit(&self, packet: usize) -> Result<usize> {
        Ok(self.topics.frame_limit(Some(&self.name), packet)?)
    }

    pub fn last_will(&mut self) -> Uint8Array {
        self.machine.last_will()[..].into()
    }

    pub fn handle_connected(&mut self, limit: usize) {
        self.machine.handle_connected(limit);
    }

    pub fn handle_frame(&mut self, _topic: &str, frame: &[u8], now: f64) {
        // A refusal that matters becomes the outcome.
        drop(self.machine.handle_frame(frame, js::instant(now)));
    }

    pub fn poll_at(&self) -> Option<f64> {
        self.machine.poll_at().map(js::micros)
    }

    pub fn handle_timeout(&mut self, now: f64) {
        self.machine.handle_timeout(js::instant(now));
    }

    pub fn poll_work(&mut self) -> bool {
        self.machine.poll_work(BUDGET)
    }

    #[wasm_bindgen(unchecked_return_type = "Transmit | undefined")]
    pub fn poll_transmit(&mut self, now: f64) -> Option<Record> {
        let len = self.machine.poll_transmit(js::instant(now), &mut self.buffer)?;
        Some(Record::new().with("frame", Uint8Array::from(&self.buffer[..len])))
    }

    pub fn is_done(&self, dialer: &mut Dialer, has_sent_all: bool, now: f64) -> Result<bool> {
        dialer.is_done(self.machine.poll_outcome(), has_sent_all, now)
    }

    /// The coordinator is not told why, since that could quote the worker's data.
    pub fn stop(&mut self, has_failed: bool) {
        let (code, message) = match self.machine.state() {
            ClientState::Planned => (Code::InvalidArgument, "its data does not fit the run"),
            _ => (Code::Failed, "its host has failed"),
        };
        self.machine.leave(if has_failed { Err(Error::new(code, message)) } else { Ok(()) });
    }

    #[wasm_bindgen(unchecked_return_type = "Omit<WorkerProgress, 'plan'>")]
    pub fn progress(&self) -> Record {
        let state = match self.machine.state() {
            ClientState::Joining => "joining",
            ClientState::Planned => "planned",
            ClientState::Receiving => "receiving",
            ClientState::Computing => "computing",
            ClientState::Delivering => "delivering",
            ClientState::Leaving | ClientState::Done => "leaving",
            _ => "waiting",
        };
        let done = self.machine.progress();
        Record::new()
            .with("state", state)
            .with("contributions", done.contributions)
            .with("steps", done.steps)
            .with("loss", done.loss)
    }

    #[wasm_bindgen(unchecked_return_type = "Plan | undefined")]
    pub fn plan(&self) -> Result<Option<Record>> {
        let Some(plan) = self.machine.plan() else { return Ok(None) };
        let export = plan.export()?;
        let features = export.training().arguments().nth(1);
        let width = features.and_then(|ty| ty.with_rows(1).shape.elements()).unwrap_or(0);
        let record = Record::new()
            .with("mode", if plan.is_federated() { "federated" } else { "sync" })
            .with("parameters", export.parameters())
            .with("width", width)
            .with("seed", export.seed())
            .with("schema", plan.schema())
            .with(
                "scaling",
                export.scaling(&mut zeros(export.scaling_len())?)?.as_ref().map(JsScaling::new),
            );
        Ok(Some(record))
    }

    pub fn set_rows(&mut self, rows: &JsRows) -> Result<()> {
        self.rows = Some(rows.read()?);
        Ok(())
    }

    /// Accepts the plan, with its own rows if the run is federated. Gives their features that are far
    /// from the run's.
    #[wasm_bindgen(unchecked_return_type = "Far[]")]
    pub fn accept(&mut self) -> Array {
        let federated = self.machine.plan().filter(|plan| plan.is_federated());
        let scaled = self.rows.take().zip(federated).map(|(rows, plan)| plan.scale(rows));
        let far = scaled.iter().flatten().next().map_or_else(Array::new, far_features);
        match scaled.transpose() {
            Ok(rows) => self.machine.accept(rows),
            Err(error) => self.machine.leave(Err(error)),
        }
        far
    }

    /// Of the final weights, if the run has finished.
    pub fn weights_sha256(&self) -> Option<String> {
        self.machine.progress().hash.map(|hash| hash.to_string())
    }

    #[wasm_bindgen(unchecked_return_type = "Float32Array<ArrayBuffer> | undefined")]
    pub fn weights(&self) -> Option<Float32Array> {
        self.machine.weights().map(Float32Array::from)
    }
}
