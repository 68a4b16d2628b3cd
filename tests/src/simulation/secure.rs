//! What a curious coordinator can make of a secure run of the [`ledger`]. It reads the recorded
//! frames as `docs/wire.md` and the comment of `core/src/federation/secure/mod.rs` describe them, and shares
//! no code with the protocol.

use std::collections::{BTreeMap, HashSet};

use curve25519_dalek::{MontgomeryPoint, Scalar};
use sha2::{Digest, Sha256};
use tallygrad::Trainer;

use super::{Packet, World, ledger};

/// The numbers of the stages that follow the training.
pub const STAGES: [u32; 3] = [SHARE, MASK, REVEAL];
const SHARE: u32 = 1;
const MASK: u32 = 2;
const REVEAL: u32 = 3;
const ONE: f64 = (1 << 24) as f64;

/// An order, and as much of its arguments and its result as was sent.
#[derive(Default)]
struct Exchange {
    stage: u32,
    threshold: usize,
    arguments: Vec<u8>,
    result: Vec<u8>,
}

fn number(bytes: &[u8], at: usize, len: usize) -> u128 {
    bytes[at..at + len].iter().rev().fold(0, |number, &byte| number << 8 | u128::from(byte))
}

/// The stage that a frame orders, if it is a standing with an order.
pub fn ordered(Packet { bytes, .. }: &Packet) -> Option<u32> {
    (bytes[3] == 4 && bytes[68] == 1).then(|| number(bytes, 81, 4) as u32)
}

/// By worker, context and op.
fn exchanges(world: &World) -> BTreeMap<(usize, u128, u128), Exchange> {
    let mut all = BTreeMap::<_, Exchange>::new();
    for packet @ Packet { worker, is_up, bytes } in world.transcript.iter().flatten() {
        let key = |at| (*worker, number(bytes, 8, 8), number(bytes, at, 8) % (1 << 63));
        if let Some(stage) = ordered(packet) {
            let exchange = all.entry(key(69)).or_default();
            (exchange.stage, exchange.threshold) = (stage, number(bytes, 93, 4) as usize);
        } else if let Some(exchange) = (bytes[3] == 7).then(|| all.get_mut(&key(24))).flatten() {
            let to = if *is_up { &mut exchange.result } else { &mut exchange.arguments };
            let (offset, data) = (number(bytes, 32, 4) as usize, &bytes[36..bytes.len() - 4]);
            to.resize(to.len().max(offset + data.len()), 0);
            to[offset..][..data.len()].copy_from_slice(data);
        }
    }
    all
}

/// Panics if shares of both secrets of one party were revealed, or if the shares of one that was said to have
/// stayed give its private key. Gives how many private keys of the others it has recovered.
pub fn audit_shares(world: &World) -> usize {
    // By each party's public key for masks: whether it stayed, its threshold, and its shares by their points.
    let mut parties = BTreeMap::<&[u8], (bool, usize, BTreeMap<u8, &[u8]>)>::new();
    let (exchanges, mut circles, mut circle) = (exchanges(world), BTreeMap::new(), Vec::new());
    let mut revealed = Vec::new();
    for exchange in exchanges.values().filter(|it| !it.result.is_empty()) {
        if exchange.stage == SHARE {
            circle = exchange.arguments.chunks(64).map(|keys| &keys[32..]).collect();
            circles.insert(circle[circle.len() / 2], circle.clone());
        } else if exchange.stage == REVEAL {
            assert!(!circle.is_empty(), "one party revealed shares twice");
            revealed.push((std::mem::take(&mut circle), exchange));
        }
    }
    for (circle, Exchange { arguments, result, threshold, .. }) in revealed {
        let shares = result.chunks_exact(32).enumerate();
        // Zeros are of a party that never shared, or in a chunk that was never sent.
        for (place, share) in shares.filter(|(_, it)| !it.windows(4).any(|it| it == [0; 4])) {
            let stayed = number(arguments, 0, 16) >> place & 1 == 1;
            let known = parties.entry(circle[place]).or_insert((stayed, *threshold, [].into()));
            assert_eq!(known.0, stayed, "both secrets of one party were asked for");
            let point =
                circles[circle[place]].iter().position(|it| *it == circle[circle.len() / 2]);
            known.2.insert(point.expect("neighbours know each other") as u8 + 1, share);
        }
    }
    parties.retain(|public, (stayed, threshold, shares)| {
        let private = Sha256::digest(at_zero(shares.iter().take(*threshold)).as_bytes());
        let is_private_key = MontgomeryPoint::mul_base_clamped(private.into()).0 == *public;
        assert!(!(*stayed && is_private_key), "the private key of one that stayed was revealed");
        is_private_key
    });
    parties.len()
}

