"""What PyTorch makes of the same steps."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import runtime
from program import Array


def outputs(model: nn.Module, inputs: dict[str, Tensor]) -> Array:
    array: Array = model(*inputs.values()).detach().numpy()
    return array


def sgd(
    model: nn.Module,
    inputs: dict[str, Tensor],
    y: Tensor,
    rate: float,
    loss: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> float:
    """Takes three steps, each on all the rows, and returns the loss of the last."""
    loss = loss or (F.mse_loss if y.is_floating_point() else F.cross_entropy)
    optimizer = torch.optim.SGD(model.parameters(), rate)
    for _ in range(3):
        optimizer.zero_grad()
        value = loss(model(*inputs.values()), y)
        value.backward()
        optimizer.step()
    return float(value.item())


def fold_like(model: nn.Module, file: Path) -> None:
    """Folds each batch norm that the file lacks into the layer before it, as its exporter did.

    A step on the folded weights is not the step on the two layers.
    """
    stored = runtime.tensors(file)
    for path, parent in list(model.named_modules()):
        for (name, layer), (norm_name, norm) in pairwise(list(parent.named_children())):
            is_norm = isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d)
            if is_norm and f"{path}.{norm_name}.running_mean".lstrip(".") not in stored:
                is_dense = isinstance(layer, nn.Linear)
                fuse = nn.utils.fuse_linear_bn_eval if is_dense else nn.utils.fuse_conv_bn_eval
                setattr(parent, name, fuse(layer, norm).requires_grad_())
                setattr(parent, norm_name, nn.Identity())


def assert_same_weights(model: nn.Module, file: Path) -> None:
    """Each tensor that the file has under PyTorch's name has PyTorch's value."""
    stored, state = runtime.tensors(file), model.state_dict()
    names = stored.keys() & state.keys()
    assert names
    for name in names:
        if not np.array_equal(stored[name], state[name].numpy()):
            runtime.assert_close(stored[name], state[name].numpy(), name)
