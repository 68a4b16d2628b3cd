"""Each model and its data, written once for all the frameworks.

Batch norms are folded into the convolutions, and there is no dropout.
"""

import gzip
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# An array or a tensor of any of the frameworks.
Array = Any
# Takes a step of Adam for each row of a [steps, batch] array of row numbers, and waits for the end.
Train = Callable[[Array], None]

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
CLASSES = 10
WORDS, TOKENS, WIDTH, HEADS = 30_522, 32, 384, 12
NORM_EPSILON = 1e-12


class Layers(ABC):
    """A framework's operations, and a model's weights, each of which is made at its first use."""

    def __init__(self) -> None:
        self.weights: dict[str, Array] = {}
        self.generator = np.random.default_rng(0)

    def random(self, shape: tuple[int, ...], deviation: float, mean: float = 0) -> Array:
        values = self.generator.standard_normal(shape, np.float32)
        values *= deviation
        values += mean
        return values

    def weight(self, name: str, *shape: int, mean: float = 0) -> Array:
        if name not in self.weights:
            self.weights[name] = self.variable(self.random(shape, 0.02, mean))
        return self.weights[name]

    def filters(self, name: str, *shape: int) -> tuple[Array, Array]:
        """A kernel, whose last axes are its inputs and outputs, and a bias."""
        key = f"{name}_weight"
        if key not in self.weights:
            self.weights[key] = self.kernel(self.random(shape, math.prod(shape[:-1]) ** -0.5))
        return self.weights[key], self.weight(f"{name}_bias", shape[-1])

    def kernel(self, values: Array) -> Array:
        """The variable for a kernel, in the layout that the framework likes."""
        return self.variable(values)

    @abstractmethod
    def variable(self, values: Array) -> Array: ...

    @abstractmethod
    def dense(self, x: Array, kernel: Array, bias: Array) -> Array: ...

    @abstractmethod
    def relu(self, x: Array) -> Array: ...

    @abstractmethod
    def image(self, x: Array) -> Array:
        """Images whose channels are last, in the layout that `conv` takes."""

    @abstractmethod
    def conv(self, x: Array, kernel: Array, bias: Array, stride: int = 1) -> Array:
        """Padded so that only the stride shrinks the image."""

    @abstractmethod
    def depthwise(self, x: Array, kernel: Array, bias: Array) -> Array: ...

    @abstractmethod
    def mean_of_pixels(self, x: Array) -> Array: ...

    @abstractmethod
    def look_up(self, table: Array, ids: Array) -> Array: ...

    @abstractmethod
    def gelu(self, x: Array) -> Array: ...

    @abstractmethod
    def layer_norm(self, x: Array, gain: Array, bias: Array) -> Array: ...

    @abstractmethod
    def attention(self, query: Array, key: Array, value: Array, bias: Array) -> Array:
        """Of [rows, TOKENS, WIDTH], in HEADS heads. `bias` is added to the scores."""

    @abstractmethod
    def sum_of_tokens(self, x: Array) -> Array: ...

    @abstractmethod
    def floats(self, x: Array) -> Array: ...


def depthwise_by_shifts(pad: Callable[..., Array], x: Array, kernel: Array, bias: Array) -> Array:
    """XLA runs these nine products faster than the gradients of a grouped convolution."""
    _, height, width, _ = x.shape
    x = pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
    taps = [(down, across) for down in range(3) for across in range(3)]
    return sum((x[:, i : i + height, j : j + width] * kernel[i, j, 0] for i, j in taps), bias)


def sparse_adam(rows: list[Array], gradient: Array, step: Array, rate: float) -> list[Array]:
    """Updates the rows of a table and of its two moments, for TensorFlow and JAX, which cannot.

    A word that comes twice keeps one of its updates, which is a little less work than their sum.
    """
    weight, m, v = rows
    m, v = BETA1 * m + (1 - BETA1) * gradient, BETA2 * v + (1 - BETA2) * gradient * gradient
    size = rate * (1 - BETA2**step) ** 0.5 / (1 - BETA1**step)
    return [weight - size * m / (v**0.5 + EPSILON), m, v]


def mlp(n: Layers, x: Array) -> Array:
    x = n.relu(n.dense(x, *n.filters("hidden", 784, 128)))
    return n.dense(x, *n.filters("head", 128, CLASSES))


