//! The builder's layers, against their formulas in plain loops and against finite differences.

use std::collections::BTreeMap;

use fastrand::Rng;
use tallygrad::{
    Result, Shape, TensorType, Trainer, View,
    program::{Builder, Norm, Value, Window},
    train::{Examples, Model, ModelFile, Optimizer, Settings},
};
use tallygrad_tests::tensors::{Tensor, run};

use crate::{ANY, assert_close, builder, flat, gradients, inputs, noise};

const ROWS: usize = 2;
/// The input is `[ROWS, STEPS, WIDTH]`.
const STEPS: usize = 5;
const WIDTH: usize = 6;

/// A layer's parameters by name, and its input as `x`.
struct Tensors(BTreeMap<String, Vec<f64>>);

impl Tensors {
    fn dense(&self, name: &str, x: &[f64]) -> Vec<f64> {
        let (weight, bias) = (&self.0[&format!("{name}.weight")], &self.0[&format!("{name}.bias")]);
        let unit = |o: usize| bias[o] + dot(x.iter(), weight[o..].iter().step_by(bias.len()));
        (0..bias.len()).map(unit).collect()
    }

    /// The steps of each row.
    fn sequences(&self) -> impl Iterator<Item = Vec<&[f64]>> {
        self.0["x"].chunks(STEPS * WIDTH).map(|row| row.chunks(WIDTH).collect())
    }

    /// Each element, normalised among those of its `group`.
    fn normalised(&self, group: fn(usize) -> usize) -> Vec<f64> {
        let x = &self.0["x"];
        let element = |at: usize| {
            let others = (0..x.len()).filter(|&other| group(other) == group(at));
            let others = Vec::from_iter(others.map(|other| x[other]));
            let mean = others.iter().sum::<f64>() / others.len() as f64;
            let variance = dot(others.iter(), others.iter()) / others.len() as f64 - mean * mean;
            let y = (x[at] - mean) / (variance + 1e-5).sqrt();
            y * self.0["it.weight"][at % WIDTH] + self.0["it.bias"][at % WIDTH]
        };
        (0..x.len()).map(element).collect()
    }
}

fn dot<'a>(a: impl Iterator<Item = &'a f64>, b: impl Iterator<Item = &'a f64>) -> f64 {
    a.zip(b).map(|(a, b)| a * b).sum()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// Checks a layer's values against a `formula`, and its gradients against that formula's slopes.
fn check(
    layer: impl Fn(&mut Builder, Value) -> Result<Value>,
    formula: impl Fn(&Tensors) -> Vec<f64>,
) -> Result<()> {
    let (g, random) = (&mut builder(), &mut Rng::with_seed(1));
    let [x] = inputs(g, [&[ANY, STEPS, WIDTH]]);
    let y = layer(g, x)?;
    let dims = Vec::from_iter(g.ty(y)?.shape.dims());
    let [shares] = inputs(g, [&dims]);
    let loss = g.mul(y, shares)?;
    let loss = g.reduce_sum(loss, &Vec::from_iter(0..dims.len()), false)?;

    let weights = noise(random, &[g.parameters().elements()]);
    let data =
        [noise(random, &[ROWS, STEPS, WIDTH]), noise(random, &[&[ROWS], &dims[1..]].concat())];
    let wide = |values: &[f32]| Vec::from_iter(values.iter().copied().map(f64::from));
    let mut tensors = Tensors([("x".into(), wide(&data[0].values()))].into());
    for parameter in g.parameters().iter().filter(|it| !it.name.contains("running")) {
        tensors.0.insert(parameter.name.clone(), wide(&weights.values()[parameter.range.clone()]));
    }
    let names = Vec::from_iter(tensors.0.keys().cloned());
    let values = Vec::from_iter(names.iter().map(|name| g.value(name).unwrap_or(x)));
    let outputs = [vec![y], gradients(g, loss, &values)].concat();
    let arguments =
        Vec::from_iter((names.len() > 1).then_some(weights).into_iter().chain(data.clone()));
    let found = flat(run(&g.compile(&[x, shares], &outputs)?, &arguments)?);

    let (mut expected, shares) = (formula(&tensors), wide(&data[1].values()));
    for name in &names {
        for at in 0..tensors.0[name].len() {
            let [up, down, _] = [1e-6, -2e-6, 1e-6].map(|step| {
                tensors.0.get_mut(name).unwrap()[at] += step;
                dot(formula(&tensors).iter(), shares.iter())
            });
            expected.push((up - down) / 2e-6);
        }
    }
    assert_close(&found, &expected);
    Ok(())
}

