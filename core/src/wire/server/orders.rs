//! An order's life: leased to a worker, ready there, staged here, counted, and released. A synchronous
//! run's orders come from its dispatcher, and a federated run's from its rounds.

use super::{
    Contributor, Event, Mode, Presence, Server, Step,
    roster::{Lease, Queue},
    waits::Reached,
};
use crate::{
    error::{Error, Result},
    handle::{self, Declaration},
    shape::Shape,
    tensor::TensorType,
    time::Instant,
    train::Order,
    wire::{
        message::{Delivery, Extent, Op, Stamp, Tested},
        transfer::{Capacity, Inbound, Pace, Spans},
    },
};

/// The most bytes on their way into one staging buffer.
const WINDOW: u32 = 4 << 20;

/// A staging buffer that is in use.
#[derive(Clone)]
pub(super) struct Staging {
    member: u32,
    pub(super) inbound: Inbound<'static>,
    /// When it was given out, or last got something new.
    moved: Instant,
}

/// The buffer that a member's result is being fetched into, and that transfer.
pub(super) fn inbound(
    staging: &mut [Option<Staging>],
    member: u32,
) -> Option<(usize, &mut Inbound<'static>)> {
    staging.iter_mut().enumerate().find_map(|(buffer, staging)| {
        Some((buffer, &mut staging.as_mut().filter(|it| it.member == member)?.inbound))
    })
}

