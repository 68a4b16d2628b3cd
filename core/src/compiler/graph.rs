//! The graph: a list of nodes, each after those that it reads. Types are checked as nodes are added.

use alloc::{vec, vec::Vec};
use core::ops::{Index, IndexMut};

use super::branches::{Branches, Scope};
use crate::{
    envelope::Words,
    error::{Error, Result},
    ops::{
        MOST, Op, Results,
        arrange::Identity,
        ensure,
        sources::{Constant, Fill},
    },
    parts,
    shape::Shape,
    tensor::{DType, TensorType},
};

/// A tensor in a [`Builder`](super::Builder)'s graph. It means nothing to another builder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value(pub(super) usize);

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
pub(super) enum Kind {
    /// An input or a parameter, until it is bound to an argument.
    Input,
    Argument {
        index: u32,
        offset: u32,
    },
    /// The operand's elements, perhaps under another shape, with no instruction.
    Alias,
    /// An alias that no gradient goes through.
    Stop,
    /// One result of an operation. Its results are nodes that follow one another.
    Op {
        op: Op,
        result: usize,
    },
    /// A tensor that several operations write, each taking the next operands: the parts of a
    /// concatenation, or the results of a conditional's branches.
    Joined(Vec<Piece>),
}

/// An operation, and where it runs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub(super) op: Op,
    pub(super) scope: Scope,
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) kind: Kind,
    pub(super) operands: Vec<Value>,
    pub(super) ty: TensorType,
    pub(super) scope: Scope,
    /// What it reads from branches needs a slot of its own, if that is before this node.
    pub(super) unshared_before: usize,
}

impl Node {
    /// The operations that write it, each with its operands.
    pub(super) fn pieces(&self) -> impl Iterator<Item = (Piece, &[Value])> {
        let (single, joined) = match &self.kind {
            &Kind::Op { op, .. } => (Some(Piece { op, scope: self.scope }), &[][..]),
            Kind::Joined(pieces) => (None, &pieces[..]),
            _ => (None, &[][..]),
        };
        let (pieces, mut rest) =
            (single.into_iter().chain(joined.iter().copied()), &*self.operands);
        pieces.map_while(move |piece| Some((piece, rest.split_off(..piece.op.arity().operands)?)))
    }

    /// Its operation, if it is the only result of one.
    pub(super) fn op(&self) -> Option<Op> {
        match self.kind {
            Kind::Op { op, .. } if op.arity().results == 1 => Some(op),
            _ => None,
        }
    }

    /// Makes it the only result of `op`, which must have its type.
    pub(super) fn replace(&mut self, op: impl Into<Op>, operands: &[Value]) {
        (self.kind, self.operands) = (Kind::Op { op: op.into(), result: 0 }, operands.into());
    }

    /// Makes it another name for `value`, which must have as many elements.
    pub(super) fn alias(&mut self, value: Value) {
        (self.kind, self.operands) = (Kind::Alias, vec![value]);
    }

    /// Whether it must run though nothing reads it.
    pub(super) fn has_effect(&self) -> bool {
        self.pieces().any(|(piece, _)| matches!(piece.op, Op::Outfeed(_)))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    pub(super) branches: Branches,
    /// The elements of every [`Constant`], as a program has them.
    pub(super) constants: Vec<u8>,
    /// What new nodes are marked with.
    pub(super) scope: Scope,
    pub(super) unshared_before: usize,
}

impl Index<Value> for Graph {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.0]
    }
}

impl IndexMut<Value> for Graph {
    fn index_mut(&mut self, value: Value) -> &mut Node {
        &mut self.nodes[value.0]
    }
}

impl Graph {
    pub(super) fn values(&self) -> impl DoubleEndedIterator<Item = Value> + use<> {
        (0..self.nodes.len()).map(Value)
    }

    /// All the results of the operation that `value` is one of, or else just itself.
    pub(super) fn results(&self, value: Value) -> impl Iterator<Item = Value> + Clone + use<> {
        let (first, count) = match self[value].kind {
            Kind::Op { op, result } => (value.0 - result, op.arity().results),
            _ => (value.0, 1),
        };
        (first..first + count).map(Value)
    }

