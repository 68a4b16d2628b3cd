"""The models in TensorFlow, as graphs, with XLA or without."""

import tensorflow as tf

from common import CORES
from models import (
    BETA1,
    BETA2,
    EPSILON,
    HEADS,
    NORM_EPSILON,
    TOKENS,
    WIDTH,
    Array,
    Data,
    Layers,
    Model,
    Train,
    depthwise_by_shifts,
    sparse_adam,
)


class TensorFlow(Layers):
    def __init__(self, xla: bool) -> None:
        super().__init__()
        self.xla = xla

    def variable(self, values: Array) -> Array:
        return tf.Variable(values)

    def dense(self, x: Array, kernel: Array, bias: Array) -> Array:
        y = tf.nn.bias_add(tf.reshape(x, [-1, kernel.shape[0]]) @ kernel, bias)
        return tf.reshape(y, [*x.shape[:-1], -1])

    def relu(self, x: Array) -> Array:
        return tf.nn.relu(x)

    def image(self, x: Array) -> Array:
        return x

    def conv(self, x: Array, kernel: Array, bias: Array, stride: int = 1) -> Array:
        if self.xla and kernel.shape[0] == 1:
            return self.dense(x[:, ::stride, ::stride], kernel[0, 0], bias)
        return tf.nn.bias_add(tf.nn.conv2d(x, kernel, stride, "SAME"), bias)

    def depthwise(self, x: Array, kernel: Array, bias: Array) -> Array:
        if self.xla:
            return depthwise_by_shifts(tf.pad, x, kernel, bias)
        kernel = tf.reshape(kernel, [3, 3, -1, 1])
        return tf.nn.bias_add(tf.nn.depthwise_conv2d(x, kernel, [1] * 4, "SAME"), bias)

    def mean_of_pixels(self, x: Array) -> Array:
        return tf.reduce_mean(x, [1, 2])

    def look_up(self, table: Array, ids: Array) -> Array:
        return tf.gather(table, ids)

    def gelu(self, x: Array) -> Array:
        return tf.nn.gelu(x)

    def layer_norm(self, x: Array, gain: Array, bias: Array) -> Array:
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + NORM_EPSILON) * gain + bias

    def attention(self, query: Array, key: Array, value: Array, bias: Array) -> Array:
        query, key, value = (
            tf.transpose(tf.reshape(x, [-1, TOKENS, HEADS, WIDTH // HEADS]), [0, 2, 1, 3])
            for x in (query, key, value)
        )
        scores = tf.matmul(query, key, transpose_b=True) * (WIDTH // HEADS) ** -0.5 + bias
        mixed = tf.transpose(tf.nn.softmax(scores) @ value, [0, 2, 1, 3])
        return tf.reshape(mixed, [-1, TOKENS, WIDTH])

    def sum_of_tokens(self, x: Array) -> Array:
        return tf.reduce_sum(x, 1)

    def floats(self, x: Array) -> Array:
        return tf.cast(x, tf.float32)


def trainer(model: Model, data: Data, variant: str) -> Train:
    xla, looped = "xla" in variant, "loop" in variant
    # Without XLA, splitting small operations across threads slows them down.
    tf.config.threading.set_intra_op_parallelism_threads(1 if looped and not xla else CORES)
    tf.config.threading.set_inter_op_parallelism_threads(CORES)
    columns = [tf.constant(values) for values in (*data.inputs.values(), data.labels)]
    layers, count = TensorFlow(xla), tf.Variable(0.0)

    def with_moments(weight: Array) -> list[Array]:
        return [weight, *(tf.Variable(tf.zeros_like(weight)) for _ in range(2))]

    table = with_moments(tf.Variable(layers.random(model.table, 0.02))) if model.table else []

    def gather(columns: list[Array], rows: Array) -> tuple[list[Array], Array, Array]:
        first, *rest, labels = (tf.gather(column, rows) for column in columns)
        return [tf.gather(table[0], first) if table else first, *rest], labels, first

    model.forward(layers, *gather(columns, [0])[0])
    weights = [with_moments(weight) for weight in layers.weights.values()]

    def step(columns: list[Array], rows: Array) -> None:
        inputs, labels, ids = gather(columns, rows)
        with tf.GradientTape() as tape:
            sources = [*layers.weights.values(), *inputs[: bool(table)]]
            tape.watch(sources)
            logits = model.forward(layers, *inputs)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        gradients, t = tape.gradient(loss, sources), count.assign_add(1.0)
        if table:
            used = [inputs[0], *(tf.gather(moment, ids) for moment in table[1:])]
            updated = sparse_adam(used, gradients.pop(), t, model.rate)
            for variable, values in zip(table, updated, strict=True):
                variable.scatter_nd_update(ids[..., None], values)
        powers = {"beta1_power": BETA1**t, "beta2_power": BETA2**t}
        for (weight, m, v), gradient in zip(weights, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=m.handle,
                v=v.handle,
                lr=model.rate,
                beta1=BETA1,
                beta2=BETA2,
                epsilon=EPSILON,
                grad=gradient,
                **powers,
            )

    def steps(columns: list[Array], batches: Array) -> None:
        def body(at: Array) -> list[Array]:
            step(columns, batches[at])
            return [at + 1]

        tf.while_loop(lambda at: at < batches.shape[0], body, [0])

    compiled = tf.function(steps if looped else step, jit_compile=xla, autograph=False)

    def train(batches: Array) -> None:
        for argument in [batches] if looped else batches:
            compiled(columns, argument)
        count.numpy()

    return train