def speech_features(n: Layers, x: Array) -> Array:
    x = n.relu(n.conv(n.image(x), *n.filters("stem", 10, 4, 1, 64), stride=2))
    for block in range(4):
        x = n.relu(n.depthwise(x, *n.filters(f"depthwise{block}", 3, 3, 1, 64)))
        x = n.relu(n.conv(x, *n.filters(f"pointwise{block}", 1, 1, 64, 64)))
    return n.mean_of_pixels(x)


def speech(n: Layers, x: Array) -> Array:
    """The depthwise-separable CNN of keyword spotting."""
    return n.dense(speech_features(n, x), *n.filters("head", 64, CLASSES))


def resnet(n: Layers, x: Array) -> Array:
    """MLPerf Tiny's ResNet-8."""
    x = n.relu(n.conv(n.image(x), *n.filters("stem", 3, 3, 3, 16)))
    for inputs, width, stride in [(16, 16, 1), (16, 32, 2), (32, 64, 2)]:
        y = n.relu(n.conv(x, *n.filters(f"first{width}", 3, 3, inputs, width), stride=stride))
        y = n.conv(y, *n.filters(f"second{width}", 3, 3, width, width))
        if stride > 1:
            x = n.conv(x, *n.filters(f"shortcut{width}", 1, 1, inputs, width), stride=stride)
        x = n.relu(x + y)
    return n.dense(n.mean_of_pixels(x), *n.filters("head", 64, CLASSES))


def minilm(n: Layers, words: Array, mask: Array, types: Array) -> Array:
    """MiniLM-L6 from its words' embeddings on, with a head on the mean of the tokens."""

    def dense(name: str, x: Array, inputs: int = WIDTH, outputs: int = WIDTH) -> Array:
        return n.dense(x, *n.filters(name, inputs, outputs))

    def norm(name: str, x: Array) -> Array:
        gain, bias = n.weight(f"{name}_weight", WIDTH, mean=1), n.weight(f"{name}_bias", WIDTH)
        return n.layer_norm(x, gain, bias)

    mask = n.floats(mask)
    bias = (1 - mask[:, None, None, :]) * -1e9
    x = words + n.look_up(n.weight("types", 2, WIDTH), types)
    x = norm("embedding_norm", x + n.weight("positions", 512, WIDTH)[:TOKENS])
    for layer in range(6):
        query, key, value = (dense(f"{name}{layer}", x) for name in ("query", "key", "value"))
        y = dense(f"attended{layer}", n.attention(query, key, value, bias))
        x = norm(f"attention_norm{layer}", x + y)
        y = n.gelu(dense(f"up{layer}", x, outputs=4 * WIDTH))
        x = norm(f"output_norm{layer}", x + dense(f"down{layer}", y, inputs=4 * WIDTH))
    mask = mask[:, :, None]
    return dense("head", n.sum_of_tokens(x * mask) / n.sum_of_tokens(mask), outputs=CLASSES)


@dataclass(frozen=True)
class Data:
    inputs: dict[str, Array]
    labels: Array


def fashion_mnist() -> Data:
    def read(kind: str, header: int) -> Array:
        with gzip.open(f"{os.environ['FASHION_MNIST']}/train-{kind}-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    images = read("images-idx3", 16).reshape(-1, 784) / np.float32(255)
    return Data({"x": images}, read("labels-idx1", 8).astype(np.int32))


def noise(rows: int, *shape: int) -> Data:
    random = np.random.default_rng(0)
    images = random.standard_normal((rows, *shape), np.float32)
    return Data({"x": images}, random.integers(CLASSES, size=rows, dtype=np.int32))


def sentences(rows: int) -> Data:
    random = np.random.default_rng(0)
    ids = random.integers(WORDS, size=(rows, TOKENS))
    masks = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return Data({"input_ids": ids} | masks, random.integers(CLASSES, size=rows, dtype=np.int32))


@dataclass(frozen=True)
class Model:
    forward: Callable[..., Array]
    data: Callable[[], Data]
    # At this rate, random labels leave the weights much as they were, and so no ReLU dies.
    rate: float = 1e-5
    # The shape of an embedding that the first input is looked up in, before `forward`. Adam updates
    # only the rows that a step used, as tallygrad's does.
    table: tuple[int, int] | None = None


MODELS = {
    "speech": Model(speech, lambda: noise(256, 32, 20, 1)),
    "resnet": Model(resnet, lambda: noise(128, 32, 32, 3)),
    "minilm": Model(minilm, lambda: sentences(32), table=(WORDS, WIDTH)),
    "mlp": Model(mlp, fashion_mnist, rate=1e-3),
}
