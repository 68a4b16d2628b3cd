//! Small tensor programs: built and differentiated on a host, and run anywhere without allocating.
//!
//! A `Builder` makes a graph, differentiates it, and compiles it to a [`Program`]. An [`Interpreter`]
//! runs that, to the same bits on every target. Building needs an allocator, but loading and running
//! do not.
//!
//! ```
//! use tallygrad_core::{Shape, TensorType, View, ViewMut};
//! use tallygrad_core::{launch::{Executable, Frame}, program::{Builder, Interpreter, Optionals}};
//!
//! let mut builder = Builder::new(Optionals::On);
//! let x = builder.input(TensorType::f32([Shape::ANY]))?;
//! let squares = builder.mul(x, x)?;
//! let total = builder.reduce_sum(squares, &[0], false)?;
//! let gradient = builder.gradients(total, &[x])?[0].expect("the total depends on x");
//! let program = builder.compile(&[x], &[gradient.value])?;
//!
//! let (mut out, mut arena) = ([0.0; 2], vec![0.0; program.arena_len(2)?]);
//! let arguments = [View::f32([2], &[3.0, -1.0])?];
//! let mut outputs = [ViewMut::f32([2], &mut out)?];
//! Interpreter::new(program).run(&mut Frame::new(&arguments, &mut outputs, &mut arena))?;
//! assert_eq!(out, [6.0, -2.0]);
//! # Ok::<(), tallygrad_core::Error>(())
//! ```

pub(crate) mod format;
pub(crate) mod frozen;
mod interpreter;
mod listing;
mod optionals;
#[cfg(feature = "alloc")]
mod outline;
#[cfg(feature = "alloc")]
pub(crate) mod pack;
#[cfg(feature = "alloc")]
mod tiles;
mod verify;

use self::format::{
    Branch, ENVELOPE, HEADER_WORDS, Instruction, RECORD_WORDS, SECTIONS, Section, Tensor,
};
pub use self::{interpreter::Interpreter, optionals::Optionals};
// Users find the compiler here too.
#[cfg(feature = "alloc")]
use crate::buffer::Counted;
#[cfg(feature = "alloc")]
#[doc(hidden)] // For the wasm bindings, and not stable.
pub use crate::compiler::Conditional;
#[cfg(feature = "alloc")]
#[doc(hidden)] // For the ONNX crate, and not stable.
pub use crate::compiler::{int8, lifted};
#[doc(hidden)] // For the C library, and not stable.
pub use crate::ops::Kernel;
use crate::{
    buffer::Data,
    envelope::{Envelope, HEAD, Words},
    error::{Error, Result},
    launch::{Form, Trainable},
    ops::Op,
    parts,
    shape::Shape,
    tensor::TensorType,
};
#[cfg(feature = "alloc")]
pub use crate::{
    compiler::{Builder, Gradient, Init, ModelGraph, Norm, Parameter, Parameters, Value, covers},
    ops::windows::{Padding, Window},
};

/// A compiled computation, in which every tensor has its place. It is its file's bytes, read in
/// place, so cloning one copies nothing. It displays as a listing.
///
/// That one representation serves both the heap and unaligned flash, and every program has passed the
/// verifier. `tallygrad inspect FILE` lists a model's instructions with their places.
///
/// [`Shape::ANY`] in its types stands for one row count, which each run's arguments give.
#[derive(Clone, Debug)]
pub struct Program<'a> {
    bytes: Data<'a, u8>,
    /// Each section's first word and number of records.
    sections: [(u32, u32); SECTIONS],
    fixed_len: usize,
    len_per_row: usize,
    /// If there is one, the first argument has only the weights that are not frozen.
    frozen: Option<frozen::Frozen<'a>>,
    /// The operations that it was loaded with. Others need not be linked.
    kernels: &'a [&'a Kernel],
    /// How to run it on a few rows at a time, if it is on the heap and can be.
    #[cfg(feature = "alloc")]
    tiles: Option<Counted<tiles::Tiles>>,
}

impl<'a> Program<'a> {
    /// The bytes that a program's file starts with.
    pub const MAGIC: &'static [u8; 4] = &ENVELOPE.magic;
    /// The most conditionals that can be inside one another.
    pub const MAX_DEPTH: usize = 16;
    /// The most bytes in a program's file.
    pub const MAX_BYTES: usize = 1 << 26;

    /// Verifies a program file. It needs no allocator and no alignment, so `bytes` can be in flash.
    /// If they are on the heap, it also works out how to run the rows in tiles that fit the cache.
    ///
    /// Fails with `InvalidArgument` if the file is truncated, altered, of another version or past a
    /// limit, or if any instruction could reach outside its tensors.
    pub fn load(bytes: impl Into<Data<'a, u8>>) -> Result<Self> {
        let program = Self::load_only::<{ parts::ALL }>(bytes.into());
        #[cfg(feature = "alloc")]
        let program = program.map(|program| {
            let tiles = program.bytes.is_on_heap().then(|| tiles::Tiles::of(&program));
            Self { tiles: tiles.flatten().map(Counted::new), ..program }
        });
        program
    }

    /// [`Program::load`], which refuses a program that needs more than `PARTS`.
    pub(crate) fn load_only<const PARTS: u32>(bytes: Data<'a, u8>) -> Result<Self> {
        let program = Self::unverified(bytes, const { &[&Kernel::of_parts::<PARTS>()] })?;
        if PARTS != parts::ALL && !parts::has(PARTS, program.parts()) {
            return Err(Error::invalid("the program has an operation that was left out"));
        }
        program.verify().map(|()| program)
    }

