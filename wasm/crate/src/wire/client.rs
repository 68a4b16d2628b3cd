//! A worker.

use alloc::{string::String, vec::Vec};
use core::task::Poll;

use bytemuck::cast_slice;
use tallygrad_core::{
    Code, Error,
    train::Examples,
    wire::{self, ClientState, MAX_FRAME, Membership, Topics},
};
use wasm_bindgen::prelude::*;

use super::Rows;
use crate::{
    failure::Result,
    host::{self, duration, instant, tuple},
    tensor::zeros,
};

/// The arithmetic between two turns of the event loop: a few milliseconds' worth.
const BUDGET: usize = 1 << 24;

#[wasm_bindgen]
pub struct Client {
    machine: wire::Client<'static, Examples<'static>>,
    topics: Topics,
    name: String,
    buffer: Vec<u8>,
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
        let membership = Membership::new().patience(duration(patience)).max_memory(memory);
        let membership = membership.rounds(contributions).final_weights(final_weights);
        let machine = wire::Client::allocating(run, membership, nonce);
        Ok(Self { machine, topics: Topics::new(run)?, name, buffer: zeros(MAX_FRAME)? })
    }

    pub fn topics(&self) -> Result<JsValue> {
        Ok(tuple![&*self.topics.to(&self.name)?, &*self.topics.from(&self.name)?])
    }

    pub fn frame_limit(&self, packet: usize) -> Result<usize> {
        Ok(self.topics.frame_limit(Some(&self.name), packet)?)
    }

    pub fn last_will(&mut self) -> JsValue {
        host::copy(&self.machine.last_will())
    }

    pub fn handle_connected(&mut self, limit: usize, _now: f64) {
        self.machine.handle_connected(limit);
    }

    pub fn handle_frame(&mut self, _topic: &str, frame: &[u8], now: f64) {
        // A refusal that matters becomes the outcome.
        drop(self.machine.handle_frame(frame, instant(now)));
    }

    pub fn poll_at(&self) -> f64 {
        host::micros(self.machine.poll_at())
    }

    pub fn handle_timeout(&mut self, now: f64) {
        self.machine.handle_timeout(instant(now));
    }

    pub fn poll_work(&mut self) -> bool {
        self.machine.poll_work(BUDGET)
    }

    pub fn poll_transmit(&mut self, now: f64) -> JsValue {
        let len = self.machine.poll_transmit(instant(now), &mut self.buffer);
        len.map_or(JsValue::UNDEFINED, |len| tuple![host::copy(&self.buffer[..len])])
    }

    pub fn is_done(&self) -> Result<bool> {
        Ok(matches!(self.machine.poll_outcome()?, Poll::Ready(_)))
    }

    /// The coordinator is not told why, since that could quote the worker's data.
    pub fn stop(&mut self, has_failed: bool, _now: f64) {
        let (code, message) = match self.machine.state() {
            ClientState::Planned => (Code::InvalidArgument, "its data does not fit the run"),
            _ => (Code::Failed, "its host has failed"),
        };
        self.machine.leave(if has_failed { Err(Error::new(code, message)) } else { Ok(()) });
    }

    /// `[state, contributions, steps, loss, the final hash if there is one]`.
    pub fn progress(&self) -> JsValue {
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
        let hash = done.hash.map_or(JsValue::UNDEFINED, |hash| host::copy(&hash.0));
        tuple![state, done.contributions, done.steps, done.loss, hash]
    }

    /// `[is federated, parameters, features, seed, schema]`.
    pub fn plan(&self) -> Result<JsValue> {
        let Some(plan) = self.machine.plan() else { return Ok(JsValue::UNDEFINED) };
        let export = plan.export()?;
        let features = export.training().arguments().nth(1);
        let features = features.and_then(|ty| ty.with_rows(1).shape.elements()).unwrap_or(0);
        let (parameters, features) = (export.parameters() as f64, features as f64);
        Ok(tuple![plan.is_federated(), parameters, features, export.seed(), plan.schema()])
    }

    pub fn accept(&mut self, rows: Option<Rows>) {
        let scaled = rows.zip(self.machine.plan()).map(|(rows, plan)| plan.scale(rows.0));
        match scaled.transpose() {
            Ok(rows) => self.machine.accept(rows),
            Err(error) => self.machine.leave(Err(error)),
        }
    }

    pub fn weights(&self) -> JsValue {
        self.machine.weights().map_or(JsValue::UNDEFINED, |weights| host::copy(cast_slice(weights)))
    }
}
