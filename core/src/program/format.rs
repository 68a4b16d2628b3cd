//! A program's records as words, inside the envelope that `docs/formats.md` specifies.
//!
//! The body starts with the length of the arena's fixed part, its length for each row, and the number of
//! records in each table. The tables follow in this order:
//!
//! | Table | Words in a record |
//! |---|---|
//! | Arguments, outputs, tensors | Space, index, offset, dtype, rank, and 8 dimensions |
//! | Branches | Parent, the selector's tensor, this branch's index, and the number of branches |
//! | Instructions | 13 |
//! | Trainable tensors | First weight, end, form, row width, and lookups for each row of a batch |
//! | Constants | One element |
//!
//! - Arguments and outputs use only the dtype, the rank and the dimensions.
//! - A space is 0 for an argument, 1 for an output, 2 for the arena's fixed part, and 3 for the part
//!   after it, where an offset is multiplied by the row count. Offsets count elements.
//! - A dtype is 0 for f32, 1 for i32 and 2 for bool. The dimension 2^32 - k is k times the row count,
//!   for k up to 2^24.
//! - Branches are numbered from 1, and 0 means none. An instruction runs if its branch and all around it
//!   are chosen.
//! - An instruction is its operation, branch, results, operands and attributes, padded to whole records.
//!   At least two operands are written.
//! - `ops/mod.rs` lists the operations by code. An operation's attributes are its struct's fields, in
//!   order, but for a shape or an element type, which is its first result's.
//! - A form is 0 for dense, 1 for optional, 2 for rows and 3 for state.
//! - An integer layer's shape, biases, scales and weights are among the constants, as `ops/int8.rs` lays
//!   them out.
//! - A program is of version 2 only if it has state, a k above 1, or an operation whose code is above 43.
//!
//! Loading refuses a program unless every tensor lies within its space, every instruction's shapes fit
//! its operation, no result overlaps an operand, another result or the selector of a branch that it is
//! in, no argument is written and no output is read. Only an instruction's first result can be in an
//! output.
//!
//! | What is limited | Limit |
//! |---|---|
//! | The file | 64 MiB |
//! | A tensor, or the arena | 2^31 - 1 elements, and rank 8 |
//! | Conditionals inside one another | 16 |
//! | A stride, a padding or a pooling window | 4,096 |
//! | The same in a grouped convolution, which the builder uses for larger ones | 2^31 - 1 |

#[cfg(feature = "alloc")]
use alloc::vec::Vec;

use crate::{
    envelope::Envelope,
    error::Message,
    launch::{Form, Trainable},
    ops::{Arity, MOST, Op},
    shape::Shape,
    tensor::{DType, TensorType},
};

pub(crate) const ENVELOPE: Envelope = Envelope {
    magic: *b"TGPR",
    newest: 2,
    tags: &[],
    foreign: Message::new("it is not a tallygrad program"),
    unreadable: Message::new("the program has format version {}, but this release reads 1 to {}"),
};

/// The body's tables, in order.
#[derive(Clone, Copy)]
pub(crate) enum Section {
    Arguments,
    Outputs,
    Tensors,
    Branches,
    Instructions,
    Trainables,
    Constants,
}

pub(crate) const SECTIONS: usize = 7;
/// The words in a record of each section.
pub(crate) const RECORD_WORDS: [usize; SECTIONS] = [13, 13, 13, 4, Instruction::RECORD, 5, 1];
/// The arena's two lengths, and then each section's number of records.
pub(crate) const HEADER_WORDS: usize = 2 + SECTIONS;

