//! A model's parameters, and the built-in models. JavaScript keeps the programs beside them.

use tallygrad_core::{
    Shape,
    program::{Init, Parameters},
    train::{self, Model, WeightsHash},
};

use crate::{
    call::{
        Argument, Call, Done, Elements, List, Made, Mut, Ref, Reply, Result, Scratch, Sent, Text,
        bytes, exports, list, tuple,
    },
    examples::Data,
    host,
    program::Program,
};

impl Argument<'_> for Init {
    /// A kind, which is 0 for a constant, 1 for uniform, 2 for Glorot and 3 for stored, and a number.
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        host::spread();
        Ok(match (u32::pull(call)?, f32::pull(call)?) {
            (0, value) => Self::Constant(value),
            (1, limit) => Self::Uniform(limit),
            (2, _) => Self::Glorot,
            _ => Self::Stored,
        })
    }
}

/// `[parameters, training, prediction]`.
impl Reply for Model {
    #[inline(never)]
    fn send(self) {
        let (parameters, training, prediction) = self.into_parts();
        tuple![Made(parameters), Made(training), Made(prediction)];
    }
}

exports!(
    fn weights_hash(weights: Elements<f32>) -> Sent {
        bytes(&WeightsHash::of(&weights).0)
    }

    fn model_mlp(features: usize, hidden: List<usize>, classes: usize) -> Result<Model> {
        Model::mlp(features, hidden, classes)
    }

    fn model_cnn(height: usize, width: usize, channels: usize, classes: usize) -> Result<Model> {
        Model::cnn([height, width, channels], classes)
    }

    fn parameters_new() -> Made<Parameters> {
        Made(Parameters::new())
    }

    fn parameters_add(it: Mut<Parameters>, name: Text, shape: Shape, init: Init) -> Done {
        it.add(name, shape, init)
    }

    /// `[name, type, start, end][]`, in name order.
    fn parameters_list(it: Ref<Parameters>) -> Sent {
        list(it.iter().map(|it| tuple![it.name.as_str(), &it.shape, it.range.start, it.range.end]))
    }

    fn parameters_initialise(it: Ref<Parameters>, seed: u64, scratch: Scratch) -> Result<Sent> {
        let weights = scratch.0.zeros(it.elements())?;
        it.initialise(seed, weights)?;
        Ok(bytes(weights))
    }

    /// The rows that a classifier gets right.
    fn program_evaluate(
        it: Ref<Program>,
        weights: Elements<f32>,
        data: Ref<Data>,
        scratch: Scratch,
    ) -> Result<usize> {
        const PLENTY: usize = 1 << 20;
        let scratch = scratch.0.zeros(PLENTY.max(it.arena_len(1)?.saturating_mul(2)))?;
        Ok(train::evaluate(it, &weights, data, scratch)?.correct)
    }
);
