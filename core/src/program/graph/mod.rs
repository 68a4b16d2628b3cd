//! The graph that programs are compiled from. Its types are checked as operations are added.

mod arithmetic;
mod arrange;
mod compile;
mod control;
mod gradient;
mod layers;
mod plan;
mod rules;
mod training;
mod windows;

use alloc::vec::Vec;
use core::fmt;

use self::control::Scope;
pub use self::{control::Conditional, gradient::Gradient, windows::Padding};
use super::{
    Init, Optionals, Parameters,
    op::{Kind, Op, is_valid},
};
use crate::{
    error::{Code, Error, Result},
    shape::Shape,
    tensor::{DType, TensorType, View},
    text::{self, Number, Plain},
};

/// A tensor in a [`Builder`]'s graph. It means nothing to another builder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value(usize);

impl Value {
    /// The value as a number, for bindings to other languages.
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub const fn to_bits(self) -> usize {
        self.0
    }

    /// The value that gave `bits`.
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub const fn from_bits(bits: usize) -> Self {
        Self(bits)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Input,
    Parameter,
    /// Its words are the elements.
    Constant,
    /// The operand's elements, perhaps under another shape, with no instruction.
    Alias,
    /// An alias that no gradient goes through.
    Stop,
    Op,
    /// The operands, one after another along the axis that is its first attribute. Its words are
    /// where each starts.
    Concat,
    /// Zeros, with the operand written where its attributes say.
    Pad,
    /// The operand of the chosen branch, or zeros if it has none. Its words are the operands' scopes.
    Merge,
}

/// Its lists are in the builder's, so that a node is plain data.
#[derive(Clone, Copy, Debug)]
struct Node {
    source: Source,
    /// The kind means something only if the source is `Op`.
    op: Op,
    ty: TensorType,
    /// Where its operands start and end, and where its words start.
    operands: [usize; 2],
    words: usize,
    /// The branch in which it exists.
    scope: usize,
    /// The values before this one that it reads from branches need slots of their own.
    unshared_before: usize,
}

/// What the graph knows of a parameter.
#[derive(Clone, Copy, Debug)]
struct Trained {
    value: Value,
    is_frozen: bool,
}

/// A graph under construction. An operation whose operands do not fit fails with `InvalidArgument`,
/// naming itself and the shapes, and leaves the graph usable.
///
/// One dimension of a tensor may be [`Shape::ANY`], the row count that each run is given.
#[derive(Clone, Debug)]
pub struct Builder {
    nodes: Vec<Node>,
    operands: Vec<Value>,
    words: Vec<u32>,
    parameters: Parameters,
    /// One for each of the parameters, in their order.
    trained: Vec<Trained>,
    /// The outfeed operations, which run though nothing reads them.
    effects: Vec<Value>,
    /// Every branch. Scope 0 is outside all conditionals, and scope `n` is element `n - 1`.
    scopes: Vec<Scope>,
    scope: usize,
    optionals: Optionals,
    unshared_before: usize,
}

impl Builder {
    /// An empty graph. Hosts pass [`Optionals::global`].
    pub fn new(optionals: Optionals) -> Self {
        Self {
            nodes: Vec::new(),
            operands: Vec::new(),
            words: Vec::new(),
            parameters: Parameters::new(),
            trained: Vec::new(),
            effects: Vec::new(),
            scopes: Vec::new(),
            scope: 0,
            optionals,
            unshared_before: 0,
        }
    }

    /// The layout for the gradients that this builder makes from now on.
    pub fn optionals(&self) -> Optionals {
        self.optionals
    }

    /// Changes that layout, for this builder only.
    pub fn set_optionals(&mut self, optionals: Optionals) {
        self.optionals = optionals;
    }

    /// Changes that layout for this builder and for the process.
    pub fn set_optionals_globally(&mut self, optionals: Optionals) {
        optionals.set_global();
        self.optionals = optionals;
    }

