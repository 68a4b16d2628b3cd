import io
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT, X, Y, cli, network, summary
from torch import nn

import tallygrad
from tallygrad import _data

JOB = {"only": "head", "lr": 0.05, "batch": 25, "epochs": 4}


def test_the_manuals_example_runs(capsys):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1]
    net = network()
    names = {"net": net, "example": X[:4], "x": X[:500], "y": Y[:500], "vx": X[500:], "vy": Y[500:]}
    exec(code, names)
    assert "differ from PyTorch's by up to" in capsys.readouterr().err
    assert net.training and names["model"].difference < 1e-6
    assert len(names["run"].events) == 50 and names["run"].rows == 500
    found = net.eval()(torch.tensor(X)).detach().numpy()
    np.testing.assert_allclose(tallygrad.load("tuned.onnx").predict(X), found, atol=1e-5)
    assert (found.argmax(1) == Y).mean() > 0.6
    assert torch.equal(net.body[0].weight, network().body[0].weight)
    assert Path("job.bin").stat().st_size > 0


def test_a_fit_has_the_bits_of_the_command_line_node_and_the_firmware(model, onnx_file):
    np.savez("own.npz", x=X[:100], y=Y[:100])
    flags = [f"--{name}={value}" for name, value in JOB.items()]
    flags += ["--model", onnx_file, "--data", "own.npz", "--test", "own.npz"]
    found = model.fit(X[:100], Y[:100], **JOB).weights_sha256
    assert found == cli("train", *flags)["weights_sha256"]
    assert (
        found
        == summary(sys.executable, "-m", "tallygrad", "train", *flags, "--json")["weights_sha256"]
    )
    assert found in subprocess.check_output(
        ["node", ROOT / "wasm/examples/fine-tune.mjs", *flags], text=True
    )
    assert found == summary(ROOT / "scripts/firmware-c", *flags)["weights_sha256"]


def test_any_form_of_the_same_rows_gives_the_same_bits(onnx_file):
    x, y = X[:60], Y[:60]
    forms = [
        (x, y),
        (np.asfortranarray(x), y.astype(np.uint8)),
        (np.repeat(x, 2, axis=1)[:, ::2], y.tolist()),
        (x.astype(">f8"), pd.Series(y)),
        (torch.tensor(x, requires_grad=True), torch.tensor(y)),
        ({"input": x, "digit": y}, "digit"),
        (pd.DataFrame(x), y),
        (pd.DataFrame(x).assign(digit=y), "digit"),
    ]
    runs = [tallygrad.load(onnx_file).fit(x, y, **JOB) for x, y in forms]
    assert len({run.weights_sha256 for run in runs}) == 1
    for whole in (x, np.asfortranarray(x)):
        assert np.shares_memory(_data.lend("x", whole)[2], whole)


def test_a_table_is_read_by_its_schema():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kg": rng.uniform(1, 40, 200), "town": rng.choice(["a,b", 'c"'], 200)})
    table["zone"] = pd.Categorical(rng.choice([10, 20, 30], 200))
    kinds = pd.Series(np.where(table.kg > 15, "dog", "cat"), name="kind")
    table.loc[3, "kg"] = None
    model = tallygrad.Model("mlp:8")
    run = model.fit(table, kinds, lr=0.03, validate=0.2, test=(table, kinds))
    given = tallygrad.Model("mlp:8").fit(
        table[:150], kinds[:150], validate=(table[150:], kinds[150:])
    )
    assert not any("warning" in notice for notice in given.notices)
    assert model.classes == ["cat", "dog"] and run.test_accuracy > 0.9
    assert any("(2 categorical)" in notice for notice in run.notices)
    model.save("pets.safetensors")
    shuffled = table[["zone", "kg", "town"]]
    np.testing.assert_array_equal(
        tallygrad.load("pets.safetensors").predict(shuffled), model.predict(table)
    )
    assert model.evaluate(shuffled, kinds)["accuracy"] == run.test_accuracy


