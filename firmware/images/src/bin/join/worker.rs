//! The core's client, with what it needs of the board besides bytes: the time and the data.

use board::{clock, console::CONSOLE};
use tallygrad_core::wire::{Client, ClientState};

use crate::shard::{Fitted, Shard};

/// The arithmetic between two looks at the connection.
const BUDGET: usize = 1 << 16;

pub struct Worker<'a> {
    pub client: Client<'a, Fitted<'a>>,
    /// They wait here for the plan.
    shard: Option<Shard>,
    scaling: &'a mut [f32],
}

impl<'a> Worker<'a> {
    pub fn new(client: Client<'a, Fitted<'a>>, shard: Option<Shard>, scaling: &'a mut [f32]) -> Self {
        Self { client, shard, scaling }
    }

    /// Does what is due and a little work, and says whether there is more.
    pub fn poll(&mut self) -> bool {
        if self.client.poll_at().is_some_and(|at| at <= clock::now()) {
            self.client.handle_timeout(clock::now());
        }
        if self.client.state() == ClientState::Planned {
            self.answer_plan();
        }
        self.client.poll_work(BUDGET)
    }

    #[inline(never)]
    fn answer_plan(&mut self) {
        let Some(plan) = self.client.plan() else { return };
        let mode = if plan.is_federated() { "federated" } else { "synchronous" };
        CONSOLE.text("the run is ").text(mode).text("\n");
        let shard = self.shard.take().filter(|_| plan.is_federated());
        match shard.map(|shard| shard.fit(plan, core::mem::take(&mut self.scaling))).transpose() {
            Ok(rows) => self.client.accept(rows),
            Err(error) => self.client.leave(Err(error)),
        }
    }
}
