"""The speech model, tuned to a new speaker, against what PyTorch got by the same steps."""

import numpy as np

import program
import runtime
from models import Folders, main, report

BOTH, LEGACY = ["speech.onnx", "speech-legacy.onnx"], ["speech-legacy.onnx"]
RIGHT_BEFORE = 311
# The files, what is trained, the rate, and PyTorch's right answers of 450 and last loss.
RUNS = [
    (BOTH, "head", 0.01, 405, 0.09156),
    (LEGACY, "head,blocks.3", 0.001, 386, 0.11978),
    (LEGACY, "*", 0.001, 420, 0.00230),
]


def check(folders: Folders) -> None:
    rows, test = (folders.data / "speech" / f"speaker4-{count}.npz" for count in (50, 450))
    labels, tuned = np.load(test)["y"], folders.work / "tuned.onnx"
    for name in BOTH:
        right = np.sum(program.predict(folders.models / name, test).argmax(1) == labels)
        report(right == RIGHT_BEFORE, f"{name}, untuned: {right} right (PyTorch {RIGHT_BEFORE})")

    for names, only, rate, wanted, loss in RUNS:
        for name in names:
            flags = ("--only", only, "--lr", rate, "--batch", 50, "--epochs", 50, "--out", tuned)
            summary = program.train(folders.models / name, rows, "--test", test, *flags)
            right = round(summary["test_accuracy"] * len(labels))
            exported = np.sum(runtime.outputs(tuned, test).argmax(1) == labels)
            report(
                right == exported == wanted and abs(summary["loss"] - loss) <= 1e-5,
                f"{name}, --only {only}: {right} right, {exported} in onnxruntime (PyTorch {wanted});"
                f" loss {summary['loss']:.5f} ({loss:.5f}); {summary['seconds']:.1f} s",
            )


if __name__ == "__main__":
    main(check)
