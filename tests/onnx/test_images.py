"""Folders of images, against Pillow and PyTorch."""

import numpy as np
import torch
from PIL import Image

import program
import pytorch
import runtime
from architectures import CLASSES, ROWS

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def folder_of_images(folder, height, width):
    """Writes images of several sizes, and returns them as torchvision would prepare them."""
    random, labels, rows = np.random.default_rng(0), np.sort(np.arange(ROWS) % CLASSES), []
    for index, label in enumerate(labels):
        image = Image.fromarray(random.integers(256, size=(8 + index, 30 - index, 3), dtype="u1"))
        (folder / "abcde"[label]).mkdir(parents=True, exist_ok=True)
        image.save(folder / "abcde"[label] / f"{index:02}.png")
        pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)) / 255
        rows.append(((pixels - MEAN) / STD).transpose(2, 0, 1))
    return np.array(rows, np.float32), labels


def test_a_model_trains_on_images_and_keeps_how_to_read_them(exported, build, tuned, tmp_path):
    file, model, folder = exported("convnext", "dynamo"), build("convnext")[0], tmp_path / "images"
    x, y = folder_of_images(folder, 8, 12)
    inputs = {"x": torch.tensor(x)}
    normalise = ("--mean", ",".join(map(str, MEAN)), "--std", ",".join(map(str, STD)))
    runtime.assert_close(program.predict(file, folder, *normalise), pytorch.outputs(model, inputs))

    pytorch.sgd(model, inputs, torch.tensor(y), 0.05)
    steps = ("--optimizer", "sgd", "--lr", 0.05, "--batch", ROWS, "--epochs", 3)
    program.train(file, folder, "--test", folder, *normalise, *steps, "--out", tuned)

    wanted = pytorch.outputs(model, inputs)
    np.savez(prepared := tmp_path / "prepared.npz", x=x)
    runtime.assert_trained(file, tuned, prepared, wanted)
    runtime.assert_close(program.predict(tuned, folder), wanted)
    lines = program.run("predict", "--model", tuned, "--data", folder).stdout.splitlines()
    column = lines[0].split(",").index("prediction")
    assert [line.split(",")[column] for line in lines[1:]] == ["abcde"[i] for i in wanted.argmax(1)]
