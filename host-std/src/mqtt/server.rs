//! The coordinator, on a broker.

use std::{fmt, ops::Deref, task::Poll, time::Duration};

use tallygrad_core::{
    Error, Instant, Result,
    train::Outcome,
    wire::{self, Run, Topics},
};

use super::{
    Broker, Notice,
    link::{Link, Machine},
};

/// Coordinates a run through a broker. It dereferences to the [`wire::Server`], which has the members,
/// the weights and checkpoints.
///
/// It acts only within [`Server::run`] and [`Server::next`]. If it is dropped, its workers wait for
/// another to take its place.
pub struct Server(Link<wire::Server>);

impl Server {
    /// A server that has yet to connect. Fails as [`wire::Server::new`] does.
    pub fn new(broker: &Broker, run: Run) -> Result<Self> {
        let topics = Topics::new(run.name())?;
        Link::new(broker, topics, wire::Server::new(run, super::nonce())?).map(Self)
    }

    /// Runs to the end. Fails as [`Server::next`] does.
    pub fn run(&mut self) -> Result<Outcome> {
        loop {
            if let Some(Notice::Finished(outcome)) = self.next(Duration::MAX)? {
                return Ok(outcome);
            }
        }
    }

    /// Runs until there is something to tell, or gives `None` after `timeout`.
    ///
    /// # Errors
    ///
    /// - `FailedPrecondition`: the broker refused the login or its topics, or is not trusted.
    /// - Those of [`wire::Server::poll_outcome`], once the workers have been told.
    pub fn next(&mut self, timeout: Duration) -> Result<Option<Notice<Outcome>>> {
        self.0.next(timeout)
    }

    /// Ends the run with `error`. Go on running, so that the workers are told.
    pub fn abort(&mut self, error: Error) {
        self.0.machine.abort(error, self.0.clock.now());
    }
}

impl Deref for Server {
    type Target = wire::Server;

    fn deref(&self) -> &wire::Server {
        &self.0.machine
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.machine.fmt(f)
    }
}

impl Machine for wire::Server {
    type Outcome = Outcome;

    fn name(&self) -> Option<&str> {
        None
    }

    fn last_will(&mut self) -> Option<Vec<u8>> {
        None
    }

    fn handle_connected(&mut self, limit: usize, now: Instant) {
        self.handle_connected(limit, now);
    }

    fn handle_frame(&mut self, from: Option<&str>, frame: &[u8], now: Instant) {
        self.handle_frame(from.unwrap_or_default(), frame, now);
    }

    fn poll_at(&self) -> Option<Instant> {
        self.poll_at()
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.handle_timeout(now);
    }

    fn poll_work(&mut self) -> bool {
        false
    }

    fn poll_transmit(
        &mut self,
        now: Instant,
        buffer: &mut [u8],
    ) -> Option<(Option<&str>, usize, bool)> {
        self.poll_transmit(now, buffer).map(|sent| (Some(sent.to), sent.len, sent.retain))
    }

    fn poll_notice(&mut self) -> Option<Notice<Outcome>> {
        self.poll_event().map(Notice::Event)
    }

    fn poll_outcome(&self) -> Poll<Result<Outcome>> {
        self.poll_outcome()
    }
}
