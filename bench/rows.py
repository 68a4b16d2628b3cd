"""The rows of the tables: what is compared with what, and the target for the ratio.

Unless a row says otherwise, tallygrad trains all layers with its default settings: two replicas, on
one core as on two, and a thread for each core. A batch of 1 has one replica.

It rounds each product before adding it, where the peers fuse the two. On a CPU that has no separate
adders, that halves its ceiling. The profiles below are by `perf` on one core, of the machine that
docs/performance.md names.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from commands import (
    Command,
    Line,
    c,
    candle,
    framework,
    native,
    native_on,
    numpy,
    onnxruntime,
    pytorch_head,
    tfjs,
    wasm,
)

SIZES = {1_000: "1,000", 1_000_000: "1M", 10_000_000: "10M"}
CORES = {1: "1 core", 2: "2 cores"}
FLAGS = Path("/proc/cpuinfo").read_text().split()
# Each level of vectors that is measured, and what it adds to a title.
if "avx512f" in FLAGS:
    LEVELS = {"widest": ", AVX-512", "avx2": ", AVX2"}
else:
    LEVELS = {"widest": ", AVX2" if "avx2" in FLAGS else ""}

EAGER = ("pytorch eager", "pytorch channels-last")
COMPILED = ("pytorch compiled", "tensorflow xla", "jax jit")
# Where a step is short, it pays to compile the loop over steps too.
LOOPS = ("tensorflow graph-loop", "tensorflow xla-loop", "jax jit-loop")


class Side:
    """The lines of some commands that have the given fields. The best of them counts."""

    def __init__(self, *commands: Command, **fields: object) -> None:
        self.commands, self.fields = commands, fields

    def has(self, line: Line) -> bool:
        return all(line.get(name) == value for name, value in self.fields.items())


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    ours: Side
    peers: Side | None = None
    target: float | None = None
    # Whether our slowest run counts, and not the median.
    worst: bool = False

    @property
    def is_rate(self) -> bool:
        """Whether more is better. Either way, a ratio above 1 is in tallygrad's favour."""
        return self.unit.endswith("/s")


@dataclass(frozen=True)
class Training:
    model: str
    batch: int
    frameworks: tuple[str, ...]

    def ours(self, cores: int, level: str = "widest", variant: str = "default") -> Command:
        return native_on(cores, "train", self.model, self.batch, level, variant)

    def peer(self, peer: str, cores: int, level: str) -> Command:
        """It gains nothing by narrower vectors, and at most doubles its speed on two cores."""
        command = framework(cores, peer, self.model.partition("-")[0], self.batch, "speed")
        if level != "widest":
            return replace(command, level=level, bound=(self.peer(peer, cores, "widest"), 1))
        return replace(command, bound=(self.peer(peer, 1, level), 2)) if cores == 2 else command

    def rows(
        self, title: str, targets: dict[int, float], variant: str = "default"
    ) -> Iterator[Row]:
        for cores, target in targets.items():
            for level, vectors in LEVELS.items():
                ours = Side(self.ours(cores, level, variant))
                peers = Side(*(self.peer(peer, cores, level) for peer in self.frameworks))
                yield Row(f"{title}, {CORES[cores]}{vectors}", "samples/s", ours, peers, target)

    def scaling(self) -> Row:
        """Beside two runs that share nothing, each with one replica's rows in a step.

        Each of those does a whole update, where the two threads of one run do half each.
        """
        shared, apart = Side(self.ours(2)), Side(self.ours(2, variant="2-runs"))
        return Row("2 cores, beside a separate run on each", "samples/s", shared, apart, 0.9)


def imported(training: Training, speed: float, memory: float) -> Iterator[Row]:
    model, batch = training.model, training.batch
    yield from training.rows("Training", {1: speed, 2: speed})
    yield training.scaling()
    eager = (peer for peer in training.frameworks if peer in EAGER)
    pytorch = Side(*(framework(2, peer, model, batch, "memory") for peer in eager))
    yield Row("Peak memory", "MiB", Side(native_on(2, "memory", model, batch)), pytorch, memory)
    ours, peer = Side(native_on(1, "predict", model)), Side(onnxruntime(model))
    yield Row("Predicting one row, 1 core", "rows/s", ours, peer, 0.8)


SPEECH = Training("speech", 64, (*EAGER, *COMPILED, "tensorflow graph"))


def speech() -> Iterator[Row]:
    """A row has 32 x 20 features.

    The 1x1 convolutions take 50% of training, the depthwise ones 22%, the stem 12%, and bias and
    ReLU 12%.
    """
    return imported(SPEECH, speed=3, memory=3)


def speech_1() -> Iterator[Row]:
    """A device that learns as it listens takes one row in a step.

    Convolutions take 72% of the time, the update 6% and transposing filters 3%. One row is not
    divided, so a second core adds nothing.
    """
    return Training("speech", 1, (*EAGER, *COMPILED, *LOOPS)).rows("Batch 1", {1: 8, 2: 8})


def speech_head() -> Iterator[Row]:
    """The frozen layers run once for each row, and that time counts.

    PyTorch is given the same cache, written out in peers/head.py.
    """
    run = SPEECH.batch, 20
    command = native_on(2, "head", "speech", *run)
    cached, uncached = (Side(command, variant=name) for name in ("cached", "uncached"))
    yield Row("The head for 20 epochs, 2 cores", "samples/s", cached, Side(pytorch_head(2, *run)))
    yield Row("The same, beside no cache", "samples/s", cached, uncached)


