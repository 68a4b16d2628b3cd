//! Takes gradients out of a training program that has been compiled already.

use alloc::{vec, vec::Vec};
use core::ops::Range;

use super::{
    Program,
    format::{Instruction, Place, RECORD_WORDS, SECTIONS, Section, Tensor, encode_trainable, seal},
    op::Kind,
};
use crate::{
    error::{Error, Result},
    launch::{Form, Trainable},
    tensor::TensorType,
};

/// What is cut out of the outputs.
struct Cuts {
    /// Runs of the flat gradient.
    runs: Vec<Range<u32>>,
    /// The outputs of sparse gradients.
    outputs: Vec<u32>,
}

impl Cuts {
    /// Where a place moves to, unless it is cut out.
    fn moved(&self, place: Place) -> Option<Place> {
        match place {
            Place::Output { index: 0, offset } => {
                let before = self.runs.iter().filter(|run| run.end <= offset);
                let moved = offset - before.map(|run| run.end - run.start).sum::<u32>();
                let is_cut = self.runs.iter().any(|run| run.contains(&offset));
                (!is_cut).then_some(Place::Output { index: 0, offset: moved })
            }
            Place::Output { index, .. } if self.outputs.contains(&index) => None,
            Place::Output { index, offset } => {
                let before = self.outputs.iter().filter(|&&cut| cut < index).count() as u32;
                Some(Place::Output { index: index - before, offset })
            }
            place => Some(place),
        }
    }
}

impl Program<'_> {
    /// This program without the gradients of the tensors that are `frozen`. No instruction reads an
    /// output, so those that write such a gradient can simply go.
    pub(crate) fn without(&self, frozen: impl Fn(&Trainable) -> bool) -> Result<Program<'static>> {
        let all = Vec::from_iter((0..).map_while(|index| self.trainable(index)));
        let (cuts, gradient) = self.cuts(&all, &frozen)?;
        if all.iter().all(&frozen) {
            return Err(Error::invalid("every parameter is frozen, so there is nothing to train"));
        }
        let copied = |section: Section| {
            let len = self.count(section) as usize * RECORD_WORDS[section as usize];
            Vec::from_iter(self.words(section, 0).take(len))
        };
        let outputs = (0..).zip(self.outputs()).filter_map(|(index, ty)| {
            let place = Place::Output { index, offset: 0 };
            match index {
                0 => Some(Tensor { ty: TensorType::f32([gradient]), place }),
                _ => Some(Tensor { ty, place: cuts.moved(place)? }),
            }
        });
        // A tensor that is cut out keeps its record, so that the others keep their numbers.
        let unused = Tensor { ty: TensorType::f32([0]), place: Place::Fixed(0) };
        let tensors = (0..).map_while(|index| self.tensor(index)).map(|tensor| {
            cuts.moved(tensor.place).map_or(unused, |place| Tensor { place, ..tensor })
        });
        let stays = |Instruction { op, result, .. }: &Instruction| {
            op.kind == Kind::Outfeed
                || self.tensor(*result).is_some_and(|result| cuts.moved(result.place).is_some())
        };
        let sections: [Vec<u32>; SECTIONS] = [
            copied(Section::Arguments),
            outputs.flat_map(|output| output.encode()).collect(),
            tensors.flat_map(|tensor| tensor.encode()).collect(),
            copied(Section::Branches),
            self.instructions().filter(stays).flat_map(|kept| kept.encode()).collect(),
            all.iter().filter(|tensor| !frozen(tensor)).flat_map(encode_trainable).collect(),
            copied(Section::Constants),
        ];
        Program::load(seal([self.fixed_len, self.len_per_row], &sections))
    }

    /// The cuts, and the length of the flat gradient after them.
    fn cuts(
        &self,
        all: &[Trainable],
        frozen: impl Fn(&Trainable) -> bool,
    ) -> Result<(Cuts, usize)> {
        let dense = all.iter().filter(|tensor| !matches!(tensor.form, Form::Rows { .. }));
        let flags = all.iter().filter(|tensor| tensor.form == Form::Optional);
        let lens = dense.map(|tensor| (tensor, tensor.weights.len() as u64));
        let (mut cuts, mut end, mut kept) = (Cuts { runs: vec![], outputs: vec![] }, 0, 0);
        for (tensor, len) in lens.chain(flags.map(|tensor| (tensor, 1))) {
            end += len;
            if frozen(tensor) {
                cuts.runs.push((end - len) as u32..end as u32);
            } else {
                kept += len;
            }
        }
        let declared = self.outputs().next().and_then(|ty| ty.shape.elements());
        if all.is_empty() || declared.map(|len| len as u64) != Some(end) {
            return Err(Error::invalid("the program does not say which gradients it gives"));
        }
        let tables = all.iter().filter(|tensor| matches!(tensor.form, Form::Rows { .. }));
        for (first, _) in (2..).step_by(2).zip(tables).filter(|(_, table)| frozen(table)) {
            cuts.outputs.extend([first, first + 1]);
        }
        Ok((cuts, kept as usize))
    }
}
