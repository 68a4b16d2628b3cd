"""timm/resnet18.a1_in1k, by both exporters: its outputs, and three SGD steps against PyTorch."""

import timm
import torch
from torch.nn import functional as F

import program
import pytorch
import runtime
from architectures import Rows, export, save_rows
from models import Folders, compare, compare_steps, main

# At 224 pixels there are so many ReLUs that rounding tips some, and PyTorch's own steps in f32 and
# in f64 then differ by more than the tolerance. So the steps are taken on smaller images.
OUTPUTS_SIDE, STEPS_SIDE = 224, 64
# The folded weights need the smaller steps.
RATES = {"dynamo": 1e-6, "legacy-unfolded": 1e-4}


def images(side: int) -> Rows:
    torch.manual_seed(0)
    return {"x": F.interpolate(torch.randn(4, 3, 14, 14), side, mode="bicubic")}


def check(folders: Folders) -> None:
    inputs, y, tuned = images(STEPS_SIDE), torch.tensor([1, 207, 504, 999]), folders.work / "t.onnx"
    large = save_rows(folders.work / "large.npz", images(OUTPUTS_SIDE), y)
    small = save_rows(folders.work / "small.npz", inputs, y)
    axes = {0: "batch", 2: "height", 3: "width"}
    for variant, rate in RATES.items():
        model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
        free = {"dynamic_shapes": [axes]} if variant == "dynamo" else {"dynamic_axes": {"x": axes}}
        file = export(model, images(OUTPUTS_SIDE), variant, folders.work / "model.onnx", **free)
        compare(f"{variant}, outputs", program.predict(file, large), runtime.outputs(file, large))

        pytorch.fold_like(model, file)
        pytorch.sgd(model, inputs, y, rate)
        program.sgd(file, small, tuned, rate)
        before, after = runtime.outputs(file, small), runtime.outputs(tuned, small)
        compare_steps(f"{variant}, three steps", before, after, pytorch.outputs(model, inputs))


if __name__ == "__main__":
    main(check)
