//! The graphs whose models are in `tests/formats/v1/graphs`, and what is recorded of each.
//!
//! A dropout's mask depends on how many nodes came before it. So each graph ends in one, and trains
//! to the recorded weights only while every call before it counts as it did.

use tallygrad::{
    DType, Result, Shape, TensorType, Trainer, View,
    program::{Builder, Init, Optionals, Padding, Value},
    train::{Examples, Model, ModelFile, Optimizer, Scaling, Settings, WeightsHash},
};

const ANY: usize = Shape::ANY;
const FEATURES: usize = 16;
const CLASSES: usize = 3;
/// The first feature is a whole number below this.
const IDS: usize = 5;

/// Weight decay and clipping make a gradient of zeros differ from none at all.
pub const SETTINGS: Settings =
    Settings::new(Optimizer::adamw(0.03125, 0.25).clipped(0.5)).batch(3).epochs(2).seed(7);

/// A classifier of [`rows`].
#[derive(Clone, Copy, Debug)]
pub struct Graph {
    /// What its file is called.
    pub name: &'static str,
    /// The starts of the names that are frozen, one in each run.
    pub frozen: &'static [&'static str],
    build: fn() -> Result<Model>,
}

/// Every stored graph.
pub const GRAPHS: [Graph; 6] = [
    Graph {
        name: "cnn",
        frozen: &["conv", "conv1", "dense0"],
        build: || Model::cnn([4, 4, 1], CLASSES),
    },
    Graph {
        name: "branches-on",
        frozen: &["trunk", "inner", "table"],
        build: || classifier(Optionals::On, branches),
    },
    Graph {
        name: "branches-off",
        frozen: &["trunk", "inner", "table"],
        build: || classifier(Optionals::Off, branches),
    },
    Graph {
        name: "lookups",
        frozen: &["first", "second", "out"],
        build: || classifier(Optionals::On, lookups),
    },
    Graph {
        name: "lookups-frozen",
        frozen: &["second"],
        build: || freeze(&classifier(Optionals::On, lookups)?, "first"),
    },
    Graph {
        name: "operations",
        frozen: &["conv", "scale"],
        build: || classifier(Optionals::On, operations),
    },
];

impl Graph {
    /// Its model as this release builds it, with first weights.
    pub fn built(&self) -> Result<ModelFile> {
        let mut file = ModelFile::untrained((self.build)()?, 1)?;
        file.scaling = Some(Scaling::Divide(1.0));
        Ok(file)
    }

    /// The name of its stored model (`safetensors`) or [results](Self::results) (`txt`).
    pub fn path(&self, extension: &str) -> String {
        format!("v1/graphs/{}.{extension}", self.name)
    }

    /// A line with the hash of the predictions of `file`, and one with the weights after each run.
    pub fn results(&self, ModelFile { model, weights, .. }: &ModelFile) -> Result<String> {
        let train = |model: &Model| {
            let trainer = Trainer::new(model.executable(), model.parameters(), rows(), SETTINGS);
            trainer.weights(weights.clone()).run().map(|trained| trained.hash())
        };
        let mut scores = Vec::new();
        model.predict(weights, &rows(), |some, _| {
            scores.extend_from_slice(some);
            Ok(())
        })?;
        let mut lines = format!("predicted {}\n", WeightsHash::of(&scores));
        lines += &format!("trained {}\n", train(model)?);
        for start in self.frozen {
            lines += &format!("trained but for {start}* {}\n", train(&freeze(model, start)?)?);
        }
        Ok(lines)
    }
}

/// `model` with the parameters frozen whose names have that `start`.
pub fn freeze(model: &Model, start: &str) -> Result<Model> {
    model.freeze(|parameter| parameter.name.starts_with(start))
}

/// Eleven rows, each an id and then numbers from -1 to 1.
pub fn rows() -> Examples<'static> {
    let feature = |at: usize| match at % FEATURES {
        0 => (at / FEATURES % IDS) as f32,
        _ => (at * at % 17) as f32 / 8.0 - 1.0,
    };
    let features = Vec::from_iter((0..11 * FEATURES).map(feature));
    let labels = Vec::from_iter((0..11).map(|row| row % CLASSES as i32));
    Examples::floats(FEATURES, features, labels).expect("the sizes agree")
}

