//! Operations that move elements of any type without changing them.

use super::{
    Edge, Expr, Input, Operation, Output, PerAxis, Step, Work, attributes, ensure, sources::Fill,
};
use crate::{
    error::Result,
    kernel::walk::{Strides, copy, strides},
    parts,
    shape::Shape,
    tensor::{DType, TensorType},
};

attributes! {
    Identity {}
}

impl Operation<1> for Identity {
    const OPERANDS: [Option<DType>; 1] = [None];

    fn types(&self, [x]: &[TensorType; 1]) -> Result<[TensorType; 1]> {
        Ok([*x])
    }

    fn run(&self, Step { operands: [x], results: [y], units, .. }: Step<1>) -> Result<()> {
        y.data[units.clone()].copy_from_slice(&x.data[units]);
        Ok(())
    }

    fn gradient<'t>(&self, edge: Edge<'t, 1>) -> Option<Expr<'t>> {
        Some(edge.g)
    }
}

attributes! {
    /// The first operand, or in a prediction the second. The compiler puts that one in its place.
    ByMode {}
}

impl Operation<2> for ByMode {
    const PART: u32 = parts::GRAPHS;

    fn types(&self, [a, b]: &[TensorType; 2]) -> Result<[TensorType; 1]> {
        ensure!(a == b, "{a} and {b} differ");
        Ok([*a])
    }

    fn run(&self, Step { operands: [x, _], results, units, context }: Step<2>) -> Result<()> {
        Identity {}.run(Step { operands: &[*x], results, units, context })
    }

    fn gradient<'t>(&self, Edge { g, to, .. }: Edge<'t, 2>) -> Option<Expr<'t>> {
        let zeros = g.apply(Fill { value: 0.0, shape: g.shape() }, []);
        Some(g.apply(*self, if to == 0 { [g, zeros] } else { [zeros, g] }))
    }
}

attributes! {
    /// Axis `i` of the result is axis `axes[i]` of the operand.
    Transpose { axes: PerAxis }
}

impl Operation<1> for Transpose {
    const PART: u32 = parts::ARRANGING;
    const OPERANDS: [Option<DType>; 1] = [None];

    fn types(&self, [x]: &[TensorType; 1]) -> Result<[TensorType; 1]> {
        let (Self { axes }, old) = (self, &x.shape);
        let is_order = axes.len() == old.rank()
            && (0..old.rank()).all(|axis| axes.iter().any(|listed| listed == axis));
        ensure!(is_order, "{axes:?} is not an order of the axes of {old}");
        let mut shape = Shape::SCALAR;
        axes.iter().for_each(|axis| _ = shape.push(old.at(axis)));
        Ok([TensorType { shape, ..*x }])
    }

    fn run(&self, Step { operands: [x], results: [y], units, context }: Step<1>) -> Result<()> {
        let (own, mut from) = (own_strides(&x.shape), Strides::default());
        from.iter_mut().zip(self.axes.iter()).for_each(|(stride, axis)| *stride = own[axis]);
        copy(context.simd, &y.shape, (x.data, &from), (y.data, &own_strides(&y.shape)), units);
        Ok(())
    }

    fn gradient<'t>(&self, edge: Edge<'t, 1>) -> Option<Expr<'t>> {
        let mut inverse = [0; Shape::MAX_RANK];
        self.axes.iter().enumerate().for_each(|(to, from)| inverse[from] = to);
        Some(edge.g.map(Self { axes: PerAxis::new(inverse.into_iter().take(self.axes.len())) }))
    }
}

attributes! {
    /// The part of the operand that starts at `begin` and has this `shape`.
    Slice { begin: PerAxis, shape: Shape }
}

impl Operation<1> for Slice {
    const PART: u32 = parts::ARRANGING;
    const OPERANDS: [Option<DType>; 1] = [None];

    fn types(&self, [x]: &[TensorType; 1]) -> Result<[TensorType; 1]> {
        check_part(&x.shape, &self.shape, &self.begin)?;
        Ok([TensorType { shape: self.shape, ..*x }])
    }

    fn run(&self, Step { operands: [x], results: [y], units, context }: Step<1>) -> Result<()> {
        let from = own_strides(&x.shape);
        let part = &x.data[offset(&self.begin, &from)..];
        copy(context.simd, &y.shape, (part, &from), (y.data, &own_strides(&y.shape)), units);
        Ok(())
    }

    fn gradient<'t>(&self, Edge { operands: [x], g, .. }: Edge<'t, 1>) -> Option<Expr<'t>> {
        Some(g.map(Paste { begin: self.begin, shape: x.shape() }))
    }
}

attributes! {
    /// Writes the operand at `begin` in a result of this `shape`, and leaves the rest as it is. Alone
    /// in a graph, it writes into zeros.
    Paste { begin: PerAxis, shape: Shape }
}

impl Operation<1> for Paste {
    const PART: u32 = parts::ARRANGING;
    const OPERANDS: [Option<DType>; 1] = [None];

    fn types(&self, [x]: &[TensorType; 1]) -> Result<[TensorType; 1]> {
        check_part(&self.shape, &x.shape, &self.begin)?;
        Ok([TensorType { shape: self.shape, ..*x }])
    }

    fn work(&self, [x]: &[Input; 1], _: &[Output; 1]) -> Work {
        Work { units: x.data.len(), cost: 1 }
    }

    fn run(&self, Step { operands: [x], results: [y], units, context }: Step<1>) -> Result<()> {
        if !units.is_empty() {
            let to = own_strides(&y.shape);
            let part = &mut y.data[offset(&self.begin, &to)..];
            copy(context.simd, &x.shape, (x.data, &own_strides(&x.shape)), (part, &to), units);
        }
        Ok(())
    }

    fn gradient<'t>(&self, Edge { operands: [x], g, .. }: Edge<'t, 1>) -> Option<Expr<'t>> {
        Some(g.map(Slice { begin: self.begin, shape: x.shape() }))
    }
}

/// Checks that `part` fits in `whole` from `begin` on. An axis of rows can only be taken whole.
fn check_part(whole: &Shape, part: &Shape, begin: &PerAxis) -> Result<()> {
    let fits_along = |(axis, begin): (usize, usize)| match whole.at(axis) {
        rows if !Shape::is_fixed(rows) => part.at(axis) == rows && begin == 0,
        len => part.at(axis).saturating_add(begin) <= len,
    };
    let fits =
        [part.rank(), begin.len()] == [whole.rank(); 2] && begin.iter().enumerate().all(fits_along);
    ensure!(fits, "{part} from {begin:?} does not fit in {whole}");
    Ok(())
}

fn own_strides(shape: &Shape) -> Strides {
    strides(shape, shape.rank())
}

fn offset(begin: &PerAxis, strides: &Strides) -> usize {
    begin.iter().zip(strides).map(|(begin, stride)| begin * stride).sum()
}
