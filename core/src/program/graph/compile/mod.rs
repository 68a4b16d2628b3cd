//! Turns the part of a graph that some outputs need into a program: first a place for every tensor.

mod emit;

use alloc::{vec, vec::Vec};

use super::{
    Builder, Node, Source, Value,
    plan::{Lifetime, plan},
};
use crate::{
    error::{Error, Result},
    launch::Trainable,
    program::{Program, format::Place, op::Kind},
    shape::Shape,
    tensor::TensorType,
};

/// What a program is to give.
pub(super) struct Plan {
    pub(super) outputs: Vec<TensorType>,
    pub(super) results: Vec<(Value, Place)>,
    pub(super) trainables: Vec<Trainable>,
}

/// How a node that is needed is used.
#[derive(Clone, Copy)]
struct Use {
    /// The last node that reads it, or itself if none does.
    last_read: usize,
    /// Whether it is saved for a gradient in a slot of its own.
    unshared: bool,
}

/// Where everything is.
struct Layout {
    arguments: Vec<TensorType>,
    uses: Vec<Option<Use>>,
    places: Vec<Option<Place>>,
    /// The results that could not be computed straight into their outputs.
    copies: Vec<(Value, Place)>,
    arena: [usize; 2],
}

impl Builder {
    /// A program that computes `outputs`. Its arguments are the flat vector of parameters, if there
    /// are any, and then `inputs`. Operations that no output or outfeed needs are left out. Fails
    /// with `InvalidArgument` if an output needs an input that is not listed, or exists only in a
    /// branch.
    pub fn compile(&self, inputs: &[Value], outputs: &[Value]) -> Result<Program<'static>> {
        self.lower(inputs, self.plan_for(0, outputs)?)
    }

    /// Like [`Builder::compile`], with no dropout and no outfeed.
    pub fn compile_prediction(
        &self,
        inputs: &[Value],
        outputs: &[Value],
    ) -> Result<Program<'static>> {
        let mut graph = Self { effects: Vec::new(), ..self.clone() };
        for node in &mut graph.nodes {
            if let Source::Op(op) = &mut node.source
                && op.kind == Kind::DropoutMask
            {
                (op.kind, op.attributes[0], op.attributes[1]) = (Kind::Fill, 1_f32.to_bits(), 0);
            }
        }
        graph.compile(inputs, outputs)
    }

    /// The plan in which each of `values` is an output of its own, from number `first` on.
    pub(super) fn plan_for(&self, first: u32, values: &[Value]) -> Result<Plan> {
        let outputs = values.iter().map(|&value| self.ty(value)).collect::<Result<_>>()?;
        let places = (first..).map(|index| Place::Output { index, offset: 0 });
        Ok(Plan {
            outputs,
            results: values.iter().copied().zip(places).collect(),
            trainables: Vec::new(),
        })
    }

    pub(super) fn lower(&self, inputs: &[Value], plan: Plan) -> Result<Program<'static>> {
        if self.scope != 0 {
            return Err(Error::out_of_turn("a program cannot be compiled from within a branch"));
        }
        let uses = self
            .uses(plan.results.iter().map(|&(value, _)| value).chain(self.effects.iter().copied()));
        let mut layout = Layout {
            arguments: Vec::new(),
            uses,
            places: vec![None; self.nodes.len()],
            copies: Vec::new(),
            arena: [0; 2],
        };
        self.place_arguments(inputs, &mut layout)?;
        self.place_results(&plan.results, &mut layout);
        layout.arena =
            [self.place_in_arena(true, &mut layout)?, self.place_in_arena(false, &mut layout)?];
        if layout.arena[1] > 0 {
            // The second part starts on a cache line, since vectors that straddle two load at half speed.
            layout.arena[0] = layout.arena[0].next_multiple_of(16);
        }
        Program::load(self.emit(&layout, &plan)?)
    }

    /// The node that owns a value's elements.
    fn owner(&self, mut value: Value) -> usize {
        while let Node { source: Source::Alias { .. }, operands, .. } = &self.nodes[value.0] {
            value = operands[0];
        }
        value.0
    }

    /// The nodes whose elements a node reads: its operands, and the selectors that decide if it runs.
    fn reads<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = usize> + 'a {
        let scope = if let Source::Merge(scopes) = &node.source { scopes[0] } else { node.scope };
        let selectors = self.around(scope).map(|(_, scope)| scope.selector);
        node.operands.iter().copied().chain(selectors).map(|value| self.owner(value))
    }

    fn uses(&self, roots: impl Iterator<Item = Value>) -> Vec<Option<Use>> {
        let mut uses = vec![None; self.nodes.len()];
        roots
            .map(|value| self.owner(value))
            .for_each(|owner| uses[owner] = Some(Use { last_read: owner, unshared: false }));
        for (index, node) in self.nodes.iter().enumerate().rev() {
            for read in self.reads(node).take(if uses[index].is_some() { usize::MAX } else { 0 }) {
                let used = uses[read].get_or_insert(Use { last_read: index, unshared: false });
                used.last_read = used.last_read.max(index);
                used.unshared |= read < node.unshared_before && self.nodes[read].scope != 0;
            }
        }
        uses
    }

    fn place_arguments(
        &self,
        inputs: &[Value],
        Layout { arguments, uses, places, .. }: &mut Layout,
    ) -> Result<()> {
        arguments.extend(
            self.parameters.iter().next().map(|_| TensorType::f32([self.parameters.elements()])),
        );
        for &input in inputs {
            let (ty, place) =
                (self.ty(input)?, Place::Argument { index: arguments.len() as u32, offset: 0 });
            if !matches!(self.nodes[input.0].source, Source::Input)
                || places[input.0].replace(place).is_some()
            {
                return Err(Error::invalid(
                    "each of `inputs` must be a different input of the graph",
                ));
            }
            arguments.push(ty);
        }
        for (index, node) in self.nodes.iter().enumerate() {
            match &node.source {
                Source::Parameter(name) => {
                    places[index] = self.parameters.get(name).map(|found| Place::Argument {
                        index: 0,
                        offset: found.range.start as u32,
                    });
                }
                Source::Input if uses[index].is_some() && places[index].is_none() => {
                    return Err(Error::invalid(
                        "the outputs need an input that is not among `inputs`",
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A result that nothing else reads is computed straight into its output. Others are copied.
    fn place_results(
        &self,
        results: &[(Value, Place)],
        Layout { uses, places, copies, .. }: &mut Layout,
    ) {
        let mut times = vec![0; self.nodes.len()];
        results.iter().for_each(|&(value, _)| times[self.owner(value)] += 1);
        for &(value, place) in results {
            let owner = self.owner(value);
            match &mut uses[owner] {
                Some(used)
                    if used.last_read == owner && times[owner] == 1 && places[owner].is_none() =>
                {
                    places[owner] = Some(place)
                }
                used => {
                    used.iter_mut().for_each(|used| used.last_read = self.nodes.len());
                    copies.push((value, place));
                }
            }
        }
    }

    /// Plans one part of the arena, and gives its length.
    fn place_in_arena(
        &self,
        fixed: bool,
        Layout { uses, places, .. }: &mut Layout,
    ) -> Result<usize> {
        let (indices, lifetimes): (Vec<_>, Vec<_>) = (self.nodes.iter().enumerate())
            .filter(|&(index, node)| places[index].is_none() && node.ty.shape.is_known() == fixed)
            .filter_map(|(index, node)| {
                let (used, len) = (uses[index]?, node.ty.shape.with_rows(1).elements()? as u64);
                // A slot of its own is written whichever branch runs.
                Some((
                    (index, if used.unshared { 0 } else { node.scope }),
                    Lifetime { len, alive: index..=used.last_read },
                ))
            })
            .unzip();
        let (offsets, len) = plan(&lifetimes, |a, b| self.exclusive(indices[a].1, indices[b].1));
        if len > Shape::MAX_ELEMENTS as u64 {
            return Err(Error::exhausted("the program needs an arena of over 2^31 - 1 elements"));
        }
        let place = if fixed { Place::Fixed } else { Place::PerRow };
        indices
            .into_iter()
            .zip(offsets)
            .for_each(|((index, _), offset)| places[index] = Some(place(offset as u32)));
        Ok(len as usize)
    }
}