fn classifier(
    optionals: Optionals,
    layers: fn(&mut Builder, Value) -> Result<Value>,
) -> Result<Model> {
    let mut g = Builder::new(optionals);
    let features = g.input(TensorType::f32([ANY, FEATURES]))?;
    let hidden = layers(&mut g, features)?;
    let hidden = g.dropout(hidden, 0.25)?;
    let logits = g.dense("out", hidden, CLASSES)?;
    Model::classifier(g, features, logits)
}

fn embedded(g: &mut Builder, name: &str, ids: Value) -> Result<Value> {
    let found = g.embedding(name, ids, IDS, 4)?;
    g.flatten(found)
}

/// A `cond` in a `case`, both chosen by a replica's largest id.
fn branches(g: &mut Builder, features: Value) -> Result<Value> {
    let id = g.slice(features, &[0, 0], [ANY, 1])?;
    let ids = g.cast(id, DType::I32)?;
    let largest = g.reduce_max(id, &[0, 1], false)?;
    let index = g.cast(largest, DType::I32)?;
    let trunk = g.dense("trunk", features, 4)?;
    let trunk = g.tanh(trunk)?;
    g.case(index, 4, |g, branch| match branch {
        0 => Ok(trunk),
        1 => g.dropout(trunk, 0.5),
        2 => embedded(g, "table", ids).and_then(|found| g.add(found, trunk)),
        _ => {
            let outer = g.dense("outer", trunk, 4)?;
            let three = g.fill(Shape::SCALAR, 3.0)?;
            let is_last = g.greater(largest, three)?;
            g.cond(
                is_last,
                |g| g.dense("inner", outer, 4).and_then(|x| g.sigmoid(x)),
                |g| g.mul(outer, outer),
            )
        }
    })
}

/// Two sparse tables, and layers that get no gradient: frozen, stopped and unused.
fn lookups(g: &mut Builder, features: Value) -> Result<Value> {
    let id = g.slice(features, &[0, 0], [ANY, 1])?;
    let ids = g.cast(id, DType::I32)?;
    let numbers = g.slice(features, &[0, 1], [ANY, 3])?;
    let first = embedded(g, "first", ids)?;
    let first = g.dropout(first, 0.5)?;
    let second = embedded(g, "second", ids)?;
    let fixed = g.dense("fixed", second, 2)?;
    g.freeze("fixed.weight")?;
    let stopped = g.dense("stopped", numbers, 2)?;
    let stopped = g.stop_gradient(stopped)?;
    g.dense("unused", numbers, 1)?;
    let joined = g.concat(&[first, fixed, stopped, numbers], 1)?;
    g.slice(joined, &[0, 1], [ANY, 9])
}

/// Each of the builder's other operations, and calls that could be left out of a graph.
fn operations(g: &mut Builder, features: Value) -> Result<Value> {
    let images = g.reshape(features, [ANY, 4, 4, 1])?;
    let images = g.conv("conv", images, 3, 2)?;
    let images = g.transpose(images, &[0, 2, 1, 3])?;
    let filter = g.parameter("filter", [2, 2, 2, 4], Init::Glorot)?;
    let images = g.conv2d(images, filter, [1, 1], Padding::Valid)?;
    let images = g.max_pool(images, [2, 2], [1, 1], Padding::Valid)?;
    let mut x = g.reduce_mean(images, &[1, 2], false)?;

    x = g.reshape(x, [ANY, 4])?;
    x = g.cast(x, DType::F32)?;
    x = g.transpose(x, &[0, 1])?;
    x = g.slice(x, &[0, 0], [ANY, 4])?;
    x = g.concat(&[x], 1)?;

    let mut y = x;
    for function in [Builder::neg, Builder::exp, Builder::sqrt, Builder::softmax, Builder::log] {
        y = function(g, y)?;
    }
    let scale = g.parameter("scale", [4], Init::Constant(2.0))?;
    let ratio = g.div(y, scale)?;
    let shifts = g.constant(View::f32([4], &[0.5, -1.0, 0.25, -0.5])?)?;
    let larger = g.maximum(ratio, shifts)?;
    let total = g.reduce_sum(x, &[1], true)?;
    let less = g.sub(x, total)?;
    let most = g.reduce_max(x, &[1], true)?;
    let is_less = g.greater(most, x)?;
    let chosen = g.select(is_less, larger, less)?;
    let mixer = g.parameter("mixer", [6, 4], Init::Uniform(0.5))?;
    let mixed = g.matmul_transposed(chosen, false, mixer, true)?;
    g.relu(mixed)
}
