//! Operations that move elements of any type without changing them.

use alloc::vec::Vec;

use super::{Builder, List, Source, Value, refuse};
use crate::{
    error::Result,
    program::op::{Kind, Op, contains, gathered, permuted, shape_of},
    shape::Shape,
    tensor::{DType, TensorType},
};

impl Builder {
    /// The same elements under another shape. It costs nothing.
    pub fn reshape(&mut self, x: Value, shape: impl Into<Shape>) -> Result<Value> {
        let (ty, shape) = (self.ty(x)?, shape.into());
        let size = |shape: Shape| (shape.is_known(), shape.with_rows(1).elements());
        if size(ty.shape) != size(shape) {
            return Err(refuse("reshape", format_args!("cannot turn {} into {shape}", ty.shape)));
        }
        if ty.shape == shape {
            Ok(x)
        } else {
            self.push(Source::Alias { stops_gradient: false }, &[x], TensorType { shape, ..ty })
        }
    }

    /// `x`, as a value that no gradient goes through.
    pub fn stop_gradient(&mut self, x: Value) -> Result<Value> {
        self.push(Source::Alias { stops_gradient: true }, &[x], self.ty(x)?)
    }

    /// Axis `i` of the result is axis `axes[i]` of `x`.
    pub fn transpose(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let ty = self.ty(x)?;
        let shape = permuted(&ty.shape, axes).ok_or_else(|| {
            refuse(
                "transpose",
                format_args!("{} is not an order of the axes of {}", List(axes), ty.shape),
            )
        })?;
        self.push(
            Source::Op(Op::new(Kind::Transpose, axes.iter().copied())),
            &[x],
            TensorType { shape, ..ty },
        )
    }

    /// The part of `x` that starts at `begin` and has the shape `size`. The row count can only be
    /// taken whole: from 0, with a size of [`Shape::ANY`].
    pub fn slice(&mut self, x: Value, begin: &[usize], size: impl Into<Shape>) -> Result<Value> {
        let (ty, shape) = (self.ty(x)?, size.into());
        if begin.len() != shape.rank() || !contains(&ty.shape, &shape, begin) {
            return Err(refuse(
                "slice",
                format_args!("{shape} from {} does not fit in {}", List(begin), ty.shape),
            ));
        }
        self.push(
            Source::Op(Op::new(Kind::Slice, begin.iter().copied())),
            &[x],
            TensorType { shape, ..ty },
        )
    }

    /// `parts`, one after another along `axis`, which cannot be the row count.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let first = self.ty(*parts
            .first()
            .ok_or_else(|| refuse("concat", format_args!("there is nothing to join")))?)?;
        let with_len = |shape: Shape, len| {
            shape_of(shape.dims().enumerate().map(|(at, dim)| if at == axis { len } else { dim }))
        };
        let (mut pastes, mut len) = (Vec::new(), 0_usize);
        for &part in parts {
            let ty = self.ty(part)?;
            let agrees =
                ty.dtype == first.dtype && with_len(ty.shape, 0) == with_len(first.shape, 0);
            let Some(dim) = ty.shape.dim(axis).filter(|&dim| agrees && dim != Shape::ANY) else {
                return Err(refuse(
                    "concat",
                    format_args!("cannot join {first} and {ty} along axis {axis}"),
                ));
            };
            pastes.push(Op::new(Kind::Paste, core::iter::repeat_n(0, axis).chain([len])));
            len = len.saturating_add(dim).min(Shape::ANY - 1);
        }
        let shape = with_len(first.shape, len).unwrap_or(first.shape);
        if let [only] = parts {
            Ok(*only)
        } else {
            self.push(
                Source::Assemble { pastes, covered: true },
                parts,
                TensorType { shape, ..first },
            )
        }
    }

    /// The rows of `table` at the `i32` `indices`. An index that is out of range fails the run.
    pub fn gather(&mut self, table: Value, indices: Value) -> Result<Value> {
        let (ty, rows) = (self.ty(table)?, self.expect("gather", indices, DType::I32)?);
        let shape = gathered(&ty.shape, &rows).ok_or_else(|| {
            refuse("gather", format_args!("cannot index {} with {rows}", ty.shape))
        })?;
        self.push(Source::Op(Kind::Gather.into()), &[table, indices], TensorType { shape, ..ty })
    }
}
