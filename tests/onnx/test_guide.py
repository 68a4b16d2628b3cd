"""Runs the blocks of docs/from-pytorch.md in order. They check the way back themselves."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import torch

GUIDE = Path(__file__).parents[2] / "docs" / "from-pytorch.md"


def test_the_guide_runs_and_its_models_learn(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(os.environ["TALLYGRAD"]).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    np.random.seed(0)
    torch.manual_seed(0)
    session = {}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", GUIDE.read_text(), re.M | re.S):
        if language == "python":
            exec(code, session)
        else:
            assert language == "sh"
            subprocess.run(["bash", "-euc", code], check=True)

    for outputs in "logits.npy", "probabilities.npy":
        assert np.mean(np.load(outputs).argmax(1) == session["y"]) > 0.8, outputs
