"""Xenova/all-MiniLM-L6-v2: its outputs, and then fine-tuning on banking77 against PyTorch.

Both sides pool by the mask and train a new head and the last two layers, for one epoch of Adam with
no dropout. They start from the same head and take the rows in the same order, since two seeds can
differ by the point that is allowed. $ROWS_PER_CLASS cuts the data down, to try the script.
"""

import csv
import hashlib
import json
import os
import time
from collections import Counter
from pathlib import Path

import onnx
import torch
import transformers
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

import program
import runtime
from architectures import Rows, masked_mean, save_rows
from models import Folders, compare, main, report, shuffle

ORIGINAL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS = ("encoder.layer.4", "encoder.layer.5")
TOKENS, BATCH, RATE = 32, 32, 0.0005
TRAINED = ("--head", "--only", ",".join([*LAYERS, "head"]))

Questions = tuple[Rows, Tensor]


def read(path: Path, rows_per_class: int) -> Questions:
    with path.open(newline="", encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    classes = sorted({row["category"] for row in table})
    seen: Counter[str] = Counter()
    texts, labels = [], []
    for row in table:
        seen[row["category"]] += 1
        if seen[row["category"]] <= rows_per_class:
            texts.append(row["text"])
            labels.append(classes.index(row["category"]))
    tokens = transformers.AutoTokenizer.from_pretrained(ORIGINAL)(
        texts, padding="max_length", truncation=True, max_length=TOKENS, return_tensors="pt"
    )
    return dict(tokens), torch.tensor(labels)


def in_pytorch(head: nn.Linear, train: Questions, test: Questions) -> dict[str, float]:
    encoder = transformers.AutoModel.from_pretrained(ORIGINAL).eval()
    for name, parameter in encoder.named_parameters():
        parameter.requires_grad = name.startswith(LAYERS)
    optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()], RATE)

    def logits(inputs: Rows, rows: Tensor) -> Tensor:
        batch = {name: values[rows] for name, values in inputs.items()}
        return head(masked_mean(encoder(**batch).last_hidden_state, batch["attention_mask"]))

    (inputs, y), total, start = train, 0.0, time.monotonic()
    for rows in torch.tensor(shuffle.first_epoch(len(y))).split(BATCH):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(logits(inputs, rows), y[rows])
        loss.backward()
        optimizer.step()
        total += loss.item() * len(rows)
    result = {"loss": total / len(y), "seconds": time.monotonic() - start}

    inputs, y = test
    with torch.no_grad():
        found = torch.cat([logits(inputs, rows) for rows in torch.arange(len(y)).split(BATCH)])
    return {**result, "test_accuracy": (found.argmax(1) == y).float().mean().item()}


def cached_in_pytorch(head: nn.Linear, train: Questions, test: Questions) -> dict[str, float]:
    recipe = Path(__file__).read_text() + Path(shuffle.__file__).read_text() + torch.__version__
    key = hashlib.sha256(recipe.encode())
    for tensor in (
        *head.parameters(),
        train[0]["input_ids"],
        train[1],
        test[0]["input_ids"],
        test[1],
    ):
        key.update(tensor.detach().numpy().tobytes())
    cache = Path(os.environ["TALLYGRAD_TOOLS"], f"minilm-{key.hexdigest()[:16]}.json")
    if not cache.exists():
        cache.write_text(json.dumps(in_pytorch(head, train, test)))
    result: dict[str, float] = json.loads(cache.read_text())
    return result


def check(folders: Folders) -> None:
    file = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    work, banking = folders.work, folders.data / "banking77"
    few = save_rows(work / "few.npz", *read(banking / "test.csv", 1))
    compare("outputs", program.predict(file, few), runtime.outputs(file, few))

    start, tuned = work / "start.onnx", work / "tuned.onnx"
    program.sgd(file, few, start, 1e-30, *TRAINED, steps=1)
    stored = runtime.tensors(start)
    head = nn.Linear(384, 77)
    head.load_state_dict({k: torch.tensor(stored[f"head.{k}"]) for k in ["weight", "bias"]})

    rows_per_class = int(os.environ.get("ROWS_PER_CLASS", 10**9))
    train, test = (read(banking / f"{part}.csv", rows_per_class) for part in ("train", "test"))
    rows, test_rows = save_rows(work / "train.npz", *train), save_rows(work / "test.npz", *test)
    theirs = cached_in_pytorch(head, train, test)
    flags = ("--lr", RATE, "--batch", BATCH, "--epochs", 1, "--out", tuned)
    ours = program.train(file, rows, "--test", test_rows, *TRAINED, *flags)

    sides = [
        f"{side} {it['test_accuracy']:.4f} (loss {it['loss']:.4f}, {it['seconds']:.0f} s)"
        for side, it in [("ours", ours), ("PyTorch", theirs)]
    ]
    is_met = abs(ours["test_accuracy"] - theirs["test_accuracy"]) <= 0.01
    report(is_met, f"accuracy on {len(test[1])} rows, from {len(train[1])}: {', '.join(sides)}")

    if "ROWS_PER_CLASS" not in os.environ:
        report(theirs["test_accuracy"] > 0.5, "the recipe learns, so that agreement counts")

    onnx.checker.check_model(tuned)
    trained, count = runtime.changed(start, tuned), 16 * len(LAYERS) + 2
    report(len(trained) == count, f"{len(trained)} tensors were trained, of the {count} chosen")
    compare("the export, in onnxruntime", program.predict(tuned, few), runtime.outputs(tuned, few))


if __name__ == "__main__":
    main(check)
