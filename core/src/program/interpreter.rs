//! Runs a program's instructions in order, pausing anywhere.

use super::{Instruction, Place, Program, Tensor, execute::Step};
use crate::{
    error::{Error, Result, Subject},
    launch::{Executable, Frame, Signature, Status},
    shape::Shape,
    tensor::{TensorType, View, ViewMut},
};

/// A program as an [`Executable`]. It never allocates, and its results do not depend on the budget.
#[derive(Clone, Debug)]
pub struct Interpreter<'a> {
    program: Program<'a>,
    next: usize,
    /// The units of the next instruction that have been done.
    done: usize,
}

impl<'a> Interpreter<'a> {
    /// An interpreter at the start of `program`.
    pub fn new(program: Program<'a>) -> Self {
        Self { program, next: 0, done: 0 }
    }

    /// Checks the tensors' types, and gives the row count that they share.
    fn rows(
        &self,
        arguments: impl ExactSizeIterator<Item = TensorType>,
        outputs: impl ExactSizeIterator<Item = TensorType>,
    ) -> Result<usize> {
        let (signature, mut rows) = (self.program.signature(), None);
        check_types(Subject::Argument, signature.arguments, arguments, &mut rows)?;
        check_types(Subject::Output, signature.outputs, outputs, &mut rows)?;
        Ok(rows.unwrap_or(0))
    }
}

fn check_types(
    subject: Subject,
    expected: &[TensorType],
    found: impl ExactSizeIterator<Item = TensorType>,
    rows: &mut Option<usize>,
) -> Result<()> {
    if expected.len() != found.len() {
        let message = match subject {
            Subject::Output => "the program has {} outputs, not {}",
            _ => "the program takes {} arguments, not {}",
        };
        return Err(Error::invalid(message).numbers([expected.len(), found.len()]));
    }
    for (position, (expected, found)) in expected.iter().zip(found).enumerate() {
        let axis = expected.shape.dims().position(|dim| dim == Shape::ANY);
        *rows = rows.or(axis.and_then(|axis| found.shape.dim(axis)));
        let expected = expected.with_rows(rows.unwrap_or(Shape::ANY));
        expected.check(&found).map_err(|error| error.about(subject, position))?;
    }
    Ok(())
}

impl Executable for Interpreter<'_> {
    fn arena_len(&self, signature: &Signature<'_>) -> Result<usize> {
        let rows =
            self.rows(signature.arguments.iter().copied(), signature.outputs.iter().copied())?;
        self.program.arena_len(rows)
    }

    fn start(&mut self) {
        (self.next, self.done) = (0, 0);
    }

    fn poll(&mut self, frame: &mut Frame<'_, '_>, mut budget: usize) -> Result<Status> {
        let rows =
            self.rows(frame.arguments.iter().map(View::ty), frame.outputs.iter().map(ViewMut::ty))?;
        let needed = self.program.arena_len(rows)?;
        if frame.arena.len() < needed {
            return Err(Error::exhausted("the arena needs {} bytes, but has {}")
                .numbers([needed as u64 * 4, frame.arena.len() as u64 * 4]));
        }
        let layout = Layout { rows, fixed_len: self.program.fixed_len };
        while let Some(instruction) = self.program.instructions.get(self.next) {
            let mut step = layout.bind(instruction, frame)?;
            let (units, cost) = step.size();
            let count = (budget / cost.max(1)).max(1).min(units.saturating_sub(self.done));
            step.execute(self.done..self.done + count)?;
            self.done += count;
            if self.done >= units {
                (self.next, self.done) = (self.next + 1, 0);
            }
            budget = budget.saturating_sub(count.saturating_mul(cost).max(1));
            if budget == 0 || self.done > 0 {
                return Ok(Status::Yielded);
            }
        }
        Ok(Status::Done)
    }
}

#[derive(Clone, Copy)]
struct Layout {
    rows: usize,
    fixed_len: usize,
}

impl Layout {
    /// A tensor's shape in this run, and its elements' range in whichever buffer it is in.
    fn locate(self, tensor: &Tensor) -> Result<(Shape, core::ops::Range<usize>)> {
        let shape = tensor.shape.with_rows(self.rows);
        let start = match tensor.place {
            Place::Argument { offset, .. }
            | Place::Output { offset, .. }
            | Place::Fixed(offset) => offset as usize,
            Place::PerRow(offset) => self.fixed_len + offset as usize * self.rows,
        };
        Ok((shape, start..start + shape.len()?))
    }

    /// Finds an instruction's tensors. The plan never reads an output, or the result's own place.
    fn bind<'f>(self, instruction: &Instruction, frame: &'f mut Frame<'_, '_>) -> Result<Step<'f>> {
        let (shape, range) = self.locate(&instruction.result)?;
        let (before, result, after): (&[f32], _, &[f32]) = match instruction.result.place {
            Place::Output { index, .. } => {
                (frame.arena, &mut frame.outputs[index as usize].words()[range.clone()], &[])
            }
            _ => {
                let (before, rest) = frame.arena.split_at_mut(range.start);
                let (result, after) = rest.split_at_mut(range.len());
                (before, result, after)
            }
        };
        let mut operands = [(Shape::SCALAR, &[][..]); 2];
        for (operand, tensor) in operands.iter_mut().zip(instruction.operands.iter().flatten()) {
            let (shape, at) = self.locate(tensor)?;
            let words = match tensor.place {
                _ if at.is_empty() => &[],
                Place::Argument { index, .. } => &frame.arguments[index as usize].words()[at],
                _ if at.end <= before.len() => &before[at],
                _ if at.start >= range.end => &after[at.start - range.end..at.end - range.end],
                _ => {
                    return Err(Error::new(crate::Code::Internal, "the plan overlaps two tensors"));
                }
            };
            *operand = (shape, words);
        }
        Ok(Step { op: instruction.op, simd: frame.simd, rows: self.rows, operands, shape, result })
    }
}
