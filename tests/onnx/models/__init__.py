"""The parts of scripts/check-models. Each prints what it measured, and fails if that falls short."""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import runtime
from program import Array


@dataclass(frozen=True)
class Folders:
    models: Path
    data: Path
    work: Path


failures: list[str] = []


def report(is_met: bool, line: str) -> None:
    print("ok  " if is_met else "FAIL", line, flush=True)
    if not is_met:
        failures.append(line)


def compare(what: str, got: Array, wanted: Array) -> None:
    off = runtime.distance(got, wanted)
    report(off <= runtime.TOLERANCE, f"{what}: off by {off:.1e} of the largest value")


def compare_steps(what: str, before: Array, got: Array, wanted: Array) -> None:
    moved = runtime.distance(before, wanted)
    report(moved > 100 * runtime.TOLERANCE, f"{what}: the steps move the outputs by {moved:.2f}")
    compare(what, got, wanted)


def main(check: Callable[[Folders], None]) -> None:
    with tempfile.TemporaryDirectory() as work:
        check(Folders(Path(sys.argv[1]), Path(sys.argv[2]), Path(work)))
    sys.exit(bool(failures))
