//! A model: its parameters, a program that trains them and one that predicts.

use alloc::{format, string::String, vec::Vec};

use super::{
    Dataset, Evaluation, Objective,
    evaluate::{best_scratch_len, evaluate, predict, scratch},
};
use crate::{
    compiler,
    error::{Error, Result},
    launch::{Executable, Form, Trainable},
    ops::ensure,
    program::{
        Builder, Interpreter, ModelGraph, Optionals, Parameter, Parameters, Program, Value, covers,
    },
    shape::Shape,
    tensor::{TensorType, View},
};

/// What is trained, without its weights.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) parameters: Parameters,
    pub(crate) training: Program<'static>,
    pub(crate) prediction: Program<'static>,
    pub(crate) graph: Option<ModelGraph>,
}

impl Model {
    /// The model that minimises `loss`, which must be a mean over the rows. The data's columns are
    /// `features` and then `targets`, and `prediction` may need only the first. Fails as
    /// [`Builder::compile_training`] does.
    pub fn new(
        graph: &Builder,
        features: &[Value],
        targets: &[Value],
        prediction: Value,
        loss: Value,
    ) -> Result<Self> {
        let (builder, features, targets) = (graph.clone(), features.into(), targets.into());
        let whole = ModelGraph { builder, features, targets, prediction, loss };
        Ok(Self {
            training: whole.compile_training()?,
            prediction: graph.compile_prediction(&whole.features, &[prediction])?,
            parameters: graph.parameters().clone(),
            graph: Some(whole),
        })
    }

    /// The model whose [`Model::parameters`], [`Model::training`] and [`Model::prediction`] these are.
    /// Fails with `InvalidArgument` if a program takes another number of weights.
    pub fn from_programs(
        parameters: Parameters,
        training: Program<'static>,
        prediction: Program<'static>,
    ) -> Result<Self> {
        let weights = |program: &Program<'_>| program.arguments().next()?.shape.elements();
        if [&training, &prediction].map(weights) != [Some(parameters.elements()); 2] {
            return Err(Error::invalid("the programs are for other weights"));
        }
        Ok(Self { parameters, training, prediction, graph: None })
    }

    /// What the coordinator of a federated run needs of a model that is your own code: its `parameters`, and
    /// which of them its `executable` trains. It cannot be run. Each worker brings the code, as
    /// [`Site::code`](crate::wire::Site::code). Fails if the executable does not fit the parameters.
    pub fn outline(parameters: Parameters, executable: &impl Executable) -> Result<Self> {
        let mut tensors = Vec::from_iter((0..).map_while(|index| executable.trainable(index)));
        if tensors.is_empty() {
            let ranges = parameters.iter().map(|it| it.range.clone()).filter(|it| !it.is_empty());
            tensors.extend(ranges.map(|weights| Trainable { weights, form: Form::Dense }));
        }
        super::tensors::Totals::of(tensors.iter().cloned(), parameters.elements())?;
        let program = Program::outline(&[TensorType::f32([parameters.elements()])], &tensors)?;
        Self::from_programs(parameters, program.clone(), program)
    }

    /// The classifier whose `logits` are in `graph`, trained by cross-entropy with `i32` labels.
    /// Fails unless they are `f32[rows, classes]`, or as [`Model::new`] does.
    pub fn classifier(graph: Builder, features: Value, logits: Value) -> Result<Self> {
        Self::for_objective(Objective::Classification, graph, &[features], logits)
    }

    /// The model whose `prediction` is in `graph`, trained by squared error with `f32` labels of
    /// the same shape. Fails as [`Model::new`] does.
    pub fn regressor(graph: Builder, features: Value, prediction: Value) -> Result<Self> {
        Self::for_objective(Objective::Regression, graph, &[features], prediction)
    }

    /// A classifier of [`Builder::dense`] layers with ReLU between them: `dense0`, `dense1` and so
    /// on. Fails if a layer would be too large.
    pub fn mlp(features: usize, hidden: &[usize], classes: usize) -> Result<Self> {
        Self::mlp_for(Objective::Classification, features, hidden, classes)
    }

    /// The layers of [`Model::mlp`], for any objective. Fails as [`Model::for_objective`] does.
    pub fn mlp_for(
        objective: Objective,
        features: usize,
        hidden: &[usize],
        outputs: usize,
    ) -> Result<Self> {
        Self::stack(features, objective, &|graph, x| perceptron(graph, x, hidden, outputs))
    }

    /// The layers of [`Model::mlp`] with one output, for
    /// [`Examples::regression`](super::Examples::regression).
    pub fn mlp_regressor(features: usize, hidden: &[usize]) -> Result<Self> {
        Self::mlp_for(Objective::Regression, features, hidden, 1)
    }

    /// A classifier of images, whose features are their pixels in HWC order. `conv0` and `conv1`
    /// are 3 by 3 with 8 and 16 channels, each followed by ReLU and pooling by 2, and `dense0` ends
    /// it. Fails if the images are too small to pool twice.
    pub fn cnn(image: [usize; 3], classes: usize) -> Result<Self> {
        Self::cnn_for(Objective::Classification, image, classes)
    }

    /// The layers of [`Model::cnn`], for any objective. Fails as that and [`Model::for_objective`] do.
    pub fn cnn_for(objective: Objective, image: [usize; 3], outputs: usize) -> Result<Self> {
        let [height, width, channels] = image;
        Self::stack(Shape::new(image).len()?, objective, &|graph, x| {
            let mut x = graph.reshape(x, [Shape::ANY, height, width, channels])?;
            for &(name, channels) in &[("conv0", 8), ("conv1", 16)] {
                // The bias and ReLU give the same values after pooling, on a quarter of the elements.
                x = graph
                    .unbiased_conv(name, x, 3, channels)
                    .and_then(|x| graph.pool(x, 2))
                    .and_then(|x| graph.biased(name, x, channels))
                    .and_then(|x| graph.relu(x))?;
            }
            graph.flatten(x).and_then(|x| graph.dense("dense0", x, outputs))
        })
    }

