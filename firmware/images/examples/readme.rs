//! The README's firmware example, which `scripts/test firmware` copies out and compiles.

#![no_std]
#![allow(missing_docs)]

include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../target/inputs/readme.rs"));