    /// [`Program::load`], which fails with `FailedPrecondition` if it needs more than `kernels`.
    pub(crate) fn load_with(bytes: &'a [u8], kernels: &'a [&'a Kernel]) -> Result<Self> {
        let program = Self::unverified(bytes.into(), kernels)?;
        if program.instructions().any(|it| Kernel::find(kernels, it.code).is_none()) {
            return Err(Error::out_of_turn("the program has an operation that was left out"));
        }
        program.verify().map(|()| program)
    }

    #[inline(always)]
    fn unverified(bytes: Data<'a, u8>, kernels: &'a [&'a Kernel]) -> Result<Self> {
        if bytes.len() > Self::MAX_BYTES {
            return Err(Error::invalid("a program has at most {} bytes").numbers([Self::MAX_BYTES]));
        }
        let body = ENVELOPE.open(&bytes)?.body;
        let [fixed_len, len_per_row, counts @ ..] = body.record::<HEADER_WORDS>(0);
        let mut end = HEADER_WORDS as u64;
        let sections = core::array::from_fn(|section| {
            let start = end;
            end += u64::from(counts[section]) * RECORD_WORDS[section] as u64;
            (start as u32, counts[section])
        });
        if end != body.len() as u64 {
            return Err(Error::invalid("the program's tables do not add up to its length"));
        }
        Ok(Self {
            bytes,
            sections,
            fixed_len: fixed_len as usize,
            len_per_row: len_per_row as usize,
            frozen: None,
            kernels,
            #[cfg(feature = "alloc")]
            tiles: None,
        })
    }

    /// The file that [`Program::load`] reads.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The types of its arguments.
    pub fn arguments(&self) -> impl Iterator<Item = TensorType> + '_ {
        (0..).map_while(|index| self.declared(Section::Arguments, index))
    }

    /// The types of its outputs.
    pub fn outputs(&self) -> impl Iterator<Item = TensorType> + '_ {
        (0..).map_while(|index| self.declared(Section::Outputs, index))
    }

    /// The `f32`s of working memory that are enough for a run with up to `rows` rows on any target.
    /// An [`Interpreter`] that can take them in tiles asks for fewer. Fails if that is more
    /// than [`Shape::MAX_ELEMENTS`].
    pub fn arena_len(&self, rows: usize) -> Result<usize> {
        let len = self.len_per_row.saturating_mul(rows).saturating_add(self.fixed_len);
        if len > Shape::MAX_ELEMENTS {
            return Err(
                Error::exhausted("{} rows need an arena of over 2^31 - 1 elements").numbers([rows])
            );
        }
        Ok(len)
    }

    /// The name of each instruction's operation.
    #[doc(hidden)] // For the command line, and not stable.
    pub fn operations(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.instructions().filter_map(|it| Some(self.op(&it)?.name()))
    }

    /// The parts of the core that running and training it takes.
    pub(crate) fn parts(&self) -> u32 {
        let is_sparse = self.trainables().any(|tensor| matches!(tensor.form, Form::Rows { .. }));
        let first = if is_sparse { parts::TABLES } else { 0 };
        self.instructions().fold(first, |parts, instruction| parts | Op::part_of(instruction.code))
    }

    pub(crate) fn constants(&self) -> Words<'_> {
        let start = HEAD + 4 * self.start(Section::Constants, 0);
        Words::of(&self.bytes[start..][..4 * self.count(Section::Constants) as usize])
    }

    fn count(&self, section: Section) -> u32 {
        self.sections[section as usize].1
    }

    fn start(&self, section: Section, index: u32) -> usize {
        self.sections[section as usize].0 as usize + index as usize * RECORD_WORDS[section as usize]
    }

    fn record<const N: usize>(&self, section: Section, index: u32) -> Option<[u32; N]> {
        (index < self.count(section))
            .then(|| Envelope::body(&self.bytes).record(self.start(section, index)))
    }

    fn declared(&self, section: Section, index: u32) -> Option<TensorType> {
        if let (Section::Arguments, 0, Some(frozen)) = (section, index, &self.frozen) {
            return Some(TensorType::f32([frozen.packed_len()]));
        }
        Some(Tensor::decode(self.record(section, index)?)?.ty)
    }

    pub(crate) fn tensor(&self, index: u32) -> Option<Tensor> {
        Tensor::decode(self.record(Section::Tensors, index)?)
    }

    pub(crate) fn branch(&self, number: u32) -> Option<Branch> {
        Branch::decode(self.record(Section::Branches, number.checked_sub(1)?)?)
    }

    /// A branch and those around it, from the inside out.
    fn around(&self, number: u32) -> impl Iterator<Item = Branch> + '_ {
        core::iter::successors(self.branch(number), |branch| self.branch(branch.parent))
    }

    /// The instruction that starts at a record.
    fn instruction(&self, index: u32) -> Option<Instruction> {
        Instruction::decode(self.record(Section::Instructions, index)?)
    }

    pub(crate) fn instructions(&self) -> impl Iterator<Item = Instruction> + '_ {
        let mut next = 0;
        core::iter::from_fn(move || self.instruction(next).inspect(|found| next += found.records()))
    }

    pub(crate) fn op(&self, instruction: &Instruction) -> Option<Op> {
        let result = &self.tensor(instruction.results()[0])?.ty;
        Op::read::<{ parts::ALL }>(instruction.code, instruction.attributes(), result)
    }

    pub(crate) fn trainables(&self) -> impl Iterator<Item = Trainable> + '_ {
        (0..).map_while(|index| self.trainable(index))
    }

    fn trainable(&self, index: u32) -> Option<Trainable> {
        let mut tensor = format::decode_trainable(self.record(Section::Trainables, index)?)?;
        if let Some(frozen) = &self.frozen {
            tensor.weights = frozen.packed(&tensor.weights);
        }
        Some(tensor)
    }
}
