"""Predicts for one row at a time in onnxruntime. Usage: predict.py FILE.onnx"""

import sys
from pathlib import Path

import onnxruntime

from common import CORES, emit, rates
from models import MODELS


def main() -> None:
    path, options = Path(sys.argv[1]), onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    row = {name: values[:1] for name, values in MODELS[path.stem].data().inputs.items()}
    emit("onnxruntime", path.stem, "rows_per_s", rates(lambda: session.run(None, row), 1))


if __name__ == "__main__":
    main()
