//! `api.rs` uses all that the last release offered, so the compiler is this test. If a line there
//! does not compile, a user's program no longer does: change the crate and not the line.

#![allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks, unsafe_code)]

use tallygrad_core as api;

include!("api.rs");

// The rest cannot be read from rustdoc's output, since its bounds and constants are private.

macro_rules! named_sums_may_be_in {
    ($list:ty) => {
        const _: () = {
            type Named<'a, N, K> = (api::accumulator::Named<$list>, &'a (N, K));

            fn read<'a, N: AsRef<str>, K: api::accumulator::Sum>((named, _): &Named<'a, N, K>) {
                is_sum(named);
                let _: Option<&K> = named.get("name");
                let _: Option<(&str, &K)> = named.iter().next();
            }
        };
    };
}
named_sums_may_be_in!([(N, K); 2]);
named_sums_may_be_in!(&'a mut [(N, K)]);
#[cfg(feature = "alloc")]
named_sums_may_be_in!(Vec<(N, K)>);

fn is_sum(_: &impl api::accumulator::Sum) {}

fn topic(topic: api::wire::Topic) -> heapless::String<144> {
    topic
}

fn worker<E, D>(worker: api::train::Worker<E, D>) -> api::train::Worker<E, D, { u32::MAX }> {
    worker
}
