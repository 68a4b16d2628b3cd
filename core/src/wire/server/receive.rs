//! What a server does with the frames that reach it.

use super::{
    Event, Server,
    roster::{Presence, Queue},
};
use crate::{
    error::{Code, Error, Result},
    time::Instant,
    wire::{
        clamp_limit,
        frame::{Header, decode, malformed},
        message::{Activity, Duty, Message, Stamp},
        reason::Reason,
        topics::check_name,
    },
};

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
            (Message::Data { op, offset, bytes: [bytes, _] }, Some(index)) if is_ours => {
                self.roster[index].heard = now;
                self.stage(index, op, offset, bytes, now);
            }
            (Message::Sent { op, serial }, Some(index)) if is_ours => {
                let mut pace = self.roster[index].pace;
                if let Some((_, slot)) =
                    self.slot_of(index).filter(|(_, slot)| slot.inbound.op == op)
                {
                    slot.inbound.handle_sent(serial, &mut pace);
                    self.roster[index].pace = pace;
                    self.roster.enqueue(Queue::Control, index);
                }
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
            (entry.session, entry.counted) = (session, 0);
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
        let (is_current, name) = (stamp == entry.stamp, has_joined.then(|| entry.name.clone()));
        name.into_iter().for_each(|worker| self.emit(Event::Joined { worker }));
        match activity {
            Activity::Ready { loss, rows } if is_current => self.mark_ready(index, (loss, rows)),
            Activity::Failed(reason) if is_current => self.settle(index, Err(reason.quoted()), now),
            _ => {}
        }
    }
}
