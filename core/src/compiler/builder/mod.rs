//! The builder: how users make a graph, and compile it.

mod arrange;
mod control;
mod functions;
mod layers;
mod norms;
mod operations;
mod sequences;
mod windows;

use alloc::{vec, vec::Vec};

pub use self::{control::Conditional, norms::Norm};
use super::{
    Function, Gradient, Init, Parameter, Parameters,
    branches::Scope,
    differentiate::differentiate,
    evaluate::evaluate,
    graph::{Graph, Kind, Value, check},
    settle::settle,
};
use crate::{
    error::{Error, Result},
    ops::{Op, ensure, sources::Fill},
    program::{Optionals, Program},
    shape::Shape,
    tensor::{DType, TensorType},
};

/// A graph under construction. An operation whose operands do not fit fails with `InvalidArgument`,
/// naming itself and the shapes, and leaves the graph usable.
///
/// One dimension of a tensor may be [`Shape::ANY`], the row count that each run is given, or a
/// multiple of that, [`Shape::rows`]. So `reshape(x, [Shape::rows(4), 8])` folds a
/// `[Shape::ANY, 4, 8]` into four times as many rows.
///
/// Arithmetic is in `f32`. Labels, indices and booleans are 32-bit integers. Images are NHWC, and a
/// layer's channels or features are the last axis.
///
/// | Kind | Methods |
/// |---|---|
/// | Sources | `input`, `parameter`, `state`, `constant`, `fill`, `iota` |
/// | With NumPy's broadcasting | `add`, `sub`, `mul`, `div`, `pow`, `maximum`, `greater`, `equal`, `gate`, `select`, `broadcast` |
/// | On each element | `neg`, `abs`, `exp`, `log`, `sqrt`, `erf`, `sin`, `cos`, `atan`, `floor`, `round`, `cast`, `stop_gradient` |
/// | Activations | `relu`, `tanh`, `sigmoid`, `softplus`, `gelu`, `gelu_tanh`, `silu`, `hard_swish` |
/// | Over axes | `reduce_sum`, `reduce_mean`, `reduce_max`, `normalize`, `softmax`, `softmax_along`, `log_softmax` |
/// | Products | `matmul`, `matmul_transposed`, `batch_matmul` |
/// | Moving elements | `reshape`, `flatten`, `transpose`, `slice`, `split`, `concat`, `pad`, `gather`, `scatter_add` |
/// | Convolution | `conv2d`, `convolve`, `convolve_transposed` |
/// | Pools | `pool`, `max_pool`, `max_pool_within`, `average_pool`, `global_average_pool`, `global_max_pool` |
/// | Layers | `dense`, `conv`, `conv_with`, `conv_transposed`, `embedding`, `attention`, `lstm`, `gru` |
/// | Layers that normalise | `batch_norm`, `layer_norm`, `rms_norm`, `group_norm`, `instance_norm` |
/// | Control | `cond`, `case`, `outfeed`, `update_state`, `dropout` |
/// | Losses | `cross_entropy_loss`, `binary_cross_entropy_loss`, `squared_error_loss`, `softmax_cross_entropy` |
#[derive(Clone, Debug)]
pub struct Builder {
    pub(super) graph: Graph,
    pub(super) parameters: Parameters,
    /// One for each of the parameters, in their order.
    pub(super) tensors: Vec<Tensor>,
    pub(super) optionals: Optionals,
}

/// What the graph knows of a parameter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tensor {
    pub(super) value: Value,
    pub(super) role: Role,
}

/// What a training step does to a parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Trained,
    Frozen,
    /// It is replaced by this value, once that has been given.
    State(Option<Value>),
}

/// Runs `checks`, whose error then starts with the `name` of what is being built.
fn named<T>(name: &str, checks: impl FnOnce() -> Result<T>) -> Result<T> {
    checks().map_err(|error| error.named(name))
}

impl Builder {
    /// An empty graph. Hosts pass [`Optionals::global`]. The argument is explicit because the core
    /// cannot read the environment, and a constructor that ignored it would be a trap. With the crate
    /// `tallygrad`, call `tallygrad::builder()`.
    pub fn new(optionals: Optionals) -> Self {
        Self {
            graph: Graph::default(),
            parameters: Parameters::new(),
            tensors: Vec::new(),
            optionals,
        }
    }

    /// The layout for the gradients that this builder makes from now on.
    pub fn optionals(&self) -> Optionals {
        self.optionals
    }

    /// Changes that layout, for this builder only.
    pub fn set_optionals(&mut self, optionals: Optionals) {
        self.optionals = optionals;
    }

    /// Changes that layout for this builder and for the process.
    pub fn set_optionals_globally(&mut self, optionals: Optionals) {
        optionals.set_global();
        self.optionals = optionals;
    }

