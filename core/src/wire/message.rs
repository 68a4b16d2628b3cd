//! What coordinator and worker say to each other.
//!
//! Each side states where it stands, again and again, and the receiver of a tensor asks for what it
//! lacks. So no message has to arrive, to arrive once, or to arrive in order.

#![expect(clippy::large_enum_variant, reason = "there may be no allocator to box a reason with")]

use core::{
    fmt::{self, Write},
    num::NonZeroU32,
};

use crate::{
    error::{Code, Error, Result},
    train::{Order, WeightsHash},
};

/// The version of the frames that this release writes and reads.
pub(crate) const VERSION: u8 = 1;

/// How far a worker's leases have come: twice the latest op, plus one once that has been released.
/// It only grows within a context, so a message that was overtaken is known by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp(pub(crate) u64);

impl Stamp {
    pub(crate) const START: Self = Self(1);

    pub(crate) fn leased(op: u64) -> Self {
        Self(op << 1)
    }

    pub(crate) fn released(op: u64) -> Self {
        Self(op << 1 | 1)
    }

    pub(crate) fn op(self) -> u64 {
        self.0 >> 1
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Message<'a> {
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
    /// From a worker that has finished for good: with its test of the final weights, or why it failed.
    Leave(Result<Option<Tested>, Reason>),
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
    Data {
        op: Op,
        offset: u32,
        bytes: &'a [u8],
    },
    /// Follows the last chunk of a fetch.
    Sent {
        op: Op,
        serial: u32,
    },
    /// From a worker that has found its coordinator, and from the coordinator in answer.
    Greeting(Greeting),
    /// One of a kind that a later release has added, which is skipped.
    Unknown,
}

/// What a worker has made of its latest order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Activity {
    /// It has yet to accept the plan.
    Joining,
    /// It is idle, or at work.
    Member,
    Ready(Delivery),
    Failed(Reason),
}

/// What a worker says of a result that can be fetched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Delivery {
    pub(crate) loss: f32,
    /// The rows behind a federated update. The coordinator knows those of a replica.
    pub(crate) rows: u32,
    pub(crate) test: Option<Tested>,
}

impl Delivery {
    /// What is said in a secure run.
    pub(crate) const HIDDEN: Self = Self { loss: 0.0, rows: 0, test: None };
}

/// How the run's weights did on a worker's own test rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tested {
    pub(crate) loss: f32,
    /// NaN if the model has no classes.
    pub(crate) accuracy: f32,
}

#[cfg(feature = "alloc")]
impl Tested {
    pub(crate) fn of(crate::train::Score { loss, accuracy }: crate::train::Score) -> Self {
        Self { loss: loss as f32, accuracy: accuracy.map_or(f32::NAN, |it| it as f32) }
    }

    pub(crate) fn score(self) -> crate::train::Score {
        let accuracy = (0.0..=1.0).contains(&self.accuracy).then_some(self.accuracy.into());
        crate::train::Score::new(self.loss.into(), accuracy)
    }
}

/// What is the same for every worker, throughout a context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    /// The largest frame that the coordinator sends or takes, which can change.
    pub(crate) limit: u32,
    pub(crate) heartbeat_ms: u32,
    pub(crate) plan: PlanId,
}

/// What a worker must know of the plan before it fetches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PlanId {
    pub(crate) checksum: u32,
    pub(crate) export_len: u32,
    pub(crate) schema_len: u32,
    pub(crate) work: Work,
}

/// What an order asks of a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Work {
    /// The gradient of one replica of a synchronous step.
    Replica { most_rows: u32 },
    /// A federated round of so many steps, or else of the export's epochs.
    Round { local_steps: Option<NonZeroU32> },
}

/// What the coordinator wants of a worker.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Duty {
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

/// Asks for the chunks from `offset` on whose bits are set. With none, only the end of the answer comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fetch {
    pub(crate) op: Op,
    pub(crate) serial: u32,
    pub(crate) offset: u32,
    pub(crate) chunk: u32,
    pub(crate) wanted: u64,
}

