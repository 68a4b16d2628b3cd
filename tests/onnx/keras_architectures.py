"""Small seeded Keras networks. $KERAS_BACKEND decides which exporter they go through."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers

from program import Array

ROWS = 12


def conv(x: Any) -> Any:
    x = layers.Conv2D(6, 3, strides=2, padding="same")(layers.Rescaling(0.5)(x))
    x = layers.ReLU()(layers.BatchNormalization()(x))
    x = layers.SeparableConv2D(8, 3, padding="same", activation="relu")(x)
    return layers.Flatten()(layers.MaxPool2D()(x))


def lstm(x: Any) -> Any:
    return layers.LSTM(6)(layers.Bidirectional(layers.LSTM(5, return_sequences=True))(x))


def gru(x: Any) -> Any:
    return layers.GRU(6)(layers.Conv1D(5, 3, padding="causal")(x))


def attention(x: Any) -> Any:
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    return layers.GlobalAveragePooling1D()(layers.Dense(8, activation="relu")(x))


ARCHITECTURES: dict[str, tuple[Callable[[Any], Any], tuple[int, ...]]] = {
    "conv": (conv, (8, 12, 3)),
    "lstm": (lstm, (7, 4)),
    "gru": (gru, (7, 4)),
    "attention": (attention, (7, 8)),
}


def build(name: str) -> tuple[keras.Model, Array, Array]:
    """The model, which ends in a softmax, its input and the labels. Always the same ones."""
    body, shape = ARCHITECTURES[name]
    x = keras.Input(shape, name="x")
    model = keras.Model(x, layers.Dense(5, activation="softmax")(body(x)))
    random = np.random.default_rng(0)
    for weight in model.weights:
        is_positive = weight.name in ("gamma", "moving_variance")
        weight.assign(random.uniform(*((0.5, 1.5) if is_positive else (-0.5, 0.5)), weight.shape))
    return model, random.normal(size=(ROWS, *shape)).astype(np.float32), np.arange(ROWS) % 5