/// Where a tensor's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Argument {
        index: u32,
        offset: u32,
    },
    Output {
        index: u32,
        offset: u32,
    },
    /// In the first part of the arena, which holds the tensors of a fixed size.
    Fixed(u32),
    /// In the second part, at this times the number of rows.
    PerRow(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tensor {
    pub(crate) ty: TensorType,
    pub(crate) place: Place,
}

impl Tensor {
    pub(crate) fn encode(&self) -> [u32; 13] {
        let place = match self.place {
            Place::Argument { index, offset } => [0, index, offset],
            Place::Output { index, offset } => [1, index, offset],
            Place::Fixed(offset) => [2, 0, offset],
            Place::PerRow(offset) => [3, 0, offset],
        };
        let mut words = [0; 13];
        words[..3].copy_from_slice(&place);
        words[3..].copy_from_slice(&encode_type(&self.ty));
        words
    }

    pub(crate) fn decode([space, index, offset, ty @ ..]: [u32; 13]) -> Option<Self> {
        let place = match space {
            0 => Place::Argument { index, offset },
            1 => Place::Output { index, offset },
            2 => Place::Fixed(offset),
            3 => Place::PerRow(offset),
            _ => return None,
        };
        Some(Self { ty: decode_type(ty)?, place })
    }
}

pub(crate) fn encode_type(TensorType { dtype, shape }: &TensorType) -> [u32; 10] {
    let mut words = [0; 10];
    words[..2].copy_from_slice(&[*dtype as u32, shape.rank() as u32]);
    words[2..][..shape.rank()].copy_from_slice(shape.packed());
    words
}

pub(crate) fn decode_type([dtype, rank, dims @ ..]: [u32; 10]) -> Option<TensorType> {
    let dtype = *[DType::F32, DType::I32, DType::Bool].get(dtype as usize)?;
    Some(TensorType { dtype, shape: Shape::from_packed(dims.get(..rank as usize)?) })
}

/// One branch of a conditional. Branches are numbered from 1, and 0 stands for none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Branch {
    /// The branch that the conditional is in.
    pub(crate) parent: u32,
    /// The tensor that holds the index of the branch to run.
    pub(crate) selector: u32,
    pub(crate) index: u32,
    pub(crate) count: u32,
}

impl Branch {
    pub(crate) fn encode(&self) -> [u32; 4] {
        [self.parent, self.selector, self.index, self.count]
    }

    pub(crate) fn decode([parent, selector, index, count]: [u32; 4]) -> Option<Self> {
        (index < count).then_some(Self { parent, selector, index, count })
    }
}

/// An operation's code and branch, and then its results, operands and attributes. It takes as many
/// records as those need.
#[derive(Clone, Copy)]
pub(crate) struct Instruction {
    pub(crate) code: u32,
    /// It runs only if this branch, and every one around it, is the chosen one.
    pub(crate) branch: u32,
    arity: Arity,
    rest: [u32; Self::LONGEST - 2],
}

impl Instruction {
    pub(crate) const RECORD: usize = 13;
    const LONGEST: usize = Self::words(MOST);

    /// There is room for two operands even if there are fewer.
    const fn operand_slots(arity: Arity) -> usize {
        if arity.operands < 2 { 2 } else { arity.operands }
    }

    const fn words(arity: Arity) -> usize {
        2 + arity.results + Self::operand_slots(arity) + arity.words
    }

    pub(crate) fn records(&self) -> u32 {
        Self::words(self.arity).div_ceil(Self::RECORD) as u32
    }

    pub(crate) fn results(&self) -> &[u32] {
        &self.rest[..self.arity.results]
    }

    pub(crate) fn operands(&self) -> &[u32] {
        &self.rest[self.arity.results..][..self.arity.operands]
    }

    pub(crate) fn attributes(&self) -> &[u32] {
        &self.rest[self.arity.results + Self::operand_slots(self.arity)..][..self.arity.words]
    }

    #[cfg(feature = "alloc")]
    pub(crate) fn encode(op: &Op, branch: u32, results: &[u32], operands: &[u32]) -> Vec<u32> {
        let mut words = [&[op.code(), branch], results, operands].concat();
        // Version 1 read `broadcast` with two operands, so a spare slot repeats the first.
        let spare = operands.first().copied().unwrap_or(0);
        words.resize(2 + results.len() + Self::operand_slots(op.arity()), spare);
        op.write(&mut |word| words.push(word));
        words.resize(words.len().next_multiple_of(Self::RECORD), 0);
        words
    }

    pub(crate) fn decode([code, branch, rest @ ..]: [u32; Self::LONGEST]) -> Option<Self> {
        Some(Self { code, branch, arity: Op::arity_of(code)?, rest })
    }
}

pub(crate) fn encode_trainable(Trainable { weights, form }: &Trainable) -> [u32; 5] {
    let (form, width, lookups) = match *form {
        Form::Dense => (0, 0, 0),
        Form::Optional => (1, 0, 0),
        Form::Rows { width, lookups } => (2, width as u32, lookups as u32),
        Form::State => (3, 0, 0),
    };
    [weights.start as u32, weights.end as u32, form, width, lookups]
}

pub(crate) fn decode_trainable([start, end, form, width, lookups]: [u32; 5]) -> Option<Trainable> {
    let form = match form {
        0 => Form::Dense,
        1 => Form::Optional,
        2 => Form::Rows { width: width as usize, lookups: lookups as usize },
        3 => Form::State,
        _ => return None,
    };
    (start <= end).then_some(Trainable { weights: start as usize..end as usize, form })
}
