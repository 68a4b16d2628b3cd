//! Looking up rows of a table, and adding to them. Each is the other's gradient.

use super::{Edge, Expr, Input, Operation, Output, Step, Work, attributes, ensure, index, row};
use crate::{
    error::Result,
    parts,
    shape::Shape,
    tensor::{DType, TensorType},
};

attributes! {
    /// The rows of a table at some indices.
    Gather {}
}

impl Operation<2> for Gather {
    const PART: u32 = parts::TABLES;
    const OPERANDS: [Option<DType>; 2] = [None, Some(DType::I32)];

    fn types(&self, [table, indices]: &[TensorType; 2]) -> Result<[TensorType; 1]> {
        Ok([TensorType { shape: gathered(&table.shape, &indices.shape)?, ..*table }])
    }

    fn work(&self, [table, indices]: &[Input; 2], _: &[Output; 1]) -> Work {
        Work { units: indices.data.len(), cost: row_len(&table.shape) }
    }

    fn run(&self, step: Step<2>) -> Result<()> {
        let Step { operands: [table, indices], results: [y], units, .. } = step;
        let width = row_len(&table.shape);
        for at in units {
            let found = table_row(indices.data[at], &table.shape)?;
            y.data[row(at, width)].copy_from_slice(&table.data[row(found, width)]);
        }
        Ok(())
    }

    fn gradient<'t>(&self, edge: Edge<'t, 2>) -> Option<Expr<'t>> {
        let Edge { operands: [table, indices], g, .. } = edge;
        Some(g.with(Scatter { shape: table.shape() }, indices))
    }
}

attributes! {
    /// A table of zeros of this `shape`, with some rows added at some indices.
    Scatter { shape: Shape }
}

impl Operation<2> for Scatter {
    const PART: u32 = parts::TABLES;
    const OPERANDS: [Option<DType>; 2] = [Some(DType::F32), Some(DType::I32)];

    fn types(&self, [rows, indices]: &[TensorType; 2]) -> Result<[TensorType; 1]> {
        let expected = gathered(&self.shape, &indices.shape)?;
        ensure!(rows.shape == expected, "expected rows of {expected}, found {}", rows.shape);
        Ok([TensorType::f32(self.shape)])
    }

    fn work(&self, [_, indices]: &[Input; 2], [table]: &[Output; 1]) -> Work {
        Work { units: indices.data.len(), cost: row_len(&table.shape) }
    }

    fn run(&self, step: Step<2>) -> Result<()> {
        let Step { operands: [rows, indices], results: [table], units, context } = step;
        let width = row_len(&table.shape);
        if units.start == 0 && context.starts_afresh() {
            table.data.fill(0.0);
        }
        for at in units {
            let sums = &mut table.data[row(table_row(indices.data[at], &table.shape)?, width)];
            sums.iter_mut().zip(&rows.data[row(at, width)]).for_each(|(sum, x)| *sum += x);
        }
        Ok(())
    }

    fn gradient<'t>(&self, edge: Edge<'t, 2>) -> Option<Expr<'t>> {
        let Edge { operands: [_, indices], g, .. } = edge;
        Some(g.with(Gather {}, indices))
    }
}

fn gathered(table: &Shape, indices: &Shape) -> Result<Shape> {
    let mut shape = *indices;
    let fits = table.rank() > 0 && table.dims().skip(1).all(|dim| shape.push(dim));
    ensure!(fits, "cannot index {table} with {indices}");
    Ok(shape)
}

fn row_len(table: &Shape) -> usize {
    table.dims().skip(1).fold(1, usize::wrapping_mul)
}

fn table_row(word: f32, table: &Shape) -> Result<usize> {
    index(word, table.at(0), "the gather index {} is not one of the table's {} rows")
}
