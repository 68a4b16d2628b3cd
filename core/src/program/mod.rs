//! Small tensor programs: built and differentiated on a host, and run anywhere without allocating.
//!
//! ```
//! use tallygrad_core::{Shape, TensorType, View, ViewMut};
//! use tallygrad_core::{launch::{Executable, Frame}, program::{Builder, Interpreter}};
//!
//! let mut builder = Builder::new();
//! let x = builder.input(TensorType::f32([Shape::ANY]))?;
//! let squares = builder.mul(x, x)?;
//! let total = builder.reduce_sum(squares, &[0], false)?;
//! let gradient = builder.gradients(total, &[x])?;
//! let program = builder.compile(&[x], &gradient)?;
//!
//! let (mut out, mut arena) = ([0.0; 2], vec![0.0; program.arena_len(2)?]);
//! let arguments = [View::f32([2], &[3.0, -1.0])?];
//! let mut outputs = [ViewMut::f32([2], &mut out)?];
//! Interpreter::new(program).run(&mut Frame::new(&arguments, &mut outputs, &mut arena))?;
//! assert_eq!(out, [6.0, -2.0]);
//! # Ok::<(), tallygrad_core::Error>(())
//! ```

#[cfg(feature = "alloc")]
mod builder;
#[cfg(feature = "alloc")]
mod compile;
mod execute;
#[cfg(feature = "alloc")]
mod gradient;
mod interpreter;
#[cfg(feature = "alloc")]
mod parameters;
#[cfg(feature = "alloc")]
mod plan;

pub use self::interpreter::Interpreter;
#[cfg(feature = "alloc")]
pub use self::{
    builder::{Builder, Value},
    parameters::{Init, Parameter, Parameters},
};
use crate::{
    buffer::Data,
    error::{Error, Result},
    kernel::broadcast::Binary,
    launch::Signature,
    shape::Shape,
    tensor::TensorType,
};

/// One operation on up to two operands.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Op {
    /// Every element is this.
    Fill(f32),
    /// The number of rows, times this.
    Rows(u32),
    Copy,
    Binary(Binary),
    MatMul {
        transpose_a: bool,
        transpose_b: bool,
    },
    /// Sums over the axes along which the result would be broadcast.
    SumTo,
    Softmax,
    /// Of logits and labels, one loss for each row.
    CrossEntropy,
    OneHot,
}

/// Where a tensor's elements are.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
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
struct Tensor {
    shape: Shape,
    place: Place,
}

#[derive(Clone, Copy, Debug)]
struct Instruction {
    op: Op,
    /// An operation on one operand has it twice.
    operands: Option<[Tensor; 2]>,
    result: Tensor,
}

/// A compiled computation, in which every tensor has its place. Cloning one copies no instructions.
///
/// [`Shape::ANY`] in its signature stands for one row count, which each run's arguments give.
#[derive(Clone, Debug)]
pub struct Program<'a> {
    instructions: Data<'a, Instruction>,
    arguments: Data<'a, TensorType>,
    outputs: Data<'a, TensorType>,
    fixed_len: usize,
    len_per_row: usize,
}

impl Program<'_> {
    /// The types of its arguments and outputs.
    pub fn signature(&self) -> Signature<'_> {
        Signature { arguments: &self.arguments, outputs: &self.outputs }
    }

    /// The `f32`s of working memory that a run with up to `rows` rows needs. Fails if that is more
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
}
