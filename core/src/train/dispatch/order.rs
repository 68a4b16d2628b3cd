//! What a peer is told about the replica that it is to run.

use crate::{
    envelope::{halves, whole},
    launch::{Context, RunId},
};

/// One replica of one step, leased to one peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Order {
    /// Names the lease. It is above that of every earlier order of the same dispatcher.
    pub id: u64,
    /// The step.
    pub step: u32,
    /// The replica.
    pub replica: u32,
    /// The rows in its batch.
    pub rows: u32,
    /// The peer that has the lease.
    pub peer: u32,
    /// The replica's [`Context::seed`].
    pub seed: u64,
}

impl Order {
    /// The order as numbers, for a host to carry to the peer.
    pub fn to_words(self) -> [u32; 8] {
        let ([a, b], [c, d]) = (halves(self.id), halves(self.seed));
        [a, b, self.step, self.replica, self.rows, self.peer, c, d]
    }

    /// Undoes [`Order::to_words`].
    pub fn from_words([a, b, step, replica, rows, peer, c, d]: [u32; 8]) -> Self {
        Self { id: whole([a, b]), step, replica, rows, peer, seed: whole([c, d]) }
    }

    pub(super) fn context(&self) -> Context {
        Context {
            run: RunId(u64::from(self.step) + 1),
            step: self.step.into(),
            replica: self.replica,
            partition: 0,
            device: self.peer,
            seed: self.seed,
        }
    }
}
