//! Runs a program's instructions in order, pausing anywhere.

use core::ops::Range;

use super::{
    Program,
    execute::Step,
    format::{Instruction, Place, Section},
    op::Kind,
};
use crate::{
    error::{Code, Error, Result, Subject},
    kernel::unary::integer,
    launch::{Executable, Frame, Signature, Status, Trainable},
    outfeed::Sent,
    shape::Shape,
    tensor::{TensorType, View, ViewMut},
};

/// A program as an [`Executable`]. It never allocates, and its results do not depend on the budget.
#[derive(Clone, Debug)]
pub struct Interpreter<'a> {
    program: Program<'a>,
    next: u32,
    /// The units of the next instruction that have been done.
    done: usize,
}

fn unverified() -> Error {
    Error::new(Code::Internal, "the program is not as it was when it was verified")
}

impl<'a> Interpreter<'a> {
    /// An interpreter at the start of `program`.
    pub fn new(program: Program<'a>) -> Self {
        Self { program, next: 0, done: 0 }
    }
}

/// The type of a run's tensor at a position, if there is one.
type Types<'a> = &'a dyn Fn(usize) -> Option<TensorType>;

impl Program<'_> {
    /// The row count of a run with these arguments. Fails if they are not of the program's types.
    pub fn rows(&self, arguments: &[View<'_>]) -> Result<usize> {
        let mut rows = None;
        self.check_types(Section::Arguments, &|at| arguments.get(at).map(View::ty), &mut rows)?;
        Ok(rows.unwrap_or(0))
    }

    /// Checks the tensors' types, and gives the row count that they share.
    fn shared_rows(&self, arguments: Types, outputs: Types) -> Result<usize> {
        let mut rows = None;
        self.check_types(Section::Arguments, arguments, &mut rows)?;
        self.check_types(Section::Outputs, outputs, &mut rows)?;
        Ok(rows.unwrap_or(0))
    }

    fn check_types(&self, section: Section, found: Types, rows: &mut Option<usize>) -> Result<()> {
        let (subject, message) = match section {
            Section::Outputs => (Subject::Output, "the program has {} outputs, not {}"),
            _ => (Subject::Argument, "the program takes {} arguments, not {}"),
        };
        let (count, mut given) = (self.count(section) as usize, 0);
        while let Some(found) = found(given) {
            if let Some(expected) = self.declared(section, given as u32) {
                let axis = expected.shape.dims().position(|dim| dim == Shape::ANY);
                *rows = rows.or(axis.and_then(|axis| found.shape.dim(axis)));
                let expected = expected.with_rows(rows.unwrap_or(Shape::ANY));
                expected.check(&found).map_err(|error| error.about(subject, given))?;
            }
            given += 1;
        }
        if count == given { Ok(()) } else { Err(Error::invalid(message).numbers([count, given])) }
    }
}

impl Executable for Interpreter<'_> {
    fn arena_len(&self, signature: &Signature<'_>) -> Result<usize> {
        let Signature { arguments, outputs } = *signature;
        let rows = self
            .program
            .shared_rows(&|at| arguments.get(at).copied(), &|at| outputs.get(at).copied())?;
        self.program.arena_len(rows)
    }

    fn consumer(&self, index: usize) -> Option<(u32, TensorType)> {
        let send = self
            .program
            .instructions()
            .filter(|send| matches!(send.op.kind, Kind::Outfeed))
            .nth(index)?;
        Some((send.op.attributes[0], self.program.tensor(send.operands[0])?.ty))
    }

    fn trainable(&self, index: usize) -> Option<Trainable> {
        self.program.trainable(index.try_into().ok()?)
    }

    fn start(&mut self) {
        (self.next, self.done) = (0, 0);
    }

    fn poll(&mut self, frame: &mut Frame<'_, '_>, mut budget: usize) -> Result<Status> {
        let rows =
            self.program.shared_rows(&|at| frame.arguments.get(at).map(View::ty), &|at| {
                frame.outputs.get(at).map(ViewMut::ty)
            })?;
        let needed = self.program.arena_len(rows)?;
        if frame.arena.len() < needed {
            return Err(Error::exhausted("the arena needs {} bytes, but has {}")
                .numbers([needed as u64 * 4, frame.arena.len() as u64 * 4]));
        }
        let run = Run { program: &self.program, rows };
        while let Some(instruction) = &self.program.instruction(self.next) {
            let (mut units, mut work) = (0, 1);
            if !run.is_chosen(instruction.branch, frame)? {
                self.done = 0;
            } else if !matches!(instruction.op.kind, Kind::Outfeed) {
                let (mut step, cost);
                step = run.bind(instruction, frame)?;
                (units, cost) = step.size();
                let count = (budget / cost.max(1)).max(1).min(units.saturating_sub(self.done));
                (self.program.execute)(
                    &mut step,
                    self.done.min(units)..self.done.min(units) + count,
                )?;
                (self.done, work) = (self.done + count, count.saturating_mul(cost).max(1));
            } else if run.send(instruction, frame)? == Sent::Stalled {
                return Ok(Status::Stalled);
            }
            if self.done >= units {
                (self.next, self.done) = (self.next + 1, 0);
            }
            budget = budget.saturating_sub(work);
            if budget == 0 || self.done > 0 {
                return Ok(Status::Yielded);
            }
        }
        Ok(Status::Done)
    }
}