/// The mean of their losses, weighted by their rows. It is the same in whatever order they came.
pub(super) fn mean_loss(contributors: &[Contributor]) -> f64 {
    let mut sorted = alloc::vec::Vec::from_iter(contributors);
    sorted.sort_by_key(|it| &it.name);
    let sum: f64 = sorted.iter().map(|it| f64::from(it.loss) * f64::from(it.rows)).sum();
    sum / sorted.iter().map(|it| f64::from(it.rows)).sum::<f64>().max(1.0)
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
                self.lease(order, now)?;
            }
        }
        Ok(())
    }

    pub(super) fn lease(&mut self, order: Order, now: Instant) -> Result<()> {
        let key = handle::Key { op: order.id, output: 0 };
        let handle = self.handles.create(Declaration::new().owning(order.peer, key))?;
        let entry = &mut self.roster[order.peer];
        (entry.lease, entry.stamp) =
            (Some(Lease { order, handle, ready: None }), Stamp::leased(order.id));
        (entry.began, entry.reached) = (now, Reached::START);
        self.roster.tell(order.peer);
        Ok(())
    }

    /// The member's result can be fetched, so it joins the line for a staging buffer.
    pub(super) fn mark_ready(&mut self, index: u32, delivery: Delivery) {
        if let Some(lease @ Lease { ready: None, .. }) = &mut self.roster[index].lease
            && self.handles.set(lease.handle, TensorType::f32(Shape::SCALAR), ()).is_ok()
        {
            lease.ready = Some(delivery);
            self.deliveries.push_back(lease.order);
        }
    }

    pub(super) fn grant_buffers(&mut self, now: Instant) {
        while !self.deliveries.is_empty()
            && let Some(buffer) = self.staging.iter().position(Option::is_none)
            && let Some(Order { id, peer: member, .. }) = self.deliveries.pop_front()
        {
            if self.roster[member].stamp != Stamp::leased(id) {
                continue;
            }
            let Some((op, spans)) = self.destination(id, self.roster[member].offered, buffer)
            else {
                continue;
            };
            let (entry, heartbeat) = (&mut self.roster[member], self.limits.heartbeat);
            let limit = entry.limit.min(self.terms.limit);
            let capacity = Capacity { limit, window: WINDOW, retry: heartbeat / 2 };
            let inbound = Inbound::new(op, spans, 0, capacity, &mut entry.pace);
            self.staging[buffer] = Some(Staging { member, inbound, moved: now });
            self.roster.enqueue(Queue::Control, member);
        }
    }

    /// Readies a buffer for the result of the order `id`, and gives what to fetch and where it goes.
    fn destination(&self, id: u64, offered: Extent, buffer: usize) -> Option<(Op, Spans<'static>)> {
        Some(match &self.mode {
            Mode::Synchronous(dispatcher) => {
                (Op::Order(id, Extent::Whole), Spans::floats(dispatcher.results(id)?))
            }
            Mode::Federated(rounds) => {
                (Op::Order(id, offered), rounds.destination(&self.training, offered, buffer))
            }
        })
    }

    /// A buffer that gets nothing new goes to the next in line, if there is one.
    pub(super) fn expire_buffers(&mut self, now: Instant) {
        for buffer in 0..self.staging.len() {
            if let Some(Staging { member, moved, .. }) = self.staging[buffer]
                && now.since(moved) >= self.silence(&self.roster[member])
                && !self.deliveries.is_empty()
            {
                // It goes to the back of the line when it next says that it is ready.
                self.roster[member].lease.iter_mut().for_each(|lease| lease.ready = None);
                self.roster[member].pace.handle_stall();
                self.staging[buffer] = None;
            }
        }
    }

    pub(super) fn probe_buffers(&mut self, now: Instant) {
        for Staging { member, inbound, .. } in self.staging.iter_mut().flatten() {
            if inbound.handle_timeout(now) {
                self.roster.enqueue(Queue::Control, *member);
            }
        }
    }

    /// Stores a chunk of a member's result, and counts that once it is whole.
    pub(super) fn stage(&mut self, member: u32, op: Op, offset: u32, bytes: &[u8], now: Instant) {
        let Some((buffer, _)) = inbound(&mut self.staging, member) else { return };
        let Some(staging) = self.staging[buffer].as_mut().filter(|it| it.inbound.op == op) else {
            return;
        };
        let (memory, pace) =
            (bytemuck::cast_slice_mut(&mut self.block), &mut self.roster[member].pace);
        if !staging.inbound.handle_data(offset, bytes, memory, pace, now) {
            return;
        }
        let is_whole = staging.inbound.is_whole();
        (staging.moved, self.lag) = (now, pace.delay());
        self.handle_progress(member, Reached::delivering(offset), now);
        self.roster.enqueue(Queue::Control, member);
        if is_whole && let Some(Lease { ready: Some(delivery), .. }) = self.roster[member].lease {
            self.settle(member, Ok((buffer, delivery)), now);
        }
    }

    /// Counts a member's result, which is whole in that staging buffer, or takes its failure.
    pub(super) fn settle(&mut self, index: u32, result: Result<(usize, Delivery)>, now: Instant) {
        let (step, entry) = (self.step(), &mut self.roster[index]);
        let Some(Lease { order, .. }) = entry.lease else { return };
        let counted = match &mut self.mode {
            Mode::Synchronous(dispatcher) => {
                let loss = result.map(|(_, it)| it.loss).map_err(|error| error.named(&entry.name));
                let progress = dispatcher.finish(order.id, loss, &mut self.block, now);
                Ok(progress.map(|it| Delivery { loss: it.loss, rows: it.rows, test: None }))
            }
            Mode::Federated(rounds) => {
                entry.spent = Some(step);
                rounds.take(result, &mut self.block, index, entry)
            }
        };
        let name = entry.name.clone();
        match counted {
            Ok(Some(Delivery { loss, rows, test })) => {
                let test = test.map(Tested::score);
                if self.mode.counts_results() {
                    (entry.counted, entry.contributions) = (order.id, entry.contributions + 1);
                    (entry.loss, entry.test) = (Some(loss), test);
                }
                self.contributors.push(Contributor { name, rows, loss, test });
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
        let rows = contributors.iter().map(|it| u64::from(it.rows)).sum();
        self.emit(Event::Step(Step {
            step,
            loss: mean_loss(&contributors) as f32,
            rows,
            contributors,
        }));
    }

    /// Drops a member's lease, if it has one. The handle's release then tells the worker.
    pub(super) fn end_lease(&mut self, index: u32) {
        let entry = &mut self.roster[index];
        let Some(lease) = entry.lease.take() else { return };
        entry.stamp = Stamp::released(lease.order.id);
        entry.requests.clear();
        // The lease was its only owner.
        drop(self.handles.release(lease.handle));
        if let Some((buffer, _)) = inbound(&mut self.staging, index) {
            self.staging[buffer] = None;
        }
        match &mut self.mode {
            Mode::Synchronous(dispatcher) => {
                dispatcher.lose(index);
                self.stirred = true;
            }
            Mode::Federated(rounds) => rounds.out -= 1,
        }
    }

    pub(super) fn end_leases(&mut self, now: Instant) {
        (0..self.roster.len()).for_each(|index| self.end_lease(index));
        self.deliveries.clear();
        self.send_releases(now);
    }

    /// A standing carries each release, as a stamp that is past its op.
    pub(super) fn send_releases(&mut self, now: Instant) {
        while let Some(release) = self.handles.poll_release(now, self.limits.heartbeat + self.lag) {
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
        (entry.presence, entry.pace, self.stirred) = (presence, Pace::UNKNOWN, true);
        entry.requests.clear();
        entry.releases.clear();
        let name = entry.name.clone();
        self.emit(if presence == Presence::Left {
            Event::Left { worker: name, error }
        } else {
            Event::Lost { worker: name }
        });
    }
}
