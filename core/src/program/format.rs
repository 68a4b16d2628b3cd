//! A program's records as words. `docs/formats.md` specifies them.

use super::op::{Kind, Op};
use crate::{
    envelope::Envelope,
    error::Message,
    launch::{Form, Trainable},
    shape::Shape,
    tensor::{DType, TensorType},
};

pub(super) const ENVELOPE: Envelope = Envelope {
    magic: *b"TGPR",
    newest: 2,
    tags: &[],
    foreign: Message::new("it is not a tallygrad program"),
    unreadable: Message::new("the program has format version {}, but this release reads 1 to {}"),
};

/// The body's tables, in order.
#[derive(Clone, Copy)]
pub(super) enum Section {
    Arguments,
    Outputs,
    Tensors,
    Branches,
    Instructions,
    Trainables,
    Constants,
}

pub(super) const SECTIONS: usize = 7;
/// The words in a record of each section.
pub(super) const RECORD_WORDS: [usize; SECTIONS] = [13, 13, 13, 4, 13, 5, 1];
/// The arena's two lengths, and then each section's number of records.
pub(super) const HEADER_WORDS: usize = 2 + SECTIONS;

/// Where a tensor's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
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
pub(super) struct Tensor {
    pub(super) ty: TensorType,
    pub(super) place: Place,
}

/// In the order of their discriminants, which are their codes.
const DTYPES: [DType; 3] = [DType::F32, DType::I32, DType::Bool];

impl Tensor {
    pub(super) fn encode(&self) -> [u32; 13] {
        let (space, index, offset) = match self.place {
            Place::Argument { index, offset } => (0, index, offset),
            Place::Output { index, offset } => (1, index, offset),
            Place::Fixed(offset) => (2, 0, offset),
            Place::PerRow(offset) => (3, 0, offset),
        };
        let TensorType { dtype, shape } = &self.ty;
        let mut words = [0; 13];
        [words[0], words[1], words[2], words[3], words[4]] =
            [space, index, offset, *dtype as u32, shape.rank() as u32];
        (0..shape.rank()).for_each(|axis| words[5 + axis] = shape.at(axis) as u32);
        words
    }

    pub(super) fn decode(
        [space, index, offset, dtype, rank, dims @ ..]: [u32; 13],
    ) -> Option<Self> {
        let place = match space {
            0 => Place::Argument { index, offset },
            1 => Place::Output { index, offset },
            2 => Place::Fixed(offset),
            3 => Place::PerRow(offset),
            _ => return None,
        };
        let mut shape = Shape::SCALAR;
        for &dim in dims.get(..rank as usize)? {
            shape.push(if dim == u32::MAX { Shape::ANY } else { dim as usize });
        }
        Some(Self { ty: TensorType { dtype: *DTYPES.get(dtype as usize)?, shape }, place })
    }
}

/// One branch of a conditional. Branches are numbered from 1, and 0 stands for none.
#[derive(Clone, Copy, Debug)]
pub(super) struct Branch {
    /// The branch that the conditional is in.
    pub(super) parent: u32,
    /// The tensor that holds the index of the branch to run.
    pub(super) selector: u32,
    pub(super) index: u32,
    pub(super) count: u32,
}

impl Branch {
    pub(super) fn encode(&self) -> [u32; 4] {
        [self.parent, self.selector, self.index, self.count]
    }

    pub(super) fn decode([parent, selector, index, count]: [u32; 4]) -> Option<Self> {
        (index < count).then_some(Self { parent, selector, index, count })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub(super) op: Op,
    /// It runs only if this branch, and every one around it, is the chosen one.
    pub(super) branch: u32,
    pub(super) result: u32,
    pub(super) operands: [u32; 2],
}

impl Instruction {
    pub(super) fn operands(&self) -> &[u32] {
        &self.operands[..self.op.kind.operands()]
    }

    pub(super) fn encode(&self) -> [u32; 13] {
        let (mut words, [a, b]) = ([0; 13], self.operands);
        words[..5].copy_from_slice(&[self.op.kind.code() as u32, self.branch, self.result, a, b]);
        words[5..].copy_from_slice(&self.op.attributes);
        words
    }

    pub(super) fn decode([code, branch, result, a, b, attributes @ ..]: [u32; 13]) -> Option<Self> {
        let op = Op { kind: Kind::of_code(code as usize)?, attributes };
        Some(Self { op, branch, result, operands: [a, b] })
    }
}

pub(super) fn encode_trainable(Trainable { weights, form }: &Trainable) -> [u32; 5] {
    let (form, width, lookups) = match *form {
        Form::Dense => (0, 0, 0),
        Form::Optional => (1, 0, 0),
        Form::Rows { width, lookups } => (2, width as u32, lookups as u32),
        Form::State => (3, 0, 0),
    };
    [weights.start as u32, weights.end as u32, form, width, lookups]
}

pub(super) fn decode_trainable([start, end, form, width, lookups]: [u32; 5]) -> Option<Trainable> {
    let form = match form {
        0 => Form::Dense,
        1 => Form::Optional,
        2 => Form::Rows { width: width as usize, lookups: lookups as usize },
        3 => Form::State,
        _ => return None,
    };
    (start <= end).then_some(Trainable { weights: start as usize..end as usize, form })
}

/// The file of a program whose arena's two parts are so long.
#[cfg(feature = "alloc")]
pub(super) fn seal(
    arena: [usize; 2],
    sections: &[alloc::vec::Vec<u32>; SECTIONS],
) -> alloc::vec::Vec<u8> {
    let mut body = alloc::vec::Vec::new();
    body.extend_from_slice(&[arena[0] as u32, arena[1] as u32]);
    (0..SECTIONS)
        .for_each(|at| body.extend_from_slice(&[(sections[at].len() / RECORD_WORDS[at]) as u32]));
    sections.iter().for_each(|words| body.extend_from_slice(words));
    ENVELOPE.sealed(crate::envelope::Outline::plain(body.len()), body.iter().copied())
}
