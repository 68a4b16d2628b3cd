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
CPUS = sorted(os.sched_getaffinity(0))
TIMEOUT_SECONDS = 300

# glibc keeps freed memory, so that no peer pays page faults in every round.
KEEP_MEMORY = {"GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000"}
# Where the CPU has AVX-512, these limit the peers in the AVX2 rows, as `Settings::simd` limits
# tallygrad. Libraries that XLA calls may ignore them. In other rows nothing is limited.
ONLY_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
# Settings that would choose kernels or thread counts for a peer, or have it parse all its source
# at each start.
UNSET = re.compile(
    "|".join(["OPENBLAS_.*", "(OMP|MKL|RAYON)_NUM_THREADS", "PYTHONDONTWRITEBYTECODE", *ONLY_AVX2])
)


@dataclass(frozen=True)
class Command:
    name: str
    arguments: Arguments
    cores: int
    # The `need_*` functions of install.sh that it depends on.
    needs: tuple[str, ...]
    # The vectors that a peer may use: "widest" or "avx2".
    level: str = "widest"
    # How many times it runs, in the first pass alone. By default it runs once in each.
    runs: int | None = None
    # It is no faster than another command's speed times a factor.
    bound: "tuple[Command, float] | None" = None

    def __str__(self) -> str:
        return f"{self.name} (cores: {self.cores}, vectors: {self.level})"

    def run(self, timeout: float | None = TIMEOUT_SECONDS) -> list[Line]:
        if "first-step" in self.arguments:
            self._start_up()  # warms the file cache
            return [line for _ in range(3) for line in self._start_up()]
        output = subprocess.check_output(
            self._pinned(),
            env=self._environment() | ({} if "memory" in self.arguments else KEEP_MEMORY),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            timeout=timeout,
        )
        return [json.loads(line) for line in output.splitlines() if line.startswith("{")]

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
        compiled = PEERS / "compiled" / f"{self.level}-{self.cores}"
        ours = {
            "NODE_PATH": str(PEERS / "tfjs/node_modules"),
            "TF_CPP_MIN_LOG_LEVEL": "2",
            "TF_XLA_FLAGS": f"--tf_xla_persistent_cache_directory={compiled / 'tensorflow'}",
            "JAX_COMPILATION_CACHE_DIR": str(compiled / "jax"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "TORCHINDUCTOR_CACHE_DIR": str(compiled / "pytorch"),
            # A pool of compilers would start in the background, and take time from the samples.
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }
        return kept | ours | (ONLY_AVX2 if self.level == "avx2" else {})


def _source(model: str) -> tuple[str | Path, str]:
    """How our side is told of a model, and what that needs."""
    if model.startswith("mlp"):
        return model, "data"
    return PEERS / "models" / f"{model}.onnx", "models"


def native(cores: int, task: str) -> Command:
    needs = ("native", "data") if task == "first-step" else ("native",)
    return Command("tallygrad", (NATIVE / "tallygrad-bench", task), cores, needs)


def native_on(cores: int, task: str, model: str, *rest: object) -> Command:
    source, need = _source(model)
    command = (NATIVE / "tallygrad-bench", task, source, *map(str, rest))
    return Command("tallygrad", command, cores, ("native", need))


def candle(threads: int) -> Command:
    """On two cores, with so many `threads` in candle's own pool."""
    command = "env", f"RAYON_NUM_THREADS={threads}", NATIVE / "candle"
    return Command("candle", command, 2, ("candle", "data"))


def wasm(cores: int, model: str) -> Command:
    source, need = _source(model)
    return Command("tallygrad in Node", ("node", BENCH / "wasm.mjs", source), cores, ("wasm", need))


def c() -> Command:
    return Command("c", (PEERS / "aggregate",), 1, ("c",))


def numpy() -> Command:
    return Command("numpy", (PEERS / "jax/bin/python", BENCH / "peers/aggregate.py"), 1, ("jax",))


def framework(cores: int, peer: str, model: str, batch: int, task: str) -> Command:
    """`peer` is a framework and its variant, such as "pytorch eager"."""
    home, variant = peer.split()
    program = PEERS / home / "bin/python", BENCH / "peers/train.py"
    needs = (home, "data") if model == "mlp" else (home,)
    return Command(peer, (*program, home, variant, model, str(batch), task), cores, needs)


def pytorch_head(cores: int, batch: int, epochs: int) -> Command:
    command = PEERS / "pytorch/bin/python", BENCH / "peers/head.py", str(batch), str(epochs)
    return Command("pytorch", command, cores, ("pytorch",))


def onnxruntime(model: str) -> Command:
    command = PEERS / "onnx/bin/python", BENCH / "peers/predict.py", _source(model)[0]
    return Command("onnxruntime", command, 1, ("onnx", "models"))


def tfjs(cores: int, task: str) -> Command:
    command = "node", BENCH / "peers/train.cjs", task
    return Command("tfjs-wasm", command, cores, ("tfjs", "data"))
