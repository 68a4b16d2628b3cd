//! An order's life: leased to a worker, ready there, staged here, counted, and released.

use super::{
    Contributor, Event, Mode, Server, Step,
    roster::{Lease, Presence, Queue},
};
use crate::{
    error::{Error, Result},
    handle::{Declaration, Key},
    shape::Shape,
    tensor::TensorType,
    time::Instant,
    train::Order,
    wire::{
        message::Stamp,
        transfer::{Capacity, Inbound, Spans},
    },
};

/// The most bytes on their way into one staging buffer.
const WINDOW: u32 = 1 << 20;
/// A staging buffer goes to the next in line after so many heartbeats with nothing new in it.
const STALL: u32 = 4;

/// A staging buffer that is in use.
#[derive(Clone)]
pub(super) struct Slot {
    pub(super) member: u32,
    pub(super) inbound: Inbound,
    expiry: Instant,
}

impl Slot {
    pub(super) fn poll_at(&self) -> Instant {
        self.inbound.poll_at().map_or(self.expiry, |retry| retry.min(self.expiry))
    }
}

impl Server {
    /// Gives each replica that needs a worker to the free member whose turn is next.
    pub(super) fn lease_replicas(&mut self, now: Instant) -> Result<()> {
        let (len, first) = (self.roster.len(), self.turn);
        let asked = if core::mem::take(&mut self.stirred) { len } else { 0 };
        for index in (0..asked).map(|offset| (first + offset) % len) {
            let Mode::Synchronous(dispatcher) = &mut self.mode else { break };
            dispatcher.advance(&mut self.block, now);
            if self.roster[index].is_free() {
                let Some(order) = dispatcher.poll_order(index, &mut self.block, now) else { break };
                self.turn = index + 1;
                self.lease(order)?;
            }
        }
        Ok(())
    }

    pub(super) fn lease(&mut self, order: Order) -> Result<()> {
        let key = Key { op: order.id, output: 0 };
        let handle = self.handles.create(Declaration::new().owning(order.peer, key))?;
        let entry = &mut self.roster[order.peer];
        (entry.lease, entry.stamp) =
            (Some(Lease { order, handle, ready: None }), Stamp::leased(order.id));
        self.roster.tell(order.peer);
        Ok(())
    }

    /// The member's result can be fetched, so it joins the line for a staging buffer.
    pub(super) fn mark_ready(&mut self, index: u32, result: (f32, u32)) {
        if let Some(lease @ Lease { ready: None, .. }) = &mut self.roster[index].lease
            && self.handles.set(lease.handle, TensorType::f32(Shape::SCALAR), ()).is_ok()
        {
            lease.ready = Some(result);
            self.deliveries.push_back((index, lease.order.id));
        }
    }

    pub(super) fn grant_slots(&mut self, now: Instant) {
        while !self.deliveries.is_empty()
            && let Some(free) = self.slots.iter().position(Option::is_none)
            && let Some((member, op)) = self.deliveries.pop_front()
        {
            let entry = &mut self.roster[member];
            let ranges = match &self.mode {
                Mode::Synchronous(dispatcher) => dispatcher.results(op),
                Mode::Federated(rounds) => Some([rounds.average.staging(free), 0..0]),
            };
            let Some(ranges) = ranges.filter(|_| entry.stamp == Stamp::leased(op)) else {
                continue;
            };
            let (limit, heartbeat) = (entry.limit.min(self.terms.limit), self.limits.heartbeat);
            let capacity = Capacity { limit, window: WINDOW, retry: heartbeat / 2 };
            let inbound = Inbound::new(op, Spans::floats(ranges), 0, capacity, &mut entry.pace);
            self.slots[free] = Some(Slot { member, inbound, expiry: now + heartbeat * STALL });
            self.roster.enqueue(Queue::Control, member);
        }
    }

    pub(super) fn expire_slots(&mut self, now: Instant) {
        for slot in &mut self.slots {
            let Some(Slot { member, inbound, expiry }) = slot else { continue };
            inbound.handle_timeout(now);
            if *expiry <= now {
                // It goes to the back of the line when it next says that it is ready.
                self.roster[*member].lease.iter_mut().for_each(|lease| lease.ready = None);
                *slot = None;
            } else if inbound.wants_to_ask() {
                self.roster.enqueue(Queue::Control, *member);
            }
        }
    }

    pub(super) fn slot_of(&mut self, member: u32) -> Option<(usize, &mut Slot)> {
        let slots = self.slots.iter_mut().enumerate();
        slots
            .filter_map(|(at, slot)| Some((at, slot.as_mut()?)))
            .find(|(_, it)| it.member == member)
    }

