//! What a client fetches, and what it does once that has come.

use super::{Client, Phase, Plan};
use crate::{
    error::{Code, Error, Result},
    federation::Rules,
    storage::Export,
    time::Instant,
    train::{Dataset, Order, WeightsHash},
    wire::{
        frame::checksum,
        message::{Extent, Offer, Op, PlanId},
        transfer::{Capacity, Inbound, Spans},
    },
};

impl<'a, D: Dataset> Client<'a, D> {
    pub(super) fn fetch_plan(&mut self, plan: PlanId) -> Result<()> {
        const MESSAGE: &str = "the run's plan needs {} bytes, but this worker has room for {}";
        let whole = plan.export_len.saturating_add(plan.schema_len) as usize;
        let room = &mut self.plan_room;
        self.needed = whole.next_multiple_of(4);
        room.fit(whole, MESSAGE).or_else(|_| room.fit(plan.export_len as usize, MESSAGE))?;
        let inbound = self.begin(Op::Plan, Spans::bytes(self.plan_room.get().len()), 0);
        if inbound.is_whole() {
            return Err(Error::invalid("the run's plan is empty"));
        }
        self.enter(Phase::FetchingPlan(inbound));
        Ok(())
    }

    /// A survey is over, so it starts again with the plan that follows.
    pub(super) fn forget_plan(&mut self) {
        let surveyed = self.plan.take().map(|plan| plan.id);
        self.coordinator.iter_mut().for_each(|it| (it.surveyed, it.has_frozen) = (surveyed, false));
        (self.engine, self.held) = (None, None);
        if self.is_one_room {
            self.plan_room.inherit(&mut self.block);
        }
        self.enter(Phase::Calling);
    }

    /// Goes on from [`Phase::AwaitingOffer`], if it can.
    pub(super) fn fetch_annex(&mut self) -> Result<()> {
        let Some(coordinator) = self.coordinator else { return Ok(()) };
        match coordinator.offer {
            Some(Offer { annex_len: len @ 1.., .. }) => {
                self.annex.fit(
                    len as usize,
                    "the model's file needs {} bytes, but this worker has room for {}",
                )?;
                let inbound = self.begin(Op::Annex, Spans::bytes(len as usize), 0);
                self.enter(Phase::FetchingAnnex(inbound));
                Ok(())
            }
            None if coordinator.greetings > 0 => Ok(()),
            _ => Err(Error::out_of_turn(
                "the coordinator is of a release that cannot describe its model",
            )),
        }
    }

