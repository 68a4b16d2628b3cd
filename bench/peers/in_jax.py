"""The models in JAX, with the whole step jitted."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from models import (
    BETA1,
    BETA2,
    EPSILON,
    HEADS,
    NORM_EPSILON,
    Array,
    Data,
    Layers,
    Model,
    Train,
    depthwise_by_shifts,
    sparse_adam,
)


class Jax(Layers):
    def __init__(self, weights: dict[str, Array]) -> None:
        super().__init__()
        self.weights = weights

    def variable(self, values: Array) -> Array:
        return values

    def dense(self, x: Array, kernel: Array, bias: Array) -> Array:
        return (x.reshape(-1, len(kernel)) @ kernel + bias).reshape(*x.shape[:-1], -1)

    def relu(self, x: Array) -> Array:
        return jax.nn.relu(x)

    def image(self, x: Array) -> Array:
        return x

    def conv(self, x: Array, kernel: Array, bias: Array, stride: int = 1) -> Array:
        if len(kernel) == 1:
            return self.dense(x[:, ::stride, ::stride], kernel[0, 0], bias)
        axes = ("NHWC", "HWIO", "NHWC")
        y = jax.lax.conv_general_dilated(x, kernel, [stride] * 2, "SAME", dimension_numbers=axes)
        return y + bias

    def depthwise(self, x: Array, kernel: Array, bias: Array) -> Array:
        return depthwise_by_shifts(jnp.pad, x, kernel, bias)

    def mean_of_pixels(self, x: Array) -> Array:
        return x.mean((1, 2))

    def look_up(self, table: Array, ids: Array) -> Array:
        return jnp.take(table, ids, axis=0)

    def gelu(self, x: Array) -> Array:
        return jax.nn.gelu(x, approximate=False)

    def layer_norm(self, x: Array, gain: Array, bias: Array) -> Array:
        return jax.nn.standardize(x, epsilon=NORM_EPSILON) * gain + bias

    def attention(self, query: Array, key: Array, value: Array, bias: Array) -> Array:
        heads = [x.reshape(*x.shape[:2], HEADS, -1) for x in (query, key, value)]
        return jax.nn.dot_product_attention(*heads, bias).reshape(query.shape)

    def sum_of_tokens(self, x: Array) -> Array:
        return x.sum(1)

    def floats(self, x: Array) -> Array:
        return x.astype(jnp.float32)


def trainer(model: Model, data: Data, variant: str) -> Train:
    columns, layers = jax.device_put([*data.inputs.values(), data.labels]), Jax({})
    adam = optax.adam(model.rate, BETA1, BETA2, EPSILON)
    table = [layers.random(model.table, scale) for scale in (0.02, 0, 0)] if model.table else []

    def gather(table: list[Array], columns: list[Array], rows: Array) -> Any:
        first, *rest, labels = (column[rows] for column in columns)
        return [table[0][first] if table else first, *rest], labels, first

    def loss(weights: dict[str, Array], first: Array, rest: list[Array], labels: Array) -> Array:
        logits = model.forward(Jax(weights), first, *rest)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(state: Any, columns: list[Array], rows: Array) -> Any:
        weights, moments, table = state
        (first, *rest), labels, ids = gather(table, columns, rows)
        # XLA drops the input's gradient where there is no table.
        gradients, of_first = jax.grad(loss, (0, 1))(weights, first, rest, labels)
        updates, moments = adam.update(gradients, moments)
        if table:
            used = [first, *(moment[ids] for moment in table[1:])]
            updated = sparse_adam(used, of_first, moments[0].count, model.rate)
            table = [all.at[ids].set(new) for all, new in zip(table, updated, strict=True)]
        return optax.apply_updates(weights, updates), moments, table

    def steps(state: Any, columns: list[Array], batches: Array) -> Any:
        return jax.lax.scan(lambda old, rows: (step(old, columns, rows), None), state, batches)[0]

    jax.eval_shape(
        lambda *row: model.forward(layers, *gather(*row)[0]), table, columns, columns[-1]
    )
    weights, table = jax.device_put((layers.weights, table))
    state, looped = (weights, jax.jit(adam.init)(weights), table), "loop" in variant
    compiled = jax.jit(steps if looped else step, donate_argnums=0)

    def train(batches: Array) -> None:
        nonlocal state
        for argument in [batches] if looped else batches:
            state = compiled(state, columns, argument)
        jax.block_until_ready(state)

    return train
