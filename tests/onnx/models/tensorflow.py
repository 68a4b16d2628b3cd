"""Keras models through tf2onnx: outputs against onnxruntime, and three steps against Keras."""

import os

os.environ.update(KERAS_BACKEND="tensorflow", TF_CPP_MIN_LOG_LEVEL="3")

import keras
import numpy as np
import onnx

import keras_architectures
import program
import runtime
from models import Folders, compare, compare_steps, main, report

RATE = 0.1
# tf2onnx folds batch norm, and gives an LSTM two biases for Keras's one. Steps on those files are
# steps on other weights, so they are only seen to lower the loss.
SAME_WEIGHTS = {"attention", "gru"}


def check_one(name: str, folders: Folders) -> None:
    model, x, y = keras_architectures.build(name)
    file, tuned, data = (folders.work / f"{name}{end}" for end in (".onnx", "-tuned.onnx", ".npz"))
    np.savez(data, x=x, y=y)
    before = model.predict(x, verbose=0)
    model.export(str(file), format="onnx", verbose=False)
    compare(f"{name}, outputs", program.predict(file, data), runtime.outputs(file, data))

    program.sgd(file, data, tuned, RATE)
    onnx.checker.check_model(tuned)
    after = runtime.outputs(tuned, data)
    if name in SAME_WEIGHTS:
        model.compile(keras.optimizers.SGD(RATE), "sparse_categorical_crossentropy")
        model.fit(x, y, batch_size=len(y), epochs=3, verbose=0)
        compare_steps(f"{name}, three steps", before, after, model.predict(x, verbose=0))
    else:
        first, last = (runtime.cross_entropy(np.log(p), y) for p in (before, after))
        report(last < first, f"{name}, three steps: the loss goes from {first:.3f} to {last:.3f}")


def check(folders: Folders) -> None:
    for name in keras_architectures.ARCHITECTURES:
        try:
            check_one(name, folders)
        except AssertionError as refusal:
            report(False, f"{name}: {refusal}")


if __name__ == "__main__":
    main(check)
