//! Who the workers are, what a server does with their frames, and what it sends them.

use alloc::{
    collections::{BTreeMap, VecDeque},
    string::String,
    vec::Vec,
};
use core::{
    mem::take,
    ops::{Index, IndexMut},
};

use super::{Entry, Event, Mode, Phase, Presence, Server, Transmit, orders::inbound};
use crate::{
    error::{Code, Error, Result},
    time::Instant,
    wire::{
        MIN_FRAME, clamp_limit,
        frame::{Header, decode, encode, malformed},
        message::{Activity, Duty, Extent, Greeting, Message, Op, Reason, Stamp},
        topics::check_name,
        transfer::{Pace, Spans, answer},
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

/// Small frames go ahead of tensors, so that a large model does not hold up heartbeats.
#[derive(Clone, Copy)]
pub(super) enum Queue {
    Control,
    Bulk,
}

/// The table of workers, by name, and who has something to be sent.
#[derive(Default)]
pub(super) struct Roster {
    entries: Vec<Entry>,
    by_name: BTreeMap<String, u32>,
    queues: [VecDeque<u32>; 2],
}

impl Roster {
    fn find(&self, name: &str) -> Option<u32> {
        self.by_name.get(name).copied()
    }

    /// Adds a worker, as one that is lost. At `most` entries it takes the place of one that is absent,
    /// unless that has had its turn in this `round`.
    fn add(&mut self, name: &str, most: usize, round: u32) -> Option<u32> {
        let mut entry = Entry {
            name: name.into(),
            presence: Presence::Lost,
            session: 0,
            connection: 0,
            heard: Instant::ZERO,
            limit: MIN_FRAME as u32,
            pace: Pace::UNLIMITED,
            offered: Extent::Whole,
            stamp: Stamp::START,
            lease: None,
            releases: heapless::Vec::new(),
            request: None,
            counted: 0,
            contributions: 0,
            spent: None,
            has_news: false,
            awaits_greeting: false,
            queued: [false; 2],
        };
        let index = if self.entries.len() < most {
            self.entries.push(entry);
            self.entries.len() - 1
        } else {
            let absent = |(_, old): &(usize, &Entry)| !old.is_present() && old.spent != Some(round);
            let (index, old) =
                self.entries.iter().enumerate().filter(absent).min_by_key(|(_, old)| old.heard)?;
            self.by_name.remove(&old.name);
            entry.queued = old.queued;
            self.entries[index] = entry;
            index
        };
        self.by_name.insert(name.into(), index as u32);
        Some(index as u32)
    }

    pub(super) fn len(&self) -> u32 {
        self.entries.len() as u32
    }

    pub(super) fn iter(&self) -> core::slice::Iter<'_, Entry> {
        self.entries.iter()
    }

    /// Has a worker sent its standing.
    pub(super) fn tell(&mut self, index: u32) {
        self[index].has_news = true;
        self.enqueue(Queue::Control, index);
    }

    pub(super) fn enqueue(&mut self, queue: Queue, index: u32) {
        if !core::mem::replace(&mut self[index].queued[queue as usize], true) {
            self.queues[queue as usize].push_back(index);
        }
    }

    fn dequeue(&mut self, queue: Queue) -> Option<u32> {
        let index = self.queues[queue as usize].pop_front()?;
        self[index].queued[queue as usize] = false;
        Some(index)
    }
}

impl Index<u32> for Roster {
    type Output = Entry;

    fn index(&self, index: u32) -> &Entry {
        &self.entries[index as usize]
    }
}

impl IndexMut<u32> for Roster {
    fn index_mut(&mut self, index: u32) -> &mut Entry {
        &mut self.entries[index as usize]
    }
}

impl Server {
    /// The connection is up, and carries frames of up to `limit` bytes both ways.
    pub fn handle_connected(&mut self, limit: usize, now: Instant) {
        self.terms.limit = clamp_limit(limit);
        self.listens_until = now + self.limits.heartbeat * 2;
    }

    /// Takes a frame from the worker that the transport says it is `from`. One that is damaged,
    /// malformed, or of another run or version changes nothing, and is an [`Event::Refused`].
    pub fn handle_frame(&mut self, from: &str, frame: &[u8], now: Instant) {
        if self.poll_outcome().is_ready() {
            return;
        }
        let from = match check_name(from) {
            Ok(name) => name,
            Err(error) => {
                return self.emit(Event::Refused { worker: "(no valid name)".into(), error });
            }
        };
        let handled = match decode(self.run, frame) {
            Ok((header, message)) => self.handle_message(from, header, message, now),
            Err(error) => {
                // The sender will refuse the reply in turn, and so learn what is wrong.
                if error.code() == Code::FailedPrecondition {
                    self.reply(from, 0, Err(Reason::of(&error)));
                }
                Err(error)
            }
        };
        if let Err(error) = handled {
            self.emit(Event::Refused { worker: from.into(), error });
        }
        self.advance(now);
    }

    fn handle_message(
        &mut self,
        from: &str,
        Header { context, session, .. }: Header,
        message: Message<'_>,
        now: Instant,
    ) -> Result<()> {
        let known = self.roster.find(from).filter(|&index| self.roster[index].session == session);
        let is_ours = context == self.handles.context();
        let present = known.filter(|&index| self.roster[index].is_present());
        match (message, present) {
            (Message::Standing { .. } | Message::Refusal(_), _) => return Err(malformed()),
            (Message::Status { connection, limit, stamp, activity }, _) => {
                let Some(index) = self.admit(from, session, connection)? else { return Ok(()) };
                let entry = &mut self.roster[index];
                (entry.heard, entry.limit) = (now, clamp_limit(limit as usize));
                self.roster.tell(index);
                if is_ours {
                    self.handle_status(index, stamp, activity, now);
                }
            }
            (Message::Leave(reason), _) => {
                if let Some(index) =
                    known.filter(|&index| self.roster[index].presence != Presence::Left)
                {
                    self.remove(index, Presence::Left, reason.as_ref().map(Reason::quoted));
                }
                self.reply(from, session, Ok(Duty::Farewell));
            }
            (Message::Will { connection }, Some(index)) => {
                let entry = &mut self.roster[index];
                if connection >= entry.connection {
                    // What is still on its way from that connection must not bring the worker back.
                    entry.connection = connection.saturating_add(1);
                    self.remove(index, Presence::Lost, None);
                }
            }
            (Message::Fetch(fetch), Some(index)) if is_ours => {
                (self.roster[index].request, self.roster[index].heard) = (Some(fetch), now);
                self.roster.enqueue(Queue::Bulk, index);
            }
            (Message::Data { op, offset, bytes }, Some(index)) if is_ours => {
                self.roster[index].heard = now;
                self.stage(index, op, offset, bytes, now);
            }
            (Message::Sent { op, serial }, Some(index)) if is_ours => {
                if let Some((_, inbound)) = inbound(&mut self.staging, index)
                    && inbound.op == op
                {
                    inbound.handle_sent(serial, &mut self.roster[index].pace);
                    self.roster.enqueue(Queue::Control, index);
                }
            }
            (Message::Greeting(greeting), Some(index)) if is_ours => {
                self.roster[index].awaits_greeting = true;
                self.roster.enqueue(Queue::Control, index);
                self.roster[index].offered = greeting.agree()?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The entry of a worker that has called, or `None` if this call is not to count.
    fn admit(&mut self, name: &str, session: u64, connection: u32) -> Result<Option<u32>> {
        let (most, round) = (self.limits.members, self.step());
        let Some(index) = self.roster.find(name).or_else(|| self.roster.add(name, most, round))
        else {
            let error = Error::exhausted("the run has room for only {} members").numbers([most]);
            self.reply(name, session, Err(Reason::of(&error)));
            return Err(error);
        };
        let entry = &mut self.roster[index];
        if entry.session != session {
            // A name stays with the worker that has it for as long as that one is heard from.
            if entry.is_present() {
                self.reply(name, session, Ok(Duty::NameTaken));
                return Ok(None);
            }
            (entry.session, entry.counted, entry.offered) = (session, 0, Extent::Whole);
        } else if entry.presence == Presence::Left || connection < entry.connection {
            return Ok(None);
        }
        if !entry.is_present() {
            entry.presence = Presence::Joining;
        }
        entry.connection = connection;
        Ok(Some(index))
    }

    fn handle_status(&mut self, index: u32, stamp: Stamp, activity: Activity, now: Instant) {
        let entry = &mut self.roster[index];
        let was_free = entry.is_free();
        entry.releases.retain(|release| {
            let is_done = stamp >= Stamp::released(release.key.op);
            if is_done {
                self.handles.acknowledge(*release);
            }
            !is_done
        });
        let has_joined = entry.presence == Presence::Joining && activity != Activity::Joining;
        if has_joined {
            entry.presence = Presence::Member;
        }
        self.stirred |= entry.is_free() && !was_free;
        let is_current = stamp == entry.stamp;
        if has_joined {
            let worker = entry.name.clone();
            self.emit(Event::Joined { worker });
        }
        match activity {
            Activity::Ready(delivery) if is_current => self.mark_ready(index, delivery),
            Activity::Failed(reason) if is_current => self.settle(index, Err(reason.quoted()), now),
            _ => {}
        }
    }

    fn reply(&mut self, to: &str, session: u64, content: Result<Duty, Reason>) {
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
        let fetch = inbound(&mut self.staging, index).and_then(|(_, it)| it.poll_fetch(now));
        let message = match fetch {
            Some(fetch) => fetch,
            None if take(&mut self.roster[index].awaits_greeting) => {
                Message::Greeting(Greeting::offering(Greeting::LEAN))
            }
            None if take(&mut self.roster[index].has_news) => self.standing(&self.roster[index]),
            None => return None,
        };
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
        let len =
            answer(&mut request, &spans, memory, self.header(self.roster[index].session), buffer);
        self.roster[index].request = request;
        len
    }

    /// An op's bytes, if a member may have them. The weights stay as they are while any lease is out.
    fn source(&self, entry: &Entry, op: Op) -> Option<(Spans<'static>, &[u8])> {
        let weights = [self.mode.job().weights(), 0..0];
        let (extent, ranges) = match (op, &self.phase, &self.mode) {
            _ if self.poll_outcome().is_ready() => return None,
            (Op::Plan, ..) => return Some((Spans::bytes(self.plan.len()), &self.plan)),
            (Op::Final(extent), Phase::Ending(end), _) if end.outcome.is_ok() => (extent, weights),
            (Op::Final(_), ..) => return None,
            (Op::Order(id, _), ..) if entry.lease?.order.id != id => return None,
            (Op::Order(id, extent), _, Mode::Synchronous(it)) => (extent, it.arguments(id)?),
            (Op::Order(_, extent), _, Mode::Federated(_)) => (extent, weights),
        };
        // No lease is out once it has kept its best weights.
        let memory = self.best.as_ref().unwrap_or(&self.block);
        Some((Spans::weights(&self.training, extent, ranges), bytemuck::cast_slice(memory)))
    }

    fn header(&self, session: u64) -> Header {
        Header { run: self.run, context: self.handles.context(), session }
    }
}
