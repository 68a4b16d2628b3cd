"""timm/resnet18.a1_in1k, by both exporters: its outputs, and three SGD steps against PyTorch."""

import timm
import torch
from torch.nn import functional as F

import program
import pytorch
import runtime
from architectures import export, save_rows
from models import Folders, compare, compare_steps, main

RATE = 1e-4


def check(folders: Folders) -> None:
    torch.manual_seed(0)
    inputs = {"x": F.interpolate(torch.randn(4, 3, 14, 14), 224, mode="bicubic")}
    y = torch.tensor([1, 207, 504, 999])
    data, tuned = save_rows(folders.work / "rows.npz", inputs, y), folders.work / "tuned.onnx"
    for variant in "dynamo", "legacy-unfolded1":
        model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
        file = export(model, inputs, variant, folders.work / "resnet18.onnx")
        before = runtime.outputs(file, data)
        compare(f"{variant}, outputs", program.predict(file, data), before)

        pytorch.fold_like(model, file)
        pytorch.sgd(model, inputs, y, RATE)
        program.sgd(file, data, tuned, RATE)
        after, wanted = runtime.outputs(tuned, data), pytorch.outputs(model, inputs)
        compare_steps(f"{variant}, three steps", before, after, wanted)


if __name__ == "__main__":
    main(check)
