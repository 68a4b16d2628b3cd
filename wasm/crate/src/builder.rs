//! The program builder. JavaScript has checked that each value is the builder's own.

use tallygrad_core::{
    DType, Shape, TensorType, View,
    program::{Builder, Conditional, Init, Optionals, Padding, Value},
    train::Model,
};

use crate::{
    call::{
        Argument, Call, Changed, Done, List, Made, Mut, Ref, Reply, Result, Sent, Text, exports,
        list, tuple,
    },
    host,
    program::Program,
};

type Pair = [usize; 2];

impl Argument<'_> for Value {
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        usize::pull(call).map(Self::from_bits)
    }
}

impl Reply for Value {
    #[inline(always)]
    fn send(self) {
        self.to_bits().send();
    }
}

impl Argument<'_> for Optionals {
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        Ok(if bool::pull(call)? { Self::On } else { Self::Off })
    }
}

impl Argument<'_> for Padding {
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        Ok(if bool::pull(call)? { Self::Same } else { Self::Valid })
    }
}

impl Argument<'_> for Pair {
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        host::spread();
        Ok([usize::pull(call)?, usize::pull(call)?])
    }
}

/// Exports methods of the builder that give a value.
macro_rules! operations {
    ($($export:ident = $method:ident($($arg:ident: $ty:ty),*);)*) => {
        exports!($(
            fn $export(it: Mut<Builder>, $($arg: $ty),*) -> Result<Value> {
                it.$method($($arg),*)
            }
        )*);
    };
}

operations! {
    builder_input = input(ty: TensorType);
    builder_parameter = parameter(name: Text, shape: Shape, init: Init);
    builder_constant = constant(tensor: View);
    builder_fill = fill(shape: Shape, value: f32);
    builder_neg = neg(x: Value);
    builder_exp = exp(x: Value);
    builder_log = log(x: Value);
    builder_sqrt = sqrt(x: Value);
    builder_tanh = tanh(x: Value);
    builder_sigmoid = sigmoid(x: Value);
    builder_relu = relu(x: Value);
    builder_softmax = softmax(x: Value);
    builder_flatten = flatten(x: Value);
    builder_stop_gradient = stop_gradient(x: Value);
    builder_add = add(a: Value, b: Value);
    builder_sub = sub(a: Value, b: Value);
    builder_mul = mul(a: Value, b: Value);
    builder_div = div(a: Value, b: Value);
    builder_maximum = maximum(a: Value, b: Value);
    builder_greater = greater(a: Value, b: Value);
    builder_gather = gather(table: Value, indices: Value);
    builder_softmax_cross_entropy = softmax_cross_entropy(logits: Value, classes: Value);
    builder_cross_entropy_loss = cross_entropy_loss(logits: Value, classes: Value);
    builder_squared_error_loss = squared_error_loss(predicted: Value, actual: Value);
    builder_select = select(mask: Value, a: Value, b: Value);
    builder_cast = cast(x: Value, dtype: DType);
    builder_reduce_sum = reduce_sum(x: Value, axes: List<usize>, keep_dims: bool);
    builder_reduce_mean = reduce_mean(x: Value, axes: List<usize>, keep_dims: bool);
    builder_reduce_max = reduce_max(x: Value, axes: List<usize>, keep_dims: bool);
    builder_matmul = matmul_transposed(a: Value, transpose_a: bool, b: Value, transpose_b: bool);
    builder_reshape = reshape(x: Value, shape: Shape);
    builder_transpose = transpose(x: Value, axes: List<usize>);
    builder_slice = slice(x: Value, begin: List<usize>, size: Shape);
    builder_concat = concat(parts: List<Value>, axis: usize);
    builder_conv2d = conv2d(images: Value, filter: Value, strides: Pair, padding: Padding);
    builder_max_pool = max_pool(images: Value, window: Pair, strides: Pair, padding: Padding);
    builder_dense = dense(name: Text, x: Value, units: usize);
    builder_conv = conv(name: Text, x: Value, size: usize, channels: usize);
    builder_embedding = embedding(name: Text, ids: Value, rows: usize, width: usize);
    builder_dropout = dropout(x: Value, rate: f32);
}

exports!(
    /// The setting of this instance, given the environment's variable.
    fn optionals_get(variable: Option<Text>) -> bool {
        Optionals::global(|| variable) == Optionals::On
    }

    fn optionals_set(optionals: Optionals) {
        optionals.set_global();
    }

    fn builder_new(optionals: Optionals) -> Made<Builder> {
        Made(Builder::new(optionals))
    }

    fn builder_set_optionals(it: Mut<Builder>, optionals: Optionals) {
        it.set_optionals(optionals);
    }

    fn builder_type(it: Ref<Builder>, value: Value) -> Result<Sent> {
        it.ty(value)?.send();
        Ok(Sent)
    }

    fn builder_outfeed(it: Mut<Builder>, consumer: u32, value: Value) -> Done {
        it.outfeed(consumer, value)
    }

    fn builder_freeze(it: Mut<Builder>, name: Text) -> Done {
        it.freeze(name)
    }

    /// Starts a `case` of `count` branches, or a `cond` if there is no count.
    fn builder_begin(
        it: Mut<Builder>,
        selector: Value,
        count: Option<usize>,
    ) -> Result<Made<Conditional>> {
        match count {
            Some(count) => it.begin_case(selector, count),
            None => it.begin_cond(selector),
        }
        .map(Made)
    }

    /// After the last branch, the conditional's results.
    fn builder_end_branch(
        it: Mut<Builder>,
        conditional: Mut<Conditional>,
        values: Changed<Value>,
    ) -> Result<Option<Sent>> {
        Ok(it.end_branch(conditional, values.0)?.then(|| list(values.0.iter().copied())))
    }

    fn builder_abandon(it: Mut<Builder>, conditional: Mut<Conditional>) {
        it.abandon(conditional);
    }

    /// For each value: nothing, or `[gradient, present]`.
    fn builder_gradients(it: Mut<Builder>, loss: Value, values: List<Value>) -> Result<Sent> {
        let all = it.gradients(loss, values)?;
        Ok(list(all.iter().map(|gradient| gradient.map(|it| tuple![it.value, it.present]))))
    }

    fn builder_compile(
        it: Ref<Builder>,
        inputs: List<Value>,
        outputs: List<Value>,
    ) -> Result<Made<Program>> {
        it.compile(inputs, outputs).map(Made)
    }

    fn builder_model(
        it: Ref<Builder>,
        features: List<Value>,
        targets: List<Value>,
        prediction: Value,
        loss: Value,
    ) -> Result<Model> {
        Model::new(it, features, targets, prediction, loss)
    }
);
