"""Runs a part's commands, and makes a result of each row."""

import math
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass

from commands import Command, Line
from rows import Row, Side


@dataclass(frozen=True)
class Figure:
    command: Command
    name: str
    samples: list[float]

    @property
    def value(self) -> float:
        return statistics.median(self.samples)


def complain(command: Command, error: subprocess.SubprocessError) -> None:
    details = getattr(error, "stderr", None)
    details = details if isinstance(details, str) else ""
    print(f"{details}error: {command}: {error}", file=sys.stderr)


class Measurements:
    def __init__(self) -> None:
        self.lines: dict[Command, list[Line]] = defaultdict(list)
        self.seconds: dict[Command, float] = {}
        self.failed: set[Command] = set()

    def take(self, command: Command) -> None:
        if sys.stderr.isatty():
            print(f"\033[Krunning {command}", end="\r", file=sys.stderr)
        start = time.monotonic()
        try:
            for _ in range(command.runs or 1):
                self.lines[command] += command.run()
        except subprocess.SubprocessError as error:
            complain(command, error)
            self.failed.add(command)
        self.seconds[command] = time.monotonic() - start

    def survey(self, row: Row) -> None:
        """Runs those of its commands that have not run, but for peers that cannot be the best."""
        peers = row.peers.commands if row.peers else ()
        for command in (*row.ours.commands, *sorted(peers, key=self.ceiling, reverse=True)):
            best = self.figures(row, row.peers)[:1]
            is_hopeless = any(self.ceiling(command) < figure.value for figure in best)
            if command.bound and command.bound[0] in self.failed:
                self.failed.add(command)  # It would only take as long to fail again.
            elif command not in self.seconds and not is_hopeless:
                self.take(command)

    def ceiling(self, command: Command) -> float:
        """The most that its speed can be, by what has been measured."""
        if command.bound is None:
            return math.inf
        other, factor = command.bound
        measured = [line["value"] for line in self.lines[other]]
        return factor * max(measured, default=self.ceiling(other))

    def figures(self, row: Row, side: Side | None) -> list[Figure]:
        """One for each variant that has been measured, the best first."""
        if side is None:
            return []
        samples: dict[tuple[Command, str], list[float]] = defaultdict(list)
        for command in side.commands:
            for line in filter(side.has, self.lines[command]):
                name = ", ".join(filter(None, [line["peer"], line.get("variant")]))
                samples[command, name].append(line["value"])
        figures = [Figure(command, name, values) for (command, name), values in samples.items()]
        return sorted(figures, key=lambda figure: figure.value, reverse=row.is_rate)

    def leaders(self, rows: list[Row]) -> list[Command]:
        """Our commands, and for each row that of the peer that is ahead so far."""
        sides = (self.figures(row, side) for row in rows for side in (row.ours, row.peers))
        commands = dict.fromkeys(figures[0].command for figures in sides if figures)
        return [command for command in commands if not command.runs and command not in self.failed]

    def result(self, row: Row) -> Line:
        """It has no `value` if our side failed."""
        line: Line = {"work": row.work, "unit": row.unit}
        ours, peers = self.figures(row, row.ours), self.figures(row, row.peers)
        if ours:
            samples = ours[0].samples
            line |= {"value": min(samples) if row.worst else ours[0].value, "samples": samples}
        if peers:
            line |= {"peer": peers[0].name, "peer_value": peers[0].value}
            line |= {"peer_samples": {figure.name: figure.samples for figure in peers}}
        if ours and peers:
            line["ratio"] = (line["value"] / line["peer_value"]) ** (1 if row.is_rate else -1)
            if row.target:
                line |= {"target": row.target, "met": line["ratio"] >= row.target}
        if row.peers and (failed := [it.name for it in row.peers.commands if it in self.failed]):
            line["failed"] = failed
        return line | {"load_average": round(os.getloadavg()[0], 2)}
