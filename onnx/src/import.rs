//! From an ONNX model to one that can be trained.

use tallygrad_core::{
    Result, Shape, TensorType,
    program::{Parameters, Value},
    train::{Model, ModelFile, Objective, Scaling},
};

use crate::{
    About, Element, Input, Onnx, Role, Stored, choice,
    ending::Ending,
    lower::{Graph, Statistics, Tensor, Walk},
    message::{ensure, list},
    network::Network,
};

/// How to import a model. A name in a list is a pattern of [`covers`](tallygrad_core::program::covers),
/// for tensors or layers. A message names an option as the command line does: `--only`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// By default a classification, unless a row of the output has more than one axis, or an export
    /// recorded another task.
    pub task: Option<Task>,
    /// The sizes of dimensions that the file names, such as a sequence's length.
    pub dims: Vec<(String, usize)>,
    /// The shape that a row of the data has for an input, which gives such sizes too.
    pub shapes: Vec<(String, Vec<usize>)>,
    /// The outputs of a fresh last layer, which is called `head` and is always trained.
    pub head: Option<usize>,
    /// The rank of adapters for the matrices that `only` chooses. All else is then frozen for good.
    pub lora: Option<usize>,
    /// What to train. By default that is every weight. A constant's whole name makes it a weight.
    pub only: Vec<String>,
    /// What not to train.
    pub freeze: Vec<String>,
    /// Whether batch norms use each batch's statistics, and update their own.
    pub train_statistics: bool,
    /// The seed of a fresh head's and the adapters' first values.
    pub seed: u64,
}

/// What a model is trained for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// A class for each row, by cross-entropy. The prediction is logits, whatever the graph ends in,
    /// and a model with one output has two: 0 and its own.
    ///
    /// It is binary cross-entropy for one output, or after a `Sigmoid`.
    Classification,
    /// The whole first output, by the mean squared error over its elements.
    Regression,
    /// A label of 0 or 1 for each output, by binary cross-entropy. The prediction is logits, and a
    /// fresh head ends in a sigmoid if the old one was squashed.
    MultiLabel,
}

/// A model that is ready to train. Its features are one flat row: each input's elements in C order,
/// one input after another.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The model and its weights, which [`Onnx::export`] takes back.
    pub file: ModelFile,
    /// The parameters that `only` and `freeze` leave alone. [`Imported::model`] has them frozen.
    pub frozen: Vec<String>,
    /// A row's parts, in order.
    pub inputs: Vec<Input>,
    /// The shape of one row of the first output.
    pub outputs: Vec<usize>,
    /// The tensors that the first output needs.
    pub tensors: Vec<Stored>,
    /// What was changed or guessed.
    pub notices: Vec<String>,
}

/// See [`Onnx::plan`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The model's parameters.
    pub parameters: Parameters,
    /// Those that `only` and `freeze` leave alone.
    pub frozen: Vec<String>,
}

/// A graph with the changes that the options ask for.
struct Edited {
    onnx: Onnx,
    about: About,
    options: Options,
    /// The tensors of a new head.
    fresh: Vec<String>,
    notices: Vec<String>,
}

impl Imported {
    /// The model to train in this run.
    pub fn model(&self) -> Result<Model> {
        match self.frozen.is_empty() {
            true => Ok(self.file.model.clone()),
            false => self.file.model.freeze(|parameter| self.frozen.contains(&parameter.name)),
        }
    }
}

