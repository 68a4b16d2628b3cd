//! Arithmetic on tensors, with NumPy's broadcasting. A boolean is 0 or 1.

use tallygrad_core::{
    DType, Result,
    program::{Builder, Value},
};

use super::tensor::{Graph, Tensor, in_order};
use crate::{
    Element,
    array::count,
    message::{bail, ensure},
};

/// A tensor or a number.
pub trait Operand<'g> {
    fn tensor(self, graph: &'g Graph) -> Result<Tensor<'g>>;
}

impl<'g> Operand<'g> for f32 {
    fn tensor(self, graph: &'g Graph) -> Result<Tensor<'g>> {
        graph.fill(&[], self)
    }
}

impl<'g> Operand<'g> for Tensor<'g> {
    fn tensor(self, _: &'g Graph) -> Result<Self> {
        Ok(self)
    }
}

impl<'g> Operand<'g> for &Tensor<'g> {
    fn tensor(self, _: &'g Graph) -> Result<Tensor<'g>> {
        Ok(self.clone())
    }
}

/// The dimensions that both broadcast to.
pub fn common(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let at = |dims: &[usize], back| dims.iter().rev().nth(back).copied().unwrap_or(1);
    let dim = |back| match (at(a, back), at(b, back)) {
        (1, dim) | (dim, 1) => Ok(dim),
        (x, y) if x == y => Ok(x),
        _ => bail!("cannot broadcast {a:?} with {b:?}"),
    };
    (0..a.len().max(b.len())).rev().map(dim).collect()
}

/// An elementwise operation. All take the layout of the largest, or of those the latest, as a layer's
/// output is beside its shortcut. The result has the first's type.
fn combine<'g>(
    operands: &[&Tensor<'g>],
    apply: impl FnOnce(&mut Builder, &[Value]) -> Result<Value>,
) -> Result<Tensor<'g>> {
    let first = operands[0];
    let dims = operands.iter().try_fold(Vec::new(), |dims, it| common(&dims, &it.dims))?;
    let largest =
        operands.iter().max_by_key(|it| (it.per_row, it.len(), it.value)).unwrap_or(&first);
    let Tensor { order, per_row, .. } = largest.ranked(dims.len())?;
    let stored = |it: &&Tensor<'g>| match it.rank() {
        0 if !it.per_row => it.stored(),
        _ => it.ranked(dims.len())?.arranged(&order)?.stored(),
    };
    let values = operands.iter().map(stored).collect::<Result<Vec<_>>>()?;
    let value = first.graph.build(|b| apply(b, &values))?;
    Ok(Tensor { per_row, ..first.laid_out(value, dims, order) })
}

macro_rules! binary {
    ($($name:ident)*) => {
        $(pub fn $name(&self, other: impl Operand<'g>) -> Result<Self> {
            combine(&[self, &other.tensor(self.graph)?], |b, x| b.$name(x[0], x[1]))
        })*
    };
}

macro_rules! comparisons {
    ($($name:ident)*) => {
        $(pub fn $name(&self, other: impl Operand<'g>) -> Result<Self> {
            let compare =
                |b: &mut Builder, x: &[Value]| b.$name(x[0], x[1]).and_then(|it| b.cast(it, DType::F32));
            Ok(combine(&[self, &other.tensor(self.graph)?], compare)?.typed(Element::Bool))
        })*
    };
}

macro_rules! unary {
    ($($name:ident)*) => {
        $(pub fn $name(&self) -> Result<Self> {
            Ok(self.like(self.graph.build(|b| b.$name(self.value))?))
        })*
    };
}

impl<'g> Tensor<'g> {
    binary!(add sub mul div maximum pow gate);
    comparisons!(greater equal);
    unary!(abs atan cos erf exp floor gelu gelu_tanh hard_swish log relu round sigmoid sin);
    unary!(softplus sqrt stop_gradient tanh);

    /// A product, since that is vectorised.
    pub fn neg(&self) -> Result<Self> {
        self.mul(-1.0)
    }

    pub fn square(&self) -> Result<Self> {
        self.mul(self)
    }

    pub fn reciprocal(&self) -> Result<Self> {
        Ok(1.0.tensor(self.graph)?.div(self)?.typed(self.element))
    }

    pub fn minimum(&self, other: impl Operand<'g>) -> Result<Self> {
        self.neg()?.maximum(other.tensor(self.graph)?.neg()?)?.neg()
    }

    pub fn clamp(&self, least: f32, most: f32) -> Result<Self> {
        self.maximum(least)?.minimum(most)
    }

    pub fn less(&self, other: impl Operand<'g>) -> Result<Self> {
        other.tensor(self.graph)?.greater(self)
    }

    /// One minus this.
    pub fn not(&self) -> Result<Self> {
        Ok(1.0.tensor(self.graph)?.sub(self)?.typed(self.element))
    }

    /// `then` where this is not zero, and `otherwise` where it is.
    pub fn select(&self, then: impl Operand<'g>, otherwise: impl Operand<'g>) -> Result<Self> {
        let (then, otherwise) = (then.tensor(self.graph)?, otherwise.tensor(self.graph)?);
        combine(&[&then, &otherwise, self], |b, x| {
            let mask = b.cast(x[2], DType::Bool)?;
            b.select(mask, x[0], x[1])
        })
    }

    /// Rounded towards zero.
    pub fn trunc(&self) -> Result<Self> {
        self.less(0.0)?.select(self.neg()?.floor()?.neg()?, self.floor()?)
    }

