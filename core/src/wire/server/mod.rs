//! The coordinator's side of a run: its state, and its way from gathering a quorum to the end.

mod epochs;
mod event;
mod exchange;
mod federation;
mod members;
mod orders;
mod plan;
mod roster;
mod rounds;
mod run;
mod start;
mod waits;

use alloc::{boxed::Box, collections::VecDeque, string::String, vec::Vec};
use core::{fmt, task::Poll, time::Duration};

pub use self::{
    event::{Contributor, Event, Member, MemberState, Step, Transmit},
    federation::Federation,
    run::Run,
};
use self::{
    members::Reply,
    orders::Staging,
    roster::{Entry, Presence, Roster},
    rounds::Rounds,
    waits::Wait,
};
use super::{
    SILENCE,
    message::{Duty, Offer, Reason, Terms},
};
use crate::{
    error::{Code, Error, Result},
    handle::Handles,
    program::Interpreter,
    table::Heap,
    time::Instant,
    train::{Dataset, Dispatcher, Job, Order, Outcome, Position, Scaling, Watch, WeightsHash},
};

#[derive(Clone, Copy)]
struct Limits {
    quorum: usize,
    deadline: Duration,
    patience: Duration,
    heartbeat: Duration,
    members: usize,
    staging: usize,
}

enum Mode {
    Synchronous(Box<Dispatcher<Interpreter<'static>, Box<dyn Dataset + Send>, Heap>>),
    Federated(Box<Rounds>),
}

impl Mode {
    fn job(&self) -> &Job {
        match self {
            Self::Synchronous(dispatcher) => dispatcher.job(),
            Self::Federated(rounds) => rounds.average.job(),
        }
    }

    /// Whether a result that is taken is a contribution, and not statistics or keys.
    fn counts_results(&self) -> bool {
        !matches!(self, Self::Federated(it) if it.census.is_some() || it.collector.is_some())
    }

    fn position(&self) -> Position {
        match self {
            Self::Synchronous(dispatcher) => dispatcher.position(),
            Self::Federated(rounds) => rounds.average.position(),
        }
    }

    fn outcome(&self) -> Poll<Result<Outcome>> {
        match self {
            Self::Synchronous(dispatcher) => dispatcher.poll_outcome(),
            Self::Federated(rounds) => {
                rounds.average.outcome().map_or(Poll::Pending, |it| Ok(it).into())
            }
        }
    }
}

enum Phase {
    /// Waiting for the quorum, from when it is first given the time.
    Gathering(Option<Wait>),
    Training,
    Ending(Box<Ending>),
}

/// The run is over, and its workers are being told.
struct Ending {
    outcome: Result<Outcome>,
    news: Duty,
    /// When it stops waiting for them, or `None` if it has.
    wait: Option<Wait>,
}

/// The coordinator of a run across machines. Its tensors take the same memory for any number of workers.
///
/// A host calls [`Server::handle_connected`] and then, until [`Server::poll_outcome`] is ready and
/// there is nothing more to send:
///
/// 1. passes on frames and, when [`Server::poll_at`] has come, the time;
/// 2. takes each [`Server::poll_event`];
/// 3. sends what [`Server::poll_transmit`] writes, for as long as the transport has room.
pub struct Server {
    run: u32,
    limits: Limits,
    terms: Terms,
    plan: Vec<u8>,
    annex: Vec<u8>,
    offer: Offer,
    scaling: Option<Scaling<'static>>,
    /// It is never run, and only says which weights are frozen.
    training: Interpreter<'static>,
    mode: Mode,
    block: Vec<f32>,
    watch: Watch,
    judge: Option<epochs::Judge>,
    /// The weights that it ended on, if they are not its last.
    best: Option<Vec<f32>>,
    phase: Phase,
    roster: Roster,
    /// The results that live on workers. Its context is the server's.
    handles: Handles<(), Heap>,
    /// One for each staging buffer.
    staging: Vec<Option<Staging>>,
    /// The orders whose results wait for a staging buffer.
    deliveries: VecDeque<Order>,
    contributors: Vec<Contributor>,
    replies: VecDeque<Reply>,
    /// The worker of the latest reply.
    addressee: String,
    events: VecDeque<Event>,
    next_sweep: Instant,
    /// When any member was last heard.
    heard: Instant,
    /// How long the latest chunk of a result was on its way. Heartbeats may be as far behind.
    lag: Duration,
    /// Until then, a worker that was waiting for this server may not have been heard yet. It is `None` until the
    /// first connection.
    listens_until: Option<Instant>,
    /// Whether the members or their leases have changed since they were last looked over.
    stirred: bool,
    /// Whether another coordinator takes the run on, so that the workers are to wait.
    is_relayed: bool,
    /// The member that is asked first to run a replica.
    turn: u32,
}

impl Server {
    /// Every worker that it knows of.
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        self.roster.iter().map(Entry::view)
    }