    /// A tensor that each run is given.
    pub fn input(&mut self, ty: TensorType) -> Result<Value> {
        self.outside(Source::Input, ty.dtype, &ty.shape)
    }

    /// A tensor to train. Even if it is made in a branch, it can be used anywhere. Fails as
    /// [`Parameters::add`] does.
    pub fn parameter(&mut self, name: &str, shape: impl Into<Shape>, init: Init) -> Result<Value> {
        self.add_parameter(name, &shape.into(), init)
    }

    fn add_parameter(&mut self, name: &str, shape: &Shape, init: Init) -> Result<Value> {
        // An empty tensor can have few elements and still be too large for a node.
        if shape.elements().is_some() {
            check("tensor", shape)?;
        }
        let position = self.parameters.insert(name, shape, init)?;
        let value = Value(self.nodes.len());
        self.trained.insert(position, Trained { value, is_frozen: false });
        self.outside(Source::Parameter, DType::F32, shape)
    }

    /// Leaves a parameter out of training, or all of a layer's: those named `{name}.` and more. They
    /// then need no gradient and no optimizer state. Fails if there is no such parameter.
    pub fn freeze(&mut self, name: &str) -> Result<()> {
        let mut found = false;
        for (at, parameter) in self.parameters.iter().enumerate() {
            if let Some([] | [b'.', ..]) = parameter.name.as_bytes().strip_prefix(name.as_bytes()) {
                (self.trained[at].is_frozen, found) = (true, true);
            }
        }
        if found {
            Ok(())
        } else {
            Err(Error::invalid("there is no such parameter or layer").named(name))
        }
    }

    /// The parameters so far.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// The type of a value. Fails if it belongs to a branch that is not being built.
    pub fn ty(&self, value: Value) -> Result<TensorType> {
        self.visible(value).copied()
    }

    /// A tensor that is stored in the program.
    pub fn constant(&mut self, tensor: View<'_>) -> Result<Value> {
        let TensorType { dtype, shape } = &tensor.ty();
        let value = self.push(Source::Constant, &[], *dtype, shape)?;
        self.words.extend_from_slice(bytemuck::cast_slice(tensor.words()));
        Ok(value)
    }

    /// A tensor whose elements are all `value`.
    pub fn fill(&mut self, shape: impl Into<Shape>, value: f32) -> Result<Value> {
        self.op(Kind::Fill, &[value.to_bits() as usize], &[], DType::F32, &shape.into())
    }

    fn scalar(&mut self, value: f32) -> Result<Value> {
        self.op(Kind::Fill, &[value.to_bits() as usize], &[], DType::F32, &Shape::SCALAR)
    }

    /// Sends `value` to `consumer` in each run that gets here, in the order of these calls. This
    /// fixes the consumer's type, which must have no unknown dimension. Consumer 0 is reserved.
    pub fn outfeed(&mut self, consumer: u32, value: Value) -> Result<()> {
        const NAME: &str = "outfeed";
        let (ty, number) = (self.visible(value)?, Number(consumer as usize));
        if consumer == 0 {
            return Err(Error::invalid("consumer 0 is reserved for shutdown").named(NAME));
        }
        if !ty.shape.is_known() {
            return Err(refuse(NAME, format_args!("{ty} has an unknown dimension")));
        }
        let mut effects = self.effects.iter();
        if let Some(&first) =
            effects.find(|&&effect| self.node(effect).op.attributes[0] == consumer)
            && let registered = &self.node(self.operands(first)[0]).ty
            && registered != ty
        {
            return Err(refuse(
                NAME,
                format_args!("consumer {number} takes {registered}, not {ty}"),
            ));
        }
        let effect =
            self.op(Kind::Outfeed, &[number.0], &[value], DType::F32, &const { Shape::new([0]) })?;
        self.effects.push(effect);
        Ok(())
    }

