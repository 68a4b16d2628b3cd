//! Secure aggregation: Bonawitz et al., "Practical Secure Aggregation for Privacy-Preserving Machine Learning"
//! (2017), for a coordinator that is honest but curious. Large rounds have the graph of Bell et al., "Secure
//! Single-Server Aggregation with (Poly)Logarithmic Overhead" (2020).
//!
//! Each worker is a [`Party`], and the coordinator has the `Collector`. A party's *circle* is its neighbours
//! in the graph, with itself in the middle. It adds to its update a mask of its own, and one for each neighbour
//! that this neighbour subtracts. Its circle holds shares of the secrets behind both kinds, and gives the
//! coordinator the first if its update has come, or else the second.
//!
//! The steps against an active adversary are left out.
//!
//! # Dropping out
//!
//! Up to a third of the workers that have trained may drop out, at any stage, as long as the threshold stays.
//! With more, the round is dropped and starts again with new keys, and no share is asked for. If they drop
//! out while the shares are being asked for, the round counts as long as enough shares come.
//!
//! # On the wire
//!
//! Each stage is an order, whose replica is the stage's number. After stage 0, its rows are the size of the
//! worker's circle, and its seed is the number of shares that give a secret back. A *set* is a `u128` with a
//! bit for each place in the circle. A ready worker gives 0 as its loss and its rows.
//!
//! - Stage 0: the worker fetches the weights. The coordinator fetches two X25519 public keys: one to seal
//!   with, and one to mask with.
//! - Stage 1: the worker fetches the keys of each place. The coordinator fetches 80 bytes for each place:
//!   sealed shares of the worker's private key for masks, and of its own mask's seed.
//! - Stage 2: the worker fetches the set of those that have shared, and the 80 bytes from each place. The
//!   coordinator fetches masked `u64`s: `old - new` of the trained weights, the state, the rows and the loss.
//! - Stage 3: the worker fetches the set of those whose vectors have come. The coordinator fetches 32 bytes
//!   for each place: the share of the seed if the place is in that set, or else the share of the key.
//!
//! Of two neighbours, the one whose key for masks sorts first adds their mask, and the other subtracts it.
//! A number times its worker's rows must be below 2^27, and is rounded to a multiple of 2^-24.

#[cfg(feature = "alloc")]
mod collector;
#[cfg(feature = "alloc")]
mod graph;
mod party;

use core::panic::RefUnwindSafe;

use bytemuck::{Pod, Zeroable};

#[cfg(feature = "alloc")]
pub(crate) use self::collector::{Collector, Total};
#[cfg(all(feature = "alloc", feature = "privacy"))]
pub(crate) use self::graph::ln_choose;
pub(crate) use self::party::{Keyring, Party};

/// The most parties in a circle. A set of them is a `u128`.
pub(crate) const MOST_CIRCLE: usize = 128;
/// Unless most of a circle is needed to recover a secret, at least so many are.
const LEAST_SHARES: usize = 20;
/// A masked vector has the update, and then the rows and the loss.
const EXTRAS: usize = 2;

pub(crate) type Key = [u8; 32];
/// An integer modulo 2^64, which may lie at any address.
pub(crate) type Word = [u8; 8];

/// What a secure run's plan says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Secrecy {
    /// The fewest updates in any sum.
    pub(crate) threshold: u32,
    /// The most parties in a circle.
    pub(crate) circle: u32,
    /// The coordinator sees no update, so each worker applies these two limits itself.
    pub(crate) most_rows: u32,
    pub(crate) clip: f32,
    /// Whether the sum is to get noise, so that all updates count alike.
    pub(crate) is_private: bool,
}

/// The papers' rounds. Each is an order, whose `replica` is the stage's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// It trains, keeps the update, and gives its public [`Keys`].
    Advertise,
    /// It is given its circle's keys, and gives each [`Sealed`] shares.
    Share,
    /// It is given the set of those that have shared and their shares for it, and gives its masked vector.
    Mask,
    /// It is given the set of those whose vectors have come, and gives one share of each.
    Reveal,
}

impl Stage {
    const ALL: [Self; 4] = [Self::Advertise, Self::Share, Self::Mask, Self::Reveal];

    /// The bytes of its result, for a `circle` of so many and a vector of `len` words.
    fn result_len(self, circle: usize, len: usize) -> usize {
        match self {
            Self::Advertise => size_of::<Keys>(),
            Self::Share => circle * size_of::<Sealed>(),
            Self::Mask => len.saturating_mul(size_of::<Word>()),
            Self::Reveal => circle * size_of::<Key>(),
        }
    }
}

/// The keys that shares are sealed with, and that masks are made from.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
struct Keys {
    seal: Key,
    mask: Key,
}

/// A party's shares for one other, under authenticated encryption.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Sealed {
    /// Of its private key for masks, and of the seed of its own mask.
    pub(crate) shares: [Key; 2],
    pub(crate) tag: [u8; 16],
}

/// The papers' building blocks. They are behind a trait so that a program which asks for none links none.
pub(crate) trait Primitives: Sync + RefUnwindSafe {
    /// An independent secret for each `purpose`, which can be shared.
    fn derive(&self, secret: &Key, purpose: &[u8]) -> Key;

    fn public(&self, private: &Key) -> Key;

    /// The key that the owners of two public keys have in common, unless the other's is degenerate.
    fn agree(&self, private: &Key, own: &Key, other: &Key) -> Option<Key>;

    /// Encrypts in place. Each `key` is used once in each `direction`.
    fn seal(&self, key: &Key, direction: bool, sealed: &mut Sealed);

    /// Decrypts in place, and says whether it was authentic.
    #[must_use]
    fn open(&self, key: &Key, direction: bool, sealed: &mut Sealed) -> bool;

    /// The share of a `secret` for one `place` in a circle. Any `threshold` that have the same `coins` give it back.
    fn share(&self, secret: &Key, coins: &Key, threshold: usize, place: usize) -> Key;

    /// The secret behind `shares`, each with its place.
    fn combine(&self, shares: &[(usize, Key)]) -> Key;

    /// Adds or subtracts a `seed`'s mask, from its word `start` on.
    fn mask(&self, seed: &Key, start: usize, adds: bool, words: &mut [Word]);
}

fn has(set: u128, place: usize) -> bool {
    set >> place & 1 != 0
}