def resnet() -> Iterator[Row]:
    """A row has 32 x 32 colour pixels.

    Convolutions take 93% of training, and 95% of predicting. Bias and ReLU take 4%.
    """
    return imported(replace(SPEECH, model="resnet"), speed=1.5, memory=3)


def minilm() -> Iterator[Row]:
    """Products take 87% of training and 73% of predicting. `erf` takes 4% and 8%."""
    training = Training("minilm", 32, ("pytorch eager", *COMPILED, "tensorflow graph"))
    return imported(training, speed=1, memory=1 / 0.7)


def mlp() -> Iterator[Row]:
    """The rows with no zero pixels shift every pixel by a half, so that tallygrad skips none.

    Products take 82% of the time, nearly all in an inner loop that keeps its sums in registers.
    """
    sparse = Training("mlp", 128, ("pytorch eager", "pytorch compiled", "jax jit", *LOOPS))
    dense = replace(sparse, model="mlp-no-zeros")
    yield from dense.rows("No zero pixels", {1: 1.1, 2: 1.5})
    yield from dense.rows("No zero pixels, 1 replica", {1: 1.1}, "1-replica")
    for row in sparse.rows("With zero pixels, the worst of 5 runs", {2: 1.6}):
        yield replace(row, ours=Side(replace(row.ours.commands[0], runs=5)), worst=True)
    yield dense.scaling()


def in_node() -> Iterator[Row]:
    """TF.js's wasm backend has no threads in Node, and cannot train a convolution.

    WebAssembly's vectors hold four numbers. On the mlp, our workers are idle 42% of the time. The
    main thread gathers rows meanwhile, but its messages (13%), its sum and update (10%) and its
    copies (7%) come between two steps.
    """
    ours, natively = Side(wasm(2, "speech")), Side(SPEECH.ours(2))
    yield Row("Speech, 2 workers, beside native code", "samples/s", ours, natively, 0.35)
    yield Row("mlp, 2 workers", "samples/s", Side(wasm(2, "mlp")), Side(tfjs(2, "speed")), 3)


def with_candle() -> Iterator[Row]:
    """Both sides use candle's kernels and its AdamW. The adapter runs two replicas on two threads.

    Each side has the better of `RAYON_NUM_THREADS=1` and `2`.
    """
    ours, alone = (Side(candle(1), candle(2), peer=peer) for peer in ("tallygrad", "candle"))
    yield Row("candle's mlp through the adapter, 2 cores", "samples/s", ours, alone, 1)


def aggregate() -> Iterator[Row]:
    """The accumulator has its guards on, and NumPy and C check nothing.

    One at a time, each gradient but the first is read twice, since a bad one must leave the sum as
    it was. Adding into a spare buffer would move as much memory. Gradients that are given at once
    are read once.
    """

    def row(n: int, variant: str, title: str, peer: Side, target: float) -> Row:
        ours = Side(native(1, "aggregate"), n=n, variant=variant)
        return Row(f"Mean of 8 x {SIZES[n]}, {title}", "rounds/s", ours, peer, target)

    for n in SIZES:
        yield row(n, "guarded", "one at a time", Side(numpy(), n=n), 5 if n == 1_000 else 0.9)
    for n in (1_000_000, 10_000_000):
        yield row(n, "at-once", "at once", Side(c(), n=n, variant="fused"), 0.9)


def latency() -> Iterator[Row]:
    """crossbeam's bounded channel only moves a value.

    An outfeed also checks an item's type and counts its bytes. A launch checks its arguments, makes
    a handle and allocates a tensor.
    """
    command = native(2, "latency")
    for work, unit, workload, target in [
        ("Outfeed, one f32 an item", "items/s", "outfeed", 0.25),
        ("Empty launch, there and back", "µs", "launch", None),
        ("Handle ready to sleeping waiter awake", "µs", "wake", None),
    ]:
        ours, peer = (Side(command, workload=workload, peer=p) for p in ("tallygrad", "crossbeam"))
        yield Row(work, unit, ours, peer, target)
    yield Row("8 idle devices", "% of a core", Side(command, workload="idle"))


def startup() -> Iterator[Row]:
    # TF.js is the lightest peer. The Python frameworks take seconds and hundreds of megabytes.
    commands = native(2, "first-step"), tfjs(2, "first-step")
    for work, unit, workload, target in [
        ("Process start to the mlp's first step", "ms", "first-step", 30),
        ("Peak memory by then", "MiB", "peak-memory", 10),
    ]:
        ours, peer = (Side(command, workload=workload) for command in commands)
        yield Row(work, unit, ours, peer, target)


def growth() -> Iterator[Row]:
    for what in ("parameters", "contributors", "waiters", "handles"):
        yield Row(f"10 times the {what}", "times the cost", Side(native(1, "growth"), variant=what))


@dataclass(frozen=True)
class Part:
    rows: Callable[[], Iterator[Row]]
    # It starts no further pass that would take it past this.
    seconds: int
    # If not, it runs only when it is named.
    is_in_manual: bool = True


PARTS = {
    "speech": Part(speech, 100),
    "speech-1": Part(speech_1, 90),
    "speech-head": Part(speech_head, 15),
    "resnet": Part(resnet, 100),
    "minilm": Part(minilm, 240),
    "mlp": Part(mlp, 100),
    "wasm": Part(in_node, 35),
    "candle": Part(with_candle, 16),
    "aggregate": Part(aggregate, 35),
    "latency": Part(latency, 20),
    "startup": Part(startup, 6),
    "growth": Part(growth, 10, is_in_manual=False),
}
