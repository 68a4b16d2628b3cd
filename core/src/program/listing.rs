//! A program as text, an instruction to a line.

use core::fmt;

use super::{
    Program,
    format::{Place, Section, Tensor},
};
use crate::ops::Op;

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            Place::Argument { index, offset } => write!(f, "in{index}+{offset}"),
            Place::Output { index, offset } => write!(f, "out{index}+{offset}"),
            Place::Fixed(offset) => write!(f, "fixed+{offset}"),
            Place::PerRow(offset) => write!(f, "row+{offset}"),
        }?;
        write!(f, " {}", self.ty)
    }
}

impl fmt::Display for Program<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.arguments().enumerate().try_for_each(|(index, ty)| writeln!(f, "in{index}: {ty}"))?;
        self.outputs().enumerate().try_for_each(|(index, ty)| writeln!(f, "out{index}: {ty}"))?;
        for number in 1..=self.count(Section::Branches) {
            let branch = self.branch(number).ok_or(fmt::Error)?;
            let selector = self.tensor(branch.selector).ok_or(fmt::Error)?;
            write!(f, "branch {number}: case {} of {} on {selector}", branch.index, branch.count)?;
            if branch.parent == 0 {
                writeln!(f)
            } else {
                writeln!(f, ", in branch {}", branch.parent)
            }?;
        }
        for (index, instruction) in self.instructions().enumerate() {
            write!(f, "{index:>4}  ")?;
            if instruction.branch != 0 {
                write!(f, "in branch {}: ", instruction.branch)?;
            }
            let (op, attributes) =
                (self.op(&instruction).ok_or(fmt::Error)?, instruction.attributes());
            f.write_str(op.name())?;
            match op {
                Op::Fill(fill) => write!(f, "[{}]", fill.value)?,
                Op::DropoutMask(mask) => write!(f, "[{}]", mask.rate)?,
                _ if attributes.iter().all(|&word| word == 0) => {}
                _ => write!(f, "{attributes:?}")?,
            }
            self.list(f, instruction.operands())?;
            f.write_str(" ->")?;
            self.list(f, instruction.results())?;
            writeln!(f)?;
        }
        write!(
            f,
            "arena: {} bytes, and {} for each row",
            4 * self.fixed_len as u64,
            4 * self.len_per_row as u64
        )
    }
}

impl Program<'_> {
    fn list(&self, f: &mut fmt::Formatter<'_>, tensors: &[u32]) -> fmt::Result {
        for (position, &index) in tensors.iter().enumerate() {
            let comma = if position == 0 { "" } else { "," };
            write!(f, "{comma} {}", self.tensor(index).ok_or(fmt::Error)?)?;
        }
        Ok(())
    }
}
