//! Variables that a forward pass changes itself, such as a batch norm's running statistics. A
//! `VarMap` does not mark them, so they are known by changing with no gradient.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use candle_core::{DType, Tensor, Var};
use tallygrad_core::{Code, Error, Result};

use super::failed;

/// The state that other copies of a model have reached since the last step.
#[derive(Default)]
pub(super) struct Carried {
    /// The variables that have ever had a gradient, and so are not state.
    pub(super) trained: BTreeSet<String>,
    /// For each other one that a copy has changed, the changes times their rows.
    sums: BTreeMap<String, Vec<f64>>,
    rows: f64,
}

/// How a copy's variables differ from ours, by name.
pub(super) type Changes = Vec<(String, Vec<f64>)>;

impl Carried {
    pub(super) fn add(&mut self, changes: Changes, rows: usize) {
        self.rows += rows as f64;
        for (name, change) in changes {
            let sum = self.sums.entry(name).or_insert_with(|| vec![0.0; change.len()]);
            sum.iter_mut().zip(change).for_each(|(sum, change)| *sum += change * rows as f64);
        }
    }

    /// Gives `vars` the mean of the copies' state, and starts again.
    pub(super) fn settle(&mut self, vars: &[(String, Var)]) -> candle_core::Result<()> {
        let (mut sums, rows) = (std::mem::take(&mut self.sums), std::mem::take(&mut self.rows));
        for (name, var) in vars.iter().filter(|(name, _)| !self.trained.contains(name)) {
            let Some(sum) = sums.remove(name) else { continue };
            let mean = values(var)?.into_iter().zip(sum).map(|(old, sum)| old + sum / rows);
            let mean = Tensor::from_iter(mean, &candle_core::Device::Cpu)?.reshape(var.shape())?;
            var.set(&mean.to_dtype(var.dtype())?.to_device(var.device())?)?;
        }
        Ok(())
    }

    pub(super) fn clear(&mut self) {
        (self.sums, self.rows) = Default::default();
    }
}

fn values(tensor: &Tensor) -> candle_core::Result<Vec<f64>> {
    tensor.to_device(&candle_core::Device::Cpu)?.flatten_all()?.to_dtype(DType::F64)?.to_vec1()
}

/// How the variable of this `name` has changed, if it has. Fails if it has become a NaN or an infinity.
pub(super) fn change(name: &str, old: &Tensor, new: &Tensor) -> Result<Option<Vec<f64>>> {
    let (old, new) = (values(old).map_err(failed)?, values(new).map_err(failed)?);
    // A mask may have infinities that stay.
    let step =
        |(old, new): (&f64, &f64)| if old.to_bits() == new.to_bits() { 0.0 } else { new - old };
    let change = Vec::from_iter(old.iter().zip(&new).map(step));
    if change.iter().any(|it| !it.is_finite()) {
        let message = format!("{name} is not finite, as a batch norm's is after a single row");
        return Err(Error::with_cause(Code::NotFinite, message));
    }
    Ok(change.iter().any(|&it| it != 0.0).then_some(change))
}

/// Lets forward passes that share state run one at a time, in replica order.
#[derive(Default)]
pub(super) struct Turns {
    queue: Mutex<Queue>,
    moved: Condvar,
}

#[derive(Default)]
struct Queue {
    next: u32,
    is_taken: bool,
    is_closed: bool,
}

/// Dropping it, as a panic does too, lets the next replica go.
pub(super) struct Turn<'a>(&'a Turns);

impl Turns {
    /// Waits for the replicas before this one. Fails once the turns are closed.
    pub(super) fn take(&self, replica: u32) -> Result<Turn<'_>> {
        let waits = |it: &mut Queue| it.next != replica && !it.is_closed;
        let mut queue =
            self.moved.wait_while(self.lock(), waits).unwrap_or_else(PoisonError::into_inner);
        if queue.is_closed {
            return Err(Error::new(Code::Cancelled, "the step has failed"));
        }
        queue.is_taken = true;
        Ok(Turn(self))
    }

    /// Starts no more turns, and gives the one that is running so much `time` to end.
    pub(super) fn close(&self, time: Duration) {
        self.lock().is_closed = true;
        self.moved.notify_all();
        drop(self.moved.wait_timeout_while(self.lock(), time, |it| it.is_taken));
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queue = self.0.lock();
        (queue.next, queue.is_taken) = (queue.next + 1, false);
        self.0.moved.notify_all();
    }
}
