"""The built-in models: out to ONNX, and in from PyTorch's weights."""

import csv
import io

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import program
import runtime
from architectures import randomise

ROWS = 60


def table(path, x, y):
    header = ",".join([*(f"f{column}" for column in range(x.shape[1])), "label"])
    np.savetxt(path, np.column_stack([x, y]), "%.9g", ",", header=header, comments="")
    return path


def features(width):
    """Columns of different sizes, so that a missing scaling shows."""
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, width)) * random.uniform(1, 9, width) + random.normal(0, 9, width)
    return x.astype(np.float32)


def predictions(model, data, *flags):
    text = program.run("predict", "--model", model, "--data", data, *flags).stdout
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("model", ["mlp:12,7", "cnn"])
def test_a_classifier_is_exported_with_its_scaling(model, tuned, tmp_path):
    x, ours, later = features(64), tmp_path / "model.safetensors", tmp_path / "later.onnx"
    data = table(tmp_path / "rows.csv", x, np.arange(ROWS) % 3)
    for out in ours, tuned:
        program.train(model, data, "--epochs", 5, "--out", out)
    program.run("export", "--model", ours, "--out", later)

    wanted = program.predict(ours, data)
    for file in tuned, later:
        onnx.checker.check_model(file, full_check=True)
        runtime.assert_close(runtime.outputs(file, {"x": x}), wanted)
    runtime.assert_close(program.predict(tuned, data), wanted)
    classes = [[row["prediction"] for row in predictions(file, data)] for file in (ours, tuned)]
    assert classes[0] == classes[1] == [str(best) for best in wanted.argmax(1)]


def test_a_regression_is_exported_in_its_labels_units(tuned, tmp_path):
    x, ours = features(5), tmp_path / "model.safetensors"
    data = table(tmp_path / "rows.csv", x, 500 + 30 * x[:, 0])
    for out in ours, tuned:
        program.train("mlp:12", data, "--out", out)

    onnx.checker.check_model(tuned, full_check=True)
    wanted = np.array([[float(row["prediction"])] for row in predictions(ours, data)])
    runtime.assert_close(runtime.outputs(tuned, {"x": x}), wanted)
    runtime.assert_close(program.predict(tuned, data), wanted)


def mlp(*widths):
    model = nn.Sequential()
    for index in range(len(widths) - 1):
        if index:
            model.add_module(f"relu{index}", nn.ReLU())
        model.add_module(f"dense{index}", nn.Linear(widths[index], widths[index + 1]))
    return model


def cnn():
    model = nn.Sequential()
    model.image = nn.Unflatten(1, (1, 8, 8))
    for index, (before, after) in enumerate([(1, 8), (8, 16)]):
        model.add_module(f"conv{index}", nn.Conv2d(before, after, 3, padding=1))
        model.add_module(f"pool{index}", nn.Sequential(nn.ReLU(), nn.MaxPool2d(2)))
    model.flatten = nn.Flatten()
    model.dense0 = nn.Linear(16 * 2 * 2, 3)
    return model


def start_from(network, width, tmp_path):
    """PyTorch's outputs, the rows, and the flags of a run that keeps PyTorch's weights."""
    torch.manual_seed(0)
    network, x, weights = randomise(network), features(width), tmp_path / "pytorch.safetensors"
    save_file(network.state_dict(), weights)
    data = table(tmp_path / "rows.csv", x, np.arange(ROWS) % 3)
    flags = ("--init", weights, "--lr", 1e-12, "--epochs", 1)
    return network(torch.tensor(x)).detach().numpy(), data, flags


@pytest.mark.parametrize(
    "model, network, width",
    [("mlp:6,6", mlp(6, 6, 6, 3), 6), ("cnn", cnn(), 64)],
    ids=["square matrices", "filters and a flatten"],
)
def test_init_converts_pytorchs_layouts(model, network, width, tmp_path):
    wanted, data, flags = start_from(network, width, tmp_path)
    out = tmp_path / "model.safetensors"
    program.train(model, data, *flags, "--out", out)
    runtime.assert_close(program.predict(out, data), wanted)


def test_init_asks_when_no_shape_tells_the_layout(tmp_path):
    wanted, data, flags = start_from(mlp(3, 3, 3), 3, tmp_path)
    assert "--init-layout" in program.refusal("train", "--model", "mlp:3", "--data", data, *flags)
    out = tmp_path / "model.safetensors"
    program.train("mlp:3", data, *flags, "--init-layout", "pytorch", "--out", out)
    runtime.assert_close(program.predict(out, data), wanted)
