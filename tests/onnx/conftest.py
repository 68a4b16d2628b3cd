import hashlib
from pathlib import Path

import onnxscript
import pytest
import torch

import architectures

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def exported(pytestconfig):
    """The file of an architecture. Exports are slow, so they are kept from run to run."""
    source = Path(architectures.__file__).read_text() + torch.__version__ + onnxscript.__version__
    folder = pytestconfig.cache.mkdir(hashlib.sha256(source.encode()).hexdigest()[:16])

    def file(name, variant):
        path = folder / f"{name}.{variant}.onnx"
        if not path.exists():
            model, inputs, _ = architectures.ARCHITECTURES[name].build()
            architectures.export(model, inputs, variant, path.with_suffix(".part")).rename(path)
        return path

    return file


@pytest.fixture
def build(tmp_path):
    """An architecture's model, inputs and labels, and a file of those rows."""

    def parts(name):
        model, inputs, y = architectures.ARCHITECTURES[name].build()
        return model, inputs, y, architectures.save_rows(tmp_path / "rows.npz", inputs, y)

    return parts


@pytest.fixture
def tuned(tmp_path):
    return tmp_path / "tuned.onnx"
