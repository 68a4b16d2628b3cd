//! What a model's frozen first layers make of each row, computed once and not in every epoch.

use alloc::vec::Vec;

use super::{Dataset, Model, Rows};
use crate::{
    buffer::zeros,
    data::dataset::for_batches,
    error::{Error, Result},
    launch::{Crew, Executable, Frame},
    program::{Interpreter, Program},
    tensor::{TensorType, ViewMut},
};

/// A data set that stands for another, with an [executable](FrozenCache::executable) that trains on it
/// to the very weights that the model would reach on the other. Their checkpoints are the same too.
///
/// The other's rows must be the same in every step, which augmented ones are not.
#[derive(Clone, Debug)]
pub struct FrozenCache {
    trunk: Program<'static>,
    rest: Program<'static>,
    rows: usize,
    /// The frozen layers' output, and then the targets. They are empty until it is filled.
    columns: Vec<(TensorType, Vec<f32>)>,
}

impl FrozenCache {
    /// Plans the cache of so many `rows`, and allocates nothing for them yet. It is `None` unless the
    /// model has its graph and no conditional, and starts with frozen layers that treat each row on its
    /// own and have no dropout.
    pub fn new(model: &Model, rows: usize) -> Option<Self> {
        // A trunk that does not compile, as when its rows would be too long, is one not to cache.
        let [trunk, rest] = model.graph()?.cut_trunk().ok()??;
        let columns = rest.arguments().skip(1).map(|ty| (ty, Vec::new())).collect();
        Some(Self { trunk, rest, rows, columns })
    }

    /// The bytes that it takes once it is filled.
    pub fn bytes(&self) -> usize {
        let each = self.columns.iter().map(|(ty, _)| ty.shape.per_row()).sum::<usize>();
        each.saturating_mul(self.rows).saturating_mul(4)
    }

    /// What trains on it. Its weights are all the model's.
    pub fn executable(&self) -> Interpreter<'static> {
        Interpreter::new(self.rest.clone())
    }

    /// Runs the frozen layers of the model's `weights` on every row, with any `crew`'s help. Fails if
    /// there is no memory, or if the weights or the rows are not those that it was planned for.
    pub fn fill(
        &mut self,
        weights: &[f32],
        dataset: &impl Dataset,
        crew: Option<&dyn Crew>,
    ) -> Result<()> {
        if dataset.rows() != self.rows {
            return Err(Error::invalid("the cache is for {} rows, not {}")
                .numbers([self.rows, dataset.rows()]));
        }
        let mut columns = Vec::new();
        for (ty, _) in &self.columns {
            columns.push((*ty, zeros(ty.shape.per_row().saturating_mul(self.rows))?));
        }
        let threads = crew.map_or(1, |crew| crew.size());
        let (batch, features) = (16 * threads, self.trunk.arguments().count());
        let mut arena = zeros(self.trunk.best_arena_len(batch, threads)?)?;
        let (mut trunk, mut done) = (Interpreter::new(self.trunk.clone()), 0);
        for_batches(dataset, batch, weights, &mut |rows, arguments| {
            let other = || Error::invalid("the data's columns are not the model's");
            let (features, targets) = arguments.split_at_checked(features).ok_or_else(other)?;
            let mut places = columns.iter_mut().map(|(ty, words)| {
                let len = ty.shape.per_row();
                ViewMut::from_words(ty.with_rows(rows), &mut words[done * len..][..rows * len])
            });
            let outputs = &mut [places.next().ok_or_else(other)??];
            trunk.run(&mut Frame { crew, ..Frame::new(features, outputs, &mut arena) })?;
            let mut targets = targets.iter();
            for place in places {
                let mut place = place?;
                let target = targets.next().filter(|it| it.ty() == place.ty()).ok_or_else(other)?;
                place.words().copy_from_slice(target.words());
            }
            done += rows;
            Ok(())
        })?;
        self.columns = columns;
        Ok(())
    }
}

impl Dataset for FrozenCache {
    fn rows(&self) -> usize {
        self.rows
    }

    fn column(&self, index: usize) -> Option<TensorType> {
        self.columns.get(index).map(|(ty, _)| *ty)
    }

    fn gather(&self, rows: Rows, columns: &mut [ViewMut<'_>]) -> Result<()> {
        for ((ty, words), column) in self.columns.iter().zip(columns) {
            let len = ty.shape.per_row();
            for (row, to) in rows.clone().zip(column.words().chunks_exact_mut(len.max(1))) {
                let from = words.get(row * len..(row + 1) * len);
                to.copy_from_slice(
                    from.ok_or(Error::invalid("the cache has not been filled with that row"))?,
                );
            }
        }
        Ok(())
    }
}
