"""What a run asks of its environment."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxrl_book.envs.spaces import Codec


@dataclasses.dataclass(frozen=True)
class EnvOptions:
    """None leaves a choice to the environment."""

    backend: str | None = None
    env_kwargs: Mapping[str, Any] | None = None
    max_episode_steps: int | None = None
    sticky_actions: float | None = None
    life_loss: bool | None = None
    full_action_set: bool = False
    env_processes: int = 0
    obs_axes: str | None = None
    action_masks: bool | None = None
    info_keys: tuple[str, ...] = ()
    lockstep: bool = False

    _: dataclasses.KW_ONLY  # the rest are not settings of a run
    threaded: bool = False  # which rules gymnax out as a default
    keep: list[int] | None = None  # the entries of the observation that are not hidden
    saved: Codec | None = None  # the run's own, which wins over the settings
    trained: Codec | None = None  # that of the run whose weights this one starts from
