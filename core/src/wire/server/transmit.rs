//! What a server sends.

use alloc::string::String;

use super::{
    Mode, Phase, Server, Transmit,
    roster::{Entry, Queue},
};
use crate::{
    time::Instant,
    wire::{
        MIN_FRAME,
        frame::{Header, encode},
        message::{Duty, FINAL, Message, PLAN, Stamp},
        reason::Reason,
        transfer::{Spans, answer},
    },
};

/// The most replies that wait. A worker whose reply is dropped calls again.
const REPLIES: usize = 256;

/// An answer to a worker that has no entry of its own.
pub(super) struct Reply {
    to: String,
    session: u64,
    /// A standing, or a refusal.
    content: Result<Duty, Reason>,
}

impl Server {
    pub(super) fn reply(&mut self, to: &str, session: u64, content: Result<Duty, Reason>) {
        if self.replies.len() < REPLIES {
            self.replies.push_back(Reply { to: to.into(), session, content });
        }
    }

    /// Writes the next frame to the front of `buffer`, which must be as long as the connection's
    /// limit. Tensors go to each worker in turn, a frame at a time.
    pub fn poll_transmit(&mut self, now: Instant, buffer: &mut [u8]) -> Option<Transmit<'_>> {
        if let Some(Reply { to, session, content }) = self.replies.pop_front() {
            let (terms, stamp) = (self.terms, Stamp::START);
            let standing = |duty| Message::Standing { terms, stamp, counted: 0, duty };
            let message = content.map_or_else(Message::Refusal, standing);
            let len = encode(self.header(session), &message, buffer.get_mut(..MIN_FRAME)?)?;
            self.addressee = to;
            return Some(Transmit { to: &self.addressee, len, retain: false });
        }
        for queue in [Queue::Control, Queue::Bulk] {
            while let Some(index) = self.roster.dequeue(queue) {
                let limit =
                    buffer.len().min(self.roster[index].limit.min(self.terms.limit) as usize);
                let written = match queue {
                    Queue::Control => self.write_control(index, now, &mut buffer[..limit]),
                    Queue::Bulk => self.write_bulk(index, &mut buffer[..limit]),
                };
                if let Some(len) = written {
                    self.roster.enqueue(queue, index);
                    let retain = self.poll_outcome().is_ready();
                    return Some(Transmit { to: &self.roster[index].name, len, retain });
                }
            }
        }
        None
    }

    fn write_control(&mut self, index: u32, now: Instant, buffer: &mut [u8]) -> Option<usize> {
        let fetch = self.slot_of(index).and_then(|(_, slot)| slot.inbound.poll_fetch(now));
        let message = fetch.or_else(|| {
            core::mem::take(&mut self.roster[index].has_news)
                .then(|| self.standing(&self.roster[index]))
        })?;
        encode(self.header(self.roster[index].session), &message, buffer)
    }

    fn standing(&self, entry: &Entry) -> Message<'static> {
        let duty = match (&self.phase, entry.lease) {
            (Phase::Ending(ending), _) => ending.news.clone(),
            (_, Some(lease)) => Duty::Work(lease.order),
            (_, None) => Duty::Rest,
        };
        Message::Standing { terms: self.terms, stamp: entry.stamp, counted: entry.counted, duty }
    }

    fn write_bulk(&mut self, index: u32, buffer: &mut [u8]) -> Option<usize> {
        let mut request = self.roster[index].request.take();
        let (spans, memory) = self.source(&self.roster[index], request?.op)?;
        let message = answer(&mut request, &spans, memory, buffer.len())?;
        let len = encode(self.header(self.roster[index].session), &message, buffer);
        self.roster[index].request = request;
        len
    }

    /// An op's bytes, if a member may have them. The weights stay as they are while any lease is out.
    fn source(&self, entry: &Entry, op: u64) -> Option<(Spans, &[u8])> {
        let weights = [self.mode.job().weights(), 0..0];
        let ranges = match (op, &self.phase, &self.mode) {
            _ if self.poll_outcome().is_ready() => return None,
            (PLAN, ..) => return Some((Spans::bytes(self.plan.len()), &self.plan)),
            (FINAL, Phase::Ending(ending), _) if ending.outcome.is_ok() => weights,
            _ if entry.lease?.order.id != op => return None,
            (_, _, Mode::Synchronous(dispatcher)) => dispatcher.arguments(op)?,
            (_, _, Mode::Federated(_)) => weights,
        };
        Some((Spans::floats(ranges), bytemuck::cast_slice(&self.block)))
    }

    fn header(&self, session: u64) -> Header {
        Header { run: self.run, context: self.handles.context(), session }
    }
}
