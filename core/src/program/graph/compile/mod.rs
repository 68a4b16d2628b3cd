//! Turns the part of a graph that some outputs need into a program: first a place for every tensor.

mod emit;

use alloc::vec::Vec;

use super::{
    Builder, Source, Value,
    plan::{Arena, Buffer},
};
use crate::{
    error::{Error, Result},
    launch::Trainable,
    program::{
        Program,
        format::{Place, SECTIONS, Section, Tensor, encode_trainable, seal},
    },
    shape::Shape,
    tensor::TensorType,
};

/// What a program is to give.
#[derive(Default)]
pub(super) struct Plan {
    /// If it trains, these are its first output, one after another.
    pub(super) flat: Vec<Value>,
    /// Each of these is an output of its own.
    pub(super) outputs: Vec<Value>,
    /// The records of the tensors that it trains.
    trainables: Vec<u32>,
    /// Whether it leaves out dropout and the outfeed.
    predicts: bool,
}

impl Plan {
    pub(super) fn train(&mut self, tensor: &Trainable) {
        self.trainables.extend_from_slice(&encode_trainable(tensor));
    }

    pub(super) fn trains(&self) -> bool {
        !self.trainables.is_empty()
    }
}

/// What is known of a node that owns its elements.
#[derive(Clone, Copy, Default)]
struct Slot {
    is_needed: bool,
    /// The last node that reads it, or 0 if none does.
    last_read: usize,
    /// Whether it is saved for a gradient in a slot of its own.
    unshared: bool,
    /// How many of the results it is.
    results: usize,
    place: Option<Place>,
}

/// A program in the making.
struct Compiler<'a> {
    graph: &'a Builder,
    predicts: bool,
    slots: Vec<Slot>,
    /// The results that could not be computed straight into their outputs.
    copies: Vec<(Value, Place)>,
    sections: [Vec<u32>; SECTIONS],
    /// The numbers of the tensors that have been written, in the order of their records.
    tensors: Vec<u32>,
    /// The number in the file of each scope that has been written, or 0.
    branches: Vec<u32>,
}

impl Builder {
    /// A program that computes `outputs`. Its arguments are the flat vector of parameters, if there
    /// are any, and then `inputs`. Operations that no output or outfeed needs are left out. Fails
    /// with `InvalidArgument` if an output needs an input that is not listed, or exists only in a
    /// branch.
    pub fn compile(&self, inputs: &[Value], outputs: &[Value]) -> Result<Program<'static>> {
        self.compile_as(false, inputs, outputs)
    }

    /// Like [`Builder::compile`], with no dropout and no outfeed.
    pub fn compile_prediction(
        &self,
        inputs: &[Value],
        outputs: &[Value],
    ) -> Result<Program<'static>> {
        self.compile_as(true, inputs, outputs)
    }

    fn compile_as(
        &self,
        predicts: bool,
        inputs: &[Value],
        outputs: &[Value],
    ) -> Result<Program<'static>> {
        let mut plan = Plan { predicts, ..Plan::default() };
        plan.outputs.extend_from_slice(outputs);
        self.lower(inputs, &plan)
    }

    pub(super) fn lower(&self, inputs: &[Value], plan: &Plan) -> Result<Program<'static>> {
        if self.scope != 0 {
            return Err(Error::out_of_turn("a program cannot be compiled from within a branch"));
        }
        let mut compiler = Compiler {
            graph: self,
            predicts: plan.predicts,
            slots: Vec::new(),
            copies: Vec::new(),
            sections: [const { Vec::new() }; SECTIONS],
            tensors: Vec::new(),
            branches: Vec::new(),
        };
        self.nodes.iter().for_each(|_| compiler.slots.push(Slot::default()));
        self.scopes.iter().for_each(|_| compiler.branches.push(0));
        compiler.append(Section::Trainables, &plan.trainables);
        compiler.list_results(plan)?;
        compiler.find_uses();
        compiler.place_arguments(inputs)?;
        compiler.place_results();
        let (fixed, per_row) = (compiler.place_in_arena(true)?, compiler.place_in_arena(false)?);
        compiler.emit();
        // The second part starts on a cache line, since vectors that straddle two load at half speed.
        let fixed = if per_row > 0 { fixed.next_multiple_of(16) } else { fixed };
        Program::load(seal([fixed, per_row], &compiler.sections))
    }
}

