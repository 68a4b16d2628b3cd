//! An order's life: leased to a worker, ready there, staged here, counted, and released. A synchronous
//! run's orders come from its dispatcher, and a federated run's from its rounds.

use alloc::{format, string::String, vec::Vec};
use core::time::Duration;

use super::{Contributor, Entry, Event, Lease, Mode, Presence, Server, Step, members::Queue};
use crate::{
    error::{Code, Error, Result},
    federation::Average,
    handle::{self, Declaration},
    random::{Key, Stream},
    shape::Shape,
    tensor::TensorType,
    time::Instant,
    train::Order,
    wire::{
        frame::checksum,
        message::{Delivery, Extent, Op, Stamp},
        transfer::{Capacity, Inbound, Spans},
    },
};

/// The most bytes on their way into one staging buffer.
const WINDOW: u32 = 1 << 20;
/// A staging buffer goes to the next in line after so many heartbeats with nothing new in it.
const STALL: u32 = 4;

/// A staging buffer that is in use.
#[derive(Clone)]
pub(super) struct Staging {
    member: u32,
    inbound: Inbound<'static>,
    expiry: Instant,
}

impl Staging {
    pub(super) fn poll_at(&self) -> Instant {
        self.inbound.poll_at().map_or(self.expiry, |retry| retry.min(self.expiry))
    }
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

/// The state of a federated run.
pub(super) struct Rounds {
    pub(super) average: Average,
    sample: usize,
    grace: Duration,
    /// The round's deadline, which is brought forward once it has its quorum.
    pub(super) closes_at: Instant,
    /// The leases that are out.
    out: usize,
    /// Why the latest update of this round was refused.
    failure: Option<Error>,
    last_op: u64,
}

impl Rounds {
    pub(super) fn new(average: Average, sample: usize, grace: Duration) -> Self {
        Self { average, sample, grace, closes_at: Instant::ZERO, out: 0, failure: None, last_op: 0 }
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

    fn lease(&mut self, order: Order) -> Result<()> {
        let key = handle::Key { op: order.id, output: 0 };
        let handle = self.handles.create(Declaration::new().owning(order.peer, key))?;
        let entry = &mut self.roster[order.peer];
        (entry.lease, entry.stamp) =
            (Some(Lease { order, handle, ready: None }), Stamp::leased(order.id));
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
            self.staging[buffer] =
                Some(Staging { member, inbound, expiry: now + heartbeat * STALL });
            self.roster.enqueue(Queue::Control, member);
        }
    }

    /// Readies a buffer for the result of the order `id`, and gives what to fetch and where it goes.
    fn destination(&self, id: u64, offered: Extent, buffer: usize) -> Option<(Op, Spans<'static>)> {
        let average = match &self.mode {
            Mode::Synchronous(dispatcher) => {
                return Some((
                    Op::Order(id, Extent::Whole),
                    Spans::floats(dispatcher.results(id)?),
                ));
            }
            Mode::Federated(rounds) => &rounds.average,
        };
        let spans = Spans::weights(&self.training, offered, [average.staging(buffer), 0..0]);
        Some((Op::Order(id, offered), spans))
    }

