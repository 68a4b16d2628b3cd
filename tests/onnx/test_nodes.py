"""ONNX's own node tests. A case passes, or is refused with a reason. None may be wrong."""

import collections
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

CASES = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())
# The counts that docs/onnx.md gives.
PASSED, PASSED_BY_ROWS = 1157, 1073


def tensors(case, kind):
    paths = sorted(
        case.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1])
    )
    return [numpy_helper.to_array(onnx.load_tensor(str(path))) for path in paths]


def has_only_numbers(model):
    ports = [*model.graph.input, *model.graph.output]
    return all(port.type.tensor_type.elem_type not in (0, 8, 14, 15) for port in ports)


def is_close(found, expected):
    """By the tolerances of ONNX's own runner, in the type that the output is declared as."""
    if found.shape != expected.shape:
        return False
    if expected.dtype.kind in "iub":
        return np.array_equal(found, expected)
    rtol = 2**-6 if expected.dtype.name == "bfloat16" else 1e-3
    found, expected = found.astype(expected.dtype).astype("f8"), expected.astype("f8")
    return np.allclose(found, expected, rtol=rtol, atol=1e-7, equal_nan=True)


@pytest.fixture(scope="module")
def results():
    """Each case's outputs, or the reason that it was refused."""
    requests, expected = [], {}
    for case in CASES:
        inputs = []
        if has_only_numbers(onnx.load(case / "model.onnx")):
            inputs, expected[case] = tensors(case, "input"), tensors(case, "output")
        words = [
            {"shape": x.shape, "bits": x.astype("f4").ravel().view("u4").tolist()} for x in inputs
        ]
        requests.append(json.dumps({"model": str(case / "model.onnx"), "inputs": words}))
    command = [os.environ["TALLYGRAD_ONNX_RUN"]]
    run = subprocess.run(
        command, input="\n".join(requests), stdout=subprocess.PIPE, text=True, check=True
    )
    verdicts = {}
    for case, line in zip(CASES, run.stdout.splitlines(), strict=True):
        answer = json.loads(line)
        if "refused" in answer:
            verdicts[case] = "refused", answer["refused"]
            continue
        found = [
            np.array(it["bits"], "u4").view("f4").reshape(it["shape"]) for it in answer["outputs"]
        ]
        is_right = all(is_close(*pair) for pair in zip(found, expected[case], strict=True))
        verdicts[case] = (
            ("passed", "") if is_right else ("wrong", f"{found} != {expected[case]}"[:300])
        )
    return verdicts


def test_every_case_passes_or_is_refused(results):
    counts = collections.Counter(verdict for verdict, _ in results.values())
    print(
        f"node tests: {counts['passed']} passed, {counts['refused']} refused, {counts['wrong']} wrong"
    )
    assert {case.name: why for case, (verdict, why) in results.items() if verdict == "wrong"} == {}
    assert counts["passed"] == PASSED


def as_one_row(case):
    """The case as a model whose one input is a row, and whose other inputs are stored."""
    model, (x, *others) = onnx.load(case / "model.onnx"), tensors(case, "input")
    graph, name = model.graph, model.graph.input[0].name
    for port, value in zip(graph.input[1:], others, strict=True):
        graph.initializer.append(numpy_helper.from_array(value, port.name))
    row = helper.make_tensor_value_info(
        "the row", graph.input[0].type.tensor_type.elem_type, [1, x.size]
    )
    graph.initializer.append(numpy_helper.from_array(np.array(x.shape, "i8"), "its shape"))
    graph.node.insert(0, helper.make_node("Reshape", ["the row", "its shape"], [name]))
    del graph.input[:]
    graph.input.append(row)
    return model, x.reshape(1, -1)


def test_the_cases_give_the_same_as_rows_of_a_batch(results, tmp_path):
    """Training runs a model with a hidden axis of rows, which a whole run does not have."""
    passed, wrong = 0, []
    for case, (verdict, _) in results.items():
        inputs = tensors(case, "input") if verdict == "passed" else []
        if not inputs or inputs[0].dtype.kind not in "fiub" or not np.isfinite(inputs[0]).all():
            continue
        if case.name.startswith("test_batchnorm") and case.name.endswith("training_mode"):
            continue  # A prediction uses the stored statistics.
        model, row = as_one_row(case)
        onnx.save(model, tmp_path / "model.onnx")
        # Another row comes first, so that reading a neighbour's elements would show.
        np.savez(tmp_path / "rows.npz", x=np.concatenate([row[:, ::-1], row]))
        flags = ["--model", "model.onnx", "--data", "rows.npz", "--outputs", "found.npy"]
        run = subprocess.run(
            [os.environ["TALLYGRAD"], "predict", *flags], cwd=tmp_path, capture_output=True
        )
        assert run.returncode in (0, 1), (case.name, run.stderr)
        if run.returncode == 0:
            found, expected = np.load(tmp_path / "found.npy")[-1], tensors(case, "output")[0]
            is_right = found.size == expected.size and is_close(
                found.reshape(expected.shape), expected
            )
            passed += is_right
            wrong += [] if is_right else [case.name]
    print(f"node tests as rows: {passed} passed, {len(wrong)} wrong")
    assert wrong == []
    assert passed == PASSED_BY_ROWS
