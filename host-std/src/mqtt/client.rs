//! A worker, on a broker.

use std::{fmt, ops::Deref, task::Poll, time::Duration};

use tallygrad_core::{
    Code, Error, Instant, Result,
    train::{Dataset, Examples},
    wire::{self, ClientState, Departure, Membership, Plan, Site, Topics},
};

use super::{
    Broker, Notice,
    link::{Link, Machine},
};

/// The arithmetic between two looks at the connection: a few milliseconds' worth.
const BUDGET: usize = 1 << 25;

/// Works for a run through a broker. It dereferences to the [`wire::Client`], which has the plan and,
/// at the end, the trained weights.
///
/// It acts only within [`Client::run`] and [`Client::next`], and trains on the caller's thread. If it
/// is dropped, the coordinator counts it as lost.
pub struct Client<D = Examples<'static>>(Link<Worker<D>>);

struct Worker<D> {
    client: wire::Client<'static, D>,
    name: String,
    has_told_of_plan: bool,
}

impl<D: Dataset> Client<D> {
    /// A worker of this `name`, which has yet to connect. Fails with `InvalidArgument` if a name
    /// could not be one level of a topic. With the feature `privacy`, it can take part in a secure run.
    pub fn new(broker: &Broker, run: &str, name: &str, membership: Membership) -> Result<Self> {
        let client = wire::Client::allocating(run, membership, super::nonce());
        #[cfg_attr(not(feature = "privacy"), expect(unused_mut, reason = "it has no key"))]
        let mut worker = Worker { client, name: name.into(), has_told_of_plan: false };
        #[cfg(feature = "privacy")]
        worker.client.allow_secure(&crate::system_secret()?);
        Link::new(broker, Topics::new(run)?, worker).map(Self)
    }

    /// Runs to the end, and calls `data` once the plan is here, for [`Client::accept`]. Fails as
    /// [`Client::next`] does. A run that begins with a [survey](Plan::is_survey) needs [`Client::run_site`].
    pub fn run(&mut self, data: impl FnOnce(&Plan<'_>) -> Result<Option<D>>) -> Result<Departure> {
        let mut data = Some(data);
        self.run_with(|client| {
            let twice = Error::new(
                Code::FailedPrecondition,
                "the run has a second plan, which `run` cannot accept",
            );
            let dataset =
                data.take().zip(client.plan()).map_or(Err(twice), |(data, plan)| data(plan))?;
            client.accept(dataset);
            Ok(())
        })
    }

    /// [`Client::run`] for a federated run. It calls `site` for each plan, for [`Client::accept_site`].
    pub fn run_site(
        &mut self,
        mut site: impl FnMut(&Plan<'_>) -> Result<Site<D>>,
    ) -> Result<Departure> {
        self.run_with(|client| {
            let site = client.plan().map(&mut site).transpose()?;
            site.into_iter().for_each(|site| client.accept_site(site));
            Ok(())
        })
    }

    fn run_with(&mut self, mut answer: impl FnMut(&mut Self) -> Result<()>) -> Result<Departure> {
        let mut unfit = None;
        loop {
            match self.next(Duration::MAX).map_err(|error| unfit.take().unwrap_or(error))? {
                Some(Notice::Finished(departure)) => return Ok(departure),
                Some(Notice::Planned) => {
                    if let Err(error) = answer(self) {
                        self.leave(Err(Plan::misfit(error.code())));
                        unfit = Some(error);
                    }
                }
                _ => {}
            }
        }
    }

    /// Runs until there is something to tell, or gives `None` after `timeout`.
    ///
    /// # Errors
    ///
    /// - `FailedPrecondition`: the broker refused the login or this name's topics, or is not trusted.
    /// - Those of [`wire::Client::poll_outcome`].
    pub fn next(&mut self, timeout: Duration) -> Result<Option<Notice<Departure>>> {
        self.0.next(timeout)
    }

    /// Answers [`Notice::Planned`], as [`wire::Client::accept`].
    pub fn accept(&mut self, dataset: Option<D>) {
        self.0.machine.client.accept(dataset);
    }

    /// Answers [`Notice::Planned`], as [`wire::Client::accept_site`].
    pub fn accept_site(&mut self, site: Site<D>) {
        self.0.machine.client.accept_site(site);
    }

    /// As [`wire::Client::leave`]. Go on running, so that the coordinator is told.
    pub fn leave(&mut self, outcome: Result<()>) {
        self.0.machine.client.leave(outcome);
    }
}

impl<D> Deref for Client<D> {
    type Target = wire::Client<'static, D>;

    fn deref(&self) -> &Self::Target {
        &self.0.machine.client
    }
}

impl<D: Dataset> fmt::Debug for Client<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.machine.client.fmt(f)
    }
}

impl<D: Dataset> Machine for Worker<D> {
    type Outcome = Departure;

    fn name(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn last_will(&mut self) -> Option<Vec<u8>> {
        Some(self.client.last_will().to_vec())
    }

    fn handle_connected(&mut self, limit: usize, _: Instant) {
        self.client.handle_connected(limit);
    }

    fn handle_frame(&mut self, _: Option<&str>, frame: &[u8], now: Instant) {
        // A refusal that matters becomes the client's outcome.
        drop(self.client.handle_frame(frame, now));
    }

    fn poll_at(&self) -> Option<Instant> {
        self.client.poll_at()
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.client.handle_timeout(now);
    }

    fn poll_work(&mut self) -> bool {
        self.client.poll_work(BUDGET)
    }

    fn poll_transmit(
        &mut self,
        now: Instant,
        buffer: &mut [u8],
    ) -> Option<(Option<&str>, usize, bool)> {
        self.client.poll_transmit(now, buffer).map(|len| (None, len, false))
    }

    fn poll_notice(&mut self) -> Option<Notice<Departure>> {
        let is_planned = self.client.state() == ClientState::Planned;
        let has_told = std::mem::replace(&mut self.has_told_of_plan, is_planned);
        (is_planned && !has_told).then_some(Notice::Planned)
    }

    fn poll_outcome(&self) -> Poll<Result<Departure>> {
        self.client.poll_outcome()
    }
}
