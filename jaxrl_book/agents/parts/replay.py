"""How much to replay, how often, and by what priorities."""

from jaxrl_book.core.experience import Priorities, Replayed
from jaxrl_book.settings import Settings, setting

__all__ = ["Fields", "experience"]
_PRIORITIZED = {"prioritized": (True,)}


class Fields(Settings):
    replay_capacity: int = setting(100_000, "Steps kept in replay.", at_least=1)
    batch_size: int = setting(64, "Samples per update, over all devices.", at_least=1)
    warmup_steps: int = setting(1_000, "Steps before the first update.", at_least=0)
    train_every: int = setting(8, "Steps between rounds of learning.", at_least=1)
    train_batches: int = setting(1, "Batches drawn in each round.", at_least=1, at_most=10**6)
    batch_reuse: int = setting(1, "Updates made on each batch.", at_least=1, at_most=10**6)
    prioritized: bool = setting(False, "Replay surprising samples more often.")
    priority_exponent: float = setting(
        0.6, "Alpha: 0 is uniform, 1 is proportional.", at_least=0, at_most=1, needs=_PRIORITIZED
    )
    priority_floor: float = setting(1e-4, "Added to every priority.", above=0, needs=_PRIORITIZED)
    importance_exponent: float = setting(
        0.4, "Beta at step 0.", at_least=0, at_most=1, needs=_PRIORITIZED
    )
    final_importance_exponent: float = setting(
        1.0, "Beta at the horizon.", at_least=0, at_most=1, needs=_PRIORITIZED
    )


def experience(agent: Fields, length: int = 1, stride: int | None = None) -> Replayed:
    """Windows of `length` steps. With a `stride` they are sequences, and come with a carry."""
    betas = agent.importance_exponent, agent.final_importance_exponent
    priorities = Priorities(agent.priority_exponent, agent.priority_floor, *betas)
    return Replayed(
        length=length,
        capacity=agent.replay_capacity,
        batch_size=agent.batch_size,
        warmup=agent.warmup_steps,
        every=agent.train_every,
        batches=agent.train_batches,
        reuse=agent.batch_reuse,
        stride=stride,
        priorities=priorities if agent.prioritized else None,
    )
