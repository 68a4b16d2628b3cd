//! Where the batch is in each tensor, and whether a model keeps its rows apart.
//!
//! Lowering for one row is right only if it does. So a file that takes larger batches is first lowered
//! for one of those, and an axis whose length then differs holds the batch.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
};

use tallygrad_core::{Error, Result};

use super::{Call, Tensor};
use crate::{array::count, message::not_by_rows, proto::Node};

#[derive(Default)]
pub struct Batch {
    /// The rows of the larger batch, and each tensor's dimensions in it.
    rows: usize,
    dims: HashMap<String, Vec<usize>>,
    /// Whether the file takes only that many, and so may have the number in its shapes.
    is_fixed: bool,
    /// The tensors that are computed from a whole batch. Only an `If` may use them on its rows.
    totals: RefCell<HashSet<String>>,
}

pub fn mixing() -> Error {
    not_by_rows("it mixes the rows of a batch")
}

impl Batch {
    pub fn new(rows: usize, is_fixed: bool, dims: HashMap<String, Vec<usize>>) -> Self {
        Self { rows, is_fixed, dims, totals: RefCell::default() }
    }

    /// Whether a tensor could be made for the larger batch.
    pub fn has(&self, name: &str) -> bool {
        self.dims.contains_key(name)
    }

    fn larger(&self, name: &str, tensor: &Tensor) -> Option<&[usize]> {
        Some(self.dims.get(name).filter(|dims| tensor.per_row && dims.len() == tensor.rank())?)
    }

    /// The axes of a tensor that are known to hold the batch.
    pub fn axes(&self, name: &str, tensor: &Tensor) -> Vec<usize> {
        let Some(larger) = self.larger(name, tensor) else { return Vec::new() };
        (0..tensor.rank()).filter(|&axis| larger[axis] != tensor.dims[axis]).collect()
    }

    /// What a `Reshape` gives for one row, if its file was written for a fixed number of them.
    pub fn reshaped(&self, call: &Call) -> Option<Vec<usize>> {
        let (name, x) = (call.node.input(0), call.optional(0).filter(|_| self.is_fixed)?);
        let (old, &[axis]) = (self.larger(name, x)?, &self.axes(name, x)[..]) else { return None };
        let mut new = self.dims.get(call.node.first_output())?.clone();
        // The batch is in a new axis that overlaps its old one: one of just its length, or the first.
        let (start, end) = (count(&old[..axis]), count(&old[..=axis]));
        let overlaps = |&at: &usize| count(&new[..at]) < end && count(&new[..=at]) > start;
        let fits = (0..new.len()).filter(overlaps).filter(|&at| new[at] % self.rows == 0);
        let at = fits.min_by_key(|&at| new[at] != self.rows)?;
        new[at] /= self.rows;
        Some(new)
    }

    /// Cuts down to one row the constants among a node's `inputs` that a file for a fixed batch has
    /// once for each, such as a first state of zeros.
    pub(super) fn narrow(&self, node: &Node, inputs: &mut [Option<Tensor>]) -> Result<()> {
        const BY_ROW: &[&str] = &[
            "Add", "Sub", "Mul", "Div", "And", "Or", "Equal", "Where", "Concat", "RNN", "GRU",
            "LSTM",
        ];
        let mut named = node.input.iter().zip(&*inputs);
        let axes = |(name, it): (&String, &Option<Tensor>)| {
            it.as_ref().and_then(|it| Some(it.rank() - self.axes(name, it).first()?))
        };
        let Some(from_end) = named.find_map(axes).filter(|_| self.is_fixed && node.is(BY_ROW))
        else {
            return Ok(());
        };
        for input in inputs.iter_mut().flatten() {
            let axis = input.rank().checked_sub(from_end).filter(|&it| input.dims[it] == self.rows);
            let Some((axis, all)) = axis.and_then(|axis| Some((axis, input.known()?))) else {
                continue;
            };
            let first = input.slice(axis, 0..1)?;
            if first.expand(&input.dims, false)?.known() == Some(all) {
                *input = first;
            }
        }
        Ok(())
    }

    /// Refuses a node whose `outputs` would differ if its rows were run together.
    pub(super) fn check(&self, call: &Call, outputs: &[Tensor]) -> Result<()> {
        let node = call.node;
        let inputs = || node.input.iter().zip(&call.inputs);
        let inputs = || inputs().filter_map(|(name, tensor)| Some((name, tensor.as_ref()?)));
        // Dynamic quantization takes its range from the row alone, which is no coarser.
        if node.is(&["If", "Loop", "Shape", "Size", "CastLike", "DynamicQuantizeLinear"]) {
            return Ok(());
        }
        let mut totals = self.totals.borrow_mut();
        let has_rows = inputs().any(|(name, tensor)| !self.axes(name, tensor).is_empty());
        let has_total = inputs().any(|(name, _)| totals.contains(name));
        for (name, output) in node.output.iter().zip(outputs) {
            if !output.per_row && (has_rows || has_total) {
                totals.insert(name.clone());
            } else if has_total {
                return Err(mixing());
            } else if let Some(larger) = self.larger(name, output).filter(|_| has_rows) {
                let is_one_axis = self.axes(name, output).len() == 1;
                if !is_one_axis || count(larger) != output.len().saturating_mul(self.rows) {
                    return Err(mixing());
                }
            }
        }
        Ok(())
    }
}