    /// The steps or rounds that have been taken.
    pub fn step(&self) -> u32 {
        self.mode.position().step()
    }

    /// The steps or rounds in the whole run.
    pub fn steps(&self) -> u32 {
        self.mode.job().steps()
    }

    /// The weights after [`Server::step`] steps or, once the run is over, the best if it keeps those.
    pub fn weights(&self) -> &[f32] {
        self.best.as_deref().unwrap_or(&self.block[self.mode.job().weights()])
    }

    /// The input scaling that workers are given, if there is one yet.
    pub fn scaling(&self) -> Option<&Scaling<'static>> {
        self.scaling.as_ref()
    }

    /// The bytes of its tensors and its plan, which it has had from the start. A member adds under 1 KiB,
    /// or in a secure round up to 20.
    pub fn memory(&self) -> usize {
        let combined = match &self.mode {
            Mode::Federated(rounds) => {
                rounds.average.bytes() + rounds.collector.as_ref().map_or(0, |it| it.bytes())
            }
            Mode::Synchronous(_) => 0,
        };
        4 * self.block.len() + combined + self.plan.len() + self.annex.len()
    }

    /// How many results on workers it has yet to see released. It is 0 once the run is over.
    #[doc(hidden)] // For the simulation, and not stable.
    pub fn live_handles(&self) -> usize {
        self.handles.live()
    }

    /// The state after [`Server::step`] steps, for [`Run::resume`]. Fails with the run's error if that
    /// has diverged, since the weights may then be half updated.
    pub fn checkpoint(&self) -> Result<Vec<u8>> {
        if let Phase::Ending(ending) = &self.phase
            && let Err(error) = &ending.outcome
            && error.code() == Code::NotFinite
        {
            return Err(error.clone());
        }
        self.watch.checkpoint_to_vec(self.mode.position(), &self.block)
    }

    /// The next thing that has happened. If they are not taken, only the latest few thousand are kept.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// When to call [`Server::handle_timeout`] next, unless it has an outcome.
    pub fn poll_at(&self) -> Option<Instant> {
        let own = match (&self.phase, &self.mode) {
            (Phase::Ending(ending), _) => Some(ending.wait?.until),
            (Phase::Gathering(wait), _) => wait.map(|wait| wait.until),
            (Phase::Training, Mode::Synchronous(dispatcher)) => dispatcher.poll_at(),
            (Phase::Training, Mode::Federated(rounds)) => Some(rounds.poll_at()),
        };
        let staging = self.staging.iter().flatten().filter_map(|it| it.inbound.poll_at());
        staging.chain(own).chain(self.handles.poll_at()).chain([self.next_sweep]).min()
    }

    /// Passes on the time. Call it also while there is no connection, or deadlines would never come.
    pub fn handle_timeout(&mut self, now: Instant) {
        if now >= self.next_sweep {
            (self.next_sweep, self.stirred) = (now + self.limits.heartbeat / 2, true);
            self.sweep(now);
        }
        while let Mode::Synchronous(dispatcher) = &mut self.mode
            && let Some(late) = dispatcher.handle_timeout(now)
        {
            self.end_lease(late);
        }
        self.probe_buffers(now);
        self.advance(now);
    }

    /// Ends the run with `error`, unless it is over, and tells the workers. To have them wait for a
    /// restart instead, just drop the server.
    pub fn abort(&mut self, error: Error, now: Instant) {
        self.end(Err(error), now);
        self.advance(now);
    }

    /// Ready when the run is over and its workers have left or fallen silent.
    ///
    /// # Errors
    ///
    /// - `DeadlineExceeded`: the quorum never came, no worker was heard, or a round or a step took too
    ///   long, for all its patience. The message names the workers that were missing.
    /// - `FailedPrecondition`: so many left or failed that the quorum stayed unreachable, or the workers
    ///   have another coordinator.
    /// - `Closed`: one replica's worker was lost eight times.
    /// - The error of a replica, or of the update.
    pub fn poll_outcome(&self) -> Poll<Result<Outcome>> {
        match &self.phase {
            Phase::Ending(ending) if ending.wait.is_none() => Poll::Ready(ending.outcome.clone()),
            _ => Poll::Pending,
        }
    }

    /// Does whatever the latest frame or timeout has made possible.
    fn advance(&mut self, now: Instant) {
        if let Phase::Gathering(wait) = &mut self.phase {
            let until = wait.get_or_insert(Wait::until(now + self.limits.patience)).until;
            self.gather(now >= until, now);
        }
        if let Phase::Training = self.phase {
            // A lease that has just ended counts against its member, before that is given another.
            self.send_releases(now);
            let going = self.end_epoch().and_then(|()| match self.mode {
                _ if self.watch.has_stopped() => Ok(()),
                Mode::Synchronous(_) => self.lease_replicas(now),
                Mode::Federated(_) => self.run_round(now),
            });
            match going.map_or_else(|error| Poll::Ready(Err(error)), |()| self.outcome()) {
                Poll::Ready(outcome) => self.end(outcome, now),
                Poll::Pending => self.grant_buffers(now),
            }
        }
        self.send_releases(now);
        self.linger(now);
    }

    fn gather(&mut self, is_late: bool, now: Instant) {
        if !(self.stirred || is_late) {
            return;
        }
        let joined = self.roster.iter().filter(|entry| entry.presence == Presence::Member).count();
        if let Err(error) = self.end_epoch() {
            self.end(Err(error), now);
        } else if let Poll::Ready(outcome) = self.outcome() {
            self.end(outcome, now);
        } else if joined >= self.limits.quorum {
            self.phase = Phase::Training;
            self.open_round(now);
        } else if is_late {
            let error =
                Error::new(Code::DeadlineExceeded, "only {} of {} workers joined in {} seconds");
            let numbers = [joined, self.limits.quorum, self.limits.patience.as_secs() as usize];
            self.end(Err(error.numbers(numbers)), now);
        } else {
            self.stirred = false;
        }
    }

    fn end(&mut self, outcome: Result<Outcome>, now: Instant) {
        if let Phase::Ending(_) = self.phase {
            return;
        }
        let (news, wait) = match &outcome {
            _ if self.is_relayed => (Duty::Rest, Duration::ZERO),
            Ok(Outcome { steps, loss, .. }) => {
                self.keep_best();
                let hash = WeightsHash::of(self.weights());
                (Duty::Finished { steps: *steps, loss: *loss, hash }, self.limits.deadline)
            }
            Err(error) => (Duty::Failed(Reason::of(error)), Default::default()),
        };
        if let (Mode::Synchronous(dispatcher), Err(error)) = (&mut self.mode, &outcome) {
            dispatcher.abort(error.clone());
        }
        let wait = Some(Wait::until(now + wait.max(self.limits.heartbeat * SILENCE)));
        self.phase = Phase::Ending(Box::new(Ending { outcome, news, wait }));
        for index in 0..self.roster.len() {
            self.end_lease(index);
            if self.roster[index].is_present() {
                self.roster.tell(index);
            }
        }
        self.stirred = true;
    }

    /// Stays until the workers have heard that the run is over, and leaves word for those who have not.
    fn linger(&mut self, now: Instant) {
        let Phase::Ending(ending) = &mut self.phase else { return };
        let Some(Wait { until, .. }) = ending.wait else { return };
        let has_listened = self.listens_until.map_or(ending.outcome.is_err(), |it| now >= it);
        let may_have_left = core::mem::take(&mut self.stirred) && has_listened;
        let is_awaited =
            |it: &Entry| it.is_present() && !(self.is_relayed && it.releases.is_empty());
        if now >= until || may_have_left && !self.roster.iter().any(is_awaited) {
            ending.wait = None;
            self.handles.shut_down_link();
            for index in 0..self.roster.len() {
                if self.roster[index].presence != Presence::Left {
                    self.roster.tell(index);
                }
            }
        }
    }

    fn emit(&mut self, event: Event) {
        if self.events.len() >= 4096.max(2 * self.limits.members) {
            self.events.pop_front();
        }
        self.events.push_back(event);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("step", &self.step()).finish_non_exhaustive()
    }
}
