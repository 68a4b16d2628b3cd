"""What onnx and onnxruntime make of a file, and how close another result must be."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from program import Array

TOLERANCE = 1e-4


def outputs(model: Path, data: Path | Mapping[str, Array]) -> Array:
    """The first output, of the graph as it is written. A batch of 1 is run a row at a time."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    arrays, ports = dict(np.load(data) if isinstance(data, Path) else data), session.get_inputs()
    feed = {port.name: arrays[port.name if port.name in arrays else "x"] for port in ports}
    rows = len(feed[ports[0].name])
    batch = 1 if ports[0].shape[0] == 1 else rows
    batches = ({k: v[at : at + batch] for k, v in feed.items()} for at in range(0, rows, batch))
    return np.concatenate([session.run(None, inputs)[0] for inputs in batches])


def tensors(model: Path) -> dict[str, Array]:
    return {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(model).graph.initializer}


def changed(before: Path, after: Path) -> set[str]:
    """The tensors of the second file that the first lacks, or has with other values."""
    old = tensors(before)
    return {k for k, v in tensors(after).items() if k not in old or not np.array_equal(old[k], v)}


def distance(got: Array, wanted: Array) -> float:
    """The largest difference, as a fraction of the largest wanted value."""
    assert got.shape == wanted.shape, f"the shape is {got.shape}, not {wanted.shape}"
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    return float(np.abs(got - wanted).max() / np.abs(wanted).max())


def assert_close(got: Array, wanted: Array, what: str = "the output") -> None:
    off = distance(got, wanted)
    assert off <= TOLERANCE, f"{what} is off by {off:.1e} of its largest value"


def assert_trained(before: Path, after: Path, data: Path, wanted: Array) -> None:
    """The second file is valid and gives the wanted outputs, which the first is far from."""
    assert distance(outputs(before, data), wanted) > 100 * TOLERANCE, "the steps are too small"
    onnx.checker.check_model(after, full_check=True)
    assert_close(outputs(after, data), wanted)


def assert_same_graph(before: Path, after: Path) -> None:
    """The files have the same nodes and ports, and tensors of the same names, types and shapes."""
    old, new = onnx.load(before).graph, onnx.load(after).graph
    assert list(new.node) == list(old.node)
    assert (list(new.input), list(new.output)) == (list(old.input), list(old.output))
    kinds = [{t.name: (t.data_type, list(t.dims)) for t in g.initializer} for g in (old, new)]
    assert kinds[1] == kinds[0]


def cross_entropy(logits: Array, labels: Array) -> float:
    logits = logits.astype(np.float64)
    chosen = logits[np.arange(len(labels)), labels]
    return float(np.mean(np.logaddexp.reduce(logits, 1) - chosen))
