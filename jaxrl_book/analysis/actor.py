"""A trained agent for your own environment loop."""

from typing import Any

import jax
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.state import Policy
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError
from jaxrl_book.runners.evaluation import act_greedily


class Actor:
    """Greedy. Call `reset()` when an episode starts, then `actor(obs)` for each action."""

    def __init__(self, agent: Agent, policy: Policy, codec: Codec) -> None:
        self._agent, self._policy, self._codec = agent, jax.device_put(policy), codec
        self.reset()

    def reset(self) -> None:
        self._carry, self._first = self._agent.initial_carry(self._policy.spec, 1), True

    def __call__(self, obs: Any, reward: float = 0.0) -> Any:
        """`reward` is the one that came with `obs`. Only R2D2 with `feed_back` reads it."""
        if np.size(reward) != 1 or np.asarray(reward).dtype.kind not in "biuf":
            raise InputError(f"reward must be one number, not {reward!r:.60}")
        try:
            timestep = TimeStep.start(self._codec.encode_each([obs]))
        except (TypeError, ValueError, LookupError) as error:
            raise InputError(f"obs must be one observation of the environment: {error}") from error
        timestep = timestep.replace(
            reward=np.array(reward, np.float32).reshape(1), first=np.array([self._first])
        )
        action, self._carry = act_greedily(self._agent, self._policy, self._carry, timestep)
        self._first = False
        action = self._codec.decode(np.asarray(action))[0]
        return int(action) if self._codec.action["type"] == "Discrete" else action
