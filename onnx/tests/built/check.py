"""Checks each model in a folder with ONNX's checker, and its recorded predictions with onnxruntime."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

TYPES = {"tensor(float)": np.float32, "tensor(int32)": np.int32, "tensor(bool)": np.bool_}


def error(path: Path) -> float:
    """The largest difference, as a share of the largest value."""
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    errors = []
    for case in json.loads(path.with_suffix(".json").read_text()):
        feed = {
            port.name: np.array(values, TYPES[port.type]).reshape(
                [case["rows"] if dim == "rows" else dim for dim in port.shape]
            )
            for port, values in zip(session.get_inputs(), case["inputs"], strict=True)
        }
        found, expected = np.ravel(session.run(None, feed)[0]), np.array(case["expected"])
        assert found.shape == expected.shape, path
        errors.append(np.abs(found - expected).max() / np.abs(expected).max())
    return float(np.max(errors))


if __name__ == "__main__":
    errors = {path.stem: error(path) for path in sorted(Path(sys.argv[1]).glob("*.onnx"))}
    wrong = {name: value for name, value in errors.items() if not value <= 1e-4}
    print(f"{len(errors)} models, with errors of at most {max(errors.values()):.1e}")
    sys.exit(f"wrong: {wrong}" if wrong else 0)
