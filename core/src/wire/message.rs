//! What coordinator and worker say to each other.
//!
//! Each side states where it stands, again and again, and the receiver of a tensor asks for what it
//! lacks. So no message has to arrive, to arrive once, or to arrive in order.

#![expect(clippy::large_enum_variant, reason = "there may be no allocator to box a reason with")]

use super::{
    frame::{Reader, Writer},
    reason::Reason,
};
use crate::train::{Order, WeightsHash};

/// The op whose bytes are the export and then the schema.
pub(super) const PLAN: u64 = 0;
/// The op whose bytes are the weights of a finished run.
pub(super) const FINAL: u64 = u64::MAX;

/// How far a worker's leases have come: twice the latest op, plus one once that has been released.
/// It only grows within a context, so a message that was overtaken is known by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stamp(u64);

impl Stamp {
    pub(super) const START: Self = Self(1);

    pub(super) fn leased(op: u64) -> Self {
        Self(op << 1)
    }

    pub(super) fn released(op: u64) -> Self {
        Self(op << 1 | 1)
    }

    pub(super) fn op(self) -> u64 {
        self.0 >> 1
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Message<'a> {
    /// From a worker, at each change and each heartbeat.
    Status {
        connection: u32,
        limit: u32,
        stamp: Stamp,
        activity: Activity,
    },
    /// A worker's last will, which the broker sends if that connection breaks.
    Will {
        connection: u32,
    },
    /// From a worker that has finished for good.
    Leave(Option<Reason>),
    /// From the coordinator, at each change and in answer to the three above. `counted` is the
    /// worker's latest op whose result was accepted.
    Standing {
        terms: Terms,
        stamp: Stamp,
        counted: u64,
        duty: Duty,
    },
    /// From the coordinator, to a worker that cannot be a member.
    Refusal(Reason),
    Fetch(Fetch),
    /// The two slices are one run of bytes.
    Data {
        op: u64,
        offset: u32,
        bytes: [&'a [u8]; 2],
    },
    /// Follows the last chunk of a fetch.
    Sent {
        op: u64,
        serial: u32,
    },
}

/// What a worker has made of its latest order.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Activity {
    /// It has yet to accept the plan.
    Joining,
    /// It is idle, or at work.
    Member,
    Ready {
        loss: f32,
        rows: u32,
    },
    Failed(Reason),
}

/// What is the same for every worker, throughout a context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Terms {
    /// The largest frame that the coordinator sends or takes, which can change.
    pub(super) limit: u32,
    pub(super) heartbeat_ms: u32,
    pub(super) plan: PlanId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PlanId {
    pub(super) checksum: u32,
    pub(super) export_len: u32,
    pub(super) schema_len: u32,
    /// The most rows of a replica, or 0 if the run is federated.
    pub(super) most_rows: u32,
    /// The steps in a federated round, or 0 for the export's epochs.
    pub(super) local_steps: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Duty {
    Rest,
    /// Run a replica, or train for a round. Its id is the stamp's op.
    Work(Order),
    Finished {
        steps: u32,
        loss: f32,
        hash: WeightsHash,
    },
    Failed(Reason),
    /// Another worker has the name, and is still heard from.
    NameTaken,
    /// The worker's leave has been heard.
    Farewell,
}

/// Asks for the chunks from `offset` on whose bits are set. It acknowledges all the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fetch {
    pub(super) op: u64,
    pub(super) serial: u32,
    pub(super) offset: u32,
    pub(super) chunk: u32,
    pub(super) wanted: u64,
}

impl<'a> Message<'a> {
    pub(super) fn kind(&self) -> u8 {
        match self {
            Self::Status { .. } => 1,
            Self::Will { .. } => 2,
            Self::Leave(_) => 3,
            Self::Standing { .. } => 4,
            Self::Refusal(_) => 5,
            Self::Fetch(_) => 6,
            Self::Data { .. } => 7,
            Self::Sent { .. } => 8,
        }
    }

