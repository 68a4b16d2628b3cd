"""The models in PyTorch."""

import functools

import torch
import torch.nn.functional as F

from common import CORES
from models import BETA1, BETA2, EPSILON, HEADS, NORM_EPSILON, Array, Data, Layers, Model, Train


class Torch(Layers):
    def __init__(self, channels_last: bool) -> None:
        super().__init__()
        self.layout = torch.channels_last if channels_last else torch.contiguous_format

    def variable(self, values: Array) -> Array:
        return torch.nn.Parameter(torch.from_numpy(values))

    def kernel(self, values: Array) -> Array:
        if values.ndim == 2:
            return self.variable(values.T.copy())
        values = torch.from_numpy(values).permute(3, 2, 0, 1)
        return torch.nn.Parameter(values.clone(memory_format=self.layout))

    def dense(self, x: Array, kernel: Array, bias: Array) -> Array:
        return F.linear(x, kernel, bias)

    def relu(self, x: Array) -> Array:
        return x.relu_()

    def image(self, x: Array) -> Array:
        # An image of one channel fits both layouts, and only a copy has the strides that say which.
        return x.permute(0, 3, 1, 2).clone(memory_format=self.layout)

    def conv(self, x: Array, kernel: Array, bias: Array, stride: int = 1) -> Array:
        return F.conv2d(x, kernel, bias, stride, [(side - 1) // 2 for side in kernel.shape[2:]])

    def depthwise(self, x: Array, kernel: Array, bias: Array) -> Array:
        return F.conv2d(x, kernel, bias, padding=1, groups=len(kernel))

    def mean_of_pixels(self, x: Array) -> Array:
        return F.adaptive_avg_pool2d(x, 1).flatten(1)

    def look_up(self, table: Array, ids: Array) -> Array:
        return F.embedding(ids, table)

    def gelu(self, x: Array) -> Array:
        return F.gelu(x)

    def layer_norm(self, x: Array, gain: Array, bias: Array) -> Array:
        return F.layer_norm(x, gain.shape, gain, bias, NORM_EPSILON)

    def attention(self, query: Array, key: Array, value: Array, bias: Array) -> Array:
        heads = [x.unflatten(2, (HEADS, -1)).transpose(1, 2) for x in (query, key, value)]
        return F.scaled_dot_product_attention(*heads, bias).transpose(1, 2).flatten(2)

    def sum_of_tokens(self, x: Array) -> Array:
        return x.sum(1)

    def floats(self, x: Array) -> Array:
        return x.float()


class Network(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Model, row: list[Array], channels_last: bool = False) -> None:
        super().__init__()
        self.layers = layers = Torch(channels_last)
        self.body = functools.partial(model.forward, layers)
        self.table = layers.variable(layers.random(model.table, 0.02)) if model.table else None
        with torch.no_grad():
            self(*row)
        self.weights = torch.nn.ParameterDict(layers.weights)

    def forward(self, first: Array, *rest: Array) -> Array:
        if self.table is not None:
            first = F.embedding(first, self.table, sparse=True)
        return self.body(first, *rest)


def trainer(model: Model, data: Data, variant: str) -> Train:
    torch.set_num_threads(CORES)
    torch.set_flush_denormal(True)  # as TensorFlow and JAX do
    inputs = [torch.from_numpy(values) for values in data.inputs.values()]
    labels = torch.from_numpy(data.labels).long()
    network = Network(model, [values[:1] for values in inputs], channels_last=variant != "eager")
    if variant == "compiled":
        network.body = torch.compile(network.body, fullgraph=True, dynamic=False)
    settings = model.rate, (BETA1, BETA2), EPSILON
    optimizers = [torch.optim.Adam(network.weights.values(), *settings, fused=True)]
    if model.table:
        optimizers.append(torch.optim.SparseAdam([network.table], *settings))

    def train(batches: Array) -> None:
        for rows in torch.from_numpy(batches).long():
            logits = network(*(values.index_select(0, rows) for values in inputs))
            F.cross_entropy(logits, labels[rows]).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()

    return train