    pub(super) fn expire_buffers(&mut self, now: Instant) {
        for staging in &mut self.staging {
            let Some(Staging { member, inbound, expiry }) = staging else { continue };
            inbound.handle_timeout(now);
            if *expiry <= now {
                // It goes to the back of the line when it next says that it is ready.
                if let Some(lease) = &mut self.roster[*member].lease {
                    lease.ready = None;
                }
                *staging = None;
            } else if inbound.wants_to_ask() {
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
        let memory = bytemuck::cast_slice_mut(&mut self.block);
        if staging.inbound.handle_data(offset, bytes, memory, now) {
            staging.expiry = now + self.limits.heartbeat * STALL;
        }
        if staging.inbound.is_whole()
            && let Some(Lease { ready: Some(delivery), .. }) = self.roster[member].lease
        {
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
                Ok(progress.map(|it| Delivery { loss: it.loss, rows: it.rows }))
            }
            Mode::Federated(rounds) => {
                entry.spent = Some(step);
                let added = result.and_then(|(buffer, delivery)| {
                    let Delivery { loss, rows } = delivery;
                    rounds.average.add(&mut self.block, buffer, index, loss, rows)?;
                    Ok(Some(delivery))
                });
                added.inspect_err(|error| rounds.failure = Some(error.clone().named(&entry.name)))
            }
        };
        let name = entry.name.clone();
        match counted {
            Ok(Some(Delivery { loss, rows })) => {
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

    fn record_step(&mut self, step: u32) {
        let contributors = core::mem::take(&mut self.contributors);
        let (mut sum, mut rows) = (0.0, 0.0);
        for contributor in &contributors {
            sum += f64::from(contributor.loss) * f64::from(contributor.rows);
            rows += f64::from(contributor.rows);
        }
        self.emit(Event::Step(Step { step, loss: (sum / rows) as f32, contributors }));
    }

    /// Drops a member's lease, if it has one. The handle's release then tells the worker.
    pub(super) fn end_lease(&mut self, index: u32) {
        let entry = &mut self.roster[index];
        let Some(lease) = entry.lease.take() else { return };
        (entry.stamp, entry.request) = (Stamp::released(lease.order.id), None);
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

/// Federated rounds: who is invited, and when a round closes or fails.
impl Server {
    pub(super) fn open_round(&mut self, now: Instant) {
        if let Mode::Federated(rounds) = &mut self.mode {
            (rounds.closes_at, rounds.failure) = (now + self.limits.deadline, None);
        }
        self.stirred = true;
    }

    pub(super) fn run_round(&mut self, now: Instant) -> Result<()> {
        loop {
            let (round, stirred) = (self.step(), core::mem::take(&mut self.stirred));
            if stirred {
                self.invite(round)?;
            }
            let Mode::Federated(rounds) = &mut self.mode else { return Ok(()) };
            if self.contributors.len() < self.limits.quorum {
                let is_late = now >= rounds.closes_at;
                return if stirred || is_late { self.check_round(round, is_late) } else { Ok(()) };
            }
            rounds.closes_at = rounds.closes_at.min(now + rounds.grace);
            if rounds.out > 0 && now < rounds.closes_at {
                return Ok(());
            }
            rounds.average.close(&mut self.block)?;
            (0..self.roster.len()).for_each(|index| self.end_lease(index));
            self.deliveries.clear();
            self.send_releases(now);
            self.record_step(round);
            self.end_epoch()?;
            if self.outcome().is_ready() {
                return Ok(());
            }
            self.open_round(now);
        }
    }

    /// Fills the round's sample from the members that are free, in the round's own random order.
    fn invite(&mut self, round: u32) -> Result<()> {
        let (len, seed) = (self.roster.len(), self.mode.job().seed());
        let key = Key::new(seed, Stream::Round).fold(round.into());
        for index in (0..len).map(|place| key.permute(place, len)) {
            let Mode::Federated(rounds) = &mut self.mode else { break };
            if rounds.out + self.contributors.len() >= rounds.sample {
                break;
            }
            let entry = &self.roster[index];
            if entry.is_free() && entry.spent != Some(round) {
                (rounds.last_op, rounds.out) = (rounds.last_op + 1, rounds.out + 1);
                let seed = key.fold(0).bits(checksum(entry.name.as_bytes()).into());
                let order = Order {
                    id: rounds.last_op,
                    step: round,
                    replica: 0,
                    rows: 0,
                    peer: index,
                    seed,
                };
                self.lease(order)?;
            }
        }
        Ok(())
    }

    /// Fails a round that is short of its quorum, if it is late or can never reach it.
    fn check_round(&self, round: u32, is_late: bool) -> Result<()> {
        // People count rounds from 1.
        let (had, quorum, nth) = (self.contributors.len(), self.limits.quorum, round + 1);
        let may_deliver =
            |entry: &Entry| entry.presence != Presence::Left && entry.spent != Some(round);
        let possible = had + self.roster.iter().filter(|entry| may_deliver(entry)).count();
        if possible < quorum {
            let mut message = format!(
                "the quorum of {quorum} is unreachable in round {nth}: only {possible} can contribute"
            );
            message += &self.names("left", |entry| entry.presence == Presence::Left);
            let failure = match &self.mode {
                Mode::Federated(rounds) => rounds.failure.as_ref(),
                Mode::Synchronous(_) => None,
            };
            message.extend(failure.map(|error| format!("; {error}")));
            return Err(Error::with_cause(Code::FailedPrecondition, message));
        }
        if !is_late {
            return Ok(());
        }
        let missing = self.names("missing", |entry| {
            may_deliver(entry) && (entry.lease.is_some() || !entry.is_free())
        });
        let message = format!("round {nth} timed out with {had} of {quorum} updates{missing}");
        Err(Error::with_cause(Code::DeadlineExceeded, message))
    }

    /// `; label: a, b and 3 more`, or nothing if no member is `wanted`.
    fn names(&self, label: &str, wanted: impl Fn(&Entry) -> bool) -> String {
        const LISTED: usize = 12;
        let mut names: Vec<&str> =
            self.roster.iter().filter(|entry| wanted(entry)).map(|entry| &*entry.name).collect();
        names.sort_unstable();
        let listed = names[..names.len().min(LISTED)].join(", ");
        match names.len() {
            0 => String::new(),
            1..=LISTED => format!("; {label}: {listed}"),
            count => format!("; {label}: {listed} and {} more", count - LISTED),
        }
    }
}
