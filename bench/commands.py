"""The programs that take measurements. Each prints JSON lines, and is pinned to one core or two."""

import json
import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Line = dict[str, Any]
Arguments = tuple[str | Path, ...]

BENCH = Path(__file__).resolve().parent
PEERS = Path(os.environ["TALLYGRAD_PEERS"])
NATIVE = Path(os.environ["CARGO_TARGET_DIR"]) / "release"
DATA = os.environ.get("FASHION_MNIST", "")
CPUS = sorted(os.sched_getaffinity(0))
TIMEOUT_SECONDS = 300

# glibc keeps freed memory, so that no peer pays page faults in every round.
KEEP_MEMORY = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000"
# Settings that would choose kernels or thread counts for a peer.
UNSET = re.compile(r"OPENBLAS_.*|(OMP|MKL|RAYON)_NUM_THREADS")


@dataclass(frozen=True)
class Command:
    name: str
    arguments: Arguments
    cores: int
    # The `need_*` functions of install.sh that it depends on.
    needs: tuple[str, ...]
    # Whether it takes so long that it runs in the first pass only.
    once: bool = False

    def run(self) -> list[Line]:
        if "first-step" in self.arguments:
            self._start_up()  # warms the file cache
            return [line for _ in range(3) for line in self._start_up()]
        output = subprocess.check_output(
            self._pinned(),
            env=self._environment() | {"GLIBC_TUNABLES": KEEP_MEMORY},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        return [json.loads(line) for line in output.splitlines()]

    def _start_up(self) -> list[Line]:
        start = time.perf_counter()
        with subprocess.Popen(
            self._pinned(), env=self._environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as child:
            if child.stdout is None or child.stdout.readline() != b"first step done\n":
                raise subprocess.CalledProcessError(child.wait(TIMEOUT_SECONDS), self.name)
            milliseconds = 1000 * (time.perf_counter() - start)
            # The child waits for its input to close. Its `rusage` would count this process's memory.
            status = Path(f"/proc/{child.pid}/status").read_text()
        kibibytes = int(status.split("VmHWM:")[1].split()[0])
        return [
            {"peer": self.name, "workload": "first-step", "value": milliseconds},
            {"peer": self.name, "workload": "peak-memory", "value": kibibytes / 1024},
        ]

    def _pinned(self) -> list[str | Path]:
        return ["taskset", "--cpu-list", ",".join(map(str, CPUS[: self.cores])), *self.arguments]

    def _environment(self) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items() if not UNSET.fullmatch(name)}
        return kept | {"NODE_PATH": str(PEERS / "tfjs/node_modules")}


def _data(arguments: tuple[str, ...]) -> tuple[str, ...]:
    return () if "aggregate" in arguments[0] else ("data",)


def native(cores: int, *arguments: str) -> Command:
    needs = ("native", "data") if len(arguments) > 1 else ("native",)
    return Command("tallygrad", (NATIVE / "tallygrad-bench", *arguments), cores, needs)


def candle(cores: int) -> Command:
    return Command("candle", (NATIVE / "candle", DATA), cores, ("candle", "data"))


def wasm(cores: int, *arguments: str) -> Command:
    command: Arguments = ("node", BENCH / "wasm.mjs", *arguments)
    return Command("tallygrad in Node", command, cores, ("wasm", *_data(arguments)))


def c() -> Command:
    return Command("c", (PEERS / "aggregate",), 1, ("c",))


def python(cores: int, script: str, peer: str, *arguments: str) -> Command:
    home = {"tensorflow-xla": "tensorflow", "numpy": "jax"}.get(peer, peer)
    command: Arguments = (PEERS / home / "bin/python", BENCH / "peers" / script, peer, *arguments)
    return Command(peer, command, cores, (home, *_data((script,))))


def node(cores: int, script: str, peer: str, *arguments: str) -> Command:
    command: Arguments = ("node", BENCH / "peers" / script, peer, *arguments)
    return Command(peer, command, cores, ("tfjs", *_data((script,))), once=peer == "tfjs-cpu")