    fn node(&self, value: Value) -> &Node {
        &self.nodes[value.0]
    }

    fn shape(&self, value: Value) -> &Shape {
        &self.node(value).ty.shape
    }

    fn operands(&self, value: Value) -> &[Value] {
        let [start, end] = self.node(value).operands;
        &self.operands[start..end]
    }

    fn word(&self, value: Value, position: usize) -> usize {
        self.words[self.node(value).words + position] as usize
    }

    /// [`Builder::ty`], in place.
    fn visible(&self, value: Value) -> Result<&TensorType> {
        Err(Error::invalid(match self.nodes.get(value.0) {
            Some(node) if self.encloses(node.scope, self.scope) => return Ok(&node.ty),
            Some(_) => "the value is from another branch, and must be returned from it",
            None => "the value is from another builder",
        }))
    }

    fn op(
        &mut self,
        kind: Kind,
        attributes: &[usize],
        operands: &[Value],
        dtype: DType,
        shape: &Shape,
    ) -> Result<Value> {
        self.add_node(Source::Op, &Op::new(kind, attributes), operands, dtype, shape)
    }

    /// Adds a node that has no attributes.
    fn push(
        &mut self,
        source: Source,
        operands: &[Value],
        dtype: DType,
        shape: &Shape,
    ) -> Result<Value> {
        self.add_node(source, &Op::new(Kind::Copy, &[]), operands, dtype, shape)
    }

    /// Adds a node that is in no branch.
    fn outside(&mut self, source: Source, dtype: DType, shape: &Shape) -> Result<Value> {
        let value = self.push(source, &[], dtype, shape)?;
        self.nodes[value.0].scope = 0;
        Ok(value)
    }

    /// The node's words are those that are added next.
    fn add_node(
        &mut self,
        source: Source,
        op: &Op,
        operands: &[Value],
        dtype: DType,
        shape: &Shape,
    ) -> Result<Value> {
        check(if source == Source::Op { op.kind.name() } else { "tensor" }, shape)?;
        let start = self.operands.len();
        self.operands.extend_from_slice(operands);
        self.nodes.push(Node {
            source,
            op: *op,
            ty: TensorType { dtype, shape: *shape },
            operands: [start, self.operands.len()],
            words: self.words.len(),
            scope: self.scope,
            unshared_before: self.unshared_before,
        });
        Ok(Value(self.nodes.len() - 1))
    }

    /// The shape of an operand that must have `dtype`.
    fn expect(&self, name: &str, value: Value, dtype: DType) -> Result<&Shape> {
        let ty = self.visible(value).map_err(|error| error.named(name))?;
        if ty.dtype == dtype {
            return Ok(&ty.shape);
        }
        Err(refuse(name, format_args!("expected {}, found {ty}", TensorType { dtype, ..*ty })))
    }

    fn floats(&self, name: &str, value: Value) -> Result<&Shape> {
        self.expect(name, value, DType::F32)
    }
}

fn check(name: &str, shape: &Shape) -> Result<()> {
    if is_valid(shape) {
        return Ok(());
    }
    Err(refuse(name, format_args!("{shape} has the row count twice, or over 2^31 - 1 elements")))
}

/// The error of an operation whose operands do not fit.
fn refuse(name: &str, reason: fmt::Arguments<'_>) -> Error {
    Error::formatted(Code::InvalidArgument, format_args!("{}: {reason}", Plain(name)))
}

/// Displays as `[a, b]`, with much less code than `Debug`.
struct List<'a>(&'a [usize]);

impl fmt::Display for List<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::list(f, self.0.len(), &|f, at| Number(self.0[at]).fmt(f))
    }
}

/// Displays the types of some values.
struct Types<'a>(&'a Builder, &'a [Value]);

impl fmt::Display for Types<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::list(f, self.1.len(), &|f, at| self.0.node(self.1[at]).ty.fmt(f))
    }
}
