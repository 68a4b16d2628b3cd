//! Runs a model over a data set, for its predictions or to score it.

use crate::{
    data::{
        Dataset, Rows,
        dataset::{Arguments, Columns},
    },
    error::{Error, Result},
    kernel::softmax::argmax,
    launch::{Executable, Frame},
    program::{Interpreter, Program},
    shape::Shape,
    tensor::{View, ViewMut},
};

/// How many rows a classifier got right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Evaluation {
    /// The rows whose label had the highest score.
    pub correct: usize,
    /// All rows.
    pub rows: usize,
}

impl Evaluation {
    /// The fraction that was right, or NaN if there were no rows.
    pub fn accuracy(&self) -> f64 {
        self.correct as f64 / self.rows as f64
    }
}

pub(super) const MOST_ROWS: usize = 128;

/// Runs `program`, which takes the weights and every column but the last and gives a score for each
/// class, and compares its choices with the labels in the last column.
///
/// It works on as many rows at once as fit in `scratch`, which changes no result as long as the
/// program scores each row on its own. After a run, the part of the block that follows the weights
/// is free for this. Fails with `ResourceExhausted` if not even one row fits, and with
/// `InvalidArgument` if the program, the weights and the data do not match.
pub fn evaluate(
    program: &Program<'_>,
    weights: &[f32],
    dataset: &impl Dataset,
    scratch: &mut [f32],
) -> Result<Evaluation> {
    let (classes, mut correct) = (classes(program)?, 0);
    predict(program, weights, dataset, scratch, |scores, labels| {
        for (row, &label) in labels.as_i32()?.iter().enumerate().take(scores.len() / classes) {
            correct +=
                usize::from(argmax(&scores[row * classes..][..classes]) == Some(label as usize));
        }
        Ok(())
    })?;
    Ok(Evaluation { correct, rows: dataset.rows() })
}

/// Runs `program` as [`evaluate`] does, and passes its output for some rows at a time to `each`, in
/// order, with those rows of the last column. The first error of either ends it.
#[inline(never)]
pub fn predict(
    program: &Program<'_>,
    weights: &[f32],
    dataset: &impl Dataset,
    scratch: &mut [f32],
    mut each: impl FnMut(&[f32], &View<'_>) -> Result<()>,
) -> Result<()> {
    // Borrowed where it is, since a copy would add to the deepest stack in firmware.
    let columns = Columns::of(dataset);
    let columns = columns.as_ref().map_err(Error::clone)?;
    let total = Shape::new([dataset.rows()]).len()?;
    let (most, classes) = (most_rows(program, dataset, scratch.len())?, classes(program)?);
    let mut interpreter = Interpreter::new(program.clone());
    let (batch, rest) = scratch.split_at_mut(columns.len(most)? as usize);
    let (scores, arena) = rest.split_at_mut(most * classes);
    for start in (0..total).step_by(most) {
        let count = most.min(total - start);
        let rows = Rows::in_order(start as u32..(start + count) as u32);
        columns.gather(dataset, rows, batch)?;
        let mut views = Arguments::new();
        columns.view_into(&mut views, weights, count, batch)?;
        let (arguments, labels) = views.split_at(views.len() - 1);
        let scores = &mut scores[..count * classes];
        interpreter.run(&mut Frame::new(
            arguments,
            &mut [ViewMut::f32([count, classes], scores)?],
            arena,
        ))?;
        each(scores, &labels[0])?;
    }
    Ok(())
}

/// The most rows that can be run at once in `room` elements.
#[inline(never)]
fn most_rows(program: &Program<'_>, dataset: &impl Dataset, room: usize) -> Result<usize> {
    let fits =
        |&rows: &usize| scratch_len(program, dataset, rows).is_ok_and(|len| len <= room as u64);
    let Some(most) = (1..=MOST_ROWS).rev().find(fits) else {
        return Err(Error::exhausted("evaluating needs {} bytes, but has {}")
            .numbers([4 * scratch_len(program, dataset, 1)?, 4 * room as u64]));
    };
    Ok(most)
}

#[cfg_attr(target_os = "none", inline(never))]
pub(super) fn scratch_len(
    program: &Program<'_>,
    dataset: &impl Dataset,
    rows: usize,
) -> Result<u64> {
    let scores = rows as u64 * classes(program)? as u64;
    Ok(Columns::of(dataset)?.len(rows)? + scores + program.arena_len(rows)? as u64)
}

#[cfg_attr(target_os = "none", inline(never))]
fn classes(program: &Program<'_>) -> Result<usize> {
    let scores = program.outputs().next().filter(|ty| ty.shape.rank() == 2);
    let classes =
        scores.and_then(|ty| ty.shape.dim(1)).filter(|classes| (1..Shape::ANY).contains(classes));
    classes
        .ok_or_else(|| Error::invalid("the program must give a row of scores for each row of data"))
}
