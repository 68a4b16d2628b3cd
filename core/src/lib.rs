//! The core of tallygrad: every decision about training one model on many devices, as plain state
//! machines. It reads no clock, starts no thread, does no I/O and needs no allocator.
//!
//! | Module | What it is for |
//! |---|---|
//! | [`accumulator`] | Averaging gradients from many senders, round by round. |
//! | [`handle`] | Naming tensors that are pending, ready or poisoned. |
//! | [`outfeed`] | Carrying values out of running programs, in bounded memory. |
//! | [`launch`] | Running an executable on several devices. |
//! | [`program`] | Building, differentiating and interpreting small tensor programs. |
//! | [`train`] | The coordinator and the worker, optimizers and data. |
//! | [`wire`] | Training across machines, over any transport of frames. |
//! | [`sync`] | Any of those behind a lock, with futures. |
//!
//! Events go into a machine through its methods, with the time as an argument where it matters.
//! Effects come out of `poll_*`, and `poll_at` says when to call `handle_timeout`. A call that is
//! refused changes nothing.
//!
//! The accumulator, the handles, the outfeed and the launcher can each be used alone, in three
//! styles:
//!
//! | Style | Type | Needs | Waits by |
//! |---|---|---|---|
//! | Polled | The machine itself | No allocator and no lock | `poll_*` and `handle_timeout` |
//! | `async` | [`sync::Shared`] around it | Any executor, and a lock | An `until` future, usually a timer |
//! | Blocking | One of `tallygrad::blocking` | Threads | A `Duration` |
//!
//! The feature `alloc` adds the program builder and storage on the heap, and `model-file` the
//! model file. `std` adds both, and run-time detection of x86 vector instructions.
//! For firmware, `embedded-storage` adds checkpoints in flash, `defmt` formats the plain values,
//! `terse-errors` keeps only an error's code, and `dsp` uses a Cortex-M4's instructions for 8-bit layers.
//! For threads, use the crate `tallygrad`.

#![no_std]
#![cfg_attr(not(feature = "alloc"), allow(dead_code, reason = "only the builder writes programs"))]

#[cfg(any(feature = "alloc", test))]
extern crate alloc;
#[cfg(test)]
extern crate std;

pub mod accumulator;
mod buffer;
#[cfg(feature = "alloc")]
mod compiler;
mod data;
#[cfg(feature = "defmt")]
mod deferred;
#[doc(hidden)] // For the C library, and not stable.
pub mod device;
mod envelope;
mod error;
mod federation;
pub mod handle;
mod kernel;
pub mod launch;
mod ops;
pub mod outfeed;
mod parts;
mod pool;
#[cfg(feature = "privacy")]
pub mod privacy;
pub mod program;
mod random;
mod shape;
mod storage;
pub mod sync;
mod table;
mod tensor;
mod time;
pub mod train;
// Tensors are sent as the bytes that they are in memory.
#[cfg(target_endian = "little")]
pub mod wire;

pub use half::{bf16, f16};

#[cfg(feature = "alloc")]
pub use self::table::Heap;
pub use self::{
    buffer::{Buffer, Data},
    error::{Code, Error, Origin, Refused, Result, Shortfall},
    kernel::{Float, Simd, mode::FloatMode},
    shape::Shape,
    table::{Fixed, Tables},
    tensor::{DType, TensorType, View, ViewMut},
    time::Instant,
};
