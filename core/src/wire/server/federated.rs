//! Federated rounds: who is invited, and when a round closes or fails.

use alloc::{format, string::String, vec::Vec};

use super::{
    Federation, Mode, Server,
    roster::{Entry, Presence},
};
use crate::{
    error::{Code, Error, Result},
    federation::Average,
    random::{Key, Stream},
    time::Instant,
    train::Order,
    wire::frame::checksum,
};

pub(super) struct Rounds {
    pub(super) average: Average,
    federation: Federation,
    /// The round's deadline, which is brought forward once it has its quorum.
    pub(super) closes_at: Instant,
    /// The leases that are out.
    pub(super) out: usize,
    /// Why the latest update of this round was refused.
    pub(super) failure: Option<Error>,
    last_op: u64,
}

impl Rounds {
    pub(super) fn new(average: Average, federation: Federation) -> Self {
        Self { average, federation, closes_at: Instant::ZERO, out: 0, failure: None, last_op: 0 }
    }
}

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
            rounds.closes_at = rounds.closes_at.min(now + rounds.federation.grace);
            if rounds.out > 0 && now < rounds.closes_at {
                return Ok(());
            }
            rounds.average.close(&mut self.block)?;
            (0..self.roster.len()).for_each(|index| self.end_lease(index));
            self.deliveries.clear();
            self.send_releases(now);
            self.record_step(round);
            if self.mode.outcome().is_ready() {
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
            if rounds.out + self.contributors.len() >= rounds.federation.sample {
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
