//! Attention and rotary positions, which were written out in other operators before opset 23.

use tallygrad_core::Result;

use super::{Operator, many, one, shape::repeat, sources::diagonals};
use crate::{
    Element,
    array::count,
    lower::{Call, Tensor},
    message::ensure,
};

pub const OPERATORS: &[Operator] = &[
    many(
        "Attention",
        "is_causal=0|1 kv_num_heads:i q_num_heads:i qk_matmul_output_mode=0|1|2|3 scale:f softcap:f \
        softmax_precision=1",
        attention,
    ),
    one("RotaryEmbedding", "interleaved=0|1 num_heads:i rotary_embedding_dim:i", rotary),
];

/// An input as `[batch, heads, tokens, width]`. One of three axes has its `heads` side by side.
fn by_head<'g>(c: &Call<'_, 'g>, index: usize, heads: &str) -> Result<Tensor<'g>> {
    let x = c.input(index)?;
    let Ok([_, _, width]) = x.sizes() else { return x.sizes::<4>().map(|_| x.clone()) };
    let heads = c.size(heads, 0)?;
    x.replace_axis(2, &[heads, width / heads])?.transpose(&[0, 2, 1, 3])
}

/// Undoes [`by_head`] of the first input.
fn as_given<'g>(c: &Call<'_, 'g>, y: Tensor<'g>) -> Result<Tensor<'g>> {
    let [batch, heads, tokens, width] = y.sizes()?;
    match c.x()?.rank() {
        3 => y.transpose(&[0, 2, 1, 3])?.reshape(&[batch, tokens, count(&[heads, width])]),
        _ => Ok(y),
    }
}

fn attention<'g>(c: &Call<'_, 'g>) -> Result<Vec<Tensor<'g>>> {
    let with_past = |index| {
        let new = by_head(c, index, "kv_num_heads")?;
        c.optional(index + 3)
            .map_or(Ok(new.clone()), |past| Tensor::concat(&[past.clone(), new], 2))
    };
    let (queries, keys, values) = (by_head(c, 0, "q_num_heads")?, with_past(1)?, with_past(2)?);
    let ([_, heads, _, width], [_, shared, tokens, _]) = (queries.sizes()?, keys.sizes()?);
    ensure!(shared > 0 && heads % shared == 0, "{heads} heads cannot share {shared} of keys");
    let spread = |x| repeat(x, 1, [1, heads / shared]);

    let scale = c.float("scale", 1.0 / (width as f32).sqrt());
    let products = queries.mul(scale)?.matmul(&spread(&keys)?.transposed()?)?;
    let (cap, never) = (c.float("softcap", 0.0), f32::NEG_INFINITY);
    let capped = if cap == 0.0 { products.clone() } else { products.div(cap)?.tanh()?.mul(cap)? };
    let mut masked = capped.clone();
    if let Some(mask) = c.optional(3) {
        let bias =
            if mask.element == Element::Bool { mask.select(0.0, never)? } else { mask.clone() };
        let (last, filler) = (bias.axis(-1)?, c.graph.fill(&[], never)?);
        let missing = if c.opset < 24 { 0 } else { tokens.saturating_sub(bias.dims[last]) };
        masked = masked.add(bias.pad(last, [0, missing], &filler)?)?;
    }
    if c.flag("is_causal") {
        let past = tokens - by_head(c, 1, "kv_num_heads")?.dims[2];
        masked = masked.add(diagonals(&products)?.greater(past as f32)?.select(never, 0.0)?)?;
    }
    if let Some(lengths) = c.optional(6) {
        ensure!(!c.flag("is_causal"), "is_causal together with lengths of keys is not supported");
        let is_real = lengths.along(0, 4)?.greater(c.graph.positions(tokens, 1)?)?;
        masked = masked.add(is_real.select(0.0, never)?)?;
    }
    let is_masked = masked.value != capped.value;
    let shares = if is_masked {
        // A query that may see no key gives zeros.
        let sees = masked.max(&[3])?.greater(never)?;
        sees.gate(sees.gate(&masked)?.softmax(3)?)?.typed(masked.element)
    } else {
        masked.softmax(3)?
    };
    let y = as_given(c, shares.matmul(&spread(&values)?)?)?;
    // ONNX first had the mask before the cap, so what it means by these stages has changed.
    let is_unsettled = c.opset < 25 && is_masked;
    if is_unsettled && cap != 0.0 {
        return Ok(vec![y, keys, values]);
    }
    let stages = [products, if is_unsettled { masked.clone() } else { capped }, masked, shares];
    let stage = stages[c.int("qk_matmul_output_mode", 0) as usize].clone();
    Ok(vec![y, keys, values, stage])
}

fn rotary<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let x = by_head(c, 0, "num_heads")?;
    let (width, name) = (x.dims[3], "rotary_embedding_dim");
    let turned = if c.flag(name) { c.size(name, 0)? } else { width };
    let [part, rest] = [0..turned, turned..width].map(|range| x.slice(3, range));
    let angle = |index| {
        let cache = c.input(index)?;
        let own =
            c.optional(3).map_or(Ok(cache.clone()), |ids| cache.gather(cache.axis(0)?, ids))?;
        let [batch, tokens, _] = own.sizes()?;
        own.slice(2, 0..turned / 2)?.reshape(&[batch, 1, tokens, turned / 2])
    };
    let (cos, sin, part) = (angle(1)?, angle(2)?, part?);
    let (pairs, axis) =
        if c.flag("interleaved") { ([turned / 2, 2], 4) } else { ([2, turned / 2], 3) };
    let [a, b] = part.replace_axis(3, &pairs)?.chunks(axis)?;
    let mut dims = cos.dims.clone();
    dims.insert(axis, 1);
    let (cos, sin) = (cos.reshape(&dims)?, sin.reshape(&dims)?);
    let halves = [a.mul(&cos)?.sub(b.mul(&sin)?)?, a.mul(sin)?.add(b.mul(cos)?)?];
    as_given(c, Tensor::concat(&[Tensor::concat(&halves, axis)?.reshape(&part.dims)?, rest?], 3)?)
}
