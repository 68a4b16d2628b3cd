//! A compiled program, and one run of it.

use alloc::vec::Vec;

use tallygrad_core::{
    View,
    launch::{Executable, Frame},
    outfeed::{self, Sink},
    program::{self, Interpreter},
};

use crate::{
    call::{List, Made, Ref, Result, Scratch, Sent, bytes, exports, list, tuple},
    host,
    tensor::blank,
};

pub type Program = program::Program<'static>;

/// Adds a run's items to the reply, as `[consumer, array]`. A program has no loops, so their
/// number is bounded by its length.
pub struct Items;

impl Sink for Items {
    fn send(&mut self, consumer: u32, arrays: &[View<'_>]) -> Result<outfeed::Sent> {
        tuple![consumer, arrays[0]];
        Ok(outfeed::Sent::Queued)
    }
}

exports!(
    fn program_load(bytes: Vec<u8>) -> Result<Made<Program>> {
        Program::load(bytes).map(Made)
    }

    fn program_clone(it: Ref<Program>) -> Made<Program> {
        Made(it.clone())
    }

    fn program_bytes(it: Ref<Program>) -> Sent {
        bytes(it.as_bytes())
    }

    /// `[argument types, output types, [consumer, type][]]`.
    fn program_signature(it: Ref<Program>) -> Sent {
        let interpreter = Interpreter::new(it.clone());
        let consumers = (0..).map_while(|index| interpreter.consumer(index));
        tuple![
            list(it.arguments()),
            list(it.outputs()),
            list(consumers.map(|(id, ty)| tuple![id, ty]))
        ]
    }

    fn program_arena_len(it: Ref<Program>, rows: usize) -> Result<usize> {
        it.arena_len(rows)
    }

    /// `[...items, outputs]`.
    fn program_run(
        it: Ref<Program>,
        arguments: List<View>,
        seed: u64,
        scratch: Scratch,
    ) -> Result<Sent> {
        let (rows, mut outputs) = (it.rows(arguments)?, Vec::new());
        for ty in it.outputs() {
            outputs.push(blank(scratch.0, &ty, rows)?);
        }
        let (mut items, arena) = (Items, scratch.0.zeros(it.arena_len(rows)?)?);
        let mut frame = Frame::new(arguments, &mut outputs, arena);
        frame.context.seed = seed;
        frame.outfeed = Some(&mut items);
        host::open();
        Interpreter::new(it.clone()).run(&mut frame)?;
        list(&mut outputs);
        host::close();
        Ok(Sent)
    }
);
