"""Compares the memory that `tallygrad train` states with its peak resident set.

    python3 bench/memory.py TALLYGRAD [MINILM.onnx [RESNET18.onnx]]

It makes its own data, and needs NumPy and GNU time. The models are Xenova/all-MiniLM-L6-v2 and an
export of timm's resnet18.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

MIB = 1 << 20
LARGE = "--data few.npz --model mlp:4096,4096"
ONCE = "--epochs 1"


def write_data(folder: Path) -> None:
    random = np.random.default_rng(0)
    np.savez(folder / "few.npz", x=random.random((160, 64), np.float32), y=np.arange(160) % 10)
    pixels = random.integers(0, 256, (70_000, 28, 28), dtype=np.uint8)
    np.savez(folder / "images.npz", x=pixels, y=random.integers(0, 10, len(pixels)))
    table = np.c_[random.normal(size=(1_000_000, 10)), random.integers(0, 3, 1_000_000)]
    np.savetxt(folder / "table.csv", table, fmt=["%.4f"] * 10 + ["%d"], delimiter=",")
    ids, y = random.integers(1000, 20_000, (20, 32)), np.arange(20) % 4
    masks = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    np.savez(folder / "text.npz", input_ids=ids, y=y, allow_pickle=False, **masks)
    np.savez(folder / "photos.npz", x=random.random((20, 3, 224, 224), np.float32), y=y)


def runs(models: list[Path]) -> Iterator[tuple[str, str]]:
    yield "The digits, mlp:128", ONCE
    yield "The digits, mlp:4096,4096, batches of 512", f"--model mlp:4096,4096 --batch 512 {ONCE}"
    yield "That model on 160 rows, with SGD", f"{LARGE} {ONCE} --optimizer sgd"
    yield "With Adam, `--out`", f"{LARGE} {ONCE} --out large"
    yield "`--out X.onnx`", f"{LARGE} {ONCE} --out large.onnx"
    yield "`--checkpoint`", f"{LARGE} {ONCE} --checkpoint state --checkpoint-every 0.1"
    yield "`--resume`", f"{LARGE} --epochs 2 --resume state"
    yield "`--resume --threads 1`", f"{LARGE} --epochs 3 --resume state --threads 1"
    stopping = f"{LARGE} --validate 0.2 --stop-after 1 --checkpoint best --resume"
    yield "`--validate --stop-after`", f"{stopping} {ONCE}"
    yield "The same, resumed", f"{stopping} --epochs 2"
    yield "From its model file", f"{LARGE} --model large {ONCE} --out again"
    yield "The same, `--only dense2`", f"{LARGE} --model large --only dense2 {ONCE} --out again"
    yield "`--init`, `--only dense2`", f"{LARGE} --init large --only dense2 {ONCE}"
    yield "70,000 images of 28 x 28 bytes", f"--data images.npz {ONCE}"
    yield "A table of 1,000,000 rows of 10 numbers", f"--data table.csv {ONCE}"
    for name, data, model in zip(["MiniLM", "resnet18"], ["text", "photos"], models, strict=False):
        flags = f"--data {data}.npz --batch 8 {ONCE}"
        yield f"{name} from ONNX", f"--model {model} --head {flags} --out tuned"
        yield "The same, `--only head`", f"--model {model} --head --only head {flags} --out t.onnx"
        yield "From its model file, `--only head`", f"--model tuned --only head {flags} --out again"


def main() -> None:
    program, *models = (Path(argument).absolute() for argument in sys.argv[1:])
    print("| Run | `trainer_bytes` | `memory_bytes` | `data_bytes` | Peak | Stated / peak |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder))
        for title, flags in runs(models):
            command = ["/usr/bin/time", "-f", "%M", str(program), "train", "--json", *flags.split()]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)
            summary, peak = json.loads(done.stdout), 1024 * int(done.stderr.split()[-1])
            sizes = [summary[f"{part}_bytes"] for part in ("trainer", "memory", "data")]
            cells = " | ".join(f"{size / MIB:.1f}" for size in [*sizes, peak])
            print(f"| {title} | {cells} | {sum(sizes[1:]) / peak:.2f} |", flush=True)


if __name__ == "__main__":
    main()