#[test]
fn norms() -> Result<()> {
    const ROW: usize = STEPS * WIDTH;
    let norm = &Norm::default();
    check(|g, x| g.batch_norm("it", x, norm), |it| it.normalised(|at| at % WIDTH))?;
    check(|g, x| g.layer_norm("it", x, norm), |it| it.normalised(|at| at / WIDTH))?;
    check(
        |g, x| g.instance_norm("it", x, norm),
        |it| it.normalised(|at| at / ROW * ROW + at % WIDTH),
    )?;
    check(
        |g, x| g.group_norm("it", x, 2, norm),
        |it| it.normalised(|at| at / ROW * 2 + at % WIDTH / 3),
    )?;
    check(
        |g, x| g.rms_norm("it", x, norm),
        |it| {
            let steps = it.0["x"].chunks(WIDTH).flat_map(|step| {
                let root = (dot(step.iter(), step.iter()) / WIDTH as f64 + 1e-5).sqrt();
                step.iter().zip(&it.0["it.weight"]).map(move |(x, weight)| x / root * weight)
            });
            steps.collect()
        },
    )
}

#[test]
fn recurrent_layers() -> Result<()> {
    const UNITS: usize = 3;
    // Of one unit: its gates' sums from the input and from the hidden state, and its two states.
    type Cell = fn(&dyn Fn(usize) -> [f64; 2], [f64; 2]) -> [f64; 2];
    let unrolled = |it: &Tensors, cell: Cell| {
        let mut outputs = Vec::new();
        for steps in it.sequences() {
            let mut states = [[0.0; 2]; UNITS];
            for step in steps {
                let sums =
                    [it.dense("it.input", step), it.dense("it.hidden", &states.map(|it| it[0]))];
                for (unit, state) in states.iter_mut().enumerate() {
                    *state = cell(&|gate| [0, 1].map(|of| sums[of][gate * UNITS + unit]), *state);
                    outputs.push(state[0]);
                }
            }
        }
        outputs
    };
    let lstm: Cell = |gate, [_, cell]| {
        let [i, f, g, o] = [0, 1, 2, 3].map(|at| gate(at)[0] + gate(at)[1]);
        let cell = sigmoid(f) * cell + sigmoid(i) * g.tanh();
        [sigmoid(o) * cell.tanh(), cell]
    };
    let gru: Cell = |gate, [hidden, _]| {
        let [r, z] = [0, 1].map(|at| sigmoid(gate(at)[0] + gate(at)[1]));
        [(1.0 - z) * (gate(2)[0] + r * gate(2)[1]).tanh() + z * hidden, 0.0]
    };
    check(|g, x| g.lstm("it", x, UNITS), |it| unrolled(it, lstm))?;
    check(|g, x| g.gru("it", x, UNITS), |it| unrolled(it, gru))
}

#[test]
fn attention_to_a_shorter_memory_with_and_without_a_causal_mask() -> Result<()> {
    const KEYS: usize = 4;
    for is_causal in [false, true] {
        let layer = |g: &mut Builder, x| {
            let allowed =
                Vec::from_iter((0..STEPS * KEYS).map(|at| i32::from(at % KEYS <= at / KEYS)));
            let mask = g.constant(View::bool([STEPS, KEYS], &allowed)?)?;
            let memory = g.slice(x, &[0, 1, 0], [ANY, KEYS, WIDTH])?;
            g.attention("it", x, memory, 2, is_causal.then_some(mask))
        };
        let attend = |it: &Tensors, steps: &[&[f64]], at: usize| {
            let query = it.dense("it.query", steps[at]);
            let seen = &steps[1..][..if is_causal { KEYS.min(at + 1) } else { KEYS }];
            let [keys, values] = ["it.key", "it.value"]
                .map(|name| Vec::from_iter(seen.iter().map(|step| it.dense(name, step))));
            let feature = |feature: usize| {
                let head = feature / 3 * 3..feature / 3 * 3 + 3;
                let score =
                    |key: &Vec<f64>| dot(query[head.clone()].iter(), key[head.clone()].iter());
                let shares =
                    Vec::from_iter(keys.iter().map(|key| (score(key) / 3_f64.sqrt()).exp()));
                dot(shares.iter(), values.iter().map(|it| &it[feature]))
                    / shares.iter().sum::<f64>()
            };
            it.dense("it.output", &Vec::from_iter((0..WIDTH).map(feature)))
        };
        check(layer, |it| {
            it.sequences()
                .flat_map(|steps| (0..STEPS).flat_map(move |at| attend(it, &steps, at)))
                .collect()
        })?;
    }
    Ok(())
}

