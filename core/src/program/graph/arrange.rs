//! Operations that move elements of any type without changing them.

use super::{Builder, List, Node, Source, Value, refuse};
use crate::{
    error::{Error, Result},
    program::op::{Kind, Op, contains, gathered, permuted},
    shape::Shape,
    tensor::{DType, TensorType},
    text::Number,
};

impl Builder {
    /// The same elements under another shape. It costs nothing.
    pub fn reshape(&mut self, x: Value, shape: impl Into<Shape>) -> Result<Value> {
        self.reshape_to(x, &shape.into())
    }

    pub(super) fn reshape_to(&mut self, x: Value, shape: &Shape) -> Result<Value> {
        let TensorType { dtype, shape: old } = self.visible(x)?;
        if old.is_known() != shape.is_known() || old.per_row() != shape.per_row() {
            return Err(refuse("reshape", format_args!("cannot turn {old} into {shape}")));
        }
        if old == shape { Ok(x) } else { self.push(Source::Alias, &[x], *dtype, shape) }
    }

    /// `x`, as a value that no gradient goes through.
    pub fn stop_gradient(&mut self, x: Value) -> Result<Value> {
        self.visible(x)?;
        self.like(x, Source::Stop, &[x])
    }

    /// Adds a node that has the type of `model`, and no attributes.
    pub(super) fn like(
        &mut self,
        model: Value,
        source: Source,
        operands: &[Value],
    ) -> Result<Value> {
        let TensorType { dtype, shape } = &{ self.node(model).ty };
        self.push(source, operands, *dtype, shape)
    }

    /// Axis `i` of the result is axis `axes[i]` of `x`.
    pub fn transpose(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let TensorType { dtype, shape: old } = self.visible(x)?;
        let Some(shape) = &permuted(old, axes) else {
            return Err(refuse(
                "transpose",
                format_args!("{} is not an order of the axes of {old}", List(axes)),
            ));
        };
        self.op(Kind::Transpose, axes, &[x], *dtype, shape)
    }

    /// The part of `x` that starts at `begin` and has the shape `size`. The row count can only be
    /// taken whole: from 0, with a size of [`Shape::ANY`].
    pub fn slice(&mut self, x: Value, begin: &[usize], size: impl Into<Shape>) -> Result<Value> {
        let (TensorType { dtype, shape: whole }, shape) = (self.visible(x)?, &size.into());
        if begin.len() != shape.rank() || !contains(whole, shape, begin) {
            return Err(refuse(
                "slice",
                format_args!("{shape} from {} does not fit in {whole}", List(begin)),
            ));
        }
        self.op(Kind::Slice, begin, &[x], *dtype, shape)
    }

    /// `parts`, one after another along `axis`, which cannot be the row count.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let Some(&first) = parts.first() else {
            return Err(Error::invalid("there is nothing to join").named("concat"));
        };
        let first = self.visible(first)?;
        let (mut joined, mut len) = (*first, 0_usize);
        for &part in parts {
            let ty = self.visible(part)?;
            let dim = ty.shape.at(axis);
            joined.shape.set(axis, dim);
            if axis >= first.shape.rank() || dim == Shape::ANY || *ty != joined {
                let axis = Number(axis);
                return Err(refuse(
                    "concat",
                    format_args!("cannot join {first} and {ty} along axis {axis}"),
                ));
            }
            len = len.saturating_add(dim).min(Shape::ANY - 1);
        }
        if let [only] = parts {
            return Ok(*only);
        }
        joined.shape.set(axis, len);
        let op = &Op::new(Kind::Paste, &[axis]);
        let value = self.add_node(Source::Concat, op, parts, joined.dtype, &joined.shape)?;
        let mut start = 0;
        for &part in parts {
            self.words.push(start);
            start += self.shape(part).at(axis) as u32;
        }
        Ok(value)
    }

    /// The `Paste` that writes an operand of a `Concat` or a `Pad`, and otherwise the node's own operation.
    pub(super) fn op_for(&self, value: Value, position: usize) -> Op {
        let Node { source, mut op, .. } = *self.node(value);
        if source == Source::Concat {
            let axis = core::mem::take(&mut op.attributes[0]);
            op.attributes[axis as usize] = self.word(value, position) as u32;
        }
        op
    }

    /// The rows of `table` at the `i32` `indices`. An index that is out of range fails the run.
    pub fn gather(&mut self, table: Value, indices: Value) -> Result<Value> {
        let (ty, rows) = (self.visible(table)?, self.expect("gather", indices, DType::I32)?);
        let Some(shape) = &gathered(&ty.shape, rows) else {
            return Err(refuse("gather", format_args!("cannot index {} with {rows}", ty.shape)));
        };
        self.op(Kind::Gather, &[], &[table, indices], ty.dtype, shape)
    }
}
