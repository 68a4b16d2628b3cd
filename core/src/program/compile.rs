//! Turns the part of a graph that some outputs need into a program.

use alloc::{vec, vec::Vec};

use super::{
    Builder, Instruction, Op, Place, Program, Tensor, Value,
    builder::Source,
    plan::{Lifetime, plan},
};
use crate::{
    error::{Error, Result},
    shape::Shape,
    tensor::TensorType,
};

impl Builder {
    /// A program that computes `outputs`. Its arguments are the flat vector of parameters, if there
    /// are any, and then `inputs`. Operations that no output needs are left out.
    pub fn compile(&self, inputs: &[Value], outputs: &[Value]) -> Result<Program<'static>> {
        let types = outputs.iter().map(|&value| self.ty(value)).collect::<Result<_>>()?;
        let places = (0..).map(|index| Place::Output { index, offset: 0 });
        self.lower(inputs, types, outputs.iter().copied().zip(places).collect())
    }

    /// A program to train with. Its arguments are as for [`Builder::compile`], and its outputs are
    /// the flat gradient of the parameters and then `loss`.
    pub fn compile_training(&self, inputs: &[Value], loss: Value) -> Result<Program<'static>> {
        let mut graph = self.clone();
        let (values, places): (Vec<_>, Vec<_>) = (0..self.nodes.len())
            .filter_map(|index| {
                Some((Value(index), Place::Output { index: 0, offset: self.offset(index)? }))
            })
            .unzip();
        let mut results: Vec<_> = graph.gradients(loss, &values)?.into_iter().zip(places).collect();
        results.push((loss, Place::Output { index: 1, offset: 0 }));
        graph.lower(inputs, vec![self.flat_type(), TensorType::f32(Shape::SCALAR)], results)
    }

    fn flat_type(&self) -> TensorType {
        TensorType::f32([self.parameters.elements()])
    }

    /// Where a node is in the flat vector, if it is a parameter.
    fn offset(&self, index: usize) -> Option<u32> {
        let Source::Parameter(name) = &self.nodes[index].source else { return None };
        Some(self.parameters.get(name)?.range.start as u32)
    }

    /// The node that owns a value's elements.
    fn owner(&self, mut value: Value) -> usize {
        while let Source::Reshape(operand) = self.nodes[value.0].source {
            value = operand;
        }
        value.0
    }

    fn lower(
        &self,
        inputs: &[Value],
        outputs: Vec<TensorType>,
        results: Vec<(Value, Place)>,
    ) -> Result<Program<'static>> {
        let mut places: Vec<_> = (0..self.nodes.len())
            .map(|index| Some(Place::Argument { index: 0, offset: self.offset(index)? }))
            .collect();
        let mut arguments = Vec::from_iter(self.parameters.iter().next().map(|_| self.flat_type()));
        for &input in inputs {
            let ty = self.ty(input)?;
            let place = Place::Argument { index: arguments.len() as u32, offset: 0 };
            if !matches!(self.nodes[input.0].source, Source::Input)
                || places[input.0].replace(place).is_some()
            {
                return Err(Error::invalid(
                    "each of `inputs` must be a different input of the graph",
                ));
            }
            arguments.push(ty);
        }

        // A result that nothing else reads is computed straight into its output. Others are copied.
        let mut last_read = self.last_reads(results.iter().map(|&(value, _)| value));
        let mut copies = Vec::new();
        for (value, place) in results {
            let owner = self.owner(value);
            let shared = copies.iter().any(|&(other, _)| self.owner(other) == owner);
            match places[owner] {
                None if last_read[owner] == Some(owner) && !shared => places[owner] = Some(place),
                Some(first @ Place::Output { .. }) => {
                    places[owner] = None;
                    copies.extend([(Value(owner), first), (value, place)]);
                }
                _ => copies.push((value, place)),
            }
        }
        copies.iter().for_each(|&(value, _)| last_read[self.owner(value)] = Some(self.nodes.len()));

        let unlisted = |index: usize| {
            matches!(self.nodes[index].source, Source::Input) && !inputs.contains(&Value(index))
        };
        if (0..self.nodes.len()).any(|index| last_read[index].is_some() && unlisted(index)) {
            return Err(Error::invalid("the outputs need an input that is not among `inputs`"));
        }
        // The second part starts on a cache line, since vectors that straddle two load at half speed.
        let fixed_len = self.place(true, &last_read, &mut places)?.next_multiple_of(16);
        let len_per_row = self.place(false, &last_read, &mut places)?;

        let tensor = |value: Value| {
            Some(Tensor { shape: self.nodes[value.0].ty.shape, place: places[self.owner(value)]? })
        };
        let computed = self.nodes.iter().enumerate().filter_map(|(index, node)| {
            let (&Source::Op(op, operands), Some(_)) = (&node.source, last_read[index]) else {
                return None;
            };
            let operands = operands.and_then(|[a, b]| Some([tensor(a)?, tensor(b)?]));
            Some(Instruction { op, operands, result: tensor(Value(index))? })
        });
        let copied = copies.iter().filter_map(|&(value, place)| {
            let from = tensor(value)?;
            Some(Instruction {
                op: Op::Copy,
                operands: Some([from; 2]),
                result: Tensor { place, ..from },
            })
        });
        let instructions = Vec::from_iter(computed.chain(copied)).into();
        Ok(Program {
            instructions,
            arguments: arguments.into(),
            outputs: outputs.into(),
            fixed_len,
            len_per_row,
        })
    }

    /// For each node that `results` need, the last node that reads it, or itself if none does.
    fn last_reads(&self, results: impl Iterator<Item = Value>) -> Vec<Option<usize>> {
        let mut last_read = vec![None; self.nodes.len()];
        results.map(|value| self.owner(value)).for_each(|owner| last_read[owner] = Some(owner));
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if last_read[index].is_some() {
                for owner in node.operands().iter().map(|&operand| self.owner(operand)) {
                    last_read[owner] = last_read[owner].max(Some(index));
                }
            }
        }
        last_read
    }

    /// Plans one part of the arena, and gives its length.
    fn place(
        &self,
        fixed: bool,
        last_read: &[Option<usize>],
        places: &mut [Option<Place>],
    ) -> Result<usize> {
        let (indices, lifetimes): (Vec<_>, Vec<_>) = (self.nodes.iter().enumerate())
            .filter(|&(index, node)| places[index].is_none() && node.ty.shape.is_known() == fixed)
            .filter_map(|(index, node)| {
                let len = node.ty.shape.with_rows(1).elements()? as u64;
                Some((index, Lifetime { len, alive: index..=last_read[index]? }))
            })
            .unzip();
        let (offsets, len) = plan(&lifetimes);
        if len > Shape::MAX_ELEMENTS as u64 {
            return Err(Error::exhausted("the program needs an arena of over 2^31 - 1 elements"));
        }
        let place = if fixed { Place::Fixed } else { Place::PerRow };
        indices
            .into_iter()
            .zip(offsets)
            .for_each(|(index, offset)| places[index] = Some(place(offset as u32)));
        Ok(len as usize)
    }
}
