"""Writes what tallygrad and onnxruntime are given. Usage: export.py FOLDER

NAME.onnx is from PyTorch's default exporter. NAME.rows has the inputs as flat rows of f32, and
NAME.labels has an i32 for each.
"""

import sys
from pathlib import Path

import numpy as np
import torch

from in_pytorch import Network
from models import MODELS


def export(name: str, stem: Path) -> None:
    data = MODELS[name].data()
    example = [torch.from_numpy(values[:2]) for values in data.inputs.values()]
    shapes = torch.export.ShapesCollection()
    for values in example:
        shapes[values] = {0: torch.export.Dim.DYNAMIC}
    network = Network(MODELS[name], example).eval()
    # The exporter knows only the weights that are read through the module.
    network.layers.weights = network.weights
    torch.onnx.export(
        network,
        tuple(example),
        stem.with_suffix(".onnx"),
        input_names=list(data.inputs),
        output_names=["logits"],
        dynamic_shapes=shapes,
        external_data=False,
        verbose=False,
    )
    flat = [values.reshape(len(values), -1) for values in data.inputs.values()]
    np.hstack(flat).astype("<f4").tofile(stem.with_suffix(".rows"))
    data.labels.astype("<i4").tofile(stem.with_suffix(".labels"))


if __name__ == "__main__":
    for name in ("speech", "resnet", "minilm"):
        export(name, Path(sys.argv[1], name))
