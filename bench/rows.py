"""The rows of the table: what is compared with what, and the target for the ratio."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from commands import DATA, Command, Line, c, candle, native, node, python, wasm

FRAMEWORKS = ("tensorflow", "tensorflow-xla", "jax", "pytorch")
SIZES = {1_000: "1,000", 1_000_000: "1M", 10_000_000: "10M"}
CORES = {1: "1 core", 2: "2 cores"}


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
    peers: tuple[Side, ...] = ()
    target: float | None = None

    @property
    def is_rate(self) -> bool:
        """Whether more is better. Either way, a ratio above 1 is in tallygrad's favour."""
        return self.unit.endswith("/s")


def aggregate() -> Iterator[Row]:
    def row(n: int, variant: str, title: str, peer: Side, target: float | None) -> Row:
        ours = Side(native(1, "aggregate"), n=n, variant=variant)
        return Row(f"Mean of 8 x {SIZES[n]}, {title}", "rounds/s", ours, (peer,), target)

    libraries = [python(1, "aggregate.py", peer) for peer in ("numpy", "flower", "tensorflow")]
    yield row(1_000, "guarded", "one at a time", Side(*libraries, n=1_000), 5)
    for n in (1_000_000, 10_000_000):
        streaming, fused = (Side(c(), n=n, variant=name) for name in ("streaming", "fused"))
        yield row(n, "unguarded", "one at a time, guards off", streaming, 0.95)
        yield row(n, "guarded", "one at a time", streaming, 0.6)
        yield row(n, "guarded", "one at a time, beside libraries", Side(*libraries, n=n), None)
        yield row(n, "at-once", "at once", fused, 0.9)
        on_two = Side(python(2, "aggregate.py", "tensorflow"), n=n)
        yield row(n, "at-once", "at once, beside 2 cores", on_two, 1.5)


def training(model: str, targets: tuple[float, float], variants: dict[str, str]) -> Iterator[Row]:
    """`variants` are of our side, each with what it adds to the title."""
    for cores, target in zip(CORES, targets, strict=True):
        peers = Side(*(python(cores, "train.py", p, model, DATA) for p in FRAMEWORKS))
        for variant, title in variants.items():
            ours = Side(native(cores, "train", model, DATA, variant))
            goal = None if variant == "no-zeros" else target
            yield Row(f"{model}, {CORES[cores]}{title}", "samples/s", ours, (peers,), goal)
    shared, apart = (native(2, "train", model, DATA, v) for v in (next(iter(variants)), "2-runs"))
    title = f"{model}, 2 cores, beside a separate run on each"
    yield Row(title, "samples/s", Side(shared), (Side(apart),))


def mlp() -> Iterator[Row]:
    yield from training("mlp", (1.1, 1.6), {"replica-per-core": "", "no-zeros": ", no zero pixels"})
    default, own = (native(1, "train", "mlp", DATA, v) for v in ("2-replicas", "replica-per-core"))
    yield Row("mlp, 1 core, the default 2 replicas", "samples/s", Side(default), (Side(own),))
    crowded, roomy = (native(2, "train", "mlp", DATA, v) for v in ("8-threads", "8-replicas"))
    yield Row("mlp, 2 cores, 8 threads", "samples/s", Side(crowded), (Side(roomy),))


def cnn() -> Iterator[Row]:
    return training("cnn", (1.5, 2.8), {"2-replicas": ", 2 replicas", "8-replicas": ", 8 replicas"})


def in_node() -> Iterator[Row]:
    n = 1_000_000
    peers = Side(*(node(1, "aggregate.cjs", peer) for peer in ("js", "tfjs-wasm")), n=n)
    ours = Side(wasm(1, "aggregate"))
    yield Row("Node: mean of 8 x 1M, with copies", "rounds/s", ours, (peers,), 1.5)
    for model, peer, cores, workers, target in [
        ("mlp", "tfjs-wasm", 1, "1 worker", 2),
        ("mlp", "tfjs-wasm", 2, "2 workers", 3),
        ("cnn", "tfjs-cpu", 2, "2 workers", 300),
    ]:
        peers = Side(node(cores, "train.cjs", peer, model, DATA, "speed"))
        ours = Side(wasm(cores, model, DATA))
        yield Row(f"Node: {model}, {workers}", "samples/s", ours, (peers,), target)


def startup() -> Iterator[Row]:
    ours = native(2, "first-step", DATA)
    # The Python frameworks take seconds and hundreds of megabytes.
    peer = node(2, "train.cjs", "tfjs-wasm", "mlp", DATA, "first-step")
    for work, unit, workload, target in [
        ("Process start to first step", "ms", "first-step", 30),
        ("Peak memory, with one batch", "MiB", "peak-memory", 10),
    ]:
        sides = Side(ours, workload=workload), Side(peer, workload=workload)
        yield Row(work, unit, sides[0], sides[1:], target)


def latency() -> Iterator[Row]:
    command = native(2, "latency")
    for work, unit, workload, peers in [
        ("Handle ready to sleeping waiter awake", "µs", "wake", ("tokio", "crossbeam")),
        ("Empty launch, there and back", "µs", "launch", ("tokio", "crossbeam")),
        ("Outfeed, one f32 an item", "items/s", "outfeed", ("crossbeam",)),
    ]:
        ours = Side(command, workload=workload, peer="tallygrad")
        for peer in peers:
            yield Row(work, unit, ours, (Side(command, workload=workload, peer=peer),))
    yield Row("8 idle devices", "% of a core", Side(command, workload="idle"))


def growth() -> Iterator[Row]:
    for what in ("parameters", "contributors", "waiters", "handles"):
        yield Row(f"10 times the {what}", "times the cost", Side(native(1, "growth"), variant=what))


def with_candle() -> Iterator[Row]:
    ours, alone = (Side(candle(2), peer=peer) for peer in ("tallygrad", "candle"))
    yield Row("candle's mlp through the adapter, 2 cores", "samples/s", ours, (alone,))


@dataclass(frozen=True)
class Part:
    rows: Callable[[], Iterator[Row]]
    # It starts no further pass that would take it past this. They add up to seven minutes.
    seconds: int


PARTS = {
    "aggregate": Part(aggregate, 90),
    "mlp": Part(mlp, 105),
    "cnn": Part(cnn, 90),
    "wasm": Part(in_node, 75),
    "startup": Part(startup, 10),
    "latency": Part(latency, 30),
    "growth": Part(growth, 10),
    "candle": Part(with_candle, 10),
}
