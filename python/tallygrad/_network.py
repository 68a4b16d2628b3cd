"""A run across machines: its coordinator, and a worker."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._command import Answer, Command, Event, Run
from ._data import Layout, Rows, Weights, named, replaced
from ._errors import TallygradError
from ._model import Model


@dataclass(frozen=True)
class Updates:
    """What a round's workers have sent, in the order of their names."""

    names: list[str]
    rows: NDArray[np.int64]
    #: A row for each: old minus new for the trained weights, and then the model's new state.
    values: NDArray[np.float32]


@dataclass(frozen=True)
class Fitted:
    """What a worker's own `fit` has made of a round."""

    #: The tensors that it has changed.
    weights: Mapping[str, ArrayLike]
    #: Those that it trained on, which are the weight of its update.
    rows: int
    loss: float = 0.0


def serve(
    model: Model,
    *,
    broker: str,
    run: str,
    data: "Rows | None" = None,
    validate: "Rows | float | None" = None,
    test: "Rows | None" = None,
    combine: Callable[[Updates], ArrayLike] | None = None,
    on_event: Callable[[Event], object] | None = None,
    verbose: bool = True,
    **options: Any,
) -> Run:
    """Coordinates a run, as `tallygrad serve` does, and gives the `model` its weights.

    `combine` makes one row of a federated round's updates, in place of their mean. It is given
    them all at once. `on_event` is given each epoch or round.
    """

    def own(senders: list[tuple[str, int]], flat: bytearray) -> Answer:
        assert combine
        values = np.frombuffer(flat, np.float32).reshape(len(senders), -1)
        updates = Updates([it[0] for it in senders], np.array([it[1] for it in senders]), values)
        return np.asarray(combine(updates), np.float32).ravel(), 0.0, 0

    command = Command("serve", {**options, "broker": broker, "run": run, "json": True})
    command.give_model(model._held)
    command.give_all(data=data, validate=validate, test=test)
    served = command.follow(verbose, on_event, own if combine else None)
    model._held = command.model or model._held
    return served


@dataclass
class Joined(Run):
    """How a worker's part went."""

    #: With the weights that came last, if any did.
    model: Model | None = None


def join(
    *,
    broker: str,
    run: str,
    data: "Rows | None" = None,
    test: "Rows | None" = None,
    model: Model | None = None,
    fit: Callable[[Weights, int], Fitted] | None = None,
    verbose: bool = True,
    **options: Any,
) -> Joined:
    """Works for a run, as `tallygrad join` does.

    In a federated run it trains on its `data`. Or else `fit` is given each round's weights and its
    number from 0, on this thread, and trains in any way. The worker is still heard meanwhile.
    Such a worker can join a federated run of any model, even a secure or a compressed one.
    """

    def own(layout: Layout, flat: bytearray, number: int, _seed: int) -> Answer:
        assert fit
        weights = named(layout, flat)
        fitted = fit(dict(weights), number)
        if not isinstance(fitted, Fitted) or not 0 < fitted.rows < 2**32:
            raise TallygradError("fit must return a Fitted, of at least one row")
        return replaced(weights, fitted.weights), float(fitted.loss), fitted.rows

    if fit and (data is not None or model):
        raise TallygradError("a worker that has its own fit takes no data and no model")
    command = Command("join", {**options, "broker": broker, "run": run, "json": True})
    if model:
        command.give_model(model._whole())
    command.give_all(data=data, test=test)
    done = command.follow(verbose, own=own if fit else None)
    return Joined(**vars(done), model=Model._of(command.model) if command.model else None)
