//! The accumulator, handles, outfeed and launch, each used alone.

mod accumulator;
mod common;
mod devices;
mod examples;
mod faces;
mod handles;
mod interleavings;
mod launch;
mod models;
mod outfeed;
mod sums;
