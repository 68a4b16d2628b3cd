//! Operations without parameters: their values, their gradients, and computing them while building.

use fastrand::Rng;
use tallygrad::{
    DType, Result, Shape, TensorType, View,
    program::{Builder, Init, Value, covers},
};
use tallygrad_tests::tensors::{Tensor, run, run_with};

use crate::{ANY, assert_close, builder, flat, gradients, inputs, noise};

type Function = fn(&mut Builder, Value) -> Result<Value>;

/// A function's values at some points, and the gradient of their sum.
fn at(function: Function, points: &[f32]) -> Result<[Vec<f32>; 2]> {
    let g = &mut builder();
    let [x] = inputs(g, [&[ANY]]);
    let y = function(g, x)?;
    let sum = g.reduce_sum(y, &[0], false)?;
    let slope = g.gradients(sum, &[x])?[0].map_or(x, |it| it.value);
    let found = run(&g.compile(&[x], &[y, slope])?, &[Tensor::f32([points.len()], points)])?;
    Ok([found[0].values(), found[1].values()])
}

/// By Simpson's rule.
fn erf(x: f64) -> f64 {
    let weight = |at: u32| if at.is_multiple_of(200) { 1.0 } else { f64::from(2 + at % 2 * 2) };
    let terms = (0..=200).map(|at| weight(at) * (-(x * f64::from(at) / 200.0).powi(2)).exp());
    terms.sum::<f64>() * x / 600.0 * std::f64::consts::FRAC_2_SQRT_PI
}

#[test]
fn functions_of_one_element_have_their_values_and_slopes() -> Result<()> {
    type Case = (Function, fn(f64) -> f64);
    let cases: [Case; 10] = [
        (Builder::erf, erf),
        (Builder::sin, f64::sin),
        (Builder::cos, f64::cos),
        (Builder::atan, f64::atan),
        (Builder::abs, f64::abs),
        (Builder::softplus, |x| x.exp().ln_1p()),
        (Builder::silu, |x| x / (1.0 + (-x).exp())),
        (Builder::hard_swish, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0),
        (Builder::gelu, |x| x * (1.0 + erf(x / 2_f64.sqrt())) / 2.0),
        (Builder::gelu_tanh, |x| {
            x * (1.0 + (0.7978845608 * (x + 0.044715 * x * x * x)).tanh()) / 2.0
        }),
    ];
    let points = [-4.5, -2.9, -0.7, 0.0, 0.01, 1.3, 3.2];
    for (function, plain) in cases {
        let [values, slopes] = at(function, &points)?;
        let points = points.map(f64::from);
        assert_close(&values, &points.map(plain));
        assert_close(&slopes, &points.map(|x| (plain(x + 1e-6) - plain(x - 1e-6)) / 2e-6));
    }
    Ok(())
}

#[test]
fn ties_and_extremes() -> Result<()> {
    let halves = [-1.5, -0.5, 0.5, 1.5, 2.5, 2.6];
    assert_eq!(at(Builder::round, &halves)?[0], [-2.0, 0.0, 0.0, 2.0, 2.0, 3.0]);
    assert_eq!(at(Builder::floor, &halves)?[0], [-2.0, -1.0, 0.0, 1.0, 2.0, 2.0]);
    let [values, slopes] = at(Builder::softplus, &[-200.0, -30.0, 200.0])?;
    assert_eq!([values[0], values[2], slopes[0], slopes[2]], [0.0, 200.0, 0.0, 1.0]);
    assert_close(&[values[1] * 30_f32.exp()], &[1.0]);
    let [values, slopes] = at(|g, x| g.log_softmax(x, 0), &[-500.0, 500.0])?;
    assert_eq!([values, slopes], [[-1000.0, 0.0], [1.0, -1.0]]);
    Ok(())
}

#[test]
fn a_power_has_pytorchs_gradients_at_zero() -> Result<()> {
    let g = &mut builder();
    let [a, b] = inputs(g, [&[6], &[6]]);
    let y = g.pow(a, b)?;
    let sum = g.reduce_sum(y, &[0], false)?;
    let outputs = [vec![y], gradients(g, sum, &[a, b])].concat();
    let data = [[0.0, 0.0, 0.0, 0.0, 4.0, -2.0], [0.0, 1.0, 2.0, 0.5, 1.5, 3.0]];
    let found = flat(run(&g.compile(&[a, b], &outputs)?, &data.map(|it| Tensor::f32([6], &it)))?);
    assert_eq!(found[..6], [1.0, 0.0, 0.0, 0.0, 8.0, -8.0]);
    assert_eq!(found[6..12], [0.0, 1.0, 0.0, f32::INFINITY, 3.0, 12.0]);
    assert_close(&found[12..17], &[0.0, 0.0, 0.0, 0.0, 8.0 * 4_f64.ln()]);
    assert!(found[17].is_nan());
    Ok(())
}

