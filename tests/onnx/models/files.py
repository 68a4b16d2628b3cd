"""The four files' outputs against onnxruntime's, and each one's way through training and back."""

from pathlib import Path

import numpy as np
import onnx

import program
import runtime
from models import Folders, compare, main, report


def mislabelled(model: Path, x: program.Array, path: Path) -> Path:
    """Saves rows whose label is the class after the model's answer, which its head can learn."""
    outputs = runtime.outputs(model, {"x": x})
    np.savez(path, x=x, y=(outputs.argmax(1) + 1) % outputs.shape[1])
    return path


def check(folders: Folders) -> None:
    random = np.random.default_rng(0)
    # Blocks of colour and smooth spectra, since the models put all fine noise in one class.
    blocks = random.uniform(0, 255, (100, 4, 4, 3)).astype(np.float32).repeat(8, 1).repeat(8, 2)
    spectra = random.normal(83, 5, (100, 7, 10, 1)).repeat(7, 1).astype(np.int8)
    images = mislabelled(folders.models / "resnet8.onnx", blocks, folders.work / "images.npz")
    frames = mislabelled(folders.models / "keywords-int8.onnx", spectra, folders.work / "mfcc.npz")
    speech = folders.data / "speech" / "speaker4-450.npz"

    for name, data, head in [
        ("speech.onnx", speech, "head"),
        ("speech-legacy.onnx", speech, "head"),
        ("resnet8.onnx", images, "*dense*"),
        ("keywords-int8.onnx", frames, "*dense*"),
    ]:
        file, tuned = folders.models / name, folders.work / name
        got, wanted = program.predict(file, data), runtime.outputs(file, data)
        if wanted.dtype == np.int8:
            # A sum in another order can fall on the other side of a rounding, in any layer.
            equal, most = np.mean(got == wanted), np.abs(got.astype(int) - wanted).max()
            is_met = got.dtype == np.int8 and equal >= 0.99
            report(
                is_met, f"{name}: {equal:.1%} of outputs are equal, the rest within {most} of 255"
            )
        else:
            compare(name, got, wanted)

        flags = ("--test", data, "--only", head, "--lr", 0.01, "--epochs", 30, "--out", tuned)
        summary = program.train(file, data, *flags)
        onnx.checker.check_model(tuned, full_check=True)
        labels = np.load(data)["y"]
        before, after = (
            np.mean(o.argmax(1) == labels) for o in (wanted, runtime.outputs(tuned, data))
        )
        report(
            after > before + 0.2 and abs(after - summary["test_accuracy"]) <= 0.02,
            f"{name}: training the head takes onnxruntime's accuracy on those rows from"
            f" {before:.3f} to {after:.3f}; ours is {summary['test_accuracy']:.3f}",
        )


if __name__ == "__main__":
    main(check)
