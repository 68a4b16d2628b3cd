//! Runs a model over a data set, for its predictions or to score it. Every host's metrics are here.

use core::iter::Sum;

use crate::{
    data::{
        Dataset, Rows,
        dataset::{Arguments, Columns},
    },
    error::{Error, Result},
    launch::{Executable, Frame},
    program::{Interpreter, Program},
    shape::Shape,
    tensor::{View, ViewMut},
};

/// How many rows a classifier got right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Evaluation {
    /// The rows whose label had the highest score.
    pub correct: usize,
    /// All rows.
    pub rows: usize,
}

impl Evaluation {
    /// Counts one row, which has a score for each class.
    fn add(&mut self, scores: &[f32], label: i32) {
        self.correct += usize::from(best_class(scores) == Some(label as usize));
        self.rows += 1;
    }

    /// The fraction that was right, or NaN if there were no rows.
    pub fn accuracy(&self) -> f64 {
        self.correct as f64 / self.rows as f64
    }
}

impl Sum for Evaluation {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |all, part| Self {
            correct: all.correct + part.correct,
            rows: all.rows + part.rows,
        })
    }
}

/// The class that a row's scores choose: the first of the highest, or none if a score is NaN.
pub fn best_class(scores: &[f32]) -> Option<usize> {
    let mut best = 0;
    for (class, &score) in scores.iter().enumerate() {
        if score.is_nan() {
            return None;
        }
        if score > scores[best] {
            best = class;
        }
    }
    (!scores.is_empty()).then_some(best)
}

/// How far a regression's predictions are from the labels, in the units that it was trained in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Residuals {
    squared_errors: f64,
    squared_labels: f64,
    count: usize,
}

impl Residuals {
    /// Counts some rows, as [`predict`] passes them. Fails unless the labels are `f32`.
    pub fn add(&mut self, predictions: &[f32], labels: &View<'_>) -> Result<()> {
        for (&prediction, &label) in predictions.iter().zip(labels.as_f32()?) {
            let label = f64::from(label);
            let error = f64::from(prediction) - label;
            self.squared_errors += error * error;
            self.squared_labels += label * label;
            self.count += 1;
        }
        Ok(())
    }

    /// The root of the mean squared error, or NaN if there were no rows.
    pub fn rmse(&self) -> f64 {
        libm::sqrt(self.squared_errors / self.count as f64)
    }

    /// The same for always predicting 0, which for standardised labels is the training rows' mean.
    pub fn baseline_rmse(&self) -> f64 {
        libm::sqrt(self.squared_labels / self.count as f64)
    }
}

const MOST_ROWS: usize = 128;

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
    let (classes, mut evaluation) = (classes(program)?, Evaluation::default());
    predict(program, weights, dataset, scratch, |scores, labels| {
        for (scores, &label) in scores.chunks(classes).zip(labels.as_i32()?) {
            evaluation.add(scores, label);
        }
        Ok(())
    })?;
    Ok(evaluation)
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

/// Working memory from the heap, in which [`predict`] is at its quickest.
#[cfg(feature = "alloc")]
pub fn scratch(program: &Program<'_>, dataset: &impl Dataset) -> Result<alloc::vec::Vec<f32>> {
    crate::buffer::zeros(best_scratch_len(program, dataset)?)
}

#[cfg(feature = "alloc")]
pub(super) fn best_scratch_len(program: &Program<'_>, dataset: &impl Dataset) -> Result<usize> {
    const PLENTY: u64 = 1 << 22;
    let needs = |rows| scratch_len(program, dataset, rows);
    let most = needs(dataset.rows().clamp(1, MOST_ROWS)).map_or(PLENTY, |len| len.min(PLENTY));
    Ok(most.max(needs(1)?) as usize)
}

/// The most rows that can be run at once in `room` elements.
#[inline(never)]
fn most_rows(program: &Program<'_>, dataset: &impl Dataset, room: usize) -> Result<usize> {
    let fits =
        |&rows: &usize| scratch_len(program, dataset, rows).is_ok_and(|len| len <= room as u64);
    let Some(most) = (1..=dataset.rows().clamp(1, MOST_ROWS)).rev().find(fits) else {
        return Err(Error::exhausted("evaluating needs {} bytes, but has {}")
            .numbers([4 * scratch_len(program, dataset, 1)?, 4 * room as u64]));
    };
    Ok(most)
}

#[cfg_attr(target_os = "none", inline(never))]
fn scratch_len(program: &Program<'_>, dataset: &impl Dataset, rows: usize) -> Result<u64> {
    let scores = rows as u64 * classes(program)? as u64;
    #[cfg(feature = "alloc")]
    let arena = program.best_arena_len(rows, 1)?;
    #[cfg(not(feature = "alloc"))]
    let arena = program.arena_len(rows)?;
    Ok(Columns::of(dataset)?.len(rows)? + scores + arena as u64)
}

#[cfg_attr(target_os = "none", inline(never))]
fn classes(program: &Program<'_>) -> Result<usize> {
    let scores = program.outputs().next().filter(|ty| ty.shape.rank() == 2);
    let classes = scores
        .and_then(|ty| ty.shape.dim(1))
        .filter(|&classes| classes > 0 && Shape::is_fixed(classes));
    classes
        .ok_or_else(|| Error::invalid("the program must give a row of scores for each row of data"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_of_equal_scores_is_chosen_and_a_nan_is_never_right() {
        let mut some = Evaluation::default();
        some.add(&[1.0, 3.0, 3.0], 1);
        some.add(&[1.0, 3.0, 3.0], 2);
        some.add(&[1.0, f32::NAN], 0);
        assert_eq!(some, Evaluation { correct: 1, rows: 3 });
        let all: Evaluation = [some, Evaluation { correct: 1, rows: 1 }].into_iter().sum();
        assert_eq!(all.accuracy(), 0.5);
    }

    #[test]
    fn residuals_add_up_over_batches() -> Result<()> {
        let mut residuals = Residuals::default();
        residuals.add(&[8.0], &View::f32([1, 1], &[7.0])?)?;
        residuals.add(&[-10.0], &View::f32([1, 1], &[-17.0])?)?;
        assert_eq!([residuals.rmse(), residuals.baseline_rmse()], [5.0, 13.0]);
        Ok(())
    }
}
