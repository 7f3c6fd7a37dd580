"""Learning from logged data alone, and then going on in the environment."""

from collections.abc import Collection, Mapping
from typing import Any

from jaxrl_book.agents.parts import common, exploration, persistence, replay
from jaxrl_book.core.experience import Logged, Replayed
from jaxrl_book.core.spec import Discrete, Spec
from jaxrl_book.errors import InputError
from jaxrl_book.settings import fields_of, setting

__all__ = ["Fields", "experience", "require_continuous", "require_discrete"]
_GROUPS = replay.Fields, exploration.Fields, exploration.NoiseFields, persistence.Fields
_FOR_ACTING = {name for group in _GROUPS for name in fields_of(group)}
_FOR_ACTING -= {"batch_size", *fields_of(common.Fields)}


class Fields(replay.Fields, group="Logged data"):
    """List it first among an agent's bases. Replay and exploration then need `online`."""

    online: bool = setting(
        False, "Act in the environment, and learn from replay beside any data. Steps are then its."
    )

    @classmethod
    def _switched_off_by(cls, name: str, values: Mapping[str, Any]) -> str | None:
        if name in _FOR_ACTING and not values["online"]:
            return "online"
        return super()._switched_off_by(name, values)

    def for_trained_weights(self, chosen: Collection[str] = ()) -> dict[str, Any]:
        changes = super().for_trained_weights(chosen).items()
        return {name: x for name, x in changes if self.online or name not in _FOR_ACTING}


def experience(agent: Fields, length: int = 1) -> Logged | Replayed:
    """Windows of `length` steps: from the data, or if the agent is `online` from replay."""
    return replay.experience(agent, length) if agent.online else Logged(length, agent.batch_size)


def require_continuous(agent: Fields, spec: Spec) -> None:
    if isinstance(spec.action, Discrete):
        raise InputError(
            f"{type(agent).__name__} needs continuous actions, and these are discrete. Use cql or "
            f"bc; or, if whole numbers in the data are amounts, give --action-bounds LOW,HIGH."
        )


def require_discrete(agent: Fields, spec: Spec) -> None:
    if not isinstance(spec.action, Discrete):
        raise InputError(
            f"{type(agent).__name__} needs discrete actions, and these are continuous. Use iql, "
            f"td3_bc or bc."
        )