/// The value at 0 of the polynomial through some points, by Neville's algorithm.
fn at_zero<'a>(points: impl Iterator<Item = (&'a u8, &'a &'a [u8])>) -> Scalar {
    let scalar = |bytes: &[u8]| Scalar::from_bytes_mod_order(bytes.as_chunks().0[0]);
    let (xs, mut ys): (Vec<_>, Vec<_>) = points.map(|(&x, y)| (Scalar::from(x), scalar(y))).unzip();
    for apart in 1..xs.len() {
        let mut gaps = Vec::from_iter(xs.iter().zip(&xs[apart..]).map(|(low, high)| high - low));
        Scalar::invert_batch_alloc(&mut gaps);
        for (at, inverse) in gaps.iter().enumerate() {
            ys[at] = (xs[at + apart] * ys[at] - xs[at] * ys[at + 1]) * inverse;
        }
    }
    ys[0]
}

/// Each worker's gradient, which is the same for any weights.
fn gradients(world: &World) -> Vec<Vec<f32>> {
    let width = world.steps[0].1[0].len();
    let model = ledger::model(width).expect("the width is valid");
    let gradient = |worker| {
        let (rows, settings) =
            (ledger::data(worker, width), ledger::SETTINGS.epochs(1).replicas(1));
        let trainer = Trainer::new(model.executable(), model.parameters(), rows, settings);
        let trained = trainer.weights(vec![0.0; width]).run().expect("the job is valid");
        trained.weights.iter().map(|it| -it).collect()
    };
    (0..world.machines.len()).map(gradient).collect()
}

/// A worker's new weight, its change, and that as an integer.
fn update(worker: usize, before: f32, gradient: f32) -> (f32, f32, i64) {
    let change = before - (before - gradient);
    let term = (f64::from(change) * ledger::rows(worker) as f64 * ONE).round_ties_even();
    (before - gradient, change, term as i64)
}

/// Panics unless each round moved the weights by the plain fixed-point sum of its contributors, to the bit.
pub fn audit_sums(world: &World) {
    let gradients = gradients(world);
    for (step, [before, after]) in &world.steps {
        let workers = ledger::contributors(step);
        let rows: usize = workers.iter().map(|&it| ledger::rows(it)).sum();
        let expected = before.iter().enumerate().map(|(at, &before)| {
            let sum: i64 = workers.iter().map(|&it| update(it, before, gradients[it][at]).2).sum();
            (before - (sum as f64 / ONE / rows as f64) as f32).to_bits()
        });
        assert!(expected.eq(after.iter().map(|it| it.to_bits())), "{step:?}");
        assert_eq!(step.rows, rows as u64);
    }
}

/// Whether anything that a worker sent has two of its new weights or its changes, or one of its integers.
pub fn shows_an_update(world: &World) -> bool {
    let mut signs = HashSet::new();
    for (worker, gradient) in gradients(world).iter().enumerate() {
        for (_, [before, _]) in &world.steps {
            let all = before.iter().zip(gradient).map(|(&a, &b)| update(worker, a, b));
            let pair = |a: f32, b: f32| u64::from(a.to_bits()) | u64::from(b.to_bits()) << 32;
            for &[a, b] in Vec::from_iter(all).array_windows() {
                signs.extend([pair(a.0, b.0), pair(a.1, b.1), a.2 as u64].map(u64::to_le_bytes));
            }
        }
    }
    let exchanges = exchanges(world);
    let frames = world.transcript.iter().flatten().filter(|it| it.is_up && it.bytes[3] == 7);
    let results = exchanges.values().filter(|it| it.stage != REVEAL).map(|it| &it.result[..]);
    // A result is whole words. A frame's chunk may start anywhere.
    results.flat_map(|it| it.as_chunks().0).any(|it| signs.contains(it))
        || frames
            .flat_map(|it| it.bytes[36..].array_windows())
            .any(|it| signs.contains(it) && it[4..] != [0; 4])
}

/// All three audits.
pub fn audit(world: &World) {
    audit_sums(world);
    audit_shares(world);
    assert!(!shows_an_update(world), "an update is in the traffic");
}
