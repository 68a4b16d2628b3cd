//! A worker.

use alloc::{string::String, vec::Vec};
use core::time::Duration;

use tallygrad_core::{
    Code, Error, Instant,
    wire::{self, ClientState, MAX_FRAME, Membership, Topics},
};

use super::Examples;
use crate::call::{Elements, Made, Mut, Ref, Result, Sent, Text, bytes, exports, tuple, zeros};

/// The arithmetic between two turns of the event loop: a few milliseconds' worth.
const BUDGET: usize = 1 << 24;

pub struct Client {
    machine: wire::Client<'static, Examples>,
    topics: Topics,
    name: String,
    buffer: Vec<u8>,
}

exports!(
    fn client_new(
        run: Text,
        name: Text,
        nonce: u64,
        patience: Duration,
        memory: usize,
        contributions: u32,
        final_weights: bool,
    ) -> Result<Made<Client>> {
        let membership = Membership::new().patience(patience).max_memory(memory);
        let membership = membership.rounds(contributions).final_weights(final_weights);
        let (machine, name) = (wire::Client::allocating(run, membership, nonce), name.into());
        Ok(Made(Client { machine, topics: Topics::new(run)?, name, buffer: zeros(MAX_FRAME)? }))
    }

    fn client_topics(it: Ref<Client>) -> Result<Sent> {
        Ok(tuple![&*it.topics.to(&it.name)?, &*it.topics.from(&it.name)?])
    }

    fn client_frame_limit(it: Ref<Client>, packet: usize) -> Result<usize> {
        it.topics.frame_limit(Some(&it.name), packet)
    }

    fn client_last_will(it: Mut<Client>) -> Sent {
        bytes(&it.machine.last_will())
    }

    fn client_handle_connected(it: Mut<Client>, limit: usize) {
        it.machine.handle_connected(limit);
    }

    fn client_handle_frame(it: Mut<Client>, frame: Elements<u8>, now: Instant) {
        // A refusal that matters becomes the outcome.
        drop(it.machine.handle_frame(&frame, now));
    }

    fn client_poll_at(it: Ref<Client>) -> Option<Instant> {
        it.machine.poll_at()
    }

    fn client_handle_timeout(it: Mut<Client>, now: Instant) {
        it.machine.handle_timeout(now);
    }

    fn client_poll_work(it: Mut<Client>) -> bool {
        it.machine.poll_work(BUDGET)
    }

    fn client_poll_transmit(it: Mut<Client>, now: Instant) -> Option<Sent> {
        let len = it.machine.poll_transmit(now, &mut it.buffer)?;
        Some(tuple![bytes(&it.buffer[..len])])
    }

    fn client_is_done(it: Ref<Client>) -> Result<bool> {
        Ok(it.machine.poll_outcome()?.is_ready())
    }

    /// The coordinator is not told why, since that could quote the worker's data.
    fn client_stop(it: Mut<Client>, has_failed: bool) {
        let (code, message) = match it.machine.state() {
            ClientState::Planned => (Code::InvalidArgument, "its data does not fit the run"),
            _ => (Code::Failed, "its host has failed"),
        };
        it.machine.leave(if has_failed { Err(Error::new(code, message)) } else { Ok(()) });
    }

    /// `[state, contributions, steps, loss, the final hash if there is one]`.
    fn client_progress(it: Ref<Client>) -> Sent {
        let state = match it.machine.state() {
            ClientState::Joining => "joining",
            ClientState::Planned => "planned",
            ClientState::Receiving => "receiving",
            ClientState::Computing => "computing",
            ClientState::Delivering => "delivering",
            ClientState::Leaving | ClientState::Done => "leaving",
            _ => "waiting",
        };
        let done = it.machine.progress();
        tuple![
            state,
            done.contributions,
            done.steps,
            done.loss,
            done.hash.map(|hash| bytes(&hash.0))
        ]
    }

    /// `[is federated, parameters, features, seed, schema]`.
    fn client_plan(it: Ref<Client>) -> Result<Sent> {
        let Some(plan) = it.machine.plan() else { return Ok(Sent) };
        let export = plan.export()?;
        let features = export.training().arguments().nth(1);
        let features = features.and_then(|ty| ty.with_rows(1).shape.elements()).unwrap_or(0);
        Ok(tuple![plan.is_federated(), export.parameters(), features, export.seed(), plan.schema()])
    }

    fn client_accept(it: Mut<Client>, rows: Option<Ref<Examples>>) {
        let scaled = rows.zip(it.machine.plan()).map(|(rows, plan)| plan.scale(rows.clone()));
        match scaled.transpose() {
            Ok(rows) => it.machine.accept(rows),
            Err(error) => it.machine.leave(Err(error)),
        }
    }

    fn client_weights(it: Ref<Client>) -> Option<Sent> {
        it.machine.weights().map(bytes)
    }
);
