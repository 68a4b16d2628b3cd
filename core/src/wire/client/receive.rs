//! What a client does with the frames that reach it.

use super::{Client, Engine, Phase, Plan};
use crate::{
    error::{Code, Error, Result},
    time::Instant,
    train::{Dataset, Order, WeightsHash},
    wire::{
        SILENCE, clamp_limit,
        frame::{decode, is_other_version, malformed},
        message::{Duty, FINAL, Message, PLAN, PlanId, Stamp, Terms},
        transfer::{Capacity, Inbound, Spans},
    },
};

impl<D: Dataset> Client<'_, D> {
    /// Takes a frame from the coordinator.
    ///
    /// # Errors
    ///
    /// A frame that is damaged, malformed or of another run is refused, and changes nothing. One of
    /// another version also ends the client.
    pub fn handle_frame(&mut self, frame: &[u8], now: Instant) -> Result<()> {
        let (header, message) = decode(self.run, frame).inspect_err(|error| {
            if is_other_version(frame, error) {
                self.end(Err(error.clone().named("the coordinator")));
            }
        })?;
        if header.session != self.session || matches!(self.phase, Phase::Done(_)) {
            return Ok(());
        }
        if self.joined.is_some_and(|(context, _)| context != header.context) {
            // It stays with a coordinator that answers, whatever another says or once said.
            if self.unanswered < 2 || !matches!(message, Message::Standing { .. }) {
                return Ok(());
            }
            self.forget_context();
        }
        let op = self.inbound().map(|inbound| inbound.op);
        match message {
            Message::Standing { terms, stamp, counted, duty } => {
                let terms = Terms { limit: clamp_limit(terms.limit as usize), ..terms };
                if self.joined.replace((header.context, terms)).is_none() {
                    (self.has_news, self.next_beat) =
                        (true, self.next_beat.min(now + self.heartbeat()));
                }
                self.handle_standing(terms.plan, stamp, counted, duty);
            }
            Message::Refusal(reason) => self.end(Err(reason.into_error("the coordinator refused"))),
            Message::Fetch(fetch) => {
                if matches!(self.phase, Phase::Delivering(Ok(_))) && fetch.op == self.stamp.op() {
                    self.request = Some(fetch);
                }
            }
            Message::Data { op: of, offset, bytes: [bytes, _] } if Some(of) == op => {
                self.handle_data(offset, bytes, now);
            }
            Message::Sent { op: of, serial } if Some(of) == op => {
                let mut pace = self.pace;
                self.inbound()
                    .into_iter()
                    .for_each(|inbound| inbound.handle_sent(serial, &mut pace));
                self.pace = pace;
            }
            Message::Data { .. } | Message::Sent { .. } => {}
            Message::Status { .. } | Message::Will { .. } | Message::Leave(_) => {
                return Err(malformed());
            }
        }
        self.unanswered = 0;
        Ok(())
    }

    /// A restarted coordinator knows nothing of the earlier one's ops, so their results are dropped.
    fn forget_context(&mut self) {
        (self.joined, self.stamp, self.counted) = (None, Stamp::START, 0);
        match self.phase {
            Phase::FetchingPlan(_) => self.enter(Phase::Calling),
            Phase::Receiving(_) | Phase::Computing | Phase::Delivering(_) => {
                self.enter(Phase::Waiting);
            }
            Phase::FetchingFinal(_) => self.leave(Ok(())),
            _ => {}
        }
        if self.departure.hash.is_none() {
            self.weights_of = None;
        }
    }

    fn handle_standing(&mut self, plan: PlanId, stamp: Stamp, counted: u64, duty: Duty) {
        if counted > self.counted {
            (self.counted, self.departure.contributions) =
                (counted, self.departure.contributions + 1);
        }
        self.displaced = if duty == Duty::NameTaken { self.displaced + 1 } else { 0 };
        match (duty, &self.phase) {
            (Duty::Farewell | Duty::NameTaken, Phase::Leaving(outcome, _)) => {
                self.phase = Phase::Done(outcome.clone());
            }
            (Duty::Farewell, _) | (_, Phase::Leaving(..) | Phase::FetchingFinal(_)) => {}
            (Duty::Failed(reason), _) => self.leave(Err(reason.into_error("the run failed"))),
            // An earlier life of this worker would have fallen silent by now.
            (Duty::NameTaken, _) if self.displaced > 3 * SILENCE => {
                self.end(Err(Error::out_of_turn("another worker of the run has this name")));
            }
            (Duty::NameTaken, _) => {}
            _ if self.plan.as_ref().is_some_and(|known| known.id != plan) => {
                let message = "the coordinator has come back with another model or other settings";
                self.leave(Err(Error::out_of_turn(message)));
            }
            (Duty::Finished { steps, loss, hash }, _) => self.finish(steps, loss, hash),
            (_, Phase::Calling) => {
                self.fetch_plan(plan).unwrap_or_else(|error| self.leave(Err(error)))
            }
            _ if self.departure.contributions >= self.membership.contributions => {
                self.leave(Ok(()))
            }
            (_, Phase::FetchingPlan(_) | Phase::Planned) => {}
            _ if stamp <= self.stamp => {}
            (duty, _) => {
                self.stamp = stamp;
                let Duty::Work(order) = duty else { return self.enter(Phase::Waiting) };
                let phase = self.obey(order).unwrap_or_else(|error| Phase::Delivering(Err(error)));
                self.enter(phase);
            }
        }
    }

    fn fetch_plan(&mut self, plan: PlanId) -> Result<()> {
        const MESSAGE: &str = "the run's plan needs {} bytes, but this worker has room for {}";
        let whole = plan.export_len.saturating_add(plan.schema_len) as usize;
        let room = &mut self.plan_room;
        room.fit(whole, MESSAGE).or_else(|_| room.fit(plan.export_len as usize, MESSAGE))?;
        let inbound = self.begin(PLAN, Spans::bytes(self.plan_room.get().len()), 0);
        if inbound.is_whole() {
            return Err(Error::invalid("the run's plan is empty"));
        }
        self.enter(Phase::FetchingPlan(inbound));
        Ok(())
    }

    fn obey(&mut self, order: Order) -> Result<Phase> {
        let engine =
            self.engine.as_mut().ok_or_else(|| Error::new(Code::Internal, "there is no plan"))?;
        engine.start(order, self.block.get_mut())?;
        let arguments = engine.arguments();
        // A peer that runs several replicas of a step fetches its weights once.
        let kept = self.weights_of.take().filter(|&step| step == order.step);
        let skip = kept.map_or(0, |_| 4 * arguments[0].len() as u32);
        let inbound = self.begin(self.stamp.op(), Spans::floats(arguments), skip);
        (self.weights_of, self.departure.steps) = (kept, order.step);
        Ok(if inbound.is_whole() { Phase::Computing } else { Phase::Receiving(inbound) })
    }

    fn finish(&mut self, steps: u32, loss: f32, hash: WeightsHash) {
        (self.departure.steps, self.departure.loss) = (steps, loss);
        (self.departure.hash, self.weights_of) = (Some(hash), None);
        let Some(engine) = self.engine.as_ref().filter(|_| self.membership.final_weights) else {
            return self.leave(Ok(()));
        };
        let [weights, _] = engine.arguments();
        let inbound = self.begin(FINAL, Spans::floats([weights, 0..0]), 0);
        self.enter(Phase::FetchingFinal(inbound));
    }

    fn begin(&mut self, op: u64, spans: Spans, skip: u32) -> Inbound {
        let limit = self.joined.map_or(self.limit, |(_, terms)| terms.limit.min(self.limit));
        let capacity =
            Capacity { limit, window: self.membership.window, retry: self.heartbeat() / 2 };
        Inbound::new(op, spans, skip, capacity, &mut self.pace)
    }

    fn handle_data(&mut self, offset: u32, mut bytes: &[u8], now: Instant) {
        let (inbound, memory) = match &mut self.phase {
            Phase::FetchingPlan(inbound) => {
                // If the schema is left out, the export's last chunk runs on into it.
                let room = self.plan_room.get_mut();
                bytes = &bytes[..bytes.len().min(room.len().saturating_sub(offset as usize))];
                (inbound, room)
            }
            Phase::Receiving(inbound) | Phase::FetchingFinal(inbound) => {
                (inbound, bytemuck::cast_slice_mut(self.block.get_mut()))
            }
            _ => return,
        };
        if !(inbound.handle_data(offset, bytes, memory, now) && inbound.is_whole()) {
            return;
        }
        match (&self.phase, self.joined) {
            (Phase::FetchingPlan(_), Some((_, terms))) => {
                self.plan = Some(Plan { id: terms.plan, bytes: self.plan_room.freeze() });
                self.phase = Phase::Planned;
            }
            (Phase::Receiving(_), _) => {
                let stays = matches!(self.engine, Some(Engine::Replicas(_)));
                self.weights_of = stays.then_some(self.departure.steps);
                self.enter(Phase::Computing);
            }
            _ => {
                self.weights_of = Some(self.departure.steps);
                if self.weights().map(WeightsHash::of) == self.departure.hash {
                    return self.leave(Ok(()));
                }
                self.weights_of = None;
                self.leave(Err(Error::new(
                    Code::Internal,
                    "the trained weights do not match their hash",
                )));
            }
        }
    }

    /// Ends at once, since the coordinator would not take a leave.
    fn end(&mut self, outcome: Result<()>) {
        if !matches!(self.phase, Phase::Leaving(..) | Phase::Done(_)) {
            self.enter(Phase::Done(outcome));
        }
    }
}
