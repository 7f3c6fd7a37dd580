"""An agent declares the experience that it needs as one of these; a runner supplies it."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Rollouts:
    """`length` fresh steps from every environment, used once.

    With `overlap`, the previous rollout's last step is put in front, so that a loss which needs
    the action after a step can leave the newest step for next time.
    """

    length: int
    overlap: bool = False


@dataclass(frozen=True)
class StaleRollouts(Rollouts):
    """Rollouts whose gradient each worker computes at its own, ageing, copy of the parameters."""

    shared_optimizer: bool = True


@dataclass(frozen=True)
class Episodes:
    """One whole episode from every environment, cut after `max_length` steps."""

    max_length: int


@dataclass(frozen=True)
class Priorities:
    """Sample in proportion to (priority + floor)^exponent, and correct with importance weights."""

    exponent: Any
    floor: Any
    importance_exponent: Any
    final_importance_exponent: Any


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


Experience = Rollouts | Episodes | Replayed
