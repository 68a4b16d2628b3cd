//! Operations on scores whose last axis is that of the classes.

use super::{
    EXP_COST, Edge, Expr, Input, Operation, Output, Step, Work, attributes, ensure, index, row,
};
use crate::{
    error::Result,
    kernel::softmax::{cross_entropy, log_sums, offset, softmax, softmax_rows},
    shape::Shape,
    tensor::{DType, TensorType},
};

attributes! {
    Softmax {}
}

impl Operation<1> for Softmax {
    fn types(&self, [x]: &[TensorType; 1]) -> Result<[TensorType; 1]> {
        Ok([*x])
    }

    fn work(&self, [x]: &[Input; 1], _: &[Output; 1]) -> Work {
        let rows = x.data.len().checked_div(x.width()).unwrap_or(0);
        Work { units: rows, cost: x.width().saturating_mul(EXP_COST) }
    }

    fn run(&self, Step { operands: [x], results: [y], units, context }: Step<1>) -> Result<()> {
        if context.simd.has_vectors() {
            let rows = units.start * x.width()..units.end * x.width();
            softmax_rows(context.simd, &x.data[rows.clone()], x.width(), &mut y.data[rows]);
            return Ok(());
        }
        for at in units.map(|at| row(at, x.width())) {
            softmax(context.simd, &x.data[at.clone()], &mut y.data[at]);
        }
        Ok(())
    }

    fn gradient<'t>(&self, Edge { results: [y], g, .. }: Edge<'t, 1>) -> Option<Expr<'t>> {
        let mut column = y.shape();
        if let Some(last) = column.rank().checked_sub(1) {
            column.set(last, 1);
        }
        Some((g - (g * y).sum_to(column)) * y)
    }
}

attributes! {
    /// One loss for each row of logits, given its label.
    CrossEntropy {}
}

impl Operation<2> for CrossEntropy {
    const OPERANDS: [Option<DType>; 2] = [Some(DType::F32), Some(DType::I32)];

    fn types(&self, [logits, labels]: &[TensorType; 2]) -> Result<[TensorType; 1]> {
        check_labels(&logits.shape, &labels.shape).map(|()| [TensorType::f32(labels.shape)])
    }

    fn work(&self, [logits, labels]: &[Input; 2], _: &[Output; 1]) -> Work {
        Work { units: labels.data.len(), cost: logits.width().saturating_mul(EXP_COST) }
    }

    fn run(&self, step: Step<2>) -> Result<()> {
        let Step { operands: [logits, labels], results: [y], units, context } = step;
        let classes = logits.width();
        let in_vectors = context.simd.has_vectors() && classes > 0;
        if in_vectors {
            let rows = &logits.data[units.start * classes..units.end * classes];
            log_sums(context.simd, rows, classes, &mut y.data[units.clone()]);
        }
        for at in units {
            let label = label(labels.data[at], classes)?;
            let logits = &logits.data[row(at, classes)];
            y.data[at] = match in_vectors {
                true => y.data[at] - offset(logits, label),
                false => cross_entropy(context.simd, logits, label),
            };
        }
        Ok(())
    }

    fn gradient<'t>(&self, edge: Edge<'t, 2>) -> Option<Expr<'t>> {
        let Edge { operands: [logits, labels], g, .. } = edge;
        let mut column = g.shape();
        column.push(1);
        let error = logits.map(Softmax {}) - labels.map(OneHot { shape: logits.shape() });
        Some(error * g.reshape(column))
    }
}

attributes! {
    /// A row of zeros for each label, with a one at that label.
    OneHot { shape: Shape }
}

impl Operation<1> for OneHot {
    const OPERANDS: [Option<DType>; 1] = [Some(DType::I32)];

    fn types(&self, [labels]: &[TensorType; 1]) -> Result<[TensorType; 1]> {
        check_labels(&self.shape, &labels.shape).map(|()| [TensorType::f32(self.shape)])
    }

    fn work(&self, [labels]: &[Input; 1], [y]: &[Output; 1]) -> Work {
        Work { units: labels.data.len(), cost: y.width() }
    }

    fn run(&self, Step { operands: [labels], results: [y], units, .. }: Step<1>) -> Result<()> {
        let classes = y.width();
        for at in units {
            let row = &mut y.data[row(at, classes)];
            row.fill(0.0);
            row[label(labels.data[at], classes)?] = 1.0;
        }
        Ok(())
    }

    fn gradient<'t>(&self, _: Edge<'t, 1>) -> Option<Expr<'t>> {
        None
    }
}

fn check_labels(logits: &Shape, labels: &Shape) -> Result<()> {
    let fits = logits.rank() == labels.rank() + 1
        && (0..labels.rank()).all(|axis| labels.at(axis) == logits.at(axis));
    ensure!(fits, "logits of {logits} do not go with labels of {labels}");
    Ok(())
}

fn label(word: f32, classes: usize) -> Result<usize> {
    index(word, classes, "the label {} is not one of the {} classes")
}
