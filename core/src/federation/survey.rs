//! The input scaling from the workers' own rows. Each gives every feature's mean and variance.
//!
//! On the wire, the result has two `f32`s for each feature in turn: its mean and its variance. Another
//! plan follows, with the scaling.

use core::{ops::Range, task::Poll};

use bytemuck::cast;

use crate::{
    data::{Dataset, Rows, dataset::Columns},
    error::{Error, Result},
    tensor::DType,
};

/// A worker's side. Its block has the means, the variances, both as they are being found, and a row.
#[derive(Debug)]
pub(crate) struct Survey<D> {
    dataset: D,
    columns: Columns,
    width: usize,
    done: u32,
}

impl<D: Dataset> Survey<D> {
    pub(crate) fn new(dataset: D) -> Result<Self> {
        let features = dataset.column(0).filter(|it| it.dtype == DType::F32 && dataset.rows() > 0);
        let features =
            features.ok_or(Error::invalid("the input scaling needs rows of f32 features"))?;
        Ok(Self {
            columns: Columns::of(&dataset)?,
            width: features.shape.per_row(),
            done: 0,
            dataset,
        })
    }

    pub(crate) fn block_len(&self) -> Result<usize> {
        Ok(self.columns.words(1)?.saturating_add(self.width.saturating_mul(6)))
    }

    pub(crate) fn results(&self) -> Range<usize> {
        0..2 * self.width
    }

    pub(crate) fn start(&mut self, block: &mut [f32]) {
        self.done = 0;
        block.fill(0.0);
    }

    /// Works for about `budget` operations, by Welford's method. It is ready with the rows.
    pub(crate) fn poll(&mut self, block: &mut [f32], budget: usize) -> Poll<Result<u32>> {
        let _mode = crate::FloatMode::standard();
        let (results, rest) = block.split_at_mut(2 * self.width);
        let (sums, row) = rest.split_at_mut(4 * self.width);
        let (sums, rows) = (sums.as_chunks_mut::<4>().0, self.dataset.rows() as u32);
        for at in (self.done..rows).take(1 + budget / (16 * self.width + 1)) {
            self.columns.gather(&self.dataset, Rows::in_order(at..at + 1), row)?;
            self.done += 1;
            for (words, &x) in sums.iter_mut().zip(&*row) {
                let ([before, squares], x) = (cast::<_, [f64; 2]>(*words), f64::from(x));
                let mean = before + (x - before) / f64::from(self.done);
                *words = cast([mean, squares + (x - before) * (x - mean)]);
            }
        }
        if self.done < rows {
            return Poll::Pending;
        }
        for (to, &words) in results.as_chunks_mut().0.iter_mut().zip(&*sums) {
            let [mean, squares] = cast::<_, [f64; 2]>(words);
            *to = [mean as f32, (squares / f64::from(rows)) as f32];
        }
        Poll::Ready(Ok(rows))
    }
}

/// The scaling that standardises the rows of all `sites`, each of which has its weight and its results.
#[cfg(feature = "alloc")]
pub(crate) fn scaling(sites: &[(u32, &[f32])], width: usize) -> crate::data::Scaling<'static> {
    use alloc::vec::Vec;

    use crate::data::Scaling;

    let _mode = crate::FloatMode::standard();
    let rows: f64 = sites.iter().map(|it| f64::from(it.0)).sum();
    let feature = |at: usize| {
        let mean_of = |term: &dyn Fn(f64, f64) -> f64| {
            let terms = sites
                .iter()
                .map(|&(own, it)| f64::from(own) * term(it[2 * at].into(), it[2 * at + 1].into()));
            terms.sum::<f64>() / rows
        };
        let shift = mean_of(&|mean, _| mean) as f32;
        let apart = |mean: f64| mean - f64::from(shift);
        let deviation =
            libm::sqrt(mean_of(&|mean, variance| variance + apart(mean) * apart(mean))) as f32;
        (shift, if deviation.is_normal() { deviation } else { Scaling::CONSTANT })
    };
    let (shifts, divisors): (Vec<_>, Vec<_>) = (0..width).map(feature).unzip();
    Scaling::PerFeature { shifts: shifts.into(), divisors: divisors.into() }
}