    /// A tensor that each run is given.
    pub fn input(&mut self, ty: TensorType) -> Result<Value> {
        named("tensor", || check(&ty.shape))?;
        let is_plain = ty.shape.dims().all(|dim| Shape::is_fixed(dim) || dim == Shape::ANY);
        ensure!(is_plain, "input: {ty} must have the row count itself, and be reshaped afterwards");
        let value = self.graph.push(Kind::Input, &[], ty);
        self.graph[value].scope = Scope::OUTSIDE;
        Ok(value)
    }

    /// A tensor to train. Even if it is made in a branch, it can be used anywhere. Fails as
    /// [`Parameters::add`] does.
    pub fn parameter(&mut self, name: &str, shape: impl Into<Shape>, init: Init) -> Result<Value> {
        self.add_parameter(name, shape.into(), init, Role::Trained)
    }

    /// A tensor that the forward pass writes, such as a running mean. It is saved with the parameters,
    /// and has no gradient and no optimizer state. Fails as [`Builder::parameter`] does.
    pub fn state(&mut self, name: &str, shape: impl Into<Shape>, init: Init) -> Result<Value> {
        self.add_parameter(name, shape.into(), init, Role::State(None))
    }

    fn add_parameter(&mut self, name: &str, shape: Shape, init: Init, role: Role) -> Result<Value> {
        // An empty tensor can have few elements and still be too large for a node.
        if shape.elements().is_some() {
            named("tensor", || check(&shape))?;
        }
        let position = self.parameters.insert(name, &shape, init)?;
        let value = self.input(TensorType::f32(shape))?;
        self.tensors.insert(position, Tensor { value, role });
        Ok(value)
    }

    /// Makes each training step replace `state` by the mean of the replicas' `next`, weighted by their
    /// rows. A prediction leaves it alone. Each state has one update, outside any branch. The mean is
    /// in `f32`, so it can round even a value that all replicas agree on.
    pub fn update_state(&mut self, state: Value, next: Value) -> Result<()> {
        named("update_state", || {
            let (old, new) = (self.graph.visible(state)?, self.graph.visible(next)?);
            ensure!(old == new, "the state is {old}, but its next value is {new}");
            ensure!(
                self.graph.scope == Scope::OUTSIDE,
                "return the next value from the branch first"
            );
            let is_open = |it: &&mut Tensor| it.value == state && it.role == Role::State(None);
            let tensor = self.tensors.iter_mut().find(is_open);
            let message = "the value is not a state, or is frozen, or has its update already";
            tensor.ok_or(Error::invalid(message))?.role = Role::State(Some(next));
            Ok(())
        })
    }

    /// Leaves a parameter out of training, or all of a layer's: those named `{name}.` and more. They
    /// then need no gradient and no optimizer state, and a state among them is no longer updated.
    /// Fails if there is no such parameter.
    ///
    /// Once a batch norm's running statistics are frozen, training normalises with them. For that, call
    /// this before any [`Builder::gradients`].
    pub fn freeze(&mut self, name: &str) -> Result<()> {
        let is_named = |parameter: &Parameter| {
            parameter.name.strip_prefix(name).is_some_and(|it| it.is_empty() || it.starts_with('.'))
        };
        if !self.parameters.iter().any(is_named) {
            return Err(Error::invalid("there is no such parameter or layer").named(name));
        }
        self.freeze_where(is_named);
        Ok(())
    }

    pub(super) fn freeze_where(&mut self, frozen: impl Fn(&Parameter) -> bool) {
        let mut is_frozen = vec![false; self.graph.nodes.len()];
        for (parameter, tensor) in self.parameters.iter().zip(&mut self.tensors) {
            if frozen(parameter) {
                (tensor.role, is_frozen[tensor.value.0]) = (Role::Frozen, true);
            }
        }
        // Statistics that no longer follow the batches must be the ones that training sees.
        for node in &mut self.graph.nodes {
            if matches!(node.op(), Some(Op::ByMode(_))) && is_frozen[node.operands[1].0] {
                node.alias(node.operands[1]);
            }
        }
    }

    /// The parameters so far.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// The value of the parameter or state of this name.
    pub fn value(&self, name: &str) -> Option<Value> {
        self.parameters.search(name).ok().map(|at| self.tensors[at].value)
    }

    /// The type of a value. Fails if it belongs to a branch that is not being built.
    pub fn ty(&self, value: Value) -> Result<TensorType> {
        self.graph.visible(value)
    }

