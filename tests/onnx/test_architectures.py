"""Every architecture, from every exporter, against onnxruntime and PyTorch."""

import os

import numpy as np
import pytest
import torch

import program
import pytorch
import runtime
from architectures import ARCHITECTURES, VARIANTS

# The default exporter takes seconds for each model, so its other settings run only when asked for.
SLOW = () if os.environ.get("TALLYGRAD_ALL_EXPORTS") else ("dynamo1", "dynamo-unfolded")

pytestmark = [
    pytest.mark.parametrize("variant", [it for it in VARIANTS if it not in SLOW]),
    pytest.mark.parametrize("name", ARCHITECTURES),
]


def test_outputs_are_onnxruntimes(name, variant, exported, build):
    file, data = exported(name, variant), build(name)[-1]
    runtime.assert_close(program.predict(file, data), runtime.outputs(file, data))


def test_three_steps_are_pytorchs(name, variant, exported, build, tuned):
    file, (model, inputs, y, data) = exported(name, variant), build(name)
    rate = 1.0 if name == "autoencoder" else 0.05
    pytorch.fold_like(model, file)
    loss = pytorch.sgd(model, inputs, y, rate)

    summary = program.sgd(file, data, tuned, rate)

    buffers = {name for name, _ in model.named_buffers()}
    assert not runtime.changed(file, tuned) & buffers, "constants were trained"
    pytorch.assert_same_weights(model, tuned)
    runtime.assert_trained(file, tuned, data, pytorch.outputs(model, inputs))
    runtime.assert_same_graph(file, tuned)
    assert summary["loss"] == pytest.approx(loss, rel=runtime.TOLERANCE)

    if variant.endswith("unfolded"):
        back = ARCHITECTURES[name].build()[0]
        stored = {k: torch.from_numpy(np.array(v)) for k, v in runtime.tensors(tuned).items()}
        assert not back.load_state_dict(stored, strict=False).unexpected_keys
        runtime.assert_close(pytorch.outputs(back, inputs), pytorch.outputs(model, inputs))