    pub(super) fn stage(&mut self, member: u32, op: u64, offset: u32, bytes: &[u8], now: Instant) {
        let Some((at, _)) = self.slot_of(member) else { return };
        let Some(slot) = self.slots[at].as_mut().filter(|slot| slot.inbound.op == op) else {
            return;
        };
        if slot.inbound.handle_data(offset, bytes, bytemuck::cast_slice_mut(&mut self.block), now) {
            slot.expiry = now + self.limits.heartbeat * STALL;
        }
        if slot.inbound.is_whole()
            && let Some(Lease { ready: Some(result), .. }) = self.roster[member].lease
        {
            self.settle(member, Ok((at, result)), now);
        }
    }

    /// Counts a member's result, which is whole in that staging buffer, or takes its failure.
    pub(super) fn settle(&mut self, index: u32, result: Result<(usize, (f32, u32))>, now: Instant) {
        let (step, entry) = (self.step(), &mut self.roster[index]);
        let Some(Lease { order, .. }) = entry.lease else { return };
        let counted = match &mut self.mode {
            Mode::Synchronous(dispatcher) => {
                let loss =
                    result.map(|(_, (loss, _))| loss).map_err(|error| error.named(&entry.name));
                let progress = dispatcher.finish(order.id, loss, &mut self.block, now);
                Ok(progress.map(|progress| (progress.loss, progress.rows)))
            }
            Mode::Federated(rounds) => {
                entry.spent = Some(step);
                let added = result.and_then(|(buffer, result)| {
                    rounds
                        .average
                        .add(&mut self.block, buffer, index, result)
                        .map(|()| Some(result))
                });
                added.inspect_err(|error| rounds.failure = Some(error.clone().named(&entry.name)))
            }
        };
        let name = entry.name.clone();
        match counted {
            Ok(Some((loss, rows))) => {
                (entry.counted, entry.contributions) = (order.id, entry.contributions + 1);
                self.contributors.push(Contributor { name, rows, loss });
            }
            Ok(None) => {}
            Err(error) => {
                self.stirred = true;
                self.emit(Event::Refused { worker: name, error });
            }
        }
        self.end_lease(index);
        if self.step() > step {
            self.record_step(step);
        }
    }

    pub(super) fn record_step(&mut self, step: u32) {
        let contributors = core::mem::take(&mut self.contributors);
        let (sum, rows) = contributors.iter().fold((0.0, 0.0), |(sum, rows), it| {
            (sum + f64::from(it.loss) * f64::from(it.rows), rows + f64::from(it.rows))
        });
        self.emit(Event::Step(Step { step, loss: (sum / rows) as f32, contributors }));
    }

    /// Drops a member's lease, if it has one. The handle's release then tells the worker.
    pub(super) fn end_lease(&mut self, index: u32) {
        let entry = &mut self.roster[index];
        let Some(lease) = entry.lease.take() else { return };
        (entry.stamp, entry.request) = (Stamp::released(lease.order.id), None);
        // The lease was its only owner.
        drop(self.handles.release(lease.handle));
        if let Some((at, _)) = self.slot_of(index) {
            self.slots[at] = None;
        }
        match &mut self.mode {
            Mode::Synchronous(dispatcher) => {
                dispatcher.lose(index);
                self.stirred = true;
            }
            Mode::Federated(rounds) => rounds.out -= 1,
        }
    }

    /// A standing carries each release, as a stamp that is past its op.
    pub(super) fn send_releases(&mut self, now: Instant) {
        while let Some(release) = self.handles.poll_release(now, self.limits.heartbeat) {
            let entry = &mut self.roster[release.worker];
            if !entry.releases.contains(&release) && entry.releases.push(release).is_err() {
                self.handles.acknowledge(release);
            }
            self.roster.tell(release.worker);
        }
    }

    /// A member is lost or has left. The handles of what lives on it are poisoned, and a replica that
    /// it had goes to another.
    pub(super) fn remove(&mut self, index: u32, presence: Presence, error: Option<Error>) {
        self.handles.update_view(|worker| worker != index);
        self.end_lease(index);
        let entry = &mut self.roster[index];
        (entry.presence, entry.request, self.stirred) = (presence, None, true);
        entry.releases.clear();
        let name = entry.name.clone();
        self.emit(if presence == Presence::Left {
            Event::Left { worker: name, error }
        } else {
            Event::Lost { worker: name }
        });
    }
}