/// Names the bytes of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    /// The export, and then the schema.
    Plan,
    /// What only some workers need to know of the model: an [`Annex`](super::annex::Annex).
    Annex,
    /// The arguments of the order with this id, or its result.
    Order(u64, Extent),
    /// The weights of a finished run.
    Final(Extent),
}

/// Which weights a transfer has. Its receiver chooses, so the two sides can never disagree.
///
/// Both sides keep the whole vector in memory, so the bits are the same with either extent, or with a mix.
///
/// These are the bytes of one worker's frames in each round or step after its first, as
/// `mosquitto_sub -F '%t %l'` counts them. The run is `serve --quorum 2 --model FILE --freeze dense0,dense1`
/// on the digits, with an `mlp:256,256` of which 2,570 of 85,002 weights are trained.
///
/// | Run | Whole, down | Whole, up | Lean, down | Lean, up |
/// |---|--:|--:|--:|--:|
/// | `--mode federated` | 340,700 | 340,500 | 10,800 | 10,500 |
/// | Synchronous, `--batch 144`, with the rows | 359,400 | 10,500 | 29,500 | 10,500 |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Whole,
    /// Only the trained and state tensors, for a receiver that has the frozen ones.
    Lean,
}

/// What a peer can do. One that has not said can do nothing beyond version 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Greeting {
    /// The oldest and the newest version of frames that it speaks.
    pub(crate) oldest: u8,
    pub(crate) newest: u8,
    /// A bit for each thing that it can be asked for. Those that a release does not know mean nothing.
    pub(crate) capabilities: u16,
    pub(crate) offer: Option<Offer>,
}

/// What a coordinator's greeting says of its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Offer {
    /// Of the frozen weights, end to end.
    pub(crate) frozen: WeightsHash,
    pub(crate) annex_len: u32,
}

impl Greeting {
    /// The capability to send [`Extent::Lean`].
    pub(crate) const LEAN: u16 = 1;

    pub(crate) fn offering(offer: Option<Offer>) -> Self {
        Self { oldest: VERSION, newest: VERSION, capabilities: Self::LEAN, offer }
    }

    /// The least of the weights that this peer can be asked for. Fails if no version is shared.
    pub(crate) fn agree(self) -> Result<Extent> {
        let Self { oldest, newest, capabilities, .. } = self;
        if !(oldest..=newest).contains(&VERSION) {
            let message = "it speaks versions {} to {}, but this release speaks {}";
            return Err(Error::out_of_turn(message).numbers([oldest, newest, VERSION]));
        }
        Ok(if capabilities & Self::LEAN == 0 { Extent::Whole } else { Extent::Lean })
    }
}

/// An error as it crosses the wire: its code and the start of its text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reason {
    pub(crate) code: Code,
    /// It has no control characters, so a peer cannot write escape codes to a terminal through it.
    text: heapless::String<{ Reason::MOST }>,
}

impl Reason {
    /// The most bytes of its text.
    const MOST: usize = 240;

    pub(crate) fn of(error: &Error) -> Self {
        Self::new(error.code(), error)
    }

    pub(crate) fn new(code: Code, text: impl fmt::Display) -> Self {
        let mut reason = Self { code, text: heapless::String::new() };
        // It fails only by running out of room, and then the start will do.
        let _ = write!(reason, "{text}");
        reason
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The error, after `whose`. With no allocator for the text, it has only the code and `whose`.
    pub(crate) fn into_error(self, whose: &'static str) -> Error {
        #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
        return Error::with_cause(self.code, alloc::format!("{whose}: {}", self.text));
        #[cfg(not(all(feature = "alloc", target_has_atomic = "ptr")))]
        return Error::new(self.code, whose);
    }

    /// The error, as the peer put it.
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub(crate) fn quoted(&self) -> Error {
        Error::with_cause(self.code, self.text.as_str())
    }
}

impl Write for Reason {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut plain = text.chars().map(|char| if char.is_control() { ' ' } else { char });
        plain.try_for_each(|char| self.text.push(char)).map_err(|_| fmt::Error)
    }
}
