//! Runs that between them use every message of the wire, and every section of a plan and of a checkpoint.

use std::{sync::LazyLock, time::Duration};

use tallygrad::{
    privacy::{Account, Budget, Mechanism, Secret},
    train::{Examples, ModelFile, Objective, Schedule, Validation},
    wire::{Aggregate, Client, ClientState, Compression, Federation, Membership, Run, Site},
};
use tallygrad_tests::{
    formats::{self, Exchange, RUN, Recorded, SETTINGS, rows},
    simulation::Packet,
};

use crate::accepted;

pub static MODEL: LazyLock<ModelFile> = LazyLock::new(formats::model);
static FROZEN: LazyLock<ModelFile> = LazyLock::new(formats::frozen);
static MECHANISM: LazyLock<Mechanism> = LazyLock::new(|| {
    Budget::new(8.0, 1e-4, 0.5).and_then(|it| it.for_sites(2, 2, 3)).expect("it is valid")
});

/// How many kinds of run there are.
pub const KINDS: u8 = 10;

/// A run for two workers. A federated one has so many `rounds`, and any takes its `quorum` if it can.
pub fn of_kind(kind: u8, rounds: u32, quorum: usize) -> Run {
    let plain = Federation::new(rounds).local_steps(2);
    let federated = |federation| {
        Run::federated(RUN, &FROZEN.model, SETTINGS, federation)
            .weights(FROZEN.weights.clone())
            .blank_file(&[7, 0, 7, 0, 0])
            .quorum(quorum)
    };
    let run = match kind % KINDS {
        0 => formats::synchronous(&MODEL).quorum(quorum),
        1 => formats::federated(&MODEL, rounds).quorum(quorum),
        2 => Run::synchronous(RUN, &FROZEN.model, SETTINGS.schedule(Schedule::cosine(2)), rows())
            .weights(FROZEN.weights.clone())
            .validate(Validation::new(), |weights| {
                FROZEN.model.score(weights, &rows()).map(|it| it.score())
            }),
        3 => formats::adaptive(&FROZEN, rounds).quorum(quorum),
        4 => federated(plain.compress(Compression::F16).sample(2).aggregate(Aggregate::Median)),
        5 => federated(plain.compress(Compression::Int8).proximal(0.1).outliers(3.0)),
        6 => federated(plain.compress(Compression::TopK(0.25)).yogi(0.1, 0.9, 0.99, 1e-3)),
        7 => federated(plain.scale_by_sites()),
        8 => federated(plain).quorum(2).secure(None),
        _ => federated(plain).quorum(2).private(Account::new(*MECHANISM), &secret(9)),
    };
    let short = Duration::from_secs(15);
    run.staging(quorum).deadline(short).patience(short)
}

fn secret(byte: u8) -> Secret {
    Secret::new(&[byte; 32]).expect("it is long enough")
}

/// A run with its two workers, of which the second keeps the model.
pub fn start(run: Run) -> Option<Exchange<Examples<'static>>> {
    let mut exchange = accepted(Exchange::new(run, 2, rows()))?;
    let keeps = Membership::new().max_memory(1 << 20).keeps_model(true);
    exchange.clients[1] = Client::allocating(RUN, keeps, 0xa1);
    exchange.clients[1].handle_connected(1024);
    for (number, client) in (0..).zip(&mut exchange.clients) {
        client.allow_secure(&secret(number));
    }
    Some(exchange)
}

/// [`Exchange::turn`], in which the second worker brings test rows and a layer of its own to a federated run.
pub fn turn(
    exchange: &mut Exchange<Examples<'static>>,
    carry: impl FnMut(Recorded) -> Vec<Packet>,
) {
    let second = &mut exchange.clients[1];
    if second.state() == ClientState::Planned && second.plan().is_some_and(|it| it.is_federated()) {
        accepted(second.blank_file());
        let site = Site::new(rows()).test(rows(), Objective::Classification);
        second.accept_site(site.personal(["dense.bias"]));
    }
    exchange.turn(carry);
}

/// Plays a run with no faults, which must end. Gives its frames, and what is left of it.
pub fn play(run: Run) -> Option<(Vec<Packet>, Exchange<Examples<'static>>)> {
    let (mut exchange, mut frames) = (start(run)?, Vec::new());
    for _ in 0..3000 {
        if exchange.server.poll_outcome().is_ready() {
            return Some((frames, exchange));
        }
        turn(&mut exchange, |frame| {
            frames.push(frame.packet.clone());
            vec![frame.packet]
        });
    }
    panic!("the run hangs: {exchange:?}");
}

/// The export in the plan of each kind of run, and its checkpoint after one round.
pub fn files() -> impl Iterator<Item = [Vec<u8>; 2]> {
    (0..KINDS).map(|kind| {
        let (frames, exchange) = play(of_kind(kind, 1, 2)).expect("it is valid");
        // The plan is the data of op 0.
        let is_plan =
            |it: &&Packet| it.worker == 0 && it.bytes[3] == 7 && it.bytes[24..32] == [0; 8];
        let pieces = frames.iter().filter(is_plan).map(|it| &it.bytes[36..it.bytes.len() - 4]);
        let mut export = Vec::from_iter(pieces).concat();
        export.truncate(bytemuck::pod_read_unaligned::<u32>(&export[8..12]) as usize);
        [export, exchange.server.checkpoint().expect("it has ended")]
    })
}
