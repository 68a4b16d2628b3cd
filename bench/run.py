"""Runs tallygrad and its peers in turn on the same cores, and prints each ratio to the best peer."""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import replace

from commands import CPUS, Command
from measurements import Measurements, complain
from report import HEADER, refresh, table_row
from rows import PARTS, Row


def commands_of(parts: list[str]) -> list[Command]:
    sides = (side for part in parts for row in PARTS[part].rows() for side in (row.ours, row.peers))
    return list(dict.fromkeys(command for side in sides if side for command in side.commands))


def prepare(parts: list[str]) -> bool:
    """Fills the cache of PyTorch's compiler, which takes minutes. Says whether all compiled."""
    is_whole = True
    for command in commands_of(parts):
        if command.name == "pytorch compiled":
            print(f"compiling {command.arguments[-3]} in {command}", file=sys.stderr)
            try:
                replace(command, arguments=(*command.arguments[:-1], "compile")).run(timeout=None)
            except subprocess.SubprocessError as error:
                complain(command, error)
                is_whole = False
    return is_whole


def measure(rows: list[Row], seconds: int, passes: int | None) -> Measurements:
    """Runs every program in turn, and then ours and each row's best peer up to twice more.

    The part's `seconds` limit those further passes, unless `passes` is given. The median counts.
    """
    measurements, end = Measurements(), time.monotonic() + seconds
    for row in rows:
        measurements.survey(row)
    for _ in range((passes or 3) - 1):
        leaders = measurements.leaders(rows)
        expected = sum(measurements.seconds[command] for command in leaders)
        if passes is None and time.monotonic() + expected > end:
            break
        for command in leaders:
            measurements.take(command)
    return measurements


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--json", action="store_true", help="print JSON lines, not a table")
    parser.add_argument(
        "--passes",
        type=int,
        metavar="N",
        help="runs to take the median of (3, or as many as fit a part's time);"
        " only each row's best peer runs after the first",
    )
    parser.add_argument(
        "--update-docs", action="store_true", help="rewrite these rows in docs/performance.md"
    )
    parser.add_argument(
        "--prepare", action="store_true", help="only install, build, and compile PyTorch's models"
    )
    parser.add_argument("--needs", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part not in PARTS:
            parser.error(f"there is no part named {part}: choose from {', '.join(PARTS)}")
    if arguments.passes is not None and arguments.passes < 1:
        parser.error("--passes must be at least 1")
    if len(CPUS) < 2:
        parser.error("the benchmark needs two cores")
    return arguments


def main() -> None:
    arguments = parse()
    usual = [name for name, part in PARTS.items() if part.is_in_manual]
    parts = list(dict.fromkeys(arguments.parts or usual))
    if arguments.needs:
        print(*sorted({need for command in commands_of(parts) for need in command.needs}))
        return
    if arguments.prepare:
        sys.exit(0 if prepare(parts) else "error: some peers did not compile")
    failed = []
    for part in parts:
        rows, start = list(PARTS[part].rows()), time.monotonic()
        measurements = measure(rows, PARTS[part].seconds, arguments.passes)
        results = [{"part": part} | measurements.result(row) for row in rows]
        if not arguments.json:
            print(f"\n{part}, in {time.monotonic() - start:.0f} s\n\n{HEADER}")
        for result in results:
            print(json.dumps(result) if arguments.json else table_row(result), flush=True)
        if arguments.update_docs and part in usual:
            refresh(part, results)
        if measurements.failed:
            failed.append(part)
    if failed:
        sys.exit(f"error: some programs failed in {', '.join(failed)}")


if __name__ == "__main__":
    main()
