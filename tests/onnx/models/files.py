"""The four files' outputs against onnxruntime's, and each one's way through training and back."""

import numpy as np
import onnx

import program
import runtime
from models import Folders, compare, main, report


def check(folders: Folders) -> None:
    random, y = np.random.default_rng(0), np.arange(100) % 10
    images, frames = folders.work / "images.npz", folders.work / "frames.npz"
    # Blocks of colour, since the model calls all fine noise a frog.
    blocks = random.uniform(0, 255, (100, 4, 4, 3)).astype(np.float32)
    np.savez(images, x=blocks.repeat(8, 1).repeat(8, 2), y=y)
    np.savez(frames, x=random.normal(83, 6, (100, 49, 10, 1)).clip(-128, 127).astype("i1"), y=y)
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

        flags = ("--test", data, "--only", head, "--lr", 0.01, "--epochs", 10, "--out", tuned)
        summary = program.train(file, data, *flags)
        onnx.checker.check_model(tuned, full_check=True)
        labels = np.load(data)["y"]
        before, after = (
            np.mean(o.argmax(1) == labels) for o in (wanted, runtime.outputs(tuned, data))
        )
        report(
            after > before and abs(after - summary["test_accuracy"]) <= 0.02,
            f"{name}: training the head takes onnxruntime's accuracy on those rows from"
            f" {before:.3f} to {after:.3f}; ours is {summary['test_accuracy']:.3f}",
        )


if __name__ == "__main__":
    main(check)
