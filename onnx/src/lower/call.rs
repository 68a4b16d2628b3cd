//! One node, as the function that lowers it sees it.

use std::cell::Cell;

use tallygrad_core::Result;

use super::{Graph, Tensor, Walk};
use crate::{
    Element,
    message::{ensure, invalid, not_by_rows},
    proto::{Attribute, Node},
};

/// A node with its inputs. Its attributes have been checked against its operator's list.
pub struct Call<'a, 'g> {
    pub node: &'a Node,
    pub walk: &'a Walk<'a, 'g>,
    pub graph: &'g Graph,
    pub opset: i64,
    pub(super) inputs: Vec<Option<Tensor<'g>>>,
    /// How many of the inputs have been asked for.
    pub(super) asked: Cell<usize>,
}

impl<'a, 'g> Call<'a, 'g> {
    pub fn optional(&self, index: usize) -> Option<&Tensor<'g>> {
        self.asked.set(self.asked.get().max(index + 1));
        self.inputs.get(index)?.as_ref()
    }

    pub fn input(&self, index: usize) -> Result<&Tensor<'g>> {
        self.optional(index).ok_or_else(|| invalid(format!("it lacks its input {index}")))
    }

    /// The first input.
    pub fn x(&self) -> Result<&Tensor<'g>> {
        self.input(0)
    }

    /// Every input, of which there must be one.
    pub fn all(&self) -> Result<Vec<Tensor<'g>>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index).cloned()).collect()
    }

    /// The elements of an input that must be fixed when importing. An empty one counts as left out.
    pub fn known(&self, index: usize) -> Result<Option<Vec<f32>>> {
        let Some(input) = self.optional(index).filter(|it| it.len() > 0) else { return Ok(None) };
        let name = self.node.input(index);
        // In a whole run, the data are known too.
        let refuse = if input.per_row { not_by_rows } else { invalid };
        let unknown = || refuse(format!("its input {name} must be known when importing"));
        input.known().map(Some).ok_or_else(unknown)
    }

    /// A known input of one number.
    pub fn number(&self, index: usize) -> Result<Option<f32>> {
        let values = self.known(index)?.unwrap_or_default();
        ensure!(values.len() < 2, "its input {} must be one number", self.node.input(index));
        Ok(values.first().copied())
    }

    /// Integers that are a known input, and were an attribute in earlier opsets.
    pub fn list(&self, index: usize, attribute: &str) -> Result<Option<Vec<i64>>> {
        let given = self.known(index)?.map(|all| all.into_iter().map(|it| it as i64).collect());
        Ok(given.or_else(|| self.ints(attribute).map(Vec::from)))
    }

    fn attribute(&self, name: &str) -> Option<&'a Attribute> {
        self.node.attribute(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.attribute(name).is_some()
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.attribute(name).map_or(default, |it| it.i.unwrap_or(0))
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    /// An integer from 1 to 2^24.
    pub fn size(&self, name: &str, default: usize) -> Result<usize> {
        let size = self.int(name, default as i64);
        ensure!((1..=1 << 24).contains(&size), "its {name} must be from 1 to 2^24");
        Ok(size as usize)
    }

    pub fn float(&self, name: &str, default: f32) -> f32 {
        self.attribute(name).map_or(default, |it| it.f.unwrap_or(0.0))
    }

    pub fn ints(&self, name: &str) -> Option<&'a [i64]> {
        self.attribute(name).map(|it| &*it.ints)
    }

    pub fn text(&self, name: &str, default: &'a str) -> &'a str {
        self.attribute(name).and_then(|it| str::from_utf8(it.s.as_ref()?).ok()).unwrap_or(default)
    }

    pub fn element(&self, name: &str) -> Option<Element> {
        let code = i32::try_from(self.int(name, 0)).unwrap_or(i32::MAX);
        (code != 0).then(|| Element::of(code))
    }

    /// The axis of the first input that the attribute `axis` names.
    pub fn axis(&self, default: i64) -> Result<usize> {
        self.x()?.axis(self.int("axis", default))
    }

    /// Whether the first input has the batch along one of `axes`.
    pub fn spans_rows(&self, axes: &[usize]) -> Result<bool> {
        let batch = self.walk.batch.axes(self.node.input(0), self.x()?);
        Ok(batch.iter().any(|axis| axes.contains(axis)))
    }

    /// Refuses an operation along `axes` if that would mix the rows of a batch.
    pub fn within_rows(&self, axes: &[usize]) -> Result<()> {
        if self.spans_rows(axes)? { Err(super::batch::mixing()) } else { Ok(()) }
    }
}