    /// The elements of a value that depends on no input, parameter, row count, seed or conditional,
    /// computed now. Integers and booleans are the bits of their words.
    ///
    /// It takes one from `fuel` for each node that it visits, each element that it makes, and about
    /// 16 further multiplications. It is `None` for any other value, if a step needs more fuel than
    /// is left, or if an operation fails.
    pub fn evaluate(&self, value: Value, fuel: &mut usize) -> Option<Vec<f32>> {
        self.graph.visible(value).ok()?;
        evaluate(&self.graph, value, fuel)
    }

    /// How many nodes the graph has.
    #[doc(hidden)] // For importers' limits, and not stable.
    pub fn node_count(&self) -> usize {
        self.graph.nodes.len()
    }

    /// The shape of a value that must be `f32`.
    fn floats(&self, value: Value) -> Result<Shape> {
        self.graph.expect(value, DType::F32)
    }

    /// The gradient of the scalar `loss` with respect to each of `values`, or `None` where the loss
    /// does not depend on it in any branch. The graph's earlier operations stay as they were. A value
    /// that is used only as a predicate or an index has `None` too.
    ///
    /// A gradient can be differentiated again, but not through max pooling.
    pub fn gradients(&mut self, loss: Value, values: &[Value]) -> Result<Vec<Option<Gradient>>> {
        named("gradients", || {
            let shape = self.floats(loss)?;
            ensure!(shape.elements() == Some(1), "the loss must be one number, not {shape}");
            values.iter().try_for_each(|&value| self.floats(value).map(drop))
        })?;
        differentiate(&mut self.graph, loss, values, self.optionals)
    }

    /// A program that computes `outputs`. Its arguments are the flat vector of parameters, if there
    /// are any, and then `inputs`. Operations that no output or outfeed needs are left out. Fails
    /// with `InvalidArgument` if an output needs an input that is not listed, or exists only in a
    /// branch.
    pub fn compile(&self, inputs: &[Value], outputs: &[Value]) -> Result<Program<'static>> {
        self.clone().bind(inputs, outputs)?.compile()
    }

    /// Like [`Builder::compile`], with no dropout and no outfeed, and with each batch norm's running
    /// statistics.
    pub fn compile_prediction(
        &self,
        inputs: &[Value],
        outputs: &[Value],
    ) -> Result<Program<'static>> {
        self.prediction(inputs, outputs)?.compile()
    }

    /// Like [`Builder::compile_prediction`], for these `weights` only. What depends on them alone is
    /// computed now, and the program takes the vector that comes with it in their place.
    #[doc(hidden)] // For the ONNX crate, and not stable.
    pub fn compile_for_weights(
        &self,
        inputs: &[Value],
        outputs: &[Value],
        weights: Vec<f32>,
    ) -> Result<(Program<'static>, Vec<f32>)> {
        ensure!(!self.tensors.is_empty(), "the graph has no weights");
        let mut function = self.prediction(inputs, outputs)?;
        function.optimise();
        let weights = settle(&mut function, weights)?;
        Ok((function.assemble()?, weights))
    }

    fn prediction(&self, inputs: &[Value], outputs: &[Value]) -> Result<Function> {
        let mut function = self.clone().bind(inputs, outputs)?;
        for node in &mut function.graph.nodes {
            match node.op() {
                Some(Op::DropoutMask(_) | Op::Outfeed(_)) => {
                    node.replace(Fill { value: 1.0, shape: node.ty.shape }, &[]);
                }
                Some(Op::ByMode(_)) => node.alias(node.operands[1]),
                _ => {}
            }
        }
        Ok(function)
    }

    /// The function that takes the flat vector of parameters and `inputs`, and gives `outputs`.
    pub(super) fn bind(self, inputs: &[Value], outputs: &[Value]) -> Result<Function> {
        let (Self { mut graph, parameters, tensors, .. }, mut arguments) = (self, Vec::new());
        if graph.scope != Scope::OUTSIDE {
            return Err(Error::out_of_turn("a program cannot be compiled from within a branch"));
        }
        outputs.iter().try_for_each(|&output| graph.visible(output).map(drop))?;
        arguments.extend((!tensors.is_empty()).then(|| TensorType::f32([parameters.elements()])));
        for (parameter, tensor) in parameters.iter().zip(tensors) {
            let offset = parameter.range.start as u32;
            graph[tensor.value].kind = Kind::Argument { index: 0, offset };
        }
        for &input in inputs {
            let index = arguments.len() as u32;
            arguments.push(graph.visible(input)?);
            let is_free = matches!(graph[input].kind, Kind::Input);
            ensure!(is_free, "each of `inputs` must be a different input of the graph");
            graph[input].kind = Kind::Argument { index, offset: 0 };
        }
        let (flat, trainables) = Default::default();
        Ok(Function { graph, arguments, flat, outputs: outputs.into(), trainables })
    }
}
