"""A model, and what can be done with it on this machine."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._command import Command, Event, Run
from ._data import Features, Labels, Rows, Weights, categories, named, replaced
from ._errors import TallygradError

if TYPE_CHECKING:
    from torch.nn import Module


class Model:
    """A model and its weights. `load` and `from_torch` give one too."""

    def __init__(self, design: str | Mapping[str, ArrayLike] = "mlp:128") -> None:
        """A built-in model, such as "mlp:128,64" or "cnn", whose sizes its first `fit` decides.

        Or else only some named tensors, to `serve` to workers that bring their own `fit`.
        """
        self._held: _native.Model | str
        #: After `from_torch`, the most by which its outputs and PyTorch's differ on the example.
        self.difference: float | None = None
        if isinstance(design, str):
            self._held = design
        else:
            self._held = _native.Model.outline([(k, np.shape(v)) for k, v in design.items()])
            self.weights = design

    @classmethod
    def _of(cls, held: _native.Model) -> "Model":
        model = cls()
        model._held = held
        return model

    def _whole(self) -> _native.Model:
        if isinstance(self._held, str):
            raise TallygradError("the model has no weights yet; fit it", "failed_precondition")
        return self._held

    @property
    def weights(self) -> Weights:
        """A copy of its tensors, by name. An imported model's are as its graph has them.

        Setting this changes those that are given, and leaves the others.
        """
        return named(*self._whole().weights())

    @weights.setter
    def weights(self, weights: Mapping[str, ArrayLike]) -> None:
        self._held = self._whole().with_weights(replaced(self.weights, weights))

    @property
    def classes(self) -> list[str]:
        """What each of a classifier's outputs stands for, once it has been fitted."""
        return self._whole().classes()

    def fit(
        self,
        x: Features,
        y: Labels = None,
        *,
        validate: "Rows | float | None" = None,
        test: "Rows | None" = None,
        on_event: Callable[[Event], object] | None = None,
        verbose: bool = True,
        **options: Any,
    ) -> Run:
        """Trains on all the rows, as `tallygrad train` does, and keeps the new weights.

        `validate` is scored after each epoch, and may be a share of the rows. `test` is scored at
        the end. If the run fails or is interrupted, the model stays as it was. With `checkpoint=`,
        Ctrl-C saves one first.

        `x` is an array, a tensor, a dictionary of those for several inputs, a pandas table, or a
        path. `y` is an array, or a column's name. Labels go with rows by position. A pandas
        category is a class or a category here too, and a boolean is 0 or 1. An array is read where
        it lies, into the one copy that is trained on. A table is read as the text of a CSV file.

        Other threads run meanwhile. Progress shows in a terminal or a notebook if `verbose` is
        true, and `on_event` is given each epoch.
        """
        command = Command("train", {**categories(x, y), **options, "json": True})
        command.give_model(self._held)
        command.give_rows("data", x, y)
        command.give_all(validate=validate, test=test)
        run = command.follow(verbose, on_event)
        self._held = command.model or self._held
        return run

    def predict(self, x: Features, *, verbose: bool = True, **options: Any) -> NDArray[Any]:
        """The model's first output for each row: a classifier's logits, or what its graph ends in."""
        command = Command("predict", options)
        command.give_model(self._whole())
        command.give_rows("data", x)
        command.follow(verbose)
        return command.array

    def evaluate(
        self, x: Features, y: Labels = None, *, verbose: bool = True, **options: Any
    ) -> dict[str, Any]:
        """The figures of `tallygrad evaluate --json`, such as the loss and the accuracy."""
        command = Command("evaluate", {**options, "json": True})
        command.give_model(self._whole())
        command.give_rows("data", x, y)
        return command.follow(verbose).summary

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes it as ONNX if the name ends in .onnx, or else as a model file."""
        self._whole().save(path)

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        data: "Rows | None" = None,
        test: "Rows | None" = None,
        verbose: bool = True,
        **options: Any,
    ) -> dict[str, Any]:
        """Writes it for firmware, as `tallygrad export` does, and gives the sizes.

        The options say how the device is to train it. With `ram`, the error for a model that needs
        more names what takes the most.
        """
        command = Command("export", {**options, "out": path, "json": True})
        command.give_model(self._held)
        command.give_all(data=data, test=test)
        return command.follow(verbose).summary

    def to_torch(self, net: "Module") -> None:
        """Gives its weights to the network that it came from."""
        from ._torch import load_into

        load_into(net, self.weights)


def load(path: str | os.PathLike[str]) -> Model:
    """Reads an ONNX model, or a model file."""
    return Model._of(_native.Model.open(path))