impl Compiler<'_> {
    /// The slot of the node that owns a value's elements.
    fn slot(&mut self, value: Value) -> &mut Slot {
        let owner = self.owner(value);
        &mut self.slots[owner.0]
    }

    fn owner(&self, mut value: Value) -> Value {
        while let Source::Alias | Source::Stop = self.graph.node(value).source {
            value = self.graph.operands(value)[0];
        }
        value
    }

    /// Adds an argument or an output, and gives its position.
    fn declare(&mut self, section: Section, ty: &TensorType) -> u32 {
        self.append(section, &Tensor { ty: *ty, place: Place::Fixed(0) }.encode())
    }

    fn declare_flat(&mut self, section: Section, len: usize) {
        self.declare(section, &TensorType::f32([len]));
    }

    /// Declares the outputs, and starts with every result as a copy.
    fn list_results(&mut self, plan: &Plan) -> Result<()> {
        let (graph, mut offset) = (self.graph, 0_usize);
        for &value in &plan.flat {
            self.copies.push((value, Place::Output { index: 0, offset: offset as u32 }));
            offset = offset.saturating_add(graph.shape(value).per_row());
        }
        if plan.trains() {
            self.declare_flat(Section::Outputs, offset);
        }
        for &value in &plan.outputs {
            let index = self.declare(Section::Outputs, graph.visible(value)?);
            self.copies.push((value, Place::Output { index, offset: 0 }));
        }
        Ok(())
    }

    fn find_uses(&mut self) {
        let graph = self.graph;
        for at in 0..self.copies.len() {
            let slot = self.slot(self.copies[at].0);
            (slot.is_needed, slot.results) = (true, slot.results + 1);
        }
        graph.effects.iter().for_each(|&effect| self.slot(effect).is_needed |= !self.predicts);
        for reader in (0..graph.nodes.len()).rev().map(Value) {
            if !self.slots[reader.0].is_needed {
                continue;
            }
            graph.operands(reader).iter().for_each(|&operand| self.read(reader, operand));
            // It also reads the selectors that decide if it runs.
            let node = graph.node(reader);
            let mut scope =
                if node.source == Source::Merge { graph.word(reader, 0) } else { node.scope };
            while scope != 0 {
                self.read(reader, graph.branch(scope).selector);
                scope = graph.branch(scope).parent;
            }
        }
    }

    fn read(&mut self, reader: Value, value: Value) {
        let (graph, owner) = (self.graph, self.owner(value));
        let slot = &mut self.slots[owner.0];
        (slot.is_needed, slot.last_read) = (true, slot.last_read.max(reader.0));
        slot.unshared |=
            owner.0 < graph.node(reader).unshared_before && graph.node(owner).scope != 0;
    }

    fn place_arguments(&mut self, inputs: &[Value]) -> Result<()> {
        let graph = self.graph;
        if !graph.trained.is_empty() {
            self.declare_flat(Section::Arguments, graph.parameters.elements());
        }
        for (at, parameter) in graph.parameters.iter().enumerate() {
            let offset = parameter.range.start as u32;
            self.slot(graph.trained[at].value).place = Some(Place::Argument { index: 0, offset });
        }
        for &input in inputs {
            let index = self.declare(Section::Arguments, graph.visible(input)?);
            let taken = self.slot(input).place.replace(Place::Argument { index, offset: 0 });
            if graph.node(input).source != Source::Input || taken.is_some() {
                return Err(Error::invalid(
                    "each of `inputs` must be a different input of the graph",
                ));
            }
        }
        for (index, slot) in self.slots.iter().enumerate() {
            if slot.is_needed && slot.place.is_none() && graph.nodes[index].source == Source::Input
            {
                return Err(Error::invalid("the outputs need an input that is not among `inputs`"));
            }
        }
        Ok(())
    }

    /// A result that nothing else reads is computed straight into its output. Others are copied.
    fn place_results(&mut self) {
        let mut kept = 0;
        for at in 0..self.copies.len() {
            let (value, place) = self.copies[at];
            let slot = self.slot(value);
            if slot.last_read == 0 && slot.results == 1 && slot.place.is_none() {
                slot.place = Some(place);
            } else {
                slot.last_read = usize::MAX;
                (self.copies[kept], kept) = ((value, place), kept + 1);
            }
        }
        self.copies.truncate(kept);
    }

    /// Plans one part of the arena, and gives its length.
    fn place_in_arena(&mut self, fixed: bool) -> Result<usize> {
        let (graph, mut arena) = (self.graph, Arena::default());
        for (first, slot) in self.slots.iter().enumerate() {
            let node = &graph.nodes[first];
            if slot.is_needed && slot.place.is_none() && node.ty.shape.is_known() == fixed {
                // A slot of its own is written whichever branch runs.
                let scope = if slot.unshared { 0 } else { node.scope };
                let (len, last) = (node.ty.shape.per_row(), slot.last_read.max(first));
                arena.add(Buffer { len, first, last, scope, offset: 0 });
            }
        }
        let (buffers, len) = arena.plan(|a, b| graph.exclusive(a, b));
        if len > Shape::MAX_ELEMENTS {
            return Err(Error::exhausted("the program needs an arena of over 2^31 - 1 elements"));
        }
        for buffer in buffers {
            let offset = buffer.offset as u32;
            self.slots[buffer.first].place =
                Some(if fixed { Place::Fixed(offset) } else { Place::PerRow(offset) });
        }
        Ok(len)
    }
}
