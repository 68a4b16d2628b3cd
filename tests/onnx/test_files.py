"""Other ways to store a model, and files that must be refused."""

import shutil

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

import program
import pytorch
import runtime
from architectures import export, save_rows


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.batches = iter([{"x": x}])

    def get_next(self):
        return next(self.batches, None)


@pytest.fixture(params=["per tensor", "per channel"])
def quantized(request, exported, build, tmp_path):
    _, inputs, _, data = build("residual")
    file, is_per_channel = tmp_path / "quantized.onnx", request.param == "per channel"
    quantization.quantize_static(
        shutil.copy(exported("residual", "legacy"), tmp_path),
        file,
        Calibration(inputs["x"].numpy()),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=is_per_channel,
        activation_type=getattr(quantization.QuantType, "QInt8" if is_per_channel else "QUInt8"),
    )
    return file, data


def test_a_quantized_model_predicts(quantized):
    got, wanted = program.predict(*quantized), runtime.outputs(*quantized)
    # A sum in another order can fall on the other side of a rounding, which is then a whole step.
    steps = np.abs(got - wanted) / runtime.tensors(quantized[0])["output_scale"]
    assert got.shape == wanted.shape and steps.max() < 1.01 and np.mean(steps < 0.01) >= 0.9


def test_a_quantized_models_head_is_trained(quantized, tuned):
    file, data = quantized
    summary = program.sgd(file, data, tuned, 0.05, "--only", "fc", steps=40)

    onnx.checker.check_model(tuned, full_check=True)
    assert all(name.startswith("fc.") for name in runtime.changed(file, tuned))
    y = np.load(data)["y"]
    before, after = (runtime.cross_entropy(runtime.outputs(f, data), y) for f in (file, tuned))
    assert after < 0.9 * before
    assert after == pytest.approx(summary["loss"], rel=0.02)


@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16], ids=["f16", "bf16"])
def test_narrow_weights_are_widened(narrow, exported, build, tuned, tmp_path):
    model, inputs, y, data = build("convnext")
    stored, file = onnx.load(exported("convnext", "legacy-unfolded")), tmp_path / "narrow.onnx"
    for tensor in stored.graph.initializer:
        name, values = tensor.name, numpy_helper.to_array(tensor).astype(narrow)
        tensor.CopyFrom(numpy_helper.from_array(values, f"{name}.narrow"))
        cast = helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT)
        stored.graph.node.insert(0, cast)
        model.get_parameter(name).data = torch.tensor(values.astype(np.float32))
    onnx.save(stored, file)
    runtime.assert_close(program.predict(file, data), runtime.outputs(file, data))

    loss = pytorch.sgd(model, inputs, y, 0.05)
    assert program.sgd(file, data, tuned, 0.05)["loss"] == pytest.approx(loss, rel=1e-4)
    runtime.assert_same_graph(file, tuned)
    for name, values in runtime.tensors(tuned).items():
        wanted = model.get_parameter(name.removesuffix(".narrow")).detach().numpy()
        half_a_step = float(ml_dtypes.finfo(narrow).eps) / 2
        np.testing.assert_allclose(values.astype(np.float32), wanted, half_a_step, 1e-6)


def test_a_model_that_is_all_f16_is_computed_in_f32(build, tuned, tmp_path):
    model, inputs, y, _ = build("convnext")
    halves = {"x": inputs["x"].half()}
    file = export(model.half(), halves, "legacy", tmp_path / "half.onnx")
    data, inputs = save_rows(tmp_path / "half.npz", halves, y), {"x": halves["x"].float()}

    got = program.predict(file, data)
    assert got.dtype == np.float16
    np.testing.assert_allclose(got, pytorch.outputs(model.float(), inputs), 2**-11, 1e-5)

    loss = pytorch.sgd(model, inputs, y, 0.05)
    assert program.sgd(file, data, tuned, 0.05)["loss"] == pytest.approx(loss, rel=1e-4)
    runtime.assert_same_graph(file, tuned)


def test_external_data_is_read_and_the_export_stands_without_it(build, tuned, tmp_path):
    model, inputs, y, data = build("convnext")
    (folder := tmp_path / "model").mkdir()
    file = export(model, inputs, "dynamo", folder / "model.onnx", external_data=True)
    assert (folder / "model.onnx.data").stat().st_size > 0
    runtime.assert_close(program.predict(file, data), runtime.outputs(file, data))

    pytorch.sgd(model, inputs, y, 0.05)
    program.sgd(file, data, tuned, 0.05)
    shutil.rmtree(folder)
    runtime.assert_close(runtime.outputs(tuned, data), pytorch.outputs(model, inputs))


@pytest.mark.parametrize("place", ["missing", "parent", "absolute", "link"])
def test_external_data_comes_from_the_models_folder_only(place, exported, build, tmp_path):
    data, stored = build("convnext")[-1], onnx.load(exported("convnext", "legacy"))
    onnx.save(stored, tmp_path / "above.onnx", save_as_external_data=True, location="weights.bin")
    stored = onnx.load(tmp_path / "above.onnx", load_external_data=False)
    (folder := tmp_path / "model").mkdir()
    if place == "link":
        (folder / "weights.bin").symlink_to(tmp_path / "weights.bin")
    prefix = {"parent": "../", "absolute": f"{tmp_path}/"}.get(place, "")
    for tensor in stored.graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = prefix + entry.value
    (folder / "model.onnx").write_bytes(stored.SerializeToString())

    message = program.refusal("predict", "--model", folder / "model.onnx", "--data", data)
    assert "weights.bin" in message


@pytest.mark.parametrize("command", ["predict", "train"])
def test_all_that_is_unsupported_is_named_in_one_message(command, exported, build, tuned, tmp_path):
    stored, file = onnx.load(exported("convnext", "legacy")), tmp_path / "odd.onnx"
    nodes = {node.name: node for node in stored.graph.node}
    nodes["/mlp/mlp.2/Gelu"].CopyFrom(
        helper.make_node(
            "Wavelet",
            nodes["/mlp/mlp.2/Gelu"].input,
            nodes["/mlp/mlp.2/Gelu"].output,
            "their_own",
            domain="com.example",
        )
    )
    stored.opset_import.append(helper.make_opsetid("com.example", 1))
    nodes["/stem/Conv"].attribute.append(helper.make_attribute("wobble", 3))
    last = stored.graph.node[-1]
    last.output[0] = "scores"
    stored.graph.node.append(helper.make_node("Det", ["scores"], ["output"], "determinant"))
    onnx.save(stored, file)

    out = "--out" if command == "train" else "--outputs"
    target = tuned if command == "train" else tmp_path / "outputs.npy"
    message = program.refusal(
        command, "--model", file, "--data", build("convnext")[-1], out, target
    )
    for word in ["their_own", "Wavelet", "/stem/Conv", "wobble", "determinant", "Det"]:
        assert word in message
    assert message.count("error:") == 1 and not target.exists()


def test_a_file_that_was_cut_short_is_refused(exported, build, tmp_path):
    whole, file = exported("convnext", "legacy").read_bytes(), tmp_path / "cut.onnx"
    file.write_bytes(whole[: len(whole) // 2])
    assert "cut.onnx" in program.refusal(
        "predict", "--model", file, "--data", build("convnext")[-1]
    )
