"""Keras models, on the torch backend, by the route that the guide gives."""

import os

os.environ["KERAS_BACKEND"] = "torch"

import pytest
import torch

import keras_architectures
import program
import pytorch
import runtime
from architectures import export, save_rows


@pytest.mark.parametrize("name", keras_architectures.ARCHITECTURES)
def test_three_steps_are_those_of_keras(name, tuned, tmp_path):
    model, x, y = keras_architectures.build(name)
    inputs, y = {"x": torch.tensor(x)}, torch.tensor(y)
    file = export(model.eval(), inputs, "legacy-unfolded1", tmp_path / "model.onnx")
    data = save_rows(tmp_path / "rows.npz", inputs, y)
    runtime.assert_close(program.predict(file, data), runtime.outputs(file, data))

    pytorch.sgd(model, inputs, y, 0.1, lambda p, y: torch.nn.functional.nll_loss(p.log(), y))
    program.sgd(file, data, tuned, 0.1)

    stored = {k.split("_torch_params.")[-1]: v for k, v in runtime.tensors(tuned).items()}
    for weight in model.weights:
        runtime.assert_close(stored[weight.path], weight.numpy(), weight.path)
    runtime.assert_trained(file, tuned, data, pytorch.outputs(model, inputs))