    pub(super) fn obey(&mut self, order: Order) -> Result<Phase<'a>> {
        let extent = self.choose_extent();
        let engine =
            self.engine.as_mut().ok_or_else(|| Error::new(Code::Internal, "there is no plan"))?;
        engine.start(order, self.block.get_mut())?;
        if let Some(spans) = engine.exchange() {
            let op = Op::Order(self.stamp.op(), Extent::Whole);
            return Ok(Phase::Receiving(self.begin(op, spans, 0)));
        }
        // A peer that runs several replicas of a step fetches its weights once.
        self.weights_of = self.weights_of.filter(|&step| step == order.step);
        let skip = self.weights_of.map_or(0, |_| engine.weights_and(extent, 0..0).len());
        let [_, batch] = engine.arguments();
        let spans = engine.weights_and(extent, batch);
        let inbound = self.begin(Op::Order(self.stamp.op(), extent), spans, skip);
        self.departure.steps = order.step;
        Ok(if inbound.is_whole() { Phase::Computing } else { Phase::Receiving(inbound) })
    }

    pub(super) fn finish(&mut self, steps: u32, loss: f32, hash: WeightsHash) {
        (self.departure.steps, self.departure.loss) = (steps, loss);
        (self.departure.hash, self.weights_of) = (Some(hash), None);
        let extent = self.choose_extent();
        let spans = self.engine.as_mut().map(|engine| {
            engine.test = None;
            engine.weights_and(extent, 0..0)
        });
        let Some(spans) = spans.filter(|it| self.membership.final_weights && it.len() > 0) else {
            return self.leave(Ok(()));
        };
        let inbound = self.begin(Op::Final(extent), spans, 0);
        self.enter(Phase::FetchingFinal(inbound));
    }

    /// Which weights to ask for.
    fn choose_extent(&mut self) -> Extent {
        let Some(coordinator) = self.coordinator else { return Extent::Whole };
        if coordinator.has_frozen
            || coordinator.offer.is_some_and(|it| Some(it.frozen) == self.held)
        {
            return coordinator.offered;
        }
        // They are about to be overwritten.
        self.held = None;
        Extent::Whole
    }

    fn begin(&mut self, op: Op, spans: Spans<'a>, skip: u32) -> Inbound<'a> {
        let limit = self.coordinator.map_or(self.limit, |it| it.terms.limit.min(self.limit));
        let capacity =
            Capacity { limit, window: self.membership.window, retry: self.heartbeat() / 2 };
        Inbound::new(op, spans, skip, capacity, &mut self.pace)
    }

    pub(super) fn handle_data(&mut self, op: Op, offset: u32, mut bytes: &[u8], now: Instant) {
        let Some(inbound) = self.phase.inbound().filter(|inbound| inbound.op == op) else { return };
        let memory = match op {
            Op::Plan => {
                // If the schema is left out, the export's last chunk runs on into it.
                let room = self.plan_room.get_mut();
                bytes = &bytes[..bytes.len().min(room.len().saturating_sub(offset as usize))];
                room
            }
            Op::Annex => self.annex.get_mut(),
            Op::Order(..) | Op::Final(_) => bytemuck::cast_slice_mut(self.block.get_mut()),
        };
        if !inbound.handle_data(offset, bytes, memory, &mut self.pace, now) {
            return;
        }
        self.still = 0;
        match op {
            _ if !inbound.is_whole() => {}
            Op::Plan => self
                .take_plan()
                .unwrap_or_else(|error| self.leave(Err(error.named("the run's plan")))),
            Op::Annex => self.phase = Phase::Planned,
            Op::Order(..) => self.take_arguments(),
            Op::Final(_) => self.take_final_weights(),
        }
    }

    /// A plan that this release cannot read is never shown to the host, which might blame its data.
    fn take_plan(&mut self) -> Result<()> {
        let Some(coordinator) = &mut self.coordinator else { return Ok(()) };
        let (id, bytes) = (coordinator.terms.plan, self.plan_room.get());
        let is_other = bytes.len() > id.export_len as usize && checksum(bytes) != id.checksum;
        let rules = Export::load(bytes)
            .and_then(|_| Export::rules(bytes)?.map_or(Ok(Rules::PLAIN), Rules::decode));
        if (is_other || rules.is_err()) && !core::mem::replace(&mut coordinator.has_refetched, true)
        {
            self.enter(Phase::Calling);
            return Ok(());
        }
        let plan = self.plan.insert(Plan { id, rules: rules?, bytes: self.plan_room.freeze() });
        // Another plan follows a survey, and what a host chose for a synchronous run must not carry over to it.
        if plan.is_survey() && !plan.is_federated() {
            return Err(Error::invalid("only a federated run can have a survey"));
        }
        self.membership.check(plan)?;
        if !self.membership.keeps_model || plan.is_survey() {
            self.phase = Phase::Planned;
            return Ok(());
        }
        self.phase = Phase::AwaitingOffer;
        self.fetch_annex()
    }

    fn take_arguments(&mut self) {
        if self.engine.as_ref().is_some_and(|engine| engine.exchange().is_some()) {
            return self.enter(Phase::Computing);
        }
        // A federated round trains the weights where they lie.
        let stay = self.engine.as_ref().is_some_and(|engine| !engine.is_federated());
        self.weights_of = stay.then_some(self.departure.steps);
        self.take_weights();
        self.enter(Phase::Computing);
    }

    fn take_final_weights(&mut self) {
        self.weights_of = Some(self.departure.steps);
        if self.weights().map(WeightsHash::of) == self.departure.hash {
            self.take_weights();
            self.phase = Phase::TestingFinal;
            self.poll_work(0);
            return;
        }
        self.weights_of = None;
        self.leave(Err(Error::new(Code::Internal, "the trained weights do not match their hash")));
    }

    fn take_weights(&mut self) {
        let (Some(coordinator), Some(engine)) = (&mut self.coordinator, &mut self.engine) else {
            return;
        };
        (coordinator.has_frozen, self.held) = (true, coordinator.offer.map(|it| it.frozen));
        engine.receive(self.block.get_mut());
        #[cfg(feature = "alloc")]
        if self.membership.keeps_model {
            let [weights, _] = engine.arguments();
            alloc::borrow::ToOwned::clone_into(&self.block.get()[weights], &mut self.latest);
        }
    }
}
