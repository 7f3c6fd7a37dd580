"""What a training session asks of a runner."""

import abc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl_book.runners.episodes import Episode
from jaxrl_book.runners.learn_step import LearnerState, Totals


class Report(NamedTuple):
    """What happened to one run during one `advance`. A metric is a sum and a count."""

    steps: int
    updates: int
    episodes: list[Episode]
    metrics: dict[str, tuple[float, float]]
    fault: str | None


class Snapshot(NamedTuple):
    """All that a run needs to go on, laid out alike for any number of devices."""

    learner: LearnerState
    actors: Any
    buffer_state: Any


class Saved(NamedTuple):
    """A snapshot read from disk. The buffer is large, so it is still in `buffer_path`."""

    learner: LearnerState
    actors: Any
    buffer_path: Path | None


# Reads what some members kept into a runner's own empty arrays, one member after another.
Fill = Callable[[Sequence[Saved], Any], Any]


class Runner(abc.ABC):
    """Trains one or more runs, its members, in rounds of at most `steps_per_round` steps."""

    steps_per_round: int
    metric_names: list[str]

    @abc.abstractmethod
    def advance(self, rounds: int, deadline: float) -> list[Report]:
        """Run up to `rounds` rounds, and try to stop soon after `time.monotonic()` `deadline`."""

    @abc.abstractmethod
    def snapshot(self, member: int) -> Snapshot:
        """Good until the next `advance`, which may reuse the buffers of `buffer_state`."""

    @abc.abstractmethod
    def restore(self, saved: Sequence[Saved], fill: Fill) -> None:
        """Take each member's learner and actors. `fill` reads the rest."""

    @abc.abstractmethod
    def close(self) -> None: ...


def zero_totals(names: Sequence[str]) -> Totals:
    return Totals({name: np.float32(0) for name in names}, np.int32(0))


def status(state: LearnerState, totals: Totals) -> Any:
    """The few scalars that a report needs."""
    return state.train.steps, state.train.updates, state.fault, totals


def report(scalars: Any, episodes: list[Episode], **extra: tuple[float, float]) -> Report:
    """`scalars` is a `status` that has been fetched."""
    steps, updates, fault, totals = scalars
    metrics = {name: (float(total), float(totals.count)) for name, total in totals.sums.items()}
    return Report(int(steps), int(updates), episodes, metrics | extra, fault.message())
