//! Writes a program's records, once every tensor has its place.

use super::{Compiler, Source, Value};
use crate::program::{
    format::{Branch, Instruction, Place, RECORD_WORDS, Section, Tensor},
    op::{Kind, Op},
};

impl Compiler<'_> {
    pub(super) fn emit(&mut self) {
        for index in 0..self.slots.len() {
            if self.slots[index].is_needed {
                self.node(Value(index));
            }
        }
        for at in 0..self.copies.len() {
            let (value, place) = self.copies[at];
            let result = self.intern(value, place);
            self.plain(Kind::Copy, 0, 0, result, &[value]);
        }
    }

    fn node(&mut self, value: Value) {
        let (graph, result) = (self.graph, self.tensor(value));
        let (node, operands) = (graph.node(value), graph.operands(value));
        if self.slots[value.0].unshared {
            self.plain(Kind::Fill, 0, 0, result, &[]);
        }
        if node.source == Source::Pad || node.source == Source::Merge && !graph.covers(value) {
            self.plain(Kind::Fill, 0, node.scope, result, &[]);
        }
        match node.source {
            Source::Input | Source::Parameter | Source::Alias | Source::Stop => {}
            Source::Constant => {
                let words = &graph.words[node.words..][..node.ty.shape.per_row()];
                let offset = self.append(Section::Constants, words);
                self.plain(Kind::Constant, offset, node.scope, result, &[]);
            }
            Source::Op if self.predicts && matches!(node.op.kind, Kind::DropoutMask) => {
                self.plain(Kind::Fill, 1_f32.to_bits(), node.scope, result, &[]);
            }
            Source::Op | Source::Pad => self.instruction(&node.op, node.scope, result, operands),
            Source::Concat | Source::Merge => {
                for at in 0..operands.len() {
                    let scope = if node.source == Source::Merge {
                        graph.word(value, at)
                    } else {
                        node.scope
                    };
                    self.instruction(&graph.op_for(value, at), scope, result, &operands[at..=at]);
                }
            }
        }
    }

    /// An instruction with at most one attribute.
    fn plain(&mut self, kind: Kind, attribute: u32, scope: usize, result: u32, values: &[Value]) {
        self.instruction(&Op::new(kind, &[attribute as usize]), scope, result, values);
    }

    fn instruction(&mut self, op: &Op, scope: usize, result: u32, values: &[Value]) {
        let mut instruction =
            Instruction { op: *op, branch: self.branch(scope), result, operands: [0; 2] };
        for (at, &value) in values.iter().enumerate() {
            instruction.operands[at] = self.tensor(value);
        }
        self.append(Section::Instructions, &instruction.encode());
    }

    fn branch(&mut self, number: usize) -> u32 {
        let Some(at) = number.checked_sub(1) else { return 0 };
        if self.branches[at] == 0 {
            let scope = self.graph.branch(number);
            let (parent, selector) = (self.branch(scope.parent), self.tensor(scope.selector));
            let branch =
                Branch { parent, selector, index: scope.index as u32, count: scope.count as u32 };
            self.branches[at] = 1 + self.append(Section::Branches, &branch.encode());
        }
        self.branches[at]
    }

    fn tensor(&mut self, value: Value) -> u32 {
        let place = self.slot(value).place.expect("every node that is needed has a place");
        self.intern(value, place)
    }

    fn intern(&mut self, value: Value, place: Place) -> u32 {
        let record = Tensor { ty: self.graph.node(value).ty, place }.encode();
        let (written, _) = self.sections[Section::Tensors as usize].as_chunks::<13>();
        // Any order will do, and that of the bytes is the quickest.
        let bytes = bytemuck::bytes_of::<[u32; 13]>;
        match self
            .tensors
            .binary_search_by(|&index| bytes(&written[index as usize]).cmp(bytes(&record)))
        {
            Ok(at) => self.tensors[at],
            Err(at) => {
                let index = self.append(Section::Tensors, &record);
                self.tensors.insert(at, index);
                index
            }
        }
    }

    /// Gives the index of the first record that it adds.
    pub(super) fn append(&mut self, section: Section, records: &[u32]) -> u32 {
        let words = &mut self.sections[section as usize];
        let index = words.len() / RECORD_WORDS[section as usize];
        words.extend_from_slice(records);
        index as u32
    }
}
