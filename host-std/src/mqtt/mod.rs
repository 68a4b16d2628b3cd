//! Training across machines, through an MQTT 5 broker. It needs the feature `mqtt`.
//!
//! The coordinator and the workers can be started in any order, and each connects again by itself.
//!
//! ```no_run
//! use tallygrad::{mqtt::{Broker, Client, Server}, train::*, wire::{Federation, Membership, Run}};
//!
//! let broker = Broker::new("mqtt://127.0.0.1:1883")?;
//!
//! // On the coordinator.
//! let (model, settings) = (Model::mlp(2, &[16], 2)?, Settings::new(Optimizer::sgd(0.1)));
//! let run = Run::federated("demo", &model, settings, Federation::new(20)).quorum(2);
//! let mut server = Server::new(&broker, run)?;
//! server.run()?;
//! let weights = server.weights();
//!
//! // On each worker.
//! let own = Examples::floats(2, vec![0., 1., 1., 1.], vec![1, 0])?;
//! Client::new(&broker, "demo", "alice", Membership::new())?.run(|plan| plan.scale(own).map(Some))?;
//! # Ok::<(), tallygrad::Error>(())
//! ```
//!
//! A model that is a program travels to the workers, less its outfeed. [`Client::run_site`] takes a
//! `wire::Site`, which adds test rows, personal layers and weights that the worker has already.
//!
//! Your own gradient code can federate too. The coordinator takes `Model::outline(parameters, &executable)`,
//! and each worker gives the same code to `Site::code`. A worker sends no heartbeat during one poll of that
//! code, so a poll must be short.

mod broker;
mod client;
mod connection;
mod link;
mod server;
mod transport;

use std::hash::{BuildHasher, RandomState};

use tallygrad_core::{Error, wire::Event};

pub use self::{broker::Broker, client::Client, server::Server};

/// What a server or a client has to tell. `T` is what it finishes with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Notice<T> {
    /// The broker has taken the connection.
    Connected,
    /// The connection has broken or could not be made, and will be tried again. It is told once.
    Disconnected(Error),
    /// From a server: something has happened in the run.
    Event(Event),
    /// From a client: the plan is here, and waits to be accepted.
    Planned,
    /// It is over, and went well.
    Finished(T),
}

/// The standard library keys its hashers from the system's randomness.
fn nonce() -> u64 {
    RandomState::new().hash_one(std::time::SystemTime::now())
}
