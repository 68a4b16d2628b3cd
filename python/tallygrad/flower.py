"""tallygrad as a Flower node: one site, or a gateway to a whole fleet. It needs the extra `flower`.

Both follow Flower's own examples. They take the one `ArrayRecord` of a message, and report
`num-examples` with `train_loss`, or with `eval_loss` and `eval_acc`.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid

from ._errors import TallygradError
from ._model import Model
from ._network import serve

__all__ = ["Setup", "arrays", "client_app", "finish", "gateway_app"]

#: Gives a node's model, and the keywords to train it with.
Setup: TypeAlias = Callable[[Context], tuple[Model, Mapping[str, Any]]]


def arrays(model: Model) -> ArrayRecord:
    """A model's weights, for a strategy to start from."""
    return ArrayRecord({name: Array(values) for name, values in model.weights.items()})


class _Task:
    """A node's model with the weights of a message."""

    def __init__(self, setup: Setup, message: Message, context: Context) -> None:
        self.message, (self.model, options) = message, setup(context)
        self.options: dict[str, Any] = {"verbose": False, **options}
        [(self.key, self.given)] = message.content.array_records.items()
        config = {k: v for it in message.content.config_records.values() for k, v in it.items()}
        self.round = int(str(config.get("server-round", 1)))
        if config.get("proximal-mu"):
            self.options["proximal"] = config["proximal-mu"]
        # ONNX has no place for a batch norm's count of its batches, which goes back as it came.
        names = [name for name in self.given if not name.endswith("num_batches_tracked")]
        self.model.weights = {name: self.given[name].numpy() for name in names}

    def trained(self, loss: float, rows: int) -> Message:
        own = arrays(self.model)
        record = ArrayRecord({name: own.get(name, given) for name, given in self.given.items()})
        metrics = MetricRecord({"train_loss": loss, "num-examples": rows})
        return Message(RecordDict({self.key: record, "metrics": metrics}), reply_to=self.message)


def _evaluating(setup: Setup) -> ClientApp:
    app = ClientApp()

    @app.evaluate()
    def evaluate(message: Message, context: Context) -> Message:
        task = _Task(setup, message, context)
        if (test := task.options.get("test")) is None:
            raise TallygradError("this node has no rows to test on", "failed_precondition")
        x, y = test if isinstance(test, tuple) else (test, None)
        report = task.model.evaluate(x, y, verbose=False)
        metrics = MetricRecord({"eval_loss": report["loss"], "num-examples": report["rows"]})
        if "accuracy" in report:
            metrics["eval_acc"] = report["accuracy"]
        return Message(RecordDict({"metrics": metrics}), reply_to=message)

    return app


def client_app(setup: Setup) -> ClientApp:
    """A node that trains its own rows. The keywords are those of `Model.fit`, with `x` and `y`."""
    app = _evaluating(setup)

    @app.train()
    def train(message: Message, context: Context) -> Message:
        task = _Task(setup, message, context)
        seed = task.options.get("seed", 0) + task.round
        run = task.model.fit(**{"epochs": 1, **task.options, "seed": seed, "test": None})
        return task.trained(run.loss, run.rows)

    return app


def gateway_app(setup: Setup) -> ClientApp:
    """A node that is a whole fleet. The keywords are those of `serve`, with `quorum`.

    Each of Flower's rounds is one of the fleet's. Between them, its workers wait, for up to their
    `--patience`. Flower starts a new process for each round, and they need two or three heartbeats
    to find it. So a gateway that is killed loses only its own share of that round.

    It reports its workers' mean, and their rows. Without Flower, `tallygrad serve --relay` takes
    one such round.
    """
    app = _evaluating(setup)

    @app.train()
    def train(message: Message, context: Context) -> Message:
        task = _Task(setup, message, context)
        options = {"rounds": task.round, **task.options, "relay": task.round - 1, "test": None}
        run = serve(task.model, mode="federated", **options)
        [done] = (event for event in run.events if event["event"] == "round")
        return task.trained(done["loss"], done["rows"])

    @app.query("finish")
    def end(message: Message, context: Context) -> Message:
        task = _Task(setup, message, context)
        rounds = task.options.get("rounds", task.round)
        serve(task.model, mode="federated", **{**task.options, "rounds": rounds, "relay": rounds})
        return Message(RecordDict(), reply_to=message)

    return app


def finish(grid: Grid, weights: ArrayRecord, rounds: int, timeout: float = 600.0) -> None:
    """For a `ServerApp`: has the gateways give their workers these final weights, and let them go."""
    content = RecordDict({"arrays": weights, "config": ConfigRecord({"server-round": rounds})})
    messages = [Message(content, node, "query.finish") for node in grid.get_node_ids()]
    grid.send_and_receive(messages, timeout=timeout)
