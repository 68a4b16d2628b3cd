"""The flags that choose what is trained, and the endings that choose the loss."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import program
import pytorch
import runtime
from architectures import (
    ROWS,
    Architecture,
    Encoder,
    Transformer,
    export,
    masked_mean,
    save_rows,
    sentences,
)

RATE = 0.05
EXPORTERS = pytest.mark.parametrize("variant", ["dynamo", "legacy"])
UNFOLDED = pytest.mark.parametrize("variant", ["dynamo-unfolded", "legacy-unfolded"])


def assert_steps(file, tuned, model, inputs, y, data, *flags):
    """The program's steps, with the flags, are those of the model as the test has set it up."""
    pytorch.sgd(model, inputs, y, RATE)
    program.sgd(file, data, tuned, RATE, *flags)
    pytorch.assert_same_weights(model, tuned)
    runtime.assert_trained(file, tuned, data, pytorch.outputs(model.eval(), inputs))


@EXPORTERS
@pytest.mark.parametrize("flag", ["--only", "--freeze"])
def test_a_layer_is_chosen_by_pytorchs_name_though_its_matrices_lost_theirs(
    variant, flag, exported, build, tuned
):
    model, *rows = build("transformer")
    for name, parameter in model.named_parameters():
        is_chosen = name.startswith(("encoder.layers.layers.1.", "fc."))
        parameter.requires_grad = is_chosen == (flag == "--only")
    file = exported("transformer", variant)
    assert_steps(file, tuned, model, *rows, flag, "encoder.layers.layers.1,fc")


@UNFOLDED
@pytest.mark.parametrize("name", ["residual", "tabular"])
def test_statistics_are_trained_as_in_train_mode(name, variant, exported, build, tuned):
    file, (model, *rows) = exported(name, variant), build(name)
    assert_steps(file, tuned, model.train(), *rows, "--train-statistics", "--replicas", 1)
    assert {"norm.running_mean", "norm.running_var"} <= runtime.changed(file, tuned)


@UNFOLDED
def test_tied_weights_stay_one_tensor(variant, exported, build, tuned):
    file = exported("causal", variant)
    assert_steps(file, tuned, *build("causal"))
    assert len(runtime.changed(file, tuned) & {"words.weight", "next_word.weight"}) == 1


def test_weights_that_only_happen_to_be_equal_are_not_tied(tuned, tmp_path):
    # A new model's biases are all zero, and the legacy exporter stores equal tensors once.
    torch.manual_seed(0)
    model, inputs, y = Transformer().eval(), sentences(), torch.arange(ROWS) % 5
    file = export(model, inputs, "legacy", tmp_path / "new.onnx")
    assert_steps(file, tuned, model, inputs, y, save_rows(tmp_path / "rows.npz", inputs, y))


@pytest.mark.parametrize("ending", [nn.Softmax(1), nn.LogSoftmax(1)], ids=str)
@pytest.mark.parametrize("scale", [1, 300])
def test_a_softmax_ending_gets_its_loss_from_the_logits(ending, scale, build, tuned, tmp_path):
    # At the larger scale some probabilities are zero in f32, and so have no logarithm.
    model, inputs, y, data = build("convnext")
    model.fc.weight.data *= scale
    whole = nn.Sequential(model, ending)
    file = export(whole, inputs, "legacy", tmp_path / "model.onnx")
    runtime.assert_close(program.predict(file, data), runtime.outputs(file, data))

    rate = RATE / scale**2
    loss = pytorch.sgd(model, inputs, y, rate)
    assert program.sgd(file, data, tuned, rate)["loss"] == pytest.approx(loss, rel=1e-4)
    pytorch.assert_same_weights(whole, tuned)
    if scale == 1:
        runtime.assert_trained(file, tuned, data, pytorch.outputs(whole, inputs))


def test_one_sigmoid_output_is_a_choice_of_two_classes(build, tuned, tmp_path):
    model, inputs, y, _ = build("convnext")
    model.fc, y = nn.Linear(8, 1), (y == 0).long()
    whole = nn.Sequential(model, nn.Sigmoid())
    file = export(whole, inputs, "legacy", tmp_path / "model.onnx")
    data = save_rows(tmp_path / "rows.npz", inputs, y)

    loss = pytorch.sgd(model, inputs, y.float()[:, None], RATE, F.binary_cross_entropy_with_logits)
    assert program.sgd(file, data, tuned, RATE)["loss"] == pytest.approx(loss, rel=1e-4)
    runtime.assert_trained(file, tuned, data, pytorch.outputs(whole, inputs))


def first_head(file, data, start, features, classes):
    """Writes the model with its fresh head to `start`, and returns that head."""
    program.sgd(file, data, start, 1e-30, "--head", steps=1)
    stored, head = runtime.tensors(start), nn.Linear(features, classes)
    head.load_state_dict({k: torch.tensor(stored[f"head.{k}"]) for k in ["weight", "bias"]})
    return head


@EXPORTERS
def test_a_head_takes_the_place_of_the_last_layer(variant, exported, build, tuned, tmp_path):
    file, (model, inputs, y, _) = exported("convnext", variant), build("convnext")
    y, start = y % 3, tmp_path / "start.onnx"
    data = save_rows(tmp_path / "rows.npz", inputs, y)
    model.fc = first_head(file, data, start, 8, 3)

    pytorch.sgd(model, inputs, y, RATE)
    program.sgd(file, data, tuned, RATE, "--head")
    runtime.assert_trained(start, tuned, data, pytorch.outputs(model, inputs))


class Pooled(nn.Module):
    def __init__(self, encoder, head):
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, words, mask):
        return self.head(masked_mean(self.encoder(words, mask), mask))


