//! An operation that only tests have. It has more operands, results and attributes than any other.

use super::{Edge, Expr, Operation, Step, attributes, ensure};
use crate::{error::Result, tensor::TensorType};

attributes! {
    /// Two sums of three tensors of one shape. Each has three weights, and then three offsets.
    Example { sums: [[f32; 6]; 2] }
}

impl Operation<3, 2> for Example {
    fn types(&self, [a, b, c]: &[TensorType; 3]) -> Result<[TensorType; 2]> {
        ensure!(a == b && b == c, "{a}, {b} and {c} differ");
        Ok([*a; 2])
    }

    fn run(&self, Step { operands, results, units, .. }: Step<3, 2>) -> Result<()> {
        for (y, sum) in results.iter_mut().zip(self.sums) {
            for at in units.clone() {
                y.data[at] = (0..3).map(|i| sum[i] * (operands[i].data[at] + sum[3 + i])).sum();
            }
        }
        Ok(())
    }

    fn gradient<'t>(&self, Edge { g, from, to, .. }: Edge<'t, 3, 2>) -> Option<Expr<'t>> {
        Some(g * g.scalar(self.sums[from][to]))
    }
}
