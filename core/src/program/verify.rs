//! Checks a program once, when it is loaded, so that the interpreter cannot be led out of bounds.

use super::{
    Program,
    format::{Instruction, Place, Section, Tensor},
    op::{Kind, is_valid},
};
use crate::{
    error::{Error, Result},
    shape::Shape,
    tensor::TensorType,
};

/// The elements of a tensor or, if it has the row count, those for each row.
fn len(ty: &TensorType) -> u64 {
    ty.shape.per_row().min(u32::MAX as usize) as u64
}

impl Program<'_> {
    #[cfg_attr(target_os = "none", inline(never))]
    pub(super) fn verify<const PARTS: u32>(&self) -> Result<()> {
        if self.fixed_len.max(self.len_per_row) > Shape::MAX_ELEMENTS {
            return Err(Error::invalid("the program's arena has over 2^31 - 1 elements"));
        }
        let each =
            |section: Section, message: &'static str, is_sound: &dyn Fn(u32) -> Option<bool>| {
                let bad = (0..self.count(section)).find(|&index| is_sound(index) != Some(true));
                bad.map_or(Ok(()), |index| Err(Error::invalid(message).numbers([index])))
            };
        let is_typed =
            |section, index| Some(is_valid(&self.declared(section, index).as_ref()?.shape));
        each(Section::Arguments, "the program's argument {} is malformed", &|at| {
            is_typed(Section::Arguments, at)
        })?;
        each(Section::Outputs, "the program's output {} is malformed", &|at| {
            is_typed(Section::Outputs, at)
        })?;
        each(Section::Tensors, "the program's tensor {} is out of bounds", &|at| {
            self.is_in_bounds(self.tensor(at).as_ref()?)
        })?;
        each(
            Section::Branches,
            "the program's branch {} is malformed or nested too deeply",
            &|at| self.is_nested(at + 1),
        )?;
        each(
            Section::Instructions,
            "the program's instruction {} does not fit its tensors",
            &|at| self.fits::<PARTS>(self.instruction(at).as_ref()?),
        )?;
        each(Section::Trainables, "the program's trainable tensor {} is malformed", &|at| {
            self.trainable(at).map(|_| true)
        })
    }

    fn is_in_bounds(&self, Tensor { ty, place }: &Tensor) -> Option<bool> {
        let within = |section, index, offset: u32| {
            let whole = self.declared(section, index)?;
            Some((
                whole.shape.is_known(),
                offset,
                if offset == 0 || whole.shape.is_known() { len(&whole) } else { 0 },
            ))
        };
        let (is_fixed, offset, room) = match *place {
            Place::Argument { index, offset } => within(Section::Arguments, index, offset)?,
            Place::Output { index, offset } => within(Section::Outputs, index, offset)?,
            Place::Fixed(offset) => (true, offset, self.fixed_len as u64),
            Place::PerRow(offset) => (false, offset, self.len_per_row as u64),
        };
        Some(
            is_valid(&ty.shape)
                && ty.shape.is_known() == is_fixed
                && u64::from(offset) + len(ty) <= room,
        )
    }

    fn is_nested(&self, mut number: u32) -> Option<bool> {
        let selector = self.tensor(self.branch(number)?.selector)?;
        for _ in 0..Self::MAX_DEPTH {
            number = self.branch(number)?.parent;
            if number == 0 {
                return Some(
                    selector.ty.shape.elements() == Some(1)
                        && !matches!(selector.place, Place::Output { .. }),
                );
            }
        }
        None
    }

    fn fits<const PARTS: u32>(&self, instruction: &Instruction) -> Option<bool> {
        // Tensors are borrowed where they are decoded, since moving them takes more code than checking them.
        let result = &self.tensor(instruction.result);
        let (op, result) = (&instruction.op, result.as_ref()?);
        let mut shapes = [Shape::SCALAR; 2];
        for (at, &operand) in instruction.operands().iter().enumerate() {
            let operand = &self.tensor(operand);
            let operand = operand.as_ref()?;
            if matches!(operand.place, Place::Output { .. }) || overlap(operand, result) {
                return None;
            }
            shapes[at] = operand.ty.shape;
        }
        // Selectors are read again after each pause, so writing one would make the budget matter.
        let mut around = instruction.branch;
        while let Some(branch) = self.branch(around) {
            if overlap(self.tensor(branch.selector).as_ref()?, result) {
                return None;
            }
            around = branch.parent;
        }
        let constants = u64::from(op.attributes[0]) + len(&result.ty);
        Some(
            instruction.branch <= self.count(Section::Branches)
                && !matches!(result.place, Place::Argument { .. })
                && op.accepts::<PARTS>(&shapes[0], &shapes[1], &result.ty.shape)
                && (!matches!(op.kind, Kind::Constant)
                    || constants <= self.count(Section::Constants).into()),
        )
    }
}

fn overlap(a: &Tensor, b: &Tensor) -> bool {
    match (a.place, b.place) {
        (Place::Fixed(x), Place::Fixed(y)) | (Place::PerRow(x), Place::PerRow(y)) => {
            let (x, y) = (u64::from(x), u64::from(y));
            x.max(y) < (x + len(&a.ty)).min(y + len(&b.ty))
        }
        _ => false,
    }
}
