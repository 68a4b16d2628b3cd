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
    /// For a tensor whose batch is merged with other axes: the length of those that come before it.
    outer: RefCell<HashMap<String, usize>>,
}

pub fn mixing() -> Error {
    not_by_rows("it mixes the rows of a batch")
}

impl Batch {
    pub fn new(rows: usize, is_fixed: bool, dims: HashMap<String, Vec<usize>>) -> Self {
        Self { rows, is_fixed, dims, ..Self::default() }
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

    /// The one axis that holds the batch, and the length of what is merged into it before the batch.
    pub fn place(&self, name: &str, tensor: &Tensor) -> Option<(usize, usize)> {
        let [axis] = self.axes(name, tensor)[..] else { return None };
        let is_alone = tensor.dims[axis] == 1;
        Some((axis, if is_alone { 1 } else { *self.outer.borrow().get(name)? }))
    }

    /// The [`Batch::place`] in the output of a node that only reshapes, if that of its input is known.
    /// It is `None` within if the rows are then spread over several axes.
    fn place_after(&self, call: &Call) -> Option<Option<(usize, usize)>> {
        let (name, x) = (call.node.input(0), call.optional(0)?);
        let ((axis, outer), new) = (self.place(name, x)?, self.dims.get(call.node.first_output())?);
        let before = count(&x.dims[..axis]).saturating_mul(outer);
        let through = before.saturating_mul(self.rows);
        let holds = |&at: &usize| {
            before.is_multiple_of(count(&new[..at])) && count(&new[..=at]).is_multiple_of(through)
        };
        (x.len() > 0).then(|| (0..new.len()).find(holds).map(|at| (at, before / count(&new[..at]))))
    }

    /// What a `Reshape` gives for one row, if its file was written for a fixed number of them.
    pub fn reshaped(&self, call: &Call) -> Option<Vec<usize>> {
        let (axis, _) = self.place_after(call).filter(|_| self.is_fixed)??;
        let mut dims = self.dims.get(call.node.first_output())?.clone();
        dims[axis] /= self.rows;
        Some(dims)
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
                let axis = self.axes(name, output)[0];
                let is_alike = |(name, input): (&String, &Tensor)| {
                    self.place(name, input).filter(|it| input.dims[it.0] == output.dims[axis])
                };
                let place = match node.is(&["Reshape", "Flatten"]).then(|| self.place_after(call)) {
                    Some(Some(place)) => Some(place.filter(|it| it.0 == axis).ok_or_else(mixing)?),
                    Some(None) => None,
                    None => inputs().find_map(is_alike),
                };
                self.outer.borrow_mut().extend(place.map(|(_, outer)| (name.clone(), outer)));
            }
        }
        Ok(())
    }
}