    /// What a node reads: its operands, and the selectors that decide whether it runs.
    pub(super) fn reads(&self, value: Value) -> impl Iterator<Item = Value> + '_ {
        let node = &self[value];
        let selectors = node.pieces().flat_map(|(piece, _)| self.branches.selectors(piece.scope));
        node.operands.iter().copied().chain(selectors)
    }

    /// The nodes that are not aliases.
    pub(super) fn owners(&self) -> impl Iterator<Item = Value> + '_ {
        self.values().filter(|&value| !matches!(self[value].kind, Kind::Alias | Kind::Stop))
    }

    /// The node that has a value's elements.
    pub(super) fn owner(&self, mut value: Value) -> Value {
        while let Kind::Alias | Kind::Stop = self[value].kind {
            value = self[value].operands[0];
        }
        value
    }

    pub(super) fn constants(&self) -> Words<'_> {
        Words::of(&self.constants)
    }

    /// Stores a tensor's elements, and gives the operation that reads them.
    pub(super) fn store(
        &mut self,
        TensorType { dtype, shape }: TensorType,
        words: &[f32],
    ) -> Constant {
        let offset = self.constants().len();
        self.constants.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        Constant { offset, dtype, shape }
    }

    /// The type of a value that new nodes can read.
    pub(super) fn visible(&self, value: Value) -> Result<TensorType> {
        Err(Error::invalid(match self.nodes.get(value.0) {
            Some(node) if self.branches.encloses(node.scope, self.scope) => return Ok(node.ty),
            Some(_) => "the value is from another branch, and must be returned from it",
            None => "the value is from another builder",
        }))
    }

    /// The shape of a visible value that must have `dtype`.
    pub(super) fn expect(&self, value: Value, dtype: DType) -> Result<Shape> {
        let ty = self.visible(value)?;
        ensure!(ty.dtype == dtype, "expected {}, found {ty}", TensorType { dtype, ..ty });
        Ok(ty.shape)
    }

    /// The types of the results of `op`, if the `operands` fit it.
    pub(super) fn infer(&self, op: &Op, operands: &[Value]) -> Result<Results<TensorType>> {
        let unused = TensorType::f32(Shape::SCALAR);
        let (mut types, mut results) = ([unused; MOST.operands], [unused; MOST.results]);
        for ((ty, &value), dtype) in types.iter_mut().zip(operands).zip(op.operand_types()) {
            *ty = self.visible(value)?;
            self.expect(value, dtype.unwrap_or(ty.dtype))?;
        }
        op.types::<{ parts::ALL }>(&types, &mut results)?;
        results.iter().try_for_each(|ty| check(&ty.shape)).map(|()| results)
    }

    /// Adds an operation, and gives its first result. An error names the operation.
    pub(super) fn apply(&mut self, op: impl Into<Op>, operands: &[Value]) -> Result<Value> {
        let (op, first) = (op.into(), Value(self.nodes.len()));
        let types = self.infer(&op, operands).map_err(|error| error.named(op.name()))?;
        for (result, &ty) in types.iter().enumerate().take(op.arity().results) {
            let kind = match op {
                Op::Paste(_) => Kind::Joined(vec![self.zeros(ty), Piece { op, scope: self.scope }]),
                _ => Kind::Op { op, result },
            };
            self.push(kind, operands, ty);
        }
        Ok(first)
    }

    /// Adds a node without checking it.
    pub(super) fn push(&mut self, kind: Kind, operands: &[Value], ty: TensorType) -> Value {
        let Self { scope, unshared_before, .. } = *self;
        self.nodes.push(Node { kind, operands: operands.into(), ty, scope, unshared_before });
        Value(self.nodes.len() - 1)
    }

    /// `x` under another shape, which costs nothing.
    pub(super) fn reshape(&mut self, x: Value, shape: Shape) -> Result<Value> {
        let old = self.visible(x)?;
        if old.shape == shape {
            return Ok(x);
        }
        check_reshape(&old.shape, &shape).map_err(|error| error.named("reshape"))?;
        Ok(self.push(Kind::Alias, &[x], TensorType { shape, ..old }))
    }

    /// The value of whichever branch of one conditional runs, or zeros if that is not among them.
    pub(super) fn merge(&mut self, values: &[(Scope, Value)]) -> Value {
        let (branch, value) = values[0];
        let ty = self[value].ty;
        let zeros = (values.len() < self.branches[branch].count).then(|| self.zeros(ty));
        let copies = values.iter().map(|&(scope, _)| Piece { op: Identity {}.into(), scope });
        let operands = Vec::from_iter(values.iter().map(|&(_, value)| value));
        self.push(Kind::Joined(zeros.into_iter().chain(copies).collect()), &operands, ty)
    }

    fn zeros(&self, ty: TensorType) -> Piece {
        Piece { op: Fill { value: 0.0, shape: ty.shape }.into(), scope: self.scope }
    }
}

/// Checks that a program can have a tensor of this shape.
pub(super) fn check(shape: &Shape) -> Result<()> {
    ensure!(shape.is_valid(), "{shape} has the row count twice, or over 2^31 - 1 elements");
    Ok(())
}

pub(super) fn check_reshape(old: &Shape, new: &Shape) -> Result<()> {
    let is_as_long = old.is_known() == new.is_known() && old.per_row() == new.per_row();
    ensure!(is_as_long, "cannot turn {old} into {new}");
    check(new)
}
