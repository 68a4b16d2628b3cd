"""Runs the program that $TALLYGRAD names, as a user would."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def attempt(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [os.environ["TALLYGRAD"], *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def run(*arguments: object) -> subprocess.CompletedProcess[str]:
    done = attempt(*arguments)
    assert done.returncode == 0, f"{' '.join(done.args)}\n{done.stderr}"
    return done


def refusal(*arguments: object) -> str:
    """What the program says when it refuses, as it must."""
    done = attempt(*arguments)
    assert done.returncode == 1, f"{' '.join(done.args)} gave {done.returncode}\n{done.stderr}"
    return done.stderr


def predict(model: Path, data: Path, *flags: object) -> Array:
    """The model's first output."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "outputs.npy")
        run("predict", "--model", model, "--data", data, "--outputs", outputs, *flags)
        array: Array = np.load(outputs)
    return array


def train(model: object, data: Path, *flags: object) -> dict[str, Any]:
    """The summary of a run."""
    done = run("train", "--model", model, "--data", data, "--json", *flags)
    summary: dict[str, Any] = json.loads(done.stdout)
    return summary


def sgd(
    model: Path, data: Path, out: Path, rate: float, *flags: object, steps: int = 3
) -> dict[str, Any]:
    """Takes steps of plain SGD, each on all the rows."""
    batch = ("--test", data, "--batch", len(np.load(data)["y"]), "--epochs", steps)
    summary = train(model, data, *batch, "--optimizer", "sgd", "--lr", rate, "--out", out, *flags)
    assert summary["steps"] == steps
    return summary
