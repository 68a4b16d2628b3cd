//! `api.rs` uses all that the last release offered, so the compiler is this test. If a line there
//! does not compile, a user's program no longer does: change the crate and not the line.

#![allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks, unsafe_code)]

use tallygrad as api;

include!("api.rs");
