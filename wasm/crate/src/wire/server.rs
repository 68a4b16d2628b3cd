//! The coordinator.

use alloc::vec::Vec;
use core::{task::Poll, time::Duration};

use tallygrad_core::{
    Code, Error, Instant, Shape,
    program::{Init, Parameters, Program},
    train::{self, Model, Settings, WeightsHash},
    wire::{self, Event, Federation, MAX_FRAME, Topics},
};

use super::Examples;
use crate::{
    call::{
        Argument, Call, Elements, List, Made, Mut, Ref, Result, Sent, Text, bytes, exports,
        invalid, list, tuple, zeros,
    },
    host,
};

type Scaling = train::Scaling<'static>;

/// A parameter's name and shape.
#[derive(Clone, Copy)]
struct Stored<'a>(Text<'a>, Shape);

impl<'a> Argument<'a> for Stored<'a> {
    const FAILS: bool = true;

    fn pull(call: &'a Call) -> Result<Self> {
        host::spread();
        Ok(Self(Argument::pull(call)?, Argument::pull(call)?))
    }
}

impl Argument<'_> for Federation {
    fn pull(call: &Call) -> Result<Self> {
        host::spread();
        Ok(Self::new(Argument::pull(call)?)
            .local_steps(Argument::pull(call)?)
            .sample(Argument::pull(call)?)
            .clip(Argument::pull(call)?)
            .grace(Argument::pull(call)?)
            .optimizer(Argument::pull(call)?))
    }
}

pub struct Server {
    machine: wire::Server,
    topics: Topics,
    buffer: Vec<u8>,
}

exports!(
    fn server_new(
        name: Text,
        nonce: u64,
        stored: List<Stored>,
        training: Vec<u8>,
        prediction: Vec<u8>,
        weights: Vec<f32>,
        settings: Settings,
        quorum: usize,
        max_members: usize,
        deadline: Duration,
        patience: Duration,
        heartbeat: Duration,
        schema: Text,
        scaling: Option<Scaling>,
        checkpoint: Option<Vec<u8>>,
        federation: Option<Federation>,
        rows: Option<Ref<Examples>>,
    ) -> Result<Made<Server>> {
        let mut parameters = Parameters::new();
        stored
            .iter()
            .try_for_each(|&Stored(name, shape)| parameters.add(name, shape, Init::Stored))?;
        let model =
            Model::from_programs(parameters, Program::load(training)?, Program::load(prediction)?)?;
        let run = match (federation, rows) {
            (Some(federation), None) => wire::Run::federated(name, &model, settings, federation),
            (None, Some(rows)) => wire::Run::synchronous(name, &model, settings, rows.clone()),
            _ => return Err(invalid("give either data or federated")),
        };
        let run = run.weights(weights).schema(schema).quorum(quorum).max_members(max_members);
        let run = run.deadline(deadline).patience(patience).heartbeat(heartbeat);
        let run = scaling.into_iter().fold(run, wire::Run::scaling);
        let machine =
            wire::Server::new(checkpoint.into_iter().fold(run, wire::Run::resume), nonce)?;
        Ok(Made(Server { machine, topics: Topics::new(name)?, buffer: zeros(MAX_FRAME)? }))
    }

    fn server_topics(it: Ref<Server>) -> Result<Sent> {
        Ok(tuple![&*it.topics.from_anyone(), &*it.topics.to("coordinator")?])
    }

    fn server_frame_limit(it: Ref<Server>, packet: usize) -> Result<usize> {
        it.topics.frame_limit(None, packet)
    }

    fn server_handle_connected(it: Mut<Server>, limit: usize, now: Instant) {
        it.machine.handle_connected(limit, now);
    }

    fn server_handle_frame(it: Mut<Server>, topic: Text, frame: Elements<u8>, now: Instant) {
        it.machine.handle_frame(it.topics.sender(topic).unwrap_or_default(), &frame, now);
    }

    fn server_poll_at(it: Ref<Server>) -> Option<Instant> {
        it.machine.poll_at()
    }

    fn server_handle_timeout(it: Mut<Server>, now: Instant) {
        it.machine.handle_timeout(now);
    }

    fn server_poll_transmit(it: Mut<Server>, now: Instant) -> Result<Sent> {
        let Some(sent) = it.machine.poll_transmit(now, &mut it.buffer) else { return Ok(Sent) };
        Ok(tuple![bytes(&it.buffer[..sent.len]), &*it.topics.to(sent.to)?, sent.retain])
    }

    fn server_is_done(it: Ref<Server>) -> Result<bool> {
        Ok(it.machine.poll_outcome()?.is_ready())
    }

    fn server_stop(it: Mut<Server>, has_failed: bool, now: Instant) {
        let error = match has_failed {
            true => Error::new(Code::Failed, "its coordinator has failed"),
            false => Error::new(Code::Cancelled, "its coordinator was stopped"),
        };
        it.machine.abort(error, now);
    }

    /// `[kind, name, error]`, or `["step", step, loss, [name, rows, loss][]]`.
    fn server_poll_event(it: Mut<Server>) -> Option<Sent> {
        let (kind, name, error) = loop {
            break match it.machine.poll_event()? {
                Event::Joined { worker, .. } => ("joined", worker, None),
                Event::Lost { worker, .. } => ("lost", worker, None),
                Event::Left { worker, error, .. } => ("left", worker, error),
                Event::Refused { worker, error, .. } => ("refused", worker, Some(error)),
                Event::Step(step) => {
                    let each =
                        step.contributors.iter().map(|it| tuple![&*it.name, it.rows, it.loss]);
                    return Some(tuple!["step", step.step, step.loss, list(each)]);
                }
                _ => continue,
            };
        };
        Some(tuple![kind, &*name, error.as_ref()])
    }

    fn server_steps(it: Ref<Server>) -> u32 {
        it.machine.steps()
    }

    fn server_weights(it: Ref<Server>) -> Sent {
        bytes(it.machine.weights())
    }

    fn server_checkpoint(it: Ref<Server>) -> Result<Sent> {
        Ok(bytes(&it.machine.checkpoint()?))
    }

    /// `[steps, loss, hash, [name, contributions][]]`, once it is done.
    fn server_outcome(it: Ref<Server>) -> Result<Sent> {
        let Poll::Ready(outcome) = it.machine.poll_outcome()? else { return Ok(Sent) };
        let members = it.machine.members().filter(|member| member.contributions > 0);
        let members = members.map(|it| tuple![it.name, it.contributions]);
        let hash = WeightsHash::of(it.machine.weights());
        Ok(tuple![outcome.steps, outcome.loss, bytes(&hash.0), list(members)])
    }
);