impl Onnx {
    /// Makes a model of the first output, with a loss. All that is unsupported is in one error. Its code
    /// is `FailedPrecondition` if the model has no batch or mixes its rows, so that only [`Onnx::run`]
    /// takes it. The scaling inside an export of ours becomes the file's: see [`Onnx::unscaled`].
    ///
    /// Each row is computed as a batch of one. So a file for a fixed batch runs at any, unless it
    /// stores a weight for each row of that batch. Shape arithmetic is done once, here. Three
    /// things may look across rows in ONNX:
    ///
    /// - An `If` whose condition sums up the batch sees a replica's rows, or up to 128 in a
    ///   prediction.
    /// - With [`Options::train_statistics`], a batch norm sees a replica's rows.
    /// - `DynamicQuantizeLinear` sees one row, where other runtimes take the range of the batch.
    ///
    /// An operator, an attribute, a value of one or an input that is not read is refused. A fault
    /// that only shapes reveal is not found in a node after one that was refused. Subgraphs may be
    /// 32 deep, of which 16 are conditionals on the data. An index chooses among at most 2^24
    /// elements, which are those of all a replica's rows if each row has its own. At most 2^26
    /// elements of shapes and indices are computed here, and a loop's turn counts as 4,096.
    ///
    /// Tensors of f16, bf16 and f64 become `f32`. Images are kept channels-last from the first
    /// convolution on, whatever the file's layout, and weights keep the file's.
    pub fn import(&self, options: &Options) -> Result<Imported> {
        let Edited { onnx, about, options, fresh, mut notices } = self.edited(options)?;
        let options = &options;
        let mut network = Network::by_rows(&onnx, options)?;
        // What is unsupported matters more than what is misnamed.
        let frozen = choice::choose(&mut network, options, &fresh);
        let (model, outputs) =
            compile(&network, options, frozen.as_ref().map(drop).map_err(Clone::clone))?;
        notices.extend(guesses(&network.tensors));

        let weights = network.weights(model.parameters(), options.seed)?;
        let mut parameters = model.parameters().iter();
        if let Some(bad) =
            parameters.find(|it| weights[it.range.clone()].iter().any(|x| !x.is_finite()))
        {
            crate::message::bail!("the tensor {} has a NaN or an infinity", bad.name);
        }
        let mut file = ModelFile::new(model, weights);
        file.origin = Some(onnx.origin(file.model.parameters(), &network)?);
        file.scaling = Some(about.scaling.unwrap_or(Scaling::Divide(1.0)));
        (file.classes, file.schema, file.split_seed) =
            (about.classes, about.schema, about.split_seed);
        file.metadata = about.metadata;
        let Network { rows, tensors, .. } = network;
        Ok(Imported { file, frozen: frozen?, inputs: rows.inputs, outputs, tensors, notices })
    }

    /// What [`Onnx::import`] would make, without compiling it or copying its weights. It refuses what
    /// is unsupported or misnamed as that does.
    pub fn plan(&self, options: &Options) -> Result<Plan> {
        let Edited { onnx, options, fresh, .. } = self.edited(options)?;
        let (mut network, graph) = (Network::by_rows(&onnx, &options)?, Graph::new());
        let frozen = choice::choose(&mut network, &options, &fresh);
        let (bound, output) = (network.bind(&graph)?, onnx.first_output());
        network.row(&network.lower(&bound, Statistics::Stored, &[output])?, output)?;
        let frozen = frozen?;
        if options.train_statistics {
            update_statistics(&network, &network.lower(&bound, Statistics::OfBatch, &[output])?)?;
        }
        Ok(Plan { parameters: graph.build(|b| Ok(b.parameters().clone()))?, frozen })
    }

    fn edited(&self, options: &Options) -> Result<Edited> {
        let mut onnx = self.unscaled()?;
        let (mut about, mut notices, mut options) = (onnx.about(), Vec::new(), options.clone());
        if options.head.is_none() {
            options.task = options.task.or(about.task());
        }
        onnx.separate()?;
        let mut fresh = Vec::new();
        if let Some(outputs) = options.head {
            let (names, notice) = onnx.replace_head(outputs, &options)?;
            (fresh, about.classes, about.schema) = (names, Vec::new(), None);
            onnx.record(about.clone())?;
            notices.push(notice);
        } else if onnx.dequantize_head()? {
            notices.push(
                "the model is quantized: its last layer becomes floats, to be trained".into(),
            );
        }
        Ok(Edited { onnx, about, options, fresh, notices })
    }
}

