"""Runs tallygrad and its peers in turn on the same cores, and prints each ratio to the best peer."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from commands import CPUS, Command, Line
from report import HEADER, refresh, table_row
from rows import PARTS, Row, Side


@dataclass(frozen=True)
class Figure:
    command: Command
    name: str
    samples: list[float]

    @property
    def value(self) -> float:
        return statistics.median(self.samples)


class Measurements:
    def __init__(self) -> None:
        self.lines: dict[Command, list[Line]] = defaultdict(list)
        self.seconds: dict[Command, float] = {}

    def take(self, commands: Iterable[Command]) -> None:
        for command in dict.fromkeys(commands):
            if sys.stderr.isatty():
                print(f"\033[Krunning {command.name}", end="\r", file=sys.stderr)
            start = time.monotonic()
            self.lines[command] += command.run()
            self.seconds[command] = time.monotonic() - start

    def best(self, row: Row, *sides: Side) -> Figure:
        samples: dict[tuple[Command, str], list[float]] = defaultdict(list)
        for side in sides:
            for command in side.commands:
                for line in filter(side.has, self.lines[command]):
                    name = ", ".join(filter(None, [line["peer"], line.get("variant")]))
                    samples[command, name].append(line["value"])
        figures = [Figure(command, name, values) for (command, name), values in samples.items()]
        return (max if row.is_rate else min)(figures, key=lambda figure: figure.value)

    def leaders(self, row: Row) -> list[Command]:
        """Our commands, and that of the peer that is ahead so far."""
        peers = [self.best(row, *row.peers).command] if row.peers else []
        return [command for command in (*row.ours.commands, *peers) if not command.once]

    def result(self, part: str, row: Row) -> Line:
        ours = self.best(row, row.ours)
        line: Line = {"part": part, "work": row.work, "unit": row.unit}
        line |= {"value": ours.value, "samples": ours.samples}
        if row.peers:
            peer = self.best(row, *row.peers)
            ratio = ours.value / peer.value if row.is_rate else peer.value / ours.value
            line |= {"peer": peer.name, "peer_value": peer.value, "peer_samples": peer.samples}
            line |= {"ratio": ratio}
            if row.target:
                line |= {"target": row.target, "met": ratio >= row.target}
        return line | {"load_average": round(os.getloadavg()[0], 2)}


def commands_of(rows: Iterable[Row]) -> list[Command]:
    return [command for row in rows for side in (row.ours, *row.peers) for command in side.commands]


def measure(part: str, passes: int | None) -> list[Line]:
    rows, measurements = list(PARTS[part].rows()), Measurements()
    end = time.monotonic() + PARTS[part].seconds
    measurements.take(commands_of(rows))
    for _ in range((passes or 3) - 1):
        leaders = [command for row in rows for command in measurements.leaders(row)]
        expected = sum(measurements.seconds[command] for command in set(leaders))
        if passes is None and time.monotonic() + expected > end:
            break
        measurements.take(leaders)
    return [measurements.result(part, row) for row in rows]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; or all")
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
    parts = list(dict.fromkeys(arguments.parts or PARTS))
    if arguments.needs:
        commands = commands_of(row for part in parts for row in PARTS[part].rows())
        print(*sorted({need for command in commands for need in command.needs}))
        return
    if not arguments.json:
        print(HEADER, flush=True)
    failed = []
    for part in parts:
        try:
            results = measure(part, arguments.passes)
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            details = error.stderr if isinstance(error.stderr, str) else ""
            print(f"{details}error: {error}", file=sys.stderr)
            failed.append(part)
            continue
        for result in results:
            print(json.dumps(result) if arguments.json else table_row(result), flush=True)
        if arguments.update_docs:
            refresh(part, results)
    if failed:
        sys.exit(f"error: there are no new figures for {', '.join(failed)}")


if __name__ == "__main__":
    main()