    /// What an 8-bit or 16-bit integer comes to when it overflows.
    pub fn wrapped(self) -> Result<Self> {
        let Some((least, most)) = self.element.range() else { return Ok(self) };
        let span = most - least + 1.0;
        self.sub(self.sub(least)?.div(span)?.floor()?.mul(span)?)
    }

    pub fn cast(&self, element: Element) -> Result<Self> {
        match element.supported()? {
            _ if element == self.element => Ok(self.clone()),
            Element::Bool => self.equal(0.0)?.not(),
            _ if element.is_float() => Ok(self.clone().typed(element)),
            _ if self.element.is_float() => self.trunc()?.typed(element).wrapped(),
            _ => self.clone().typed(element).wrapped(),
        }
    }

    /// A reduction that leaves its axes with length 1. It takes in the hidden axis if `across_rows`.
    pub fn reduce(
        &self,
        fold: fn(&mut Builder, Value, &[usize], bool) -> Result<Value>,
        axes: &[usize],
        across_rows: bool,
    ) -> Result<Self> {
        let (stored, mut reduced) = (self.stored()?, self.clone());
        let mut places = Vec::from_iter(axes.iter().map(|&axis| self.place(axis)));
        axes.iter().for_each(|&axis| reduced.dims[axis] = 1);
        if across_rows && self.per_row {
            places.push(0);
            reduced.per_row = false;
        }
        Ok(reduced.like(self.graph.build(|b| fold(b, stored, &places, true))?))
    }

    pub fn sum(&self, axes: &[usize]) -> Result<Self> {
        self.reduce(Builder::reduce_sum, axes, false)
    }

    pub fn mean(&self, axes: &[usize]) -> Result<Self> {
        self.reduce(Builder::reduce_mean, axes, false)
    }

    pub fn max(&self, axes: &[usize]) -> Result<Self> {
        self.reduce(Builder::reduce_max, axes, false)
    }

    /// With a mean of 0 and a variance of 1 over `axes`.
    pub fn normalize(&self, axes: &[usize], epsilon: f32) -> Result<Self> {
        let (stored, places) = (self.stored()?, axes.iter().map(|&axis| self.place(axis)));
        Ok(self.like(self.graph.build(|b| b.normalize(stored, &Vec::from_iter(places), epsilon))?))
    }

    pub fn softmax(&self, axis: usize) -> Result<Self> {
        let x = self.with_last(axis)?;
        let stored = x.stored()?;
        Ok(x.like(self.graph.build(|b| b.softmax(stored))?))
    }

    pub fn log_sum_exp(&self, axes: &[usize]) -> Result<Self> {
        let most = self.max(axes)?.stop_gradient()?.clamp(f32::MIN, f32::MAX)?;
        self.sub(&most)?.exp()?.sum(axes)?.log()?.add(most)
    }

    /// The product as NumPy has it, of matrices or of stacks of them.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let (a, b) = (self, other);
        let fits = a.rank().min(b.rank()) > 0
            && a.dims[a.rank() - 1] == b.dims[b.rank().saturating_sub(2)];
        ensure!(fits, "cannot multiply {:?} by {:?}", a.dims, b.dims);
        if let [len] = b.dims[..] {
            let column = a.matmul(&b.reshape(&[len, 1])?)?;
            return column.replace_axis(column.rank() - 1, &[]);
        } else if a.rank() == 1 {
            let row = a.ranked(2)?.matmul(b)?;
            return row.replace_axis(row.rank() - 2, &[]);
        }
        let is_shared = |it: &Self| !it.per_row && count(&it.dims[..it.rank() - 2]) == 1;
        let rank = a.rank().max(b.rank());
        if is_shared(b) {
            a.ranked(rank)?.times_shared(&b.reshape(&b.dims[b.rank() - 2..])?)
        } else if is_shared(a) {
            b.transposed()?.matmul(&a.transposed()?)?.transposed()
        } else {
            a.times_each(b)
        }
    }

    /// One large product of all this stack's rows with a `matrix`, which is read as it is stored.
    fn times_shared(&self, matrix: &Self) -> Result<Self> {
        let (last, [depth, width]) = (self.rank() - 1, matrix.sizes()?);
        let mut a = self.with_last(last)?;
        let (left, right) = (a.folded([count(&a.dims[..last]), depth])?, matrix.stored()?);
        let is_turned = matrix.order[0] == 1;
        a.dims[last] = width;
        Ok(a.like(self.graph.build(|b| b.matmul_transposed(left, false, right, is_turned))?))
    }

    fn times_each(&self, other: &Self) -> Result<Self> {
        let stack = common(&self.dims[..self.rank() - 2], &other.dims[..other.rank() - 2])?;
        let (rank, per_row) = (stack.len() + 2, self.per_row || other.per_row);
        let matrices = |x: &Self| -> Result<_> {
            let x = x.expand(&[&stack, &x.dims[x.rank() - 2..]].concat(), per_row)?;
            let (mut order, is_turned) = (in_order(rank), x.innermost() == Some(rank - 2));
            order[rank - 2..].rotate_left(is_turned.into());
            let dims = [count(&stack), x.dims[order[rank - 2]], x.dims[order[rank - 1]]];
            Ok((x.arranged(&order)?.view(&dims)?, is_turned))
        };
        let ((left, turn_left), (right, turn_right)) = (matrices(self)?, matrices(other)?);
        let value = self.graph.build(|b| b.batch_matmul(left, turn_left, right, turn_right))?;
        let dims =
            [&stack[..], &[self.dims[self.rank() - 2], other.dims[other.rank() - 1]]].concat();
        Ok(Self { per_row, ..self.laid_out(value, dims, in_order(rank)) })
    }
}
