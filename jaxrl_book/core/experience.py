"""An agent declares the experience that it needs as one of these; a runner supplies it."""

from dataclasses import dataclass
from typing import Any

from jaxrl_book.errors import require
from jaxrl_book.settings.fields import Rule
from jaxrl_book.settings.parsing import convert, count


@dataclass(frozen=True)
class Rollouts:
    """`length` fresh steps from every environment, used once.

    With `overlap`, the previous rollout's last step is put in front, so that a loss which needs
    the action after a step can leave the newest step for next time.
    """

    length: int
    overlap: bool = False

    def __post_init__(self) -> None:
        _counts(self, "length")


@dataclass(frozen=True)
class StaleRollouts(Rollouts):
    """Rollouts whose gradient each worker computes at its own, ageing, copy of the parameters."""

    shared_optimizer: bool = True


@dataclass(frozen=True)
class Episodes:
    """One whole episode from every environment, cut after `max_length` steps."""

    max_length: int

    def __post_init__(self) -> None:
        _counts(self, "max_length")


@dataclass(frozen=True)
class Priorities:
    """Sample in proportion to (priority + floor)^exponent, and correct with importance weights."""

    exponent: Any = 0.6
    floor: Any = 1e-4
    importance_exponent: Any = 0.4
    final_importance_exponent: Any = 1.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            Rule(at_least=0).check(name, convert(name, value, float))


@dataclass(frozen=True)
class Replayed:
    """Windows of `length` steps from the last `capacity` steps.

    After `warmup` steps, every `every` steps earn `batches` batches, each used `reuse` times.
    With a `stride`, windows start that many steps apart and come with the actor's carry.
    """

    length: int
    capacity: int
    batch_size: int
    warmup: int
    every: int
    batches: int = 1
    reuse: int = 1
    stride: int | None = None
    priorities: Priorities | None = None

    def __post_init__(self) -> None:
        _counts(self, "length", "capacity", "batch_size", "every", "batches", "reuse")
        _counts(self, *["stride"] * (self.stride is not None))
        _counts(self, "warmup", at_least=0)
        require("priorities", self.priorities, Priorities | None, "Priorities(...) or None")


def _counts(needs: Any, *names: str, at_least: int = 1) -> None:
    vars(needs).update({name: count(name, getattr(needs, name), at_least) for name in names})


Experience = Rollouts | Episodes | Replayed