#[test]
fn pools_and_softmax_over_the_steps() -> Result<()> {
    // Of each feature's column of steps, so many values.
    let columns = |it: &Tensors, count: usize, value: fn(&[f64], usize) -> f64| {
        let of_row = |steps: Vec<&[f64]>| {
            let column = |at: usize| Vec::from_iter(steps.iter().map(|step| step[at % WIDTH]));
            Vec::from_iter((0..count * WIDTH).map(|at| value(&column(at), at / WIDTH)))
        };
        Vec::from_iter(it.sequences().flat_map(of_row))
    };
    fn mean(values: &[f64]) -> f64 {
        values.iter().sum::<f64>() / values.len() as f64
    }
    fn share(column: &[f64], at: usize) -> f64 {
        column[at].exp() / column.iter().map(|x| x.exp()).sum::<f64>()
    }
    check(Builder::global_average_pool, |it| columns(it, 1, |column, _| mean(column)))?;
    check(Builder::global_max_pool, |it| {
        columns(it, 1, |x, _| x.iter().fold(-9.0, |a, &b| b.max(a)))
    })?;
    check(|g, x| g.softmax_along(x, 1), |it| columns(it, STEPS, share))?;
    check(|g, x| g.log_softmax(x, 1), |it| columns(it, STEPS, |x, at| share(x, at).ln()))?;
    let mut window = Window::default();
    (window.strides, window.padding) = ([2, 1], [[1, 1], [0, 0]]);
    check(
        |g, x| {
            g.reshape(x, [ANY, STEPS, 1, WIDTH]).and_then(|x| g.average_pool(x, [3, 1], &window))
        },
        |it| columns(it, 3, |x, at| mean(&x[[0..2, 1..4, 3..5][at].clone()])),
    )
}

#[test]
fn a_transposed_convolution_undoes_the_size_of_a_convolution() -> Result<()> {
    let (g, mut window) = (&mut builder(), Window::default());
    (window.strides, window.dilations) = ([2, 3], [2, 1]);
    (window.padding, window.groups) = ([[1, 2], [0, 1]], 2);
    let [x] = inputs(g, [&[ANY, 4, 5, 6]]);
    let up = g.conv_transposed("up", x, [3, 2], 8, &window)?;
    assert_eq!(g.ty(up)?.shape, Shape::new([ANY, 8, 13, 8]));
    let down = g.conv_with("down", up, [3, 2], 6, &window)?;
    assert_eq!(g.ty(down)?, g.ty(x)?);
    assert_eq!(g.parameters().get("up.weight").unwrap().shape, Shape::new([3, 2, 4, 6]));
    Ok(())
}

#[test]
fn a_batch_norm_follows_the_batches_until_it_is_frozen() -> Result<()> {
    let mut g = builder();
    let x = g.input(TensorType::f32([ANY, 1]))?;
    let y = g.batch_norm("norm", x, &Norm::default())?;
    let mut file = ModelFile::untrained(Model::regressor(g, x, y)?, 0)?;
    file.origin = Some(vec![0, 255, 7]);
    let ModelFile { model, origin, .. } = ModelFile::load(&file.encode()?)?;
    assert_eq!(origin, file.origin);

    let data = Examples::regression(1, vec![1.0, 3.0, 8.0], vec![0.0; 3])?;
    let step = |model: &Model| {
        let settings = Settings::new(Optimizer::sgd(0.5)).batch(3).replicas(1).epochs(1);
        Trainer::new(model.executable(), model.parameters(), data.clone(), settings)
            .weights(file.weights.clone())
            .run()
    };
    // The weights are the bias, the running mean and variance, and the scale.
    let trained = step(&model)?;
    assert_close(&trained.weights, &[0.0, 0.4, 0.9 + 1.3, 0.0]);
    let arguments = [Tensor::f32([4], &[1.0, 2.0, 4.0, 3.0]), Tensor::f32([1, 1], &[8.0])];
    assert_close(&flat(run(model.prediction(), &arguments)?), &[10.0]);

    let frozen = step(&model.freeze(|it| it.name.contains("running"))?)?;
    assert_close(&frozen.weights, &[-4.0, 0.0, 1.0, 1.0 - 74.0 / 3.0]);
    Ok(())
}

