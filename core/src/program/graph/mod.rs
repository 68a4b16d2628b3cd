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

use alloc::{string::String, vec::Vec};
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
    text::{self, Number},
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

#[derive(Clone, Debug)]
enum Source {
    Input,
    Parameter(String),
    Constant(Vec<u32>),
    /// The operand's elements, perhaps under another shape, with no instruction.
    Alias {
        stops_gradient: bool,
    },
    Op(Op),
    /// Zeros, unless the operands cover them, with each operand written where its `Paste` says.
    Assemble {
        pastes: Vec<Op>,
        covered: bool,
    },
    /// The operand of the chosen branch, or zeros if it has none. These are the operands' scopes.
    Merge(Vec<usize>),
}

#[derive(Clone, Debug)]
struct Node {
    source: Source,
    operands: Vec<Value>,
    ty: TensorType,
    /// The branch in which it exists.
    scope: usize,
    /// The values before this one that it reads from branches need slots of their own.
    unshared_before: usize,
}

/// A graph under construction. An operation whose operands do not fit fails with `InvalidArgument`,
/// naming itself and the shapes, and leaves the graph usable.
///
/// One dimension of a tensor may be [`Shape::ANY`], the row count that each run is given.
#[derive(Clone, Debug)]
pub struct Builder {
    nodes: Vec<Node>,
    parameters: Parameters,
    frozen: Vec<String>,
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
        let (nodes, frozen, effects, scopes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        Self {
            nodes,
            parameters: Parameters::new(),
            frozen,
            effects,
            scopes,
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
        self.within(0, |graph| graph.push(Source::Input, &[], ty))
    }

    /// A tensor to train. Even if it is made in a branch, it can be used anywhere. Fails as
    /// [`Parameters::add`] does.
    pub fn parameter(&mut self, name: &str, shape: impl Into<Shape>, init: Init) -> Result<Value> {
        let shape = shape.into();
        self.parameters.add(name, shape, init)?;
        self.within(0, |graph| {
            graph.push(Source::Parameter(name.into()), &[], TensorType::f32(shape))
        })
    }

    /// Leaves a parameter out of training, or all of a layer's: those named `{name}.` and more. They
    /// then need no gradient and no optimizer state. Fails if there is no such parameter.
    pub fn freeze(&mut self, name: &str) -> Result<()> {
        let matches = |full: &&String| {
            full.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let before = self.frozen.len();
        self.frozen.extend(
            self.parameters.iter().map(|parameter| &parameter.name).filter(matches).cloned(),
        );
        if self.frozen.len() == before {
            Err(Error::invalid("there is no such parameter or layer").named(name))
        } else {
            Ok(())
        }
    }

    /// The parameters so far.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// The type of a value. Fails if it belongs to a branch that is not being built.
    pub fn ty(&self, value: Value) -> Result<TensorType> {
        let node = self
            .nodes
            .get(value.0)
            .ok_or_else(|| Error::invalid("the value is from another builder"))?;
        if !self.encloses(node.scope, self.scope) {
            return Err(Error::invalid(
                "the value is from another branch, and must be returned from it",
            ));
        }
        Ok(node.ty)
    }

    /// A tensor that is stored in the program.
    pub fn constant(&mut self, tensor: View<'_>) -> Result<Value> {
        self.push(Source::Constant(bytemuck::cast_slice(tensor.words()).into()), &[], tensor.ty())
    }

    /// A tensor whose elements are all `value`.
    pub fn fill(&mut self, shape: impl Into<Shape>, value: f32) -> Result<Value> {
        self.op(Op::new(Kind::Fill, [value.to_bits() as usize]), &[], shape.into())
    }

    /// Sends `value` to `consumer` in each run that gets here, in the order of these calls. This
    /// fixes the consumer's type, which must have no unknown dimension. Consumer 0 is reserved.
    pub fn outfeed(&mut self, consumer: u32, value: Value) -> Result<()> {
        let (op, ty) = (Op::new(Kind::Outfeed, [consumer as usize]), self.ty(value)?);
        let mut earlier = self.effects.iter().map(|effect| &self.nodes[effect.0]);
        let same = earlier.find(|node| matches!(node.source, Source::Op(other) if other == op));
        match same.map(|node| self.nodes[node.operands[0].0].ty) {
            _ if consumer == 0 => {
                return Err(refuse("outfeed", format_args!("consumer 0 is reserved for shutdown")));
            }
            _ if !ty.shape.is_known() => {
                return Err(refuse("outfeed", format_args!("{ty} has an unknown dimension")));
            }
            Some(registered) if registered != ty => {
                return Err(refuse(
                    "outfeed",
                    format_args!("consumer {consumer} takes {registered}, not {ty}"),
                ));
            }
            _ => {}
        }
        let effect = self.op(op, &[value], Shape::new([0]))?;
        self.effects.push(effect);
        Ok(())
    }

    /// Adds an operation whose result is `f32`.
    fn op(&mut self, op: impl Into<Op>, operands: &[Value], shape: Shape) -> Result<Value> {
        self.push(Source::Op(op.into()), operands, TensorType::f32(shape))
    }

    fn push(&mut self, source: Source, operands: &[Value], ty: TensorType) -> Result<Value> {
        if !is_valid(&ty.shape) {
            let name = if let Source::Op(op) = source { op.kind.name() } else { "tensor" };
            return Err(refuse(
                name,
                format_args!("{} has the row count twice, or over 2^31 - 1 elements", ty.shape),
            ));
        }
        let (scope, unshared_before) = (self.scope, self.unshared_before);
        self.nodes.push(Node { source, operands: operands.into(), ty, scope, unshared_before });
        Ok(Value(self.nodes.len() - 1))
    }

    /// The shape of an operand that must have `dtype`.
    fn expect(&self, name: &str, value: Value, dtype: DType) -> Result<Shape> {
        match self.ty(value).map_err(|error| error.named(name))? {
            ty if ty.dtype == dtype => Ok(ty.shape),
            ty => Err(refuse(
                name,
                format_args!("expected {}, found {ty}", TensorType { dtype, ..ty }),
            )),
        }
    }

    fn floats(&self, name: &str, value: Value) -> Result<Shape> {
        self.expect(name, value, DType::F32)
    }
}

/// The error of an operation whose operands do not fit.
fn refuse(name: &str, reason: fmt::Arguments<'_>) -> Error {
    Error::formatted(Code::InvalidArgument, format_args!("{name}: {reason}"))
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
        text::list(f, self.1.len(), &|f, at| self.0.nodes[self.1[at].0].ty.fmt(f))
    }
}
