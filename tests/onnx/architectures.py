"""Small seeded PyTorch networks, one of each usual kind, with rows to train them on.

`python tests/onnx/architectures.py FOLDER [NAME...]` writes each as NAME.VARIANT.onnx, with its
rows in NAME.npz.
"""

import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

ROWS = 12
CLASSES = 5
WORDS = 23
LENGTH = 7

Rows = dict[str, Tensor]


def conv_block(before: int, after: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(before, after, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(after))


class Depthwise(nn.Module):
    """MobileNetV3's block: depthwise, squeeze-excite and hard-swish."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = conv_block(3, 8, 3, stride=2)
        self.expand = conv_block(8, 16, 1)
        self.depthwise = conv_block(16, 16, 5, groups=16)
        self.squeeze = nn.Conv2d(16, 4, 1)
        self.excite = nn.Conv2d(4, 16, 1)
        self.project = conv_block(16, 8, 1)
        self.dropout = nn.Dropout(0.2)
        self.fc = nn.Linear(8, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = F.hardswish(self.stem(x))
        y = F.hardswish(self.depthwise(F.relu6(self.expand(x))))
        y = y * F.hardsigmoid(self.excite(F.relu(self.squeeze(F.adaptive_avg_pool2d(y, 1)))))
        return self.fc(self.dropout((x + self.project(y)).mean((2, 3))))


class Residual(nn.Module):
    """ResNet's stem and its two kinds of block."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = conv_block(3, 6, 5)
        self.same = nn.Sequential(conv_block(6, 6, 3), nn.ReLU(), conv_block(6, 6, 3))
        self.down = nn.Sequential(conv_block(6, 10, 3, stride=2), nn.ReLU(), conv_block(10, 10, 3))
        self.shortcut = conv_block(6, 10, 1, stride=2)
        # No convolution comes before this one, so no exporter can fold it.
        self.norm = nn.BatchNorm2d(10)
        self.fc = nn.Linear(10, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(F.relu(self.stem(x)), 3, 2, 1)
        x = F.relu(x + self.same(x))
        x = F.relu(self.shortcut(x) + self.down(x))
        return self.fc(F.adaptive_avg_pool2d(self.norm(x), 1).flatten(1))


class Temporal(nn.Module):
    """Dilated causal 1-D convolutions, with a gate, on rows that are standardised inside."""

    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor([[0.3], [-0.2], [0.1]]))
        self.deviation = nn.Buffer(torch.tensor([[1.5], [0.7], [1.1]]))
        self.first = nn.Conv1d(3, 8, 3)
        self.slope = nn.PReLU(8)
        self.second = nn.Conv1d(8, 16, 3, dilation=2)
        self.third = nn.Conv1d(8, 6, 4, stride=2, padding=1)
        self.fc = nn.Linear(6 * 3, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = self.slope(self.first(F.pad((x - self.mean) / self.deviation, (2, 0))))
        value, gate = self.second(F.pad(x, (4, 0))).chunk(2, 1)
        x = F.max_pool1d(x + value.tanh() * gate.sigmoid(), 2)
        x = F.avg_pool1d(F.elu(self.third(x)), 2, ceil_mode=True)
        return self.fc(x.view(x.size(0), -1))


class Lstm(nn.Module):
    """Two bidirectional layers, read at the last step."""

    def __init__(self) -> None:
        super().__init__()
        self.rnn = nn.LSTM(4, 6, num_layers=2, bidirectional=True, batch_first=True)
        self.fc = nn.Linear(12, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.rnn(x)[0][:, -1])


class Gru(nn.Module):
    """Two bidirectional layers over words, read at their final state."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, 5)
        self.rnn = nn.GRU(5, 6, num_layers=2, bidirectional=True, batch_first=True)
        self.fc = nn.Linear(12, CLASSES)

    def forward(self, tokens: Tensor) -> Tensor:
        state = self.rnn(self.words(tokens))[1]
        return self.fc(torch.cat([state[-2], state[-1]], 1))


class Forecaster(nn.Module):
    """A GRU's steps into an LSTM's final state, with time as the first axis, for a regression."""

    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(4, 5)
        self.lstm = nn.LSTM(5, 6)
        self.fc = nn.Linear(6, 2)

    def forward(self, x: Tensor) -> Tensor:
        hidden, _ = self.lstm(self.gru(x.transpose(0, 1))[0])[1]
        return self.fc(hidden[-1])


def angles(width: int) -> Tensor:
    return torch.arange(LENGTH)[:, None] * 100.0 ** -(torch.arange(0, width, 2) / width)


class Encoder(nn.Module):
    """nn.TransformerEncoder, with a padding mask and sinusoidal positions. It gives a sequence."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, 8)
        self.positions = nn.Buffer(torch.cat([angles(8).sin(), angles(8).cos()], 1))
        layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        x = self.words(input_ids) * math.sqrt(8) + self.positions
        return self.layers(x, src_key_padding_mask=attention_mask == 0)


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    weights = mask.unsqueeze(-1).float()
    return (x * weights).sum(1) / weights.sum(1).clamp(min=1e-9)


class Transformer(nn.Module):
    """That encoder as a classifier."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.fc = nn.Linear(8, CLASSES)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.fc(masked_mean(self.encoder(input_ids, attention_mask), attention_mask))


class Causal(nn.Module):
    """A language model's block: RMS norm, rotary positions, a causal mask and tied embeddings."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, 8)
        self.cos = nn.Buffer(angles(4).cos().repeat(1, 2))
        self.sin = nn.Buffer(angles(4).sin().repeat(1, 2))
        self.future = nn.Buffer(torch.full((LENGTH, LENGTH), -math.inf).triu(1))
        self.gains = nn.ParameterList(torch.ones(8) for _ in range(3))
        self.qkv = nn.Linear(8, 24, bias=False)
        self.mix = nn.Linear(8, 8, bias=False)
        self.gate = nn.Linear(8, 12, bias=False)
        self.up = nn.Linear(8, 12, bias=False)
        self.down = nn.Linear(12, 8, bias=False)
        self.next_word = nn.Linear(8, WORDS, bias=False)
        self.next_word.weight = self.words.weight

    def norm(self, x: Tensor, which: int) -> Tensor:
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * self.gains[which]

    def rotate(self, x: Tensor) -> Tensor:
        return x * self.cos + torch.cat([-x[..., 2:], x[..., :2]], -1) * self.sin

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens)
        rows, length, width = x.shape
        parts = self.qkv(self.norm(x, 0)).split(width, -1)
        q, k, v = (part.view(rows, length, 2, 4).transpose(1, 2) for part in parts)
        scores = self.rotate(q) @ self.rotate(k).transpose(-1, -2) / 2 + self.future
        x = x + self.mix((scores.softmax(-1) @ v).transpose(1, 2).reshape(rows, length, width))
        y = self.norm(x, 1)
        x = x + self.down(F.silu(self.gate(y)) * self.up(y))
        return self.next_word(self.norm(x, 2))[:, -1]


class Vit(nn.Module):
    """A vision transformer, with a class token and learned positions."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, 8, 4, 4)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, 8))
        self.pos_embed = nn.Parameter(torch.zeros(1, 7, 8))
        self.norms = nn.ModuleList(nn.LayerNorm(8) for _ in range(3))
        self.qkv = nn.Linear(8, 24)
        self.mix = nn.Linear(8, 8)
        self.mlp = nn.Sequential(nn.Linear(8, 16), nn.GELU("tanh"), nn.Linear(16, 8))
        self.fc = nn.Linear(8, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.shape[0]
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.cls_token.expand(rows, -1, -1), x], 1) + self.pos_embed
        q, k, v = self.qkv(self.norms[0](x)).reshape(rows, 7, 3, 2, 4).permute(2, 0, 3, 1, 4)
        x = x + self.mix(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        x = x + self.mlp(self.norms[1](x))
        return self.fc(self.norms[2](x)[:, 0])


class Autoencoder(nn.Module):
    """Transposed convolutions, and a Sigmoid at the end."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 4, 3, 2, 1),
            nn.LeakyReLU(0.1),
            nn.Conv2d(4, 6, 3, 2, 1),
            nn.Tanh(),
            nn.Flatten(),
            nn.Linear(6 * 2 * 3, 7),
        )
        self.decoder = nn.Sequential(
            nn.Linear(7, 6 * 2 * 3),
            nn.Softplus(),
            nn.Unflatten(1, (6, 2, 3)),
            nn.ConvTranspose2d(6, 4, 3, 2, 1, output_padding=1),
            nn.ReLU(),
            nn.ConvTranspose2d(4, 1, 4, 2, 1),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.decoder(self.encoder(x))


class Unet(nn.Module):
    """Both usual kinds of upsampling, group and instance norm, and reflected padding."""

    def __init__(self) -> None:
        super().__init__()
        self.top = nn.Sequential(
            nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, 4), nn.SiLU()
        )
        self.middle = nn.Sequential(
            nn.AvgPool2d(2),
            nn.Conv2d(4, 6, 3, padding=1, bias=False),
            nn.InstanceNorm2d(6, affine=True),
            nn.Mish(),
        )
        self.bottom = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(6, 6, 1), nn.Upsample(None, 2))
        self.up = nn.Sequential(nn.Conv2d(12, 4, 3, padding=1), nn.Upsample(None, 2, "bilinear"))
        self.out = nn.Conv2d(8, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        top = self.top(x)
        middle = self.middle(top)
        up = self.up(torch.cat([middle, self.bottom(middle)], 1))
        return self.out(torch.cat([top, up], 1))


class ConvNext(nn.Module):
    """A ConvNeXt block, which goes to channels last and back, and has a learned scale."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 2, 2)
        self.depthwise = nn.Conv2d(8, 8, 7, padding=3, groups=8)
        self.mlp = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 20), nn.GELU(), nn.Linear(20, 8))
        self.gamma = nn.Parameter(torch.ones(8))
        self.norm = nn.LayerNorm(8)
        self.fc = nn.Linear(8, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        y = self.gamma * self.mlp(self.depthwise(x).permute(0, 2, 3, 1))
        return self.fc(self.norm((x + y.permute(0, 3, 1, 2)).mean((-2, -1))))


class Shuffle(nn.Module):
    """ShuffleNet's grouped convolutions and channel shuffle."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 12, (3, 2), (1, 2), (1, 0), groups=3)
        self.grouped = conv_block(6, 6, 3, groups=2)
        self.dilated = nn.Conv2d(12, 8, 3, padding=2, dilation=2, groups=4)
        self.fc = nn.Linear(8, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = F.relu(self.stem(x)).chunk(2, 1)
        x = torch.cat([kept, F.relu(self.grouped(changed))], 1)
        rows, channels, height, width = x.shape
        x = x.view(rows, 2, channels // 2, height, width).transpose(1, 2)
        x = self.dilated(x.reshape(rows, channels, height, width))
        return self.fc(F.avg_pool2d(x, 3, 2, 1, count_include_pad=False).amax((2, 3)))


class Conditional(nn.Module):
    """An `If` on a weight, so that all rows take one branch. The legacy exporter keeps that one."""

    def __init__(self) -> None:
        super().__init__()
        # The default exporter would decide a condition on up to 8,192 weights itself.
        self.first = nn.Linear(1025, 8)
        self.taken = nn.Sequential(nn.Linear(8, 8), nn.Tanh())
        self.other = nn.Sequential(nn.Linear(8, 8), nn.ReLU())
        self.fc = nn.Linear(8, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x, choice = self.first(x), self.first.weight.abs().sum() > 1
        if torch.compiler.is_exporting():
            return self.fc(torch.cond(choice, self.taken, self.other, (x,)))
        return self.fc(self.taken(x) if choice else self.other(x))


class Tabular(nn.Module):
    """A regression of three outputs, from numbers, a category and a flag."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(6)
        self.kinds = nn.Embedding(4, 3)
        self.hidden = nn.Sequential(nn.Linear(9, 10), nn.BatchNorm1d(10), nn.SELU())
        self.fc = nn.Linear(10, 3)

    def forward(self, numbers: Tensor, kind: Tensor, flag: Tensor) -> Tensor:
        x = self.hidden(torch.cat([self.norm(numbers), self.kinds(kind)], 1))
        return self.fc(torch.where(flag, x, 0.5 * x))


def floats(*shape: int) -> Callable[[], Rows]:
    return lambda: {"x": torch.randn(ROWS, *shape)}


def tokens() -> Rows:
    return {"tokens": torch.randint(WORDS, (ROWS, LENGTH))}


def sentences() -> Rows:
    mask = (torch.arange(LENGTH) < torch.randint(2, LENGTH + 1, (ROWS, 1))).long()
    return {"input_ids": torch.randint(1, WORDS, (ROWS, LENGTH)) * mask, "attention_mask": mask}


def records() -> Rows:
    return {
        "numbers": torch.randn(ROWS, 6),
        "kind": torch.randint(4, (ROWS,)),
        "flag": torch.rand(ROWS, 1) < 0.5,
    }


def randomise(model: nn.Module) -> nn.Module:
    """Gives every weight and statistic a value of its own, as training would have."""
    with torch.no_grad():
        for name, tensor in model.named_parameters():
            if tensor.dim() > 1:
                tensor.normal_(0, 1.2 / math.sqrt(tensor[0].numel()))
            elif "bias" in name:
                tensor.normal_(0, 0.2)
            else:
                tensor.uniform_(0.6, 1.4)
        for name, tensor in model.named_buffers():
            if name.endswith("running_mean"):
                tensor.normal_(0, 0.3)
            elif name.endswith("running_var"):
                tensor.uniform_(0.5, 2)
    return model.eval()


@dataclass(frozen=True)
class Architecture:
    network: Callable[[], nn.Module]
    inputs: Callable[[], Rows]
    regression: bool = False

    def build(self) -> tuple[nn.Module, Rows, Tensor]:
        """The model in eval mode, its inputs by name, and the labels. Always the same ones."""
        torch.manual_seed(0)
        model, inputs = randomise(self.network()), self.inputs()
        outputs = model(*inputs.values())
        if self.regression:
            return model, inputs, torch.rand(outputs.shape)
        return model, inputs, torch.arange(ROWS) % CLASSES


ARCHITECTURES = {
    "depthwise": Architecture(Depthwise, floats(3, 9, 12)),
    "residual": Architecture(Residual, floats(3, 11, 12)),
    "temporal": Architecture(Temporal, floats(3, 20)),
    "lstm": Architecture(Lstm, floats(LENGTH, 4)),
    "gru": Architecture(Gru, tokens),
    "forecaster": Architecture(Forecaster, floats(LENGTH, 4), regression=True),
    "transformer": Architecture(Transformer, sentences),
    "causal": Architecture(Causal, tokens),
    "vit": Architecture(Vit, floats(3, 8, 12)),
    "autoencoder": Architecture(Autoencoder, lambda: {"x": torch.rand(ROWS, 1, 8, 12)}, True),
    "unet": Architecture(Unet, floats(3, 8, 12), regression=True),
    "convnext": Architecture(ConvNext, floats(3, 8, 12)),
    "shuffle": Architecture(Shuffle, floats(3, 7, 12)),
    "conditional": Architecture(Conditional, floats(1025)),
    "tabular": Architecture(Tabular, records, regression=True),
}

# Which of PyTorch's exporters writes the file. With "1" the batch is fixed at one row. By default
# both fold batch norms and transposes into the weights, which loses their names and unties them.
VARIANTS = ("dynamo", "dynamo1", "dynamo-unfolded", "legacy", "legacy1", "legacy-unfolded")


def export(model: nn.Module, inputs: Rows, variant: str, path: Path, **options: Any) -> Path:
    """Writes the model as that exporter does by default, but for the options."""
    is_fixed, is_dynamo = variant.endswith("1"), variant.startswith("dynamo")
    is_folded = "unfolded" not in variant
    if is_dynamo:
        options = {"external_data": False, "optimize": is_folded, **options}
        if not is_fixed:
            options.setdefault("dynamic_shapes", [{0: "batch"}] * len(inputs))
    else:
        options["do_constant_folding"] = is_folded
        if not is_fixed:
            options.setdefault("dynamic_axes", {name: {0: "batch"} for name in [*inputs, "output"]})
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            tuple(rows[: 1 if is_fixed else 3] for rows in inputs.values()),
            path,
            input_names=list(inputs),
            output_names=["output"],
            dynamo=is_dynamo,
            verbose=False,
            **options,
        )
    return path


def save_rows(path: Path, inputs: Rows, y: Tensor) -> Path:
    np.savez(path, y=y.numpy(), **{name: rows.numpy() for name, rows in inputs.items()})
    return path


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names or ARCHITECTURES:
        model, inputs, y = ARCHITECTURES[name].build()
        save_rows(folder / f"{name}.npz", inputs, y)
        for variant in VARIANTS:
            export(model, inputs, variant, folder / f"{name}.{variant}.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
