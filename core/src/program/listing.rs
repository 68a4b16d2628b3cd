//! A program as text, an instruction to a line.

use core::fmt;

use super::{
    Program,
    format::{Place, Section, Tensor},
    op::Kind,
};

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
            let (kind, attributes) = (instruction.op.kind, instruction.op.attributes);
            let used = attributes.iter().rposition(|&attribute| attribute != 0);
            f.write_str(kind.name())?;
            match (kind, used) {
                (Kind::Fill | Kind::DropoutMask, _) => {
                    write!(f, "[{}]", f32::from_bits(attributes[0]))?
                }
                (_, Some(last)) => {
                    write!(f, "{:?}", &attributes[..=last.max(kind.operands().saturating_sub(1))])?
                }
                (_, None) => {}
            }
            for (position, &operand) in instruction.operands().iter().enumerate() {
                write!(
                    f,
                    "{} {}",
                    if position == 0 { "" } else { "," },
                    self.tensor(operand).ok_or(fmt::Error)?
                )?;
            }
            writeln!(f, " -> {}", self.tensor(instruction.result).ok_or(fmt::Error)?)?;
        }
        write!(
            f,
            "arena: {} bytes, and {} for each row",
            4 * self.fixed_len as u64,
            4 * self.len_per_row as u64
        )
    }
}