/// The model, and the shape of a row of its output. It fails if the `choice` of tensors did.
fn compile(
    network: &Network,
    options: &Options,
    choice: Result<()>,
) -> Result<(Model, Vec<usize>)> {
    let (graph, ending) = (Graph::new(), Ending::of(network.onnx));
    let bound = network.bind(&graph)?;
    let lower = |statistics| network.lower(&bound, statistics, &[network.onnx.first_output()]);
    let predicting = lower(Statistics::Stored)?;
    let (_, outputs) = network.row(&predicting, network.onnx.first_output())?;
    choice?;
    let training = options.train_statistics.then(|| lower(Statistics::OfBatch)).transpose()?;
    training.as_ref().map_or(Ok(()), |walk| update_statistics(network, walk))?;

    let is_vector = outputs.iter().filter(|&&dim| dim > 1).count() < 2;
    let task =
        options.task.unwrap_or(if is_vector { Task::Classification } else { Task::Regression });
    ensure!(
        is_vector || task == Task::Regression,
        "the model gives {outputs:?} for a row, and not a score for each class; --head pools that and adds a layer for the classes"
    );
    ensure!(
        task != Task::MultiLabel || ending.squashing.is_none_or(|it| it.is(&["Sigmoid"])),
        "the model ends in a softmax, so a row has only one class; --head puts on a last layer for several labels"
    );
    let name = if task == Task::Regression { ending.output } else { ending.logits() };
    let row = |walk| {
        let (row, _) = network.row(walk, name)?;
        match task {
            Task::Classification if row.len() == 1 => row.pad(0, [1, 0], &graph.fill(&[], 0.0)?),
            _ => Ok(row),
        }
    };
    let (prediction, scores) = (row(&predicting)?, row(training.as_ref().unwrap_or(&predicting))?);
    let is_one_each =
        ending.squashing.is_some_and(|it| it.is(&["Sigmoid"])) && outputs.iter().any(|&it| it > 1);
    let (labels, loss) = loss(&scores, task, is_one_each)?;
    let prediction = prediction.stored()?;
    let model = graph.build(|b| Model::new(b, &[bound.features], &[labels], prediction, loss))?;
    Ok((model, outputs))
}

/// The labels and the loss. If `is_one_each`, each class's score is a binary choice of its own.
fn loss(scores: &Tensor, task: Task, is_one_each: bool) -> Result<(Value, Value)> {
    let (graph, stored) = (scores.graph, scores.stored()?);
    let usual = match task {
        Task::Regression => Some(Objective::Regression),
        Task::MultiLabel => Some(Objective::MultiLabel),
        Task::Classification => Some(Objective::Classification).filter(|_| !is_one_each),
    };
    if let Some(objective) = usual {
        return graph.build(|b| objective.build(b, stored)).map(|[_, labels, loss]| (labels, loss));
    }
    let labels = graph.build(|b| b.input(TensorType::i32([Shape::ANY])))?;
    let classes = graph.build(|b| b.cast(labels, tallygrad_core::DType::F32))?;
    let classes = Tensor { per_row: true, ..graph.shared(classes, Element::F32, &[]) };
    let is_right = classes.equal(graph.positions(scores.len(), 1)?)?;
    let losses = scores.softplus()?.sub(scores.mul(is_right)?)?.stored()?;
    Ok((labels, graph.build(|b| b.reduce_mean(losses, &[0, 1], false))?))
}

fn update_statistics(network: &Network, walk: &Walk) -> Result<()> {
    let updates = walk.updates.borrow();
    let statistics = network.tensors.iter().filter(|it| it.role == Role::Statistic);
    let updated = Vec::from_iter(statistics.filter_map(|it| updates.get_key_value(&it.name)));
    ensure!(
        !updated.is_empty(),
        "the model has no batch norm whose statistics could be trained; its exporter may have folded them into the weights"
    );
    for (name, next) in updated {
        let (state, next) = (walk.get(name)?.value, next.stored()?);
        walk.graph.build(|b| b.update_state(state, next))?;
    }
    Ok(())
}

fn guesses(tensors: &[Stored]) -> impl Iterator<Item = String> {
    let kinds =
        [(Role::Weight, "weights, which --freeze"), (Role::Constant, "constants, which --only")];
    kinds.into_iter().filter_map(|(role, kind)| {
        let names =
            list(tensors.iter().filter(|it| it.is_guess && it.role == role).map(|it| &it.name));
        let notice = format!(
            "the file does not say what these are, so they count as {kind} can change: {names}"
        );
        (!names.is_empty()).then_some(notice)
    })
}
