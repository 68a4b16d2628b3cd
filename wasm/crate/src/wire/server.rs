//! The coordinator.

use alloc::vec::Vec;
use core::task::Poll;

use bytemuck::cast_slice;
use tallygrad_core::{
    Code, Error,
    program::{Init, Parameters, Program},
    train::{Model, Scaling, WeightsHash},
    wire::{self, Event, Federation, MAX_FRAME, Topics},
};
use wasm_bindgen::prelude::*;

use super::Rows;
use crate::{
    failure::{Failure, Result, invalid},
    host::{self, duration, instant, tuple},
    settings,
    tensor::{copy_in, shape, zeros},
};

/// A model and a mode, while they are put together.
#[wasm_bindgen]
#[derive(Default)]
pub struct Parts {
    parameters: Parameters,
    federation: Option<Federation>,
    scaling: Option<Scaling<'static>>,
}

#[wasm_bindgen]
impl Parts {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add(&mut self, name: &str, dims: &[usize]) -> Result<()> {
        Ok(self.parameters.add(name, shape(dims)?, Init::Stored)?)
    }

    pub fn scale(&mut self, shifts: Option<Vec<f32>>, divisors: Vec<f32>) {
        self.scaling = Some(settings::scaling(shifts, divisors));
    }

    pub fn federate(
        &mut self,
        rounds: u32,
        local_steps: u32,
        sample: usize,
        grace: f64,
        optimizer: &[f32],
        clip: f32,
    ) -> Result<()> {
        let federation = Federation::new(rounds).local_steps(local_steps).sample(sample).clip(clip);
        self.federation =
            Some(federation.grace(duration(grace)).optimizer(settings::optimizer(optimizer)?));
        Ok(())
    }
}

#[wasm_bindgen]
pub struct Server {
    machine: wire::Server,
    topics: Topics,
    buffer: Vec<u8>,
}

#[wasm_bindgen]
impl Server {
    /// `limits` are the quorum, the most members, the deadline, the patience and the heartbeat.
    #[wasm_bindgen(constructor)]
    #[expect(clippy::too_many_arguments, reason = "an object would need glue for each field")]
    pub fn new(
        name: &str,
        nonce: u64,
        parts: &Parts,
        training: Vec<u8>,
        prediction: Vec<u8>,
        weights: &JsValue,
        optimizer: &[f32],
        counts: &[u32],
        seed: u64,
        limits: &[f64],
        schema: &str,
        checkpoint: Option<Vec<u8>>,
        rows: Option<Rows>,
    ) -> Result<Self> {
        let (training, prediction) = (Program::load(training)?, Program::load(prediction)?);
        let model = Model::from_programs(parts.parameters.clone(), training, prediction)?;
        let settings = settings::settings(optimizer, counts, seed)?;
        let run = match (parts.federation, rows) {
            (Some(federation), None) => wire::Run::federated(name, &model, settings, federation),
            (None, Some(rows)) => wire::Run::synchronous(name, &model, settings, rows.0),
            _ => return Err(invalid("give either data or federated")),
        };
        let run = run
            .weights(copy_in(weights, parts.parameters.elements())?)
            .schema(schema)
            .quorum(limits[0] as usize)
            .max_members(limits[1] as usize)
            .deadline(duration(limits[2]))
            .patience(duration(limits[3]))
            .heartbeat(duration(limits[4]));
        let run = parts.scaling.clone().into_iter().fold(run, wire::Run::scaling);
        let machine =
            wire::Server::new(checkpoint.into_iter().fold(run, wire::Run::resume), nonce)?;
        Ok(Self { machine, topics: Topics::new(name)?, buffer: zeros(MAX_FRAME)? })
    }

    pub fn topics(&self) -> Result<JsValue> {
        Ok(tuple![&*self.topics.from_anyone(), &*self.topics.to("coordinator")?])
    }

    pub fn frame_limit(&self, packet: usize) -> Result<usize> {
        Ok(self.topics.frame_limit(None, packet)?)
    }

    pub fn handle_connected(&mut self, limit: usize, now: f64) {
        self.machine.handle_connected(limit, instant(now));
    }

    pub fn handle_frame(&mut self, topic: &str, frame: &[u8], now: f64) {
        let from = self.topics.sender(topic).unwrap_or_default();
        self.machine.handle_frame(from, frame, instant(now));
    }

    pub fn poll_at(&self) -> f64 {
        host::micros(self.machine.poll_at())
    }

    pub fn handle_timeout(&mut self, now: f64) {
        self.machine.handle_timeout(instant(now));
    }

    pub fn poll_transmit(&mut self, now: f64) -> Result<JsValue> {
        let Some(sent) = self.machine.poll_transmit(instant(now), &mut self.buffer) else {
            return Ok(JsValue::UNDEFINED);
        };
        Ok(tuple![host::copy(&self.buffer[..sent.len]), &*self.topics.to(sent.to)?, sent.retain])
    }

    pub fn is_done(&self) -> Result<bool> {
        Ok(matches!(self.machine.poll_outcome()?, Poll::Ready(_)))
    }

    pub fn stop(&mut self, has_failed: bool, now: f64) {
        let error = match has_failed {
            true => Error::new(Code::Failed, "its coordinator has failed"),
            false => Error::new(Code::Cancelled, "its coordinator was stopped"),
        };
        self.machine.abort(error, instant(now));
    }

    /// `[kind, name, error]`, or `["step", step, loss, [name, rows, loss][]]`.
    pub fn poll_event(&mut self) -> JsValue {
        let thrown = |error: Option<Error>| error.map(|error| Failure::from(error).0);
        let (kind, name, error) = match self.machine.poll_event() {
            None => return JsValue::UNDEFINED,
            Some(Event::Joined { worker, .. }) => ("joined", worker, None),
            Some(Event::Lost { worker, .. }) => ("lost", worker, None),
            Some(Event::Left { worker, error, .. }) => ("left", worker, error),
            Some(Event::Refused { worker, error, .. }) => ("refused", worker, Some(error)),
            Some(Event::Step(step)) => {
                let mut each =
                    step.contributors.iter().map(|it| tuple![&*it.name, it.rows, it.loss]);
                return tuple!["step", step.step, step.loss, host::array(&mut each)];
            }
            Some(_) => return self.poll_event(),
        };
        tuple![kind, &*name, thrown(error)]
    }

    pub fn steps(&self) -> u32 {
        self.machine.steps()
    }

    pub fn weights(&self) -> JsValue {
        host::copy(cast_slice(self.machine.weights()))
    }

    pub fn checkpoint(&self) -> Result<JsValue> {
        Ok(host::copy(&self.machine.checkpoint()?))
    }

    /// `[steps, loss, hash, [name, contributions][]]`, once it is done.
    pub fn outcome(&self) -> Result<JsValue> {
        let Poll::Ready(outcome) = self.machine.poll_outcome()? else {
            return Ok(JsValue::UNDEFINED);
        };
        let members = self.machine.members().filter(|member| member.contributions > 0);
        let members = host::array(&mut members.map(|it| tuple![it.name, it.contributions]));
        let hash = host::copy(&WeightsHash::of(self.machine.weights()).0);
        Ok(tuple![outcome.steps, outcome.loss, hash, members])
    }
}