#[test]
fn a_long_sequence_needs_memory_in_proportion_to_its_length() -> Result<()> {
    let [short, long] = [250, 2000].map(|steps| {
        let g = &mut builder();
        let [x] = inputs(g, [&[ANY, steps, 2]]);
        let loss = g.lstm("it", x, 16).and_then(|y| g.reduce_mean(y, &[0, 1, 2], false)).unwrap();
        let program = g.compile_training(&[x], loss).unwrap();
        [0, 1].map(|rows| program.arena_len(rows).unwrap())
    });
    // The hidden layer's weight has 1,024 elements, and a step must not keep a gradient of that.
    assert!(long[0] < 2000 * 16 && long[1] < 9 * short[1], "{short:?} {long:?}");
    Ok(())
}

#[test]
fn a_layer_that_does_not_fit_says_why_and_adds_no_parameter() -> Result<()> {
    let (g, norm) = (&mut builder(), &Norm::default());
    let [flat, x, images, long] =
        inputs(g, [&[ANY, 6], &[ANY, 5, 6], &[ANY, 4, 4, 6], &[ANY, 8193, 1]]);
    let with = |change: fn(&mut Window)| {
        let mut window = Window::default();
        change(&mut window);
        window
    };
    let (mask, mut negative) = (g.greater(x, x)?, *norm);
    negative.epsilon = -1.0;
    for (made, cause) in [
        (g.conv_with("it", images, [3, 3], 8, &with(|it| it.groups = 4)), "not both in 4 groups"),
        (g.conv_with("it", images, [3, 3], 8, &with(|it| it.groups = 0)), "must be 1 to"),
        (
            g.conv_with("it", images, [3, 3], 8, &with(|it| it.dilations[1] = 2)),
            "does not fit images",
        ),
        (g.conv_with("it", images, [0, 3], 8, &with(|_| ())), "does not fit images"),
        (
            g.conv_with("it", images, [3, 3], 8, &with(|it| it.padding[0][1] = ANY)),
            "must be at most",
        ),
        (g.conv_with("it", x, [3, 3], 8, &with(|_| ())), "expected NHWC images"),
        (
            g.conv_transposed("it", images, [1, 1], 8, &with(|it| it.padding[0] = [2; 2])),
            "cannot give",
        ),
        (g.max_pool_within(images, [2, 2], &with(|it| it.dilations[0] = 2)), "no dilation"),
        (g.average_pool(images, [2, 2], &with(|it| it.groups = 2)), "no groups"),
        (g.global_max_pool(flat), "has no axis between"),
        (g.group_norm("it", x, 4, norm), "is not in 4 groups"),
        (g.group_norm("it", x, 0, norm), "is not in 0 groups"),
        (g.layer_norm("it", x, &negative), "epsilon must be"),
        (g.instance_norm("it", flat, norm), "expected 3 or more axes"),
        (g.attention("it", x, x, 0, None), "are not in 0 heads"),
        (g.attention("it", x, x, 2, Some(mask)), "does not broadcast to [?, 5, 5]"),
        (g.attention("it", x, x, 2, Some(x)), "expected bool"),
        (g.lstm("it", flat, 4), "expected [rows, steps, features]"),
        (g.lstm("it", x, 0), "would be empty"),
        (g.gru("it", long, 4), "8193 steps are more than 8192"),
        (g.batch_matmul(x, false, x, false), "cannot multiply"),
        (g.softmax_along(x, 3), "has no axis 3"),
        (g.pad(flat, &[[1, 0], [0, 0]]), "axis 0 of [?, 6]"),
        (g.split(x, 0, &[ANY]).map(|_| x), "do not add up"),
        (g.split(x, 1, &[2, 2]).map(|_| x), "do not add up"),
    ] {
        let message = made.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(g.parameters().elements(), 0);
    Ok(())
}
