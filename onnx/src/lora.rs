//! Low-rank adapters: a frozen matrix `w` is used as `w + a b`, and `b` starts as zeros.

use std::borrow::Cow;

use tallygrad_core::{
    Result,
    program::{Init, Parameter, Parameters},
    train::ModelFile,
};

use crate::{
    lower::{Tensor, shape},
    message::ensure,
};

/// The names of a matrix's `a` and `b`.
pub fn names(matrix: &str) -> [String; 2] {
    ["lora_a", "lora_b"].map(|part| format!("{matrix}.{part}"))
}

pub fn adapt<'g>(name: &str, matrix: &Tensor<'g>, rank: usize) -> Result<Tensor<'g>> {
    let ([rows, columns], [a, b], graph) = (matrix.sizes()?, names(name), matrix.graph);
    let part = |name: &str, dims: [usize; 2]| {
        let value = graph.build(|it| it.parameter(name, shape(false, &dims)?, Init::Stored));
        value.map(|value| graph.shared(value, matrix.element, &dims))
    };
    matrix.add(part(&a, [rows, rank])?.matmul(&part(&b, [rank, columns])?)?)
}

/// Writes the first values of an adapter's part, into zeros.
pub fn initialise(part: &Parameter, seed: u64, values: &mut [f32]) -> Result<()> {
    if part.name.ends_with(".lora_a") {
        as_linear(&part.name, part.shape.dim(0).unwrap_or(1), seed, values)
    } else {
        Ok(())
    }
}

/// Draws `values` as PyTorch does for a linear layer of so many `inputs`.
pub fn as_linear(name: &str, inputs: usize, seed: u64, values: &mut [f32]) -> Result<()> {
    let mut alone = Parameters::new();
    alone.add(name, [values.len()], Init::Uniform(1.0 / (inputs as f32).sqrt()))?;
    alone.initialise(seed, values)
}

/// Adds a matrix's adapter to its `values`, if it has one, with the rounding that training had.
pub fn merge(name: &str, file: &ModelFile, values: &mut Cow<'_, [f32]>) -> Result<()> {
    let [a, b] = names(name).map(|name| file.model.parameters().get(&name));
    let Some((a, b)) = a.zip(b) else { return Ok(()) };
    let dims = [a.shape.dim(0), a.shape.dim(1), b.shape.dim(1)].map(Option::unwrap_or_default);
    let ([rows, rank, columns], [a, b]) = (dims, [a, b].map(|it| &file.weights[it.range.clone()]));
    let fits = [a.len(), b.len(), values.len()]
        == [rows * rank, rank * columns, rows.saturating_mul(columns)];
    ensure!(fits && !a.is_empty() && !b.is_empty(), "the adapter of {name} does not fit it");
    for (row, a) in values.to_mut().chunks_mut(columns).zip(a.chunks(rank)) {
        for (column, value) in row.iter_mut().enumerate() {
            *value += a.iter().zip(b.chunks(columns)).fold(0.0, |sum, (a, b)| sum + a * b[column]);
        }
    }
    Ok(())
}