    fn stack(
        features: usize,
        objective: Objective,
        layers: &dyn Fn(&mut Builder, Value) -> Result<Value>,
    ) -> Result<Self> {
        // With no conditionals, either layout gives the same program.
        let mut graph = Builder::new(Optionals::On);
        let input = graph.input(TensorType::f32([Shape::ANY, features]))?;
        let output = layers(&mut graph, input)?;
        Self::for_objective(objective, graph, &[input], output)
    }

    /// This model, but training leaves the `frozen` parameters as they are, and does no work for them.
    /// It is [`Builder::freeze`] for a model that is compiled already, such as one from a file. Fails
    /// if nothing would be left to train. It works without a graph too, but only with one does
    /// training then use a frozen batch norm's running statistics.
    pub fn freeze(&self, frozen: impl Fn(&Parameter) -> bool) -> Result<Self> {
        let ranges = self.parameters.iter().filter(|parameter| frozen(parameter));
        let ranges = Vec::from_iter(ranges.map(|parameter| &parameter.range));
        let is_frozen = |tensor: &Trainable| ranges.contains(&&tensor.weights);
        if self.training.trainables().all(|tensor| is_frozen(&tensor) || tensor.form == Form::State)
        {
            return Err(Error::invalid("every parameter is frozen, so there is nothing to train"));
        }
        let mut model = self.clone();
        model.training = match &mut model.graph {
            Some(graph) => {
                graph.freeze(&frozen);
                graph.compile_training()?
            }
            None => compiler::freeze(&self.training, is_frozen)?,
        };
        Ok(model)
    }

    /// [`Model::freeze`] for the parameters that one of `names` [`covers`]. Fails as that does, or if
    /// a name covers none.
    pub fn freeze_named(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        self.freeze(self.chosen(names)?)
    }

    /// [`Model::freeze`] for the parameters that none of `names` [`covers`]. A state, such as a
    /// running mean, is still updated. Fails as [`Model::freeze_named`] does.
    pub fn train_only(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        let is_chosen = self.chosen(names)?;
        let states = self.training.trainables().filter(|tensor| tensor.form == Form::State);
        let states = Vec::from_iter(states.map(|tensor| tensor.weights));
        self.freeze(|parameter| !is_chosen(parameter) && !states.contains(&parameter.range))
    }

    /// Whether one of `names` covers a parameter.
    fn chosen(&self, names: &[impl AsRef<str>]) -> Result<impl Fn(&Parameter) -> bool> {
        let known = Vec::from_iter(self.parameters.iter().map(|parameter| &*parameter.name));
        let names = || names.iter().map(|name| name.as_ref());
        for name in names() {
            ensure!(
                known.iter().any(|known| covers(name, known)),
                "there is no parameter \"{name}\"; the model has {}",
                list(&known)
            );
        }
        Ok(move |parameter: &Parameter| names().any(|name| covers(name, &parameter.name)))
    }

    /// The graph that it was compiled from. A model that was made of programs has none, and nor has
    /// one from a file that was saved without.
    ///
    /// Parameters that came from a file have no first values but the file's. If you extend such a
    /// graph, copy those by name into the new model's weights.
    pub fn graph(&self) -> Option<&ModelGraph> {
        self.graph.as_ref()
    }

    /// The names and shapes of its weights.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// The executable that computes its gradient and loss.
    pub fn executable(&self) -> Interpreter<'static> {
        Interpreter::new(self.training.clone())
    }

    /// The program of [`Model::executable`].
    pub fn training(&self) -> &Program<'static> {
        &self.training
    }

    /// The program that takes the weights and the features, and gives the prediction.
    pub fn prediction(&self) -> &Program<'static> {
        &self.prediction
    }

    /// Scores a classifier's `weights` on a data set, with working memory from the heap. Fails with
    /// `InvalidArgument` if the weights or the data are not this model's.
    pub fn evaluate(&self, weights: &[f32], dataset: &impl Dataset) -> Result<Evaluation> {
        evaluate(&self.prediction, weights, dataset, &mut scratch(&self.prediction, dataset)?)
    }

    /// [`predict`] with working memory from the heap.
    pub fn predict(
        &self,
        weights: &[f32],
        dataset: &impl Dataset,
        each: impl FnMut(&[f32], &View<'_>) -> Result<()>,
    ) -> Result<()> {
        predict(&self.prediction, weights, dataset, &mut scratch(&self.prediction, dataset)?, each)
    }

    /// The bytes of working memory that predicting or scoring `dataset` takes from the heap.
    pub fn scoring_bytes(&self, dataset: &impl Dataset) -> Result<usize> {
        Ok(best_scratch_len(&self.prediction, dataset)?.saturating_mul(4))
    }
}

/// The first of some parameters' `names`, for a message.
pub(crate) fn list(names: &[&str]) -> String {
    const SHOWN: usize = 8;
    match names.len() {
        0 => "no tensors".into(),
        1..=SHOWN => names.join(", "),
        all => format!("{} and {} more", names[..SHOWN].join(", "), all - SHOWN),
    }
}

fn perceptron(
    graph: &mut Builder,
    mut x: Value,
    hidden: &[usize],
    outputs: usize,
) -> Result<Value> {
    for layer in 0..=hidden.len() {
        let units = hidden.get(layer).copied().unwrap_or(outputs);
        x = graph.dense(&format!("dense{layer}"), x, units)?;
        x = if layer < hidden.len() { graph.relu(x)? } else { x };
    }
    Ok(x)
}