    pub(super) fn write(&self, w: &mut Writer<'_>) -> Option<()> {
        match self {
            Self::Status { connection, limit, stamp, activity } => {
                activity.write(w.u32(*connection)?.u32(*limit)?.u64(stamp.0)?)
            }
            Self::Will { connection } => w.u32(*connection).map(drop),
            Self::Leave(None) => w.put([0]).map(drop),
            Self::Leave(Some(reason)) => reason.write(w.put([1])?),
            Self::Standing { terms: Terms { limit, heartbeat_ms, plan }, stamp, counted, duty } => {
                w.u32(*limit)?.u32(*heartbeat_ms)?.u32(plan.checksum)?.u32(plan.export_len)?;
                w.u32(plan.schema_len)?.u32(plan.most_rows)?.u32(plan.local_steps)?;
                duty.write(w.u64(stamp.0)?.u64(*counted)?)
            }
            Self::Refusal(reason) => reason.write(w),
            Self::Fetch(Fetch { op, serial, offset, chunk, wanted }) => {
                w.u64(*op)?.u32(*serial)?.u32(*offset)?.u32(*chunk)?.u64(*wanted).map(drop)
            }
            Self::Data { op, offset, bytes: [first, second] } => {
                w.u64(*op)?.u32(*offset)?.put(first)?.put(second).map(drop)
            }
            Self::Sent { op, serial } => w.u64(*op)?.u32(*serial).map(drop),
        }
    }

    pub(super) fn read(kind: u8, r: &mut Reader<'a>) -> Option<Self> {
        Some(match kind {
            1 => Self::Status {
                connection: r.u32()?,
                limit: r.u32()?,
                stamp: Stamp(r.u64()?),
                activity: Activity::read(r)?,
            },
            2 => Self::Will { connection: r.u32()? },
            3 => Self::Leave(match r.u8()? {
                0 => None,
                1 => Some(Reason::read(r)?),
                _ => return None,
            }),
            4 => Self::Standing {
                terms: Terms {
                    limit: r.u32()?,
                    heartbeat_ms: r.u32()?,
                    plan: PlanId {
                        checksum: r.u32()?,
                        export_len: r.u32()?,
                        schema_len: r.u32()?,
                        most_rows: r.u32()?,
                        local_steps: r.u32()?,
                    },
                },
                stamp: Stamp(r.u64()?),
                counted: r.u64()?,
                duty: Duty::read(r)?,
            },
            5 => Self::Refusal(Reason::read(r)?),
            6 => Self::Fetch(Fetch {
                op: r.u64()?,
                serial: r.u32()?,
                offset: r.u32()?,
                chunk: r.u32()?,
                wanted: r.u64()?,
            }),
            7 => Self::Data { op: r.u64()?, offset: r.u32()?, bytes: [r.rest(), &[]] },
            8 => Self::Sent { op: r.u64()?, serial: r.u32()? },
            _ => return None,
        })
    }
}

impl Activity {
    fn write(&self, w: &mut Writer<'_>) -> Option<()> {
        match self {
            Self::Joining => w.put([0]).map(drop),
            Self::Member => w.put([1]).map(drop),
            Self::Ready { loss, rows } => w.put([2])?.u32(loss.to_bits())?.u32(*rows).map(drop),
            Self::Failed(reason) => reason.write(w.put([3])?),
        }
    }

    fn read(r: &mut Reader<'_>) -> Option<Self> {
        Some(match r.u8()? {
            0 => Self::Joining,
            1 => Self::Member,
            2 => Self::Ready { loss: f32::from_bits(r.u32()?), rows: r.u32()? },
            3 => Self::Failed(Reason::read(r)?),
            _ => return None,
        })
    }
}

impl Duty {
    fn write(&self, w: &mut Writer<'_>) -> Option<()> {
        match self {
            Self::Rest => w.put([0]).map(drop),
            Self::Work(order) => {
                order.to_words().into_iter().try_fold(w.put([1])?, Writer::u32).map(drop)
            }
            Self::Finished { steps, loss, hash } => {
                w.put([2])?.u32(*steps)?.u32(loss.to_bits())?.put(hash.0).map(drop)
            }
            Self::Failed(reason) => reason.write(w.put([3])?),
            Self::NameTaken => w.put([4]).map(drop),
            Self::Farewell => w.put([5]).map(drop),
        }
    }

    fn read(r: &mut Reader<'_>) -> Option<Self> {
        Some(match r.u8()? {
            0 => Self::Rest,
            1 => {
                let mut words = [0; 8];
                words.iter_mut().try_for_each(|word| r.u32().map(|read| *word = read))?;
                Self::Work(Order::from_words(words))
            }
            2 => Self::Finished {
                steps: r.u32()?,
                loss: f32::from_bits(r.u32()?),
                hash: WeightsHash(r.take()?),
            },
            3 => Self::Failed(Reason::read(r)?),
            4 => Self::NameTaken,
            5 => Self::Farewell,
            _ => return None,
        })
    }
}