@EXPORTERS
def test_a_head_on_a_sequence_pools_it_by_the_mask(variant, tuned, tmp_path):
    encoder, inputs, y = Architecture(Encoder, sentences).build()
    file = export(encoder, inputs, variant, tmp_path / "encoder.onnx")
    data, start = save_rows(tmp_path / "rows.npz", inputs, y), tmp_path / "start.onnx"
    runtime.assert_close(program.predict(file, data), runtime.outputs(file, data))
    model = Pooled(encoder, first_head(file, data, start, 8, 5))

    pytorch.sgd(model, inputs, y, RATE)
    program.sgd(file, data, tuned, RATE, "--head")
    runtime.assert_trained(start, tuned, data, pytorch.outputs(model, inputs))


def test_a_pooling_head_takes_sequences_of_any_length(tuned, tmp_path):
    torch.manual_seed(0)
    model, inputs = nn.Sequential(nn.Linear(4, 6), nn.Tanh()), {"x": torch.randn(ROWS, 2, 4)}
    axes = {name: {0: "batch", 1: "steps"} for name in ["x", "output"]}
    file = export(model, inputs, "legacy", tmp_path / "model.onnx", dynamic_axes=axes)
    data = save_rows(tmp_path / "rows.npz", inputs, torch.arange(ROWS) % 3)
    head, longer = first_head(file, data, tuned, 6, 3), torch.randn(ROWS, 6, 4)
    wanted = head(model(longer).mean(1)).detach().numpy()
    runtime.assert_close(runtime.outputs(tuned, {"x": longer.numpy()}), wanted)


@pytest.mark.parametrize("variant", ["dynamo", "dynamo-unfolded", "legacy", "legacy-unfolded"])
def test_lora_is_merged_into_the_chosen_matrices(variant, exported, build, tuned, tmp_path):
    file, (_, _, y, data) = exported("vit", variant), build("vit")
    flags = ("--lora", 2, "--only", "qkv.weight,mlp.0.weight" if "-" in variant else "qkv,mlp.0")
    unmerged, later = tmp_path / "tuned.safetensors", tmp_path / "later.onnx"
    program.sgd(file, data, tuned, RATE, *flags, steps=20)
    program.sgd(file, data, unmerged, RATE, *flags, steps=20)

    runtime.assert_same_graph(file, tuned)
    old, new = runtime.tensors(file), runtime.tensors(tuned)
    changes = [new[name] - old[name] for name in runtime.changed(file, tuned)]
    assert sorted(change.size for change in changes) == [8 * 16, 8 * 24]
    assert [np.linalg.matrix_rank(change, tol=1e-5) for change in changes] == [2, 2]

    runtime.assert_trained(file, tuned, data, program.predict(unmerged, data))
    losses = [runtime.cross_entropy(runtime.outputs(f, data), y.numpy()) for f in (file, tuned)]
    assert losses[1] < losses[0]

    program.run("export", "--model", unmerged, "--out", later)
    assert not runtime.changed(tuned, later)


def test_inputs_are_not_rescaled(exported, build, tuned, tmp_path):
    file, (_, inputs, y, _) = exported("shuffle", "legacy"), build("shuffle")
    data = save_rows(tmp_path / "far.npz", {"x": 40 + 9 * inputs["x"]}, y)
    program.sgd(file, data, tuned, 1e-12)
    runtime.assert_close(runtime.outputs(tuned, data), runtime.outputs(file, data))


def test_a_scaling_that_was_asked_for_goes_into_the_file(exported, build, tuned, tmp_path):
    file, (_, inputs, y, _) = exported("shuffle", "legacy"), build("shuffle")
    data = save_rows(tmp_path / "far.npz", {"x": 40 + 9 * inputs["x"]}, y)
    ours = tmp_path / "tuned.safetensors"
    for out in tuned, ours:
        program.sgd(file, data, out, 1e-12, "--scale", "standard")
    runtime.assert_trained(file, tuned, data, program.predict(ours, data))
    runtime.assert_close(program.predict(tuned, data), program.predict(ours, data))


def test_training_goes_on_from_an_exported_file(exported, build, tuned, tmp_path):
    file, data = exported("depthwise", "dynamo"), build("depthwise")[-1]
    program.sgd(file, data, tuned, RATE, steps=2)
    in_two = program.sgd(tuned, data, tmp_path / "two.onnx", RATE, steps=1)
    at_once = program.sgd(file, data, tmp_path / "once.onnx", RATE)
    assert in_two["loss"] == pytest.approx(at_once["loss"], rel=1e-5)


def test_a_sequence_length_comes_from_the_data(build, tuned, tmp_path):
    model, inputs, y, _ = build("lstm")
    axes = {"x": {0: "batch", 1: "steps"}, "output": {0: "batch"}}
    file = export(model, inputs, "legacy", tmp_path / "model.onnx", dynamic_axes=axes)
    longer = {"x": torch.randn(ROWS, 11, 4)}
    assert_steps(file, tuned, model, longer, y, save_rows(tmp_path / "longer.npz", longer, y))
    assert onnx.load(tuned).graph.input == onnx.load(file).graph.input
    assert "rnn" in program.run("inspect", file, "--dim", "steps=11").stdout


@pytest.mark.parametrize("name", ["depthwise", "transformer", "lstm"])
def test_threads_and_vectors_change_no_bit(name, exported, build, tuned):
    file, data = exported(name, "dynamo"), build(name)[-1]
    ways = [("--threads", 1), ("--threads", 2), ("--simd", "scalar")]
    assert len({program.sgd(file, data, tuned, RATE, *way)["weights_sha256"] for way in ways}) == 1