def test_errors_have_their_codes_and_leave_the_model_as_it_was(model):
    before = model.weights
    for call, code, cause in [
        (lambda: model.fit(X, Y, only="tail"), "invalid_argument", 'no tensor or layer "tail"'),
        (lambda: model.fit(X, Y, learning_rate=1), "invalid_argument", "learning_rate="),
        (lambda: model.fit(X[:, :9], Y), "invalid_argument", "the model takes"),
        (lambda: model.fit(X, Y[:9]), "invalid_argument", "the same rows"),
        (lambda: model.fit([[1], [1, 2]], [0, 1]), "invalid_argument", "not an array"),
        (lambda: model.fit([[1], [None]], [0, 1]), "invalid_argument", "no None"),
        (lambda: model.fit(X * np.nan, Y), "invalid_argument", "must be finite"),
        (lambda: model.fit(X, Y, optimizer="sgd", lr=3e38), "not_finite", "lower lr="),
        (lambda: model.export("job.bin", ram=9000), "resource_exhausted", "the most goes on"),
        (lambda: model.save("no/folder.onnx"), "invalid_argument", "does not exist"),
        (lambda: model.to_torch(nn.Linear(2, 2)), "invalid_argument", "no tensor"),
        (lambda: setattr(model, "weights", {"head.bias": [1]}), "invalid_argument", "not (1,)"),
        (lambda: tallygrad.load("missing.onnx"), "failed", "missing.onnx"),
        (lambda: tallygrad.Model().predict(X), "failed_precondition", "no weights yet"),
    ]:
        with pytest.raises(tallygrad.TallygradError, match=re.escape(cause)) as caught:
            call()
        assert pickle.loads(pickle.dumps(caught.value)).code == code, caught.value
    np.testing.assert_equal(model.weights, before)


def test_from_torch_refuses_a_network_that_predicts_otherwise():
    class Centred(nn.Linear):
        def forward(self, x):
            return super().forward(x) + (len(x) > 1)

    with pytest.raises(tallygrad.TallygradError, match="differ from PyTorch's by up to 1.0e"):
        tallygrad.from_torch(Centred(64, 3), X[:4])


def test_two_inputs_and_adapters_go_back_to_torch():
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right = nn.Linear(32, 10), nn.Linear(32, 10)

        def forward(self, top, bottom):
            return self.left(top) * 0.5 + self.right(bottom)

    net, rows = Pair(), {"top": X[:, :32], "bottom": X[:, 32:]}
    model = tallygrad.from_torch(net, (X[:3, :32], X[:3, 32:]))
    assert model.fit(rows, Y, lora=4, lr=0.02, epochs=5, test=(rows, Y)).test_accuracy > 0.8
    model.to_torch(net)
    found = net(*map(torch.tensor, rows.values())).detach()
    np.testing.assert_allclose(model.predict(rows), found, atol=1e-4)


def test_other_threads_run_meanwhile_and_ctrl_c_saves_a_checkpoint(model):
    # A shell starts a background job with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    before, started = model.weights, threading.Event()
    threading.Thread(
        target=lambda: started.wait(60) and os.kill(os.getpid(), signal.SIGINT)
    ).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y, epochs=10**6, checkpoint="saved", on_event=lambda _: started.set())
    np.testing.assert_equal(model.weights, before)
    run = model.fit(X, Y, epochs=1, init="saved")
    assert run.loss < 2


@pytest.mark.parametrize("place", ["terminal", "notebook", "log", "quiet"])
def test_progress_is_drawn_only_where_it_can_be(model, monkeypatch, place):
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    screen.isatty = lambda: place in ("terminal", "quiet")
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", None)
    model.fit(X, Y, epochs=2, verbose=place != "quiet")
    assert ("100% epoch 2/2" in screen.getvalue()) == (place in ("terminal", "notebook"))
    assert ("1,797 rows" in screen.getvalue()) == (place != "quiet")


def test_the_proximal_term_is_pytorchs(model):
    model.fit(
        X[:50], Y[:50], only="head", optimizer="sgd", lr=0.5, batch=50, epochs=3, proximal=0.7
    )
    net = network().eval()
    first = [it.detach().clone() for it in net.head.parameters()]
    optimizer = torch.optim.SGD(net.head.parameters(), 0.5)
    for _ in range(3):
        optimizer.zero_grad()
        pull = sum(((a - b) ** 2).sum() for a, b in zip(net.head.parameters(), first, strict=True))
        loss = nn.functional.cross_entropy(net(torch.tensor(X[:50])), torch.tensor(Y[:50]))
        (loss + 0.35 * pull).backward()
        optimizer.step()
    np.testing.assert_allclose(model.weights["head.weight"], net.head.weight.detach(), atol=1e-6)


def test_importing_it_needs_only_numpy():
    code = (
        "import sys, tallygrad; assert not {'torch', 'pandas', 'flwr', 'onnx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("option", [{"probabilities": True}, {"keep": "x"}, {"outputs": "y.npy"}])
def test_predict_refuses_what_only_the_command_line_prints(option, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tallygrad.TallygradError, match="for the command line"):
        tallygrad.from_torch(network(), X[:4]).predict(X[:4], **option)