#[test]
fn a_batch_of_products_has_the_bits_of_each_product_and_of_its_gradients() -> Result<()> {
    for (seed, [m, k, n]) in
        (0..).zip([[1, 1, 1], [5, 3, 17], [9, 140, 35], [4, 0, 3], [2, 6, 130]])
    {
        for [flip_a, flip_b] in [[false, false], [false, true], [true, false], [true, true]] {
            let shapes =
                [if flip_a { [k, m] } else { [m, k] }, if flip_b { [n, k] } else { [k, n] }];
            let program = |batch: &[usize]| {
                let g = &mut builder();
                let [a, b] =
                    inputs(g, shapes.map(|it| [batch, &it].concat()).each_ref().map(|it| &it[..]));
                let y = match batch {
                    [] => g.matmul_transposed(a, flip_a, b, flip_b)?,
                    _ => g.batch_matmul(a, flip_a, b, flip_b)?,
                };
                let loss = g.sin(y)?;
                let loss = g.reduce_sum(loss, &Vec::from_iter(0..2 + batch.len()), false)?;
                let outputs = [vec![y], gradients(g, loss, &[a, b])].concat();
                g.compile(&[a, b], &outputs)
            };
            let random = &mut Rng::with_seed(seed);
            let all = shapes.map(|[i, j]| noise(random, &[3, 2, i, j]));
            let found = run_with(&program(&[ANY, 2])?, &all, 2 * k * n, |_| ())?;
            let piece = |all: &Tensor, index: usize| {
                let values = all.values();
                values[index * values.len() / 6..][..values.len() / 6].to_vec()
            };
            for index in 0..6 {
                let pair = [0, 1].map(|at| Tensor::f32(shapes[at], &piece(&all[at], index)));
                let found = Vec::from_iter(found.iter().flat_map(|it| piece(it, index)));
                assert_eq!(found, flat(run(&program(&[])?, &pair)?), "{shapes:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn elements_are_counted_split_padded_and_scattered() -> Result<()> {
    let g = &mut builder();
    let [x] = inputs(g, [&[ANY]]);
    let counted = g.iota([ANY, 3])?;
    let parts = g.split(counted, 1, &[1, 0, 2])?;
    let padded = g.pad(parts[2], &[[0, 0], [2, 1]])?;
    let indices = g.cast(x, DType::I32)?;
    let sums = g.scatter_add(counted, indices, [2, 3])?;
    let repeated = g.broadcast(parts[0], [ANY, 2])?;
    let program = g.compile(&[x], &[padded, sums, repeated])?;
    let found = run_with(&program, &[Tensor::f32([2], &[1.0, 1.0])], 1, |_| ())?;
    assert_eq!(found[0].values(), [0.0, 0.0, 1.0, 2.0, 0.0, 0.0, 0.0, 4.0, 5.0, 0.0]);
    assert_eq!(found[1].values(), [0.0, 0.0, 0.0, 3.0, 5.0, 7.0]);
    assert_eq!(found[2].values(), [0.0, 0.0, 3.0, 3.0]);
    Ok(())
}

#[test]
fn a_constant_is_evaluated_for_the_fuel_of_its_own_nodes() -> Result<()> {
    let g = &mut builder();
    let mut unrelated = g.iota([1000])?;
    for _ in 0..1000 {
        unrelated = g.neg(unrelated)?;
    }
    let (mut x, one) = (g.constant(View::f32([2], &[1.0, -2.0])?)?, g.fill([1], 1.0)?);
    // Without sharing, this would be 2^40 nodes.
    for _ in 0..40 {
        x = g.maximum(x, x)?;
    }
    let x = g.concat(&[x, one], 0).and_then(|it| g.reshape(it, [1, 3]))?;
    let x = g.pad(x, &[[0, 0], [1, 0]]).and_then(|it| g.stop_gradient(it))?;
    let mut fuel = 1000;
    assert_eq!(g.evaluate(x, &mut fuel), Some(vec![0.0, 1.0, -2.0, 1.0]));
    assert!(fuel > 800, "{fuel}");
    assert_eq!(g.evaluate(x, &mut (999 - fuel)), None);

    let huge = g.fill([1 << 15, 1 << 15], 1.0)?;
    assert_eq!(g.evaluate(huge, &mut (1 << 20)), None);
    let square = g.fill([256, 256], 1.0)?;
    let product = g.matmul(square, square)?;
    assert_eq!(g.evaluate(product, &mut (1 << 18)), None);
    Ok(())
}

#[test]
fn what_can_differ_between_runs_is_not_evaluated() -> Result<()> {
    let g = &mut builder();
    let (one, rows) = (g.fill([], 1.0)?, g.fill([ANY], 1.0)?);
    let index = g.cast(one, DType::I32)?;
    let table = g.fill([1, 2], 1.0)?;
    for value in [
        g.input(TensorType::f32(Shape::SCALAR))?,
        g.parameter("weight", [], Init::Constant(1.0))?,
        g.reduce_sum(rows, &[0], false)?,
        g.dropout(one, 0.5)?,
        g.cond(one, |_| Ok(one), |_| Ok(one))?,
        g.gather(table, index)?,
    ] {
        let value = g.neg(value)?;
        assert_eq!(g.evaluate(value, &mut 1000), None);
    }
    Ok(())
}

#[test]
fn a_pattern_covers_names_and_layers() {
    let name = "encoder.layer.10.query.weight";
    for pattern in
        [name, "encoder", " encoder.layer.10 ", "enc*", "*", "*.weight", "*.query", "e*.1*y", "*r"]
    {
        assert!(covers(pattern, name), "{pattern}");
    }
    for pattern in
        ["", "enc", "encoder.", "encoder.layer.1", "query", "*.que", "*.bias", "*query*layer"]
    {
        assert!(!covers(pattern, name), "{pattern}");
    }
}
