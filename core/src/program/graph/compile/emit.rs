//! Writes a program's file, once every tensor has its place.

use alloc::{vec, vec::Vec};

use super::{Builder, Layout, Plan, Source, Value};
use crate::{
    error::{Code, Error, Result},
    program::{
        format::{
            Branch, ENVELOPE, Instruction, Place, RECORD_WORDS, SECTIONS, Section, Tensor,
            encode_trainable,
        },
        op::{Kind, Op},
    },
};

struct Writer<'a> {
    graph: &'a Builder,
    layout: &'a Layout,
    sections: [Vec<u32>; SECTIONS],
    /// The numbers of the tensors that have been written, in the order of their records.
    tensors: Vec<u32>,
    /// The number in the file of each scope that has been written, or 0.
    branches: Vec<u32>,
}

impl Builder {
    pub(super) fn emit(&self, layout: &Layout, plan: &Plan) -> Result<Vec<u8>> {
        let mut writer = Writer {
            graph: self,
            layout,
            sections: Default::default(),
            tensors: Vec::new(),
            branches: vec![0; self.scopes.len() + 1],
        };
        for (section, types) in
            [(Section::Arguments, &layout.arguments), (Section::Outputs, &plan.outputs)]
        {
            types.iter().for_each(|&ty| {
                _ = writer.append(section, &Tensor { ty, place: Place::Fixed(0) }.encode())
            });
        }
        plan.trainables.iter().for_each(|trainable| {
            _ = writer.append(Section::Trainables, &encode_trainable(trainable))
        });
        for index in (0..self.nodes.len()).filter(|&index| layout.uses[index].is_some()) {
            writer.node(index)?;
        }
        for &(value, place) in &layout.copies {
            let result = writer.intern(Tensor { ty: self.nodes[value.0].ty, place });
            writer.instruction(Kind::Copy.into(), 0, result, &[value])?;
        }

        let counts =
            writer.sections.iter().zip(RECORD_WORDS).map(|(words, each)| words.len() / each);
        let header = layout.arena.into_iter().chain(counts).map(|word| word as u32);
        let (body, mut bytes) =
            (Vec::from_iter(header.chain(writer.sections.iter().flatten().copied())), Vec::new());
        ENVELOPE.seal(body.len(), body.into_iter(), |piece| {
            bytes.extend_from_slice(piece);
            Ok::<_, Error>(())
        })?;
        Ok(bytes)
    }
}

impl Writer<'_> {
    fn node(&mut self, index: usize) -> Result<()> {
        let (node, result) = (&self.graph.nodes[index], self.tensor(Value(index))?);
        if self.layout.uses[index].is_some_and(|used| used.unshared) {
            self.instruction(Kind::Fill.into(), 0, result, &[])?;
        }
        match &node.source {
            Source::Input | Source::Parameter(_) | Source::Alias { .. } => Ok(()),
            Source::Constant(words) => {
                let offset = self.append(Section::Constants, words);
                self.instruction(
                    Op::new(Kind::Constant, [offset as usize]),
                    node.scope,
                    result,
                    &[],
                )
            }
            Source::Op(op) => self.instruction(*op, node.scope, result, &node.operands),
            Source::Assemble { pastes, covered } => {
                if !covered {
                    self.instruction(Kind::Fill.into(), node.scope, result, &[])?;
                }
                pastes.iter().zip(&node.operands).try_for_each(|(&paste, &part)| {
                    self.instruction(paste, node.scope, result, &[part])
                })
            }
            Source::Merge(scopes) => {
                if !self.graph.covers(scopes) {
                    self.instruction(Kind::Fill.into(), node.scope, result, &[])?;
                }
                scopes.iter().zip(&node.operands).try_for_each(|(&scope, &value)| {
                    self.instruction(Kind::Copy.into(), scope, result, &[value])
                })
            }
        }
    }

    fn instruction(&mut self, op: Op, scope: usize, result: u32, values: &[Value]) -> Result<()> {
        let mut instruction =
            Instruction { op, branch: self.branch(scope)?, result, operands: [0; 2] };
        for (operand, &value) in instruction.operands.iter_mut().zip(values) {
            *operand = self.tensor(value)?;
        }
        self.append(Section::Instructions, &instruction.encode());
        Ok(())
    }

    fn branch(&mut self, number: usize) -> Result<u32> {
        let Some((_, scope)) = self.graph.around(number).next() else { return Ok(0) };
        if self.branches[number] == 0 {
            let (parent, selector) = (self.branch(scope.parent)?, self.tensor(scope.selector)?);
            let branch =
                Branch { parent, selector, index: scope.index as u32, count: scope.count as u32 };
            self.branches[number] = 1 + self.append(Section::Branches, &branch.encode());
        }
        Ok(self.branches[number])
    }

    fn tensor(&mut self, value: Value) -> Result<u32> {
        let place = self.layout.places[self.graph.owner(value)]
            .ok_or_else(|| Error::new(Code::Internal, "a tensor has no place"))?;
        Ok(self.intern(Tensor { ty: self.graph.nodes[value.0].ty, place }))
    }

    fn intern(&mut self, tensor: Tensor) -> u32 {
        let record = tensor.encode();
        let (written, _) = self.sections[Section::Tensors as usize].as_chunks();
        match self.tensors.binary_search_by(|&index| written[index as usize].cmp(&record)) {
            Ok(at) => self.tensors[at],
            Err(at) => {
                let index = self.append(Section::Tensors, &record);
                self.tensors.insert(at, index);
                index
            }
        }
    }

    /// Gives the index of the first record that it adds.
    fn append(&mut self, section: Section, records: &[u32]) -> u32 {
        let words = &mut self.sections[section as usize];
        let index = words.len() / RECORD_WORDS[section as usize];
        words.extend_from_slice(records);
        index as u32
    }
}
