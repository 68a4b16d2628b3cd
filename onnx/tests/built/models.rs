//! Models that are made with the builder.

use fastrand::Rng;
use tallygrad_core::{
    DType, Result, Shape, TensorType,
    program::{Builder, Init, Optionals, Padding, Value, Window},
    train::{Model, ModelFile, Scaling},
};

const ANY: usize = Shape::ANY;
pub const REGRESSION: &str =
    r#"{"format":1,"columns":[],"target":{"task":"regression","shift":150.5,"divisor":20.0}}"#;

/// A model with weights of which none is zero, as first biases are.
pub fn weighted(model: Model) -> ModelFile {
    let mut rng = Rng::with_seed(7);
    let weights = (0..model.parameters().elements()).map(|_| rng.f32() - 0.5).collect();
    ModelFile::new(model, weights)
}

/// A regressor of whatever is built on rows of this `width`, flattened.
pub fn regressor(
    width: usize,
    build: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<ModelFile> {
    let mut g = Builder::new(Optionals::On);
    let x = g.input(TensorType::f32([ANY, width]))?;
    let y = build(&mut g, x).and_then(|y| g.flatten(y))?;
    let y = g.dense("out", y, 2)?;
    Model::regressor(g, x, y).map(weighted)
}

fn parameter(g: &mut Builder, shape: impl Into<Shape>) -> Result<Value> {
    g.parameter(&format!("p{}.weight", g.parameters().iter().len()), shape, Init::Glorot)
}

/// The command line's models, with each kind of scaling.
pub fn built_in() -> Result<Vec<(&'static str, ModelFile)>> {
    let standard = || Scaling::PerFeature {
        shifts: vec![1.0, -2.0, 0.0, 0.5].into(),
        divisors: vec![0.5, 2.0, 1.0, 3.0].into(),
    };
    let mut mlp = weighted(Model::mlp(4, &[5, 6], 3)?);
    let mut cnn = weighted(Model::cnn([9, 8, 2], 3)?);
    let mut regression = weighted(Model::mlp_regressor(4, &[5])?);
    (mlp.scaling, cnn.scaling) = (Some(standard()), Some(Scaling::Divide(0.25)));
    (regression.scaling, regression.schema) = (Some(standard()), Some(REGRESSION.into()));
    Ok(vec![("mlp", mlp), ("cnn", cnn), ("regression", regression)])
}

/// Some operations that each keep `values` as `[rows, 12]`. Conditionals, up to a `depth`, choose by
/// a weight, or by the data if the rows may `mix`.
fn rows(
    g: &mut Builder,
    rng: &mut Rng,
    mut values: Vec<Value>,
    depth: u32,
    mix: bool,
) -> Result<Value> {
    for _ in 0..6 {
        let (a, b) = (values[values.len() - 1], values[rng.usize(..values.len())]);
        let value = match rng.u32(..if depth == 0 { 18 } else { 21 }) {
            0 => [Builder::add, Builder::sub, Builder::mul, Builder::maximum][rng.usize(..4)](
                g, a, b,
            ),
            1 => [Builder::neg, Builder::sigmoid, Builder::relu, Builder::softmax][rng.usize(..4)](
                g, a,
            ),
            2 => {
                let positive = g.tanh(b).and_then(|it| g.exp(it))?;
                let y = [Builder::sqrt, Builder::log][rng.usize(..2)](g, positive)?;
                g.add(a, y).and_then(|sum| g.div(sum, positive))
            }
            3 => {
                let weight = parameter(g, [12, 12])?;
                g.matmul_transposed(a, false, weight, rng.bool())
            }
            4 => {
                let limit = parameter(g, [12])?;
                let mask = g.greater(b, limit)?;
                let ones = g.cast(mask, DType::F32)?;
                g.select(mask, a, limit).and_then(|it| g.add(it, ones))
            }
            5 => {
                let (x, axes) = (g.reshape(b, [ANY, 3, 4])?, [1 + rng.usize(..2)]);
                let fold = [Builder::reduce_sum, Builder::reduce_max, Builder::reduce_mean];
                let folded = fold[rng.usize(..3)](g, x, &axes, true)?;
                g.reshape(a, [ANY, 3, 4]).and_then(|a| g.sub(a, folded))
            }
            6 => g.reshape(a, [ANY, 2, 3, 2]).and_then(|x| g.transpose(x, &[0, 3, 1, 2])),
            7 => g.concat(&[a, b], 1).and_then(|it| g.slice(it, &[0, rng.usize(..12)], [ANY, 12])),
            8 => {
                let (x, weight) = (g.reshape(a, [Shape::rows(3), 4])?, parameter(g, [4, 4])?);
                g.matmul(x, weight)
            }
            9 => g
                .fill([ANY, 12], 0.5)
                .and_then(|half| g.add(a, half))
                .and_then(|x| g.dropout(x, if mix { 0.5 } else { 0.0 })),
            10 => {
                let (table, three) = (parameter(g, [4])?, g.fill([], 3.0)?);
                let ids = g
                    .sigmoid(b)
                    .and_then(|it| g.mul(it, three))
                    .and_then(|it| g.cast(it, DType::I32))?;
                g.gather(table, ids).and_then(|found| g.add(a, found))
            }
            11..15 => images(g, rng, a),
            15 => {
                let all = [
                    Builder::erf,
                    Builder::floor,
                    Builder::round,
                    Builder::sin,
                    Builder::cos,
                    Builder::atan,
                    Builder::softplus,
                    Builder::gelu,
                ];
                let (base, bent) =
                    (g.tanh(a).and_then(|it| g.exp(it))?, all[rng.usize(..all.len())](g, b)?);
                g.tanh(bent).and_then(|it| g.pow(base, it))
            }
            16 => {
                let (a, b) = (g.reshape(a, [ANY, 3, 2, 2])?, g.reshape(b, [ANY, 3, 2, 2])?);
                g.batch_matmul(a, rng.bool(), b, rng.bool())
            }
            17 => {
                let counts = if mix { g.iota([ANY, 12]) } else { g.iota([12]) }?;
                g.sin(counts).and_then(|it| g.add(a, it))
            }
            _ => {
                let mut weight = parameter(g, [])?;
                if mix {
                    weight = g
                        .reduce_mean(values[0], &[0, 1], false)
                        .and_then(|it| g.add(it, weight))?;
                }
                let branch = |g: &mut Builder, seed| {
                    let rng = &mut Rng::with_seed(seed);
                    Ok([
                        rows(g, rng, values.clone(), depth - 1, mix)?,
                        values[rng.usize(..values.len())],
                    ])
                };
                let seed = rng.u64(..1 << 32);
                let [first, second] = if rng.bool() {
                    let zero = g.fill([], 0.0)?;
                    let predicate = g.greater(weight, zero)?;
                    g.cond(predicate, |g| branch(g, seed), |g| branch(g, seed + 1))?
                } else {
                    let eight = g.fill([], 8.0)?;
                    let index = g.mul(weight, eight).and_then(|it| g.cast(it, DType::I32))?;
                    g.case(index, 1 + rng.usize(..4), |g, at| branch(g, seed + at as u64))?
                };
                g.add(first, second)
            }
        }?;
        values.push(g.reshape(value, [ANY, 12])?);
    }
    Ok(values[values.len() - 1])
}

/// A convolution and perhaps a pool, and a layer that brings the width back to 12.
fn images(g: &mut Builder, rng: &mut Rng, x: Value) -> Result<Value> {
    let weight = parameter(g, [12, 120])?;
    let x = g.matmul(x, weight).and_then(|x| g.reshape(x, [ANY, 6, 5, 4]))?;
    let padding = [Padding::Same, Padding::Valid][rng.usize(..2)];
    let mut pair = |most: usize| [rng.usize(1..=most), rng.usize(1..=most)];
    let ([height, width], strides, window, steps) = (pair(4), pair(3), pair(3), pair(2));
    let mut moves = Window::default();
    (moves.strides, moves.dilations, moves.padding) = (strides, pair(2), [pair(2), pair(2)]);
    let size = pair(9);
    moves.groups = 1 << rng.usize(..3);
    let y = match rng.u32(..3) {
        0 => parameter(g, [height, width, 4, 8]).and_then(|it| g.conv2d(x, it, strides, padding)),
        1 => parameter(g, [height, width, 4 / moves.groups, 8])
            .and_then(|it| g.convolve(x, it, &moves)),
        _ => parameter(g, [height, width, 8 / moves.groups, 4])
            .and_then(|it| g.convolve_transposed(x, it, &moves, size)),
    }?;
    let mut y = parameter(g, [8]).and_then(|bias| g.add(y, bias))?;
    if rng.bool() {
        y = g.tanh(y).and_then(|y| g.max_pool(y, window, steps, Padding::Same))?;
    }
    let y = g.flatten(y)?;
    let weight = parameter(g, [g.ty(y)?.shape.dim(1).unwrap(), 12])?;
    g.matmul(y, weight)
}

/// A model whose rows are independent, so that it can be imported again.
pub fn random(seed: u64) -> Result<ModelFile> {
    regressor(12, |g, x| rows(g, &mut Rng::with_seed(seed), vec![x], 2, false))
}

/// A model whose prediction holds a gradient, and so the operations that only gradients have.
pub fn saliency(seed: u64) -> Result<ModelFile> {
    regressor(12, |g, x| {
        g.set_optionals([Optionals::On, Optionals::Off][seed as usize % 2]);
        let y = rows(g, &mut Rng::with_seed(seed), vec![x], 2, true).and_then(|y| g.add(x, y))?;
        let labels = g.fill([ANY], 3.0).and_then(|it| g.cast(it, DType::I32))?;
        let loss = g.cross_entropy_loss(y, labels)?;
        let names = Vec::from_iter(g.parameters().iter().map(|it| it.name.clone()));
        let values = Vec::from_iter(names.iter().filter_map(|name| g.value(name)).chain([x]));
        let mut total = g.add(y, loss)?;
        for gradient in g.gradients(loss, &values)?.into_iter().flatten() {
            // Each element counts differently, so that one in a wrong place shows.
            let shape = g.ty(gradient.value)?.shape;
            let factors = if shape.is_known() { parameter(g, shape)? } else { x };
            let products = g.mul(gradient.value, factors)?;
            let sum = g.reduce_sum(products, &Vec::from_iter(0..shape.rank()), false)?;
            total = g.add(total, sum)?;
        }
        g.stop_gradient(total)
    })
}

/// A model of features, ids and a mask, with a parameter that has an input's name.
pub fn several_inputs() -> Result<ModelFile> {
    let mut g = Builder::new(Optionals::On);
    let x = g.input(TensorType::f32([ANY, 2, 3]))?;
    let (ids, mask) =
        (g.input(TensorType::i32([ANY, 2]))?, g.input(TensorType::bool([ANY, 2, 1]))?);
    let (words, other) = (g.embedding("words", ids, 3, 3)?, g.parameter("x1", [3], Init::Glorot)?);
    let y = g.add(x, words).and_then(|y| g.select(mask, y, other)).and_then(|y| g.flatten(y))?;
    let (logits, labels) = (g.dense("out", y, 2)?, g.input(TensorType::i32([ANY]))?);
    let loss = g.cross_entropy_loss(logits, labels)?;
    let mut file = weighted(Model::new(&g, &[x, ids, mask], &[labels], logits, loss)?);
    file.scaling = Some(Scaling::Divide(2.0));
    Ok(file)
}