/// A program with its row count, which together say where every tensor is.
#[derive(Clone, Copy)]
struct Run<'p> {
    program: &'p Program<'p>,
    rows: usize,
}

/// The arena on either side of the tensor that is being written.
struct Around<'a> {
    before: &'a [f32],
    after: &'a [f32],
    after_start: usize,
}

impl<'a> Around<'a> {
    fn nothing(arena: &'a [f32]) -> Self {
        Self { before: arena, after: &[], after_start: arena.len() }
    }
}

impl<'p> Run<'p> {
    /// A tensor's type in this run, and its elements' range in whichever buffer it is in.
    fn locate(self, tensor: u32) -> Result<(TensorType, Place, Range<usize>)> {
        let Some(tensor) = &self.program.tensor(tensor) else { return Err(unverified()) };
        let ty = tensor.ty.with_rows(self.rows);
        let start = match tensor.place {
            Place::Argument { offset, .. }
            | Place::Output { offset, .. }
            | Place::Fixed(offset) => offset as usize,
            Place::PerRow(offset) => self.program.fixed_len + offset as usize * self.rows,
        };
        Ok((ty, tensor.place, start..start + ty.shape.len()?))
    }

    fn read<'f>(
        self,
        tensor: u32,
        arguments: &[View<'f>],
        arena: &Around<'f>,
    ) -> Result<(TensorType, &'f [f32])>
    where
        'p: 'f,
    {
        let (ty, place, at) = self.locate(tensor)?;
        let words = match place {
            _ if at.is_empty() => Some(&[][..]),
            Place::Argument { index: 0, .. } if let Some(frozen) = &self.program.frozen => {
                Some(frozen.read(at, arguments[0].words())?)
            }
            Place::Argument { index, .. } => arguments[index as usize].words().get(at),
            _ if at.start < arena.after_start => arena.before.get(at),
            _ => arena.after.get(at.start - arena.after_start..at.end - arena.after_start),
        };
        Ok((ty, words.ok_or_else(unverified)?))
    }

    fn is_chosen(self, mut number: u32, frame: &Frame<'_, '_>) -> Result<bool> {
        while let Some(branch) = self.program.branch(number) {
            let (_, selector) =
                self.read(branch.selector, frame.arguments, &Around::nothing(frame.arena))?;
            // A negative index wraps round, so that it too chooses the last branch.
            if integer(selector[0]).cast_unsigned().min(branch.count - 1) != branch.index {
                return Ok(false);
            }
            number = branch.parent;
        }
        Ok(true)
    }

    fn send(self, instruction: &Instruction, frame: &mut Frame<'_, '_>) -> Result<Sent> {
        let (ty, words) =
            self.read(instruction.operands[0], frame.arguments, &Around::nothing(frame.arena))?;
        let outfeed =
            frame.outfeed.as_mut().ok_or_else(|| Error::out_of_turn("this run has no outfeed"))?;
        outfeed.send(instruction.op.attributes[0], &[View::from_words(ty, words)?])
    }

    fn bind<'f>(self, instruction: &Instruction, frame: &'f mut Frame<'_, '_>) -> Result<Step<'f>>
    where
        'p: 'f,
    {
        let (ty, place, range) = self.locate(instruction.result)?;
        let (arena, result) = match place {
            _ if range.is_empty() => (Around::nothing(frame.arena), &mut [][..]),
            Place::Output { index, .. } => {
                (Around::nothing(frame.arena), &mut frame.outputs[index as usize].words()[range])
            }
            _ => {
                let (before, rest) = frame.arena.split_at_mut(range.start);
                let (result, after) = rest.split_at_mut(range.len());
                (Around { before, after, after_start: range.end }, result)
            }
        };
        let mut operands = [(Shape::SCALAR, &[][..]); 2];
        for (operand, &tensor) in operands.iter_mut().zip(instruction.operands()) {
            *operand =
                self.read(tensor, frame.arguments, &arena).map(|(ty, words)| (ty.shape, words))?;
        }
        let (Self { program, rows }, seed) = (self, frame.context.seed);
        Ok(Step {
            op: instruction.op,
            program,
            simd: frame.simd.isa(),
            seed,
            rows,
            operands,
            shape: ty.shape,
            result,
        })
    }
}
