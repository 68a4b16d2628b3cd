//! What a client sends.

use super::{Client, Phase};
use crate::{
    time::Instant,
    train::Dataset,
    wire::{
        MIN_FRAME, clamp_limit,
        frame::{Header, encode},
        message::{Activity, Message},
        reason::Reason,
        transfer::{Spans, answer},
    },
};

impl<D: Dataset> Client<'_, D> {
    /// Begins a new connection, and gives the frame that the transport is to deliver if that breaks.
    /// The coordinator ignores the will of a connection once it has heard from a later one.
    pub fn last_will(&mut self) -> heapless::Vec<u8, MIN_FRAME> {
        self.connection = self.connection.wrapping_add(1);
        let (will, mut frame) = (Message::Will { connection: self.connection }, [0; MIN_FRAME]);
        let len = encode(self.header(), &will, &mut frame).unwrap_or(0);
        frame[..len].iter().copied().collect()
    }

    /// The connection is up, and carries frames of up to `limit` bytes both ways.
    pub fn handle_connected(&mut self, limit: usize) {
        (self.limit, self.has_news) = (clamp_limit(limit), true);
    }

    /// Writes the next frame to the front of `buffer`, and gives its length. The buffer must be as
    /// long as the connection's limit.
    pub fn poll_transmit(&mut self, now: Instant, buffer: &mut [u8]) -> Option<usize> {
        let limit = self.joined.map_or(MIN_FRAME as u32, |(_, terms)| terms.limit).min(self.limit);
        let (header, limit) = (self.header(), buffer.len().min(limit as usize));
        let message = if let Some(fetch) = self.inbound().and_then(|it| it.poll_fetch(now)) {
            fetch
        } else if core::mem::take(&mut self.has_news) {
            self.status()?
        } else {
            let spans = Spans::floats(self.engine.as_ref()?.results());
            answer(&mut self.request, &spans, bytemuck::cast_slice(self.block.get()), limit)?
        };
        encode(header, &message, &mut buffer[..limit])
    }

    fn status(&self) -> Option<Message<'static>> {
        let activity = match &self.phase {
            Phase::Done(_) => return None,
            Phase::Leaving(outcome, _) => {
                return Some(Message::Leave(outcome.as_ref().err().map(Reason::of)));
            }
            Phase::Calling | Phase::FetchingPlan(_) | Phase::Planned => Activity::Joining,
            Phase::Delivering(Ok((loss, rows))) => Activity::Ready { loss: *loss, rows: *rows },
            Phase::Delivering(Err(error)) => Activity::Failed(Reason::of(error)),
            _ => Activity::Member,
        };
        let Self { connection, limit, stamp, .. } = *self;
        Some(Message::Status { connection, limit, stamp, activity })
    }

    pub(super) fn header(&self) -> Header {
        let context = self.joined.map_or(0, |(context, _)| context);
        Header { run: self.run, context, session: self.session }
    }
}
