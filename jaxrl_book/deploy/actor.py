"""A trained agent for your own environment loop."""

import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.agents.parts import q_values
from jaxrl_book.core.spec import Discrete
from jaxrl_book.core.state import Beliefs, Carry, Policy, TrainState
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.infos import MASK, one_mask
from jaxrl_book.envs.jax.compiled import select_streams
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError
from jaxrl_book.runners.evaluation import GREEDY, ActionSelection, choose


@jax.jit
def beliefs_of(agent: Agent, state: TrainState, carry: Carry, timestep: TimeStep) -> Beliefs:
    found = agent.beliefs(state, carry, timestep)
    if found.q is None or timestep.action_mask is None:
        return found
    return found.replace(value=q_values.of_legal(state, found.q, timestep.action_mask).max(-1))


def remembers(agent: Agent, policy: Policy) -> bool:
    """Whether a greedy action depends on more than the latest observation."""
    timestep = TimeStep.start(policy.spec.zero_obs(1))

    def act(past: Any, obs: Any, policy: Policy) -> jax.Array:
        now = timestep.replace(obs=obs, reward=past[1], first=past[2])
        return agent.act(policy, past[0], now, jax.random.PRNGKey(0), greedy=True)[0]

    past = agent.initial_carry(policy.spec, 1), timestep.reward, timestep.first
    used = jax.export.export(jax.jit(act))(past, timestep.obs, policy).module_kept_var_idx
    return any(index < len(jax.tree.leaves(past)) for index in used)


class Actor:
    """Call `reset()` when an episode starts, then `actor(obs)` for each action.

    `obs` is one observation, or a batch of several. With `batched`, it is always a batch.
    """

    def __init__(
        self,
        agent: Agent,
        state: TrainState,
        codec: Codec,
        selection: ActionSelection = GREEDY,
        seed: int = 0,
        batched: bool = False,
    ) -> None:
        self._agent, self._state, self._codec = agent, jax.device_put(state), codec
        self._selection, self._batched = selection, batched
        self._key = jnp.array([0, seed], jnp.uint32)
        self._latest: tuple[Carry, TimeStep, bool] | None = None
        self._remembers: bool | None = None
        self.reset()

    def reset(self, which: Any = None) -> None:
        """`which` has a boolean for each row of the batch, if only some start an episode."""
        if which is None:
            self._first: np.ndarray | None = None
        elif self._first is not None:
            if np.shape(which) != self._first.shape or np.asarray(which).dtype != bool:
                raise InputError(f"which must be {len(self._first)} booleans, not {which!r:.60}")
            self._first = self._first | np.asarray(which)

    def __call__(self, obs: Any, reward: Any = 0.0, *, action_mask: Any = None) -> Any:
        """`reward` is the one that came with `obs`. Only R2D2 with `feed_back` reads it.

        An `action_mask` that is part of `obs` need not be given again.
        """
        timestep, is_batch = self._encoded(obs)
        timestep = self._masked(timestep, obs, action_mask, is_batch)
        rows, reward = len(timestep.first), np.asarray(reward)
        if reward.size not in (1, rows) or reward.dtype.kind not in "biuf":
            each = f", or one for each of {rows} rows" * is_batch
            raise InputError(f"reward must be one number{each}, not {reward.tolist()!r:.60}")
        carry, first = self._carry_for(rows)
        timestep = timestep.replace(reward=np.full(rows, reward.ravel(), np.float32), first=first)
        action, self._carry, self._key = choose(
            self._agent, self._state.policy, carry, timestep, self._key, self._selection
        )
        self._first, self._latest = np.zeros(rows, bool), (carry, timestep, is_batch)
        action = self._codec.decode(np.asarray(action))
        if is_batch:
            return action
        return int(action[0]) if self._codec.action["type"] == "Discrete" else action[0]

    def beliefs(self) -> Beliefs:
        """What the agent made of the latest observation, with the memory that it had then."""
        if self._latest is None:
            raise InputError("the actor has seen nothing yet; call it with an observation first")
        carry, timestep, is_batch = self._latest
        found = jax.device_get(beliefs_of(self._agent, self._state, carry, timestep))
        if not jax.tree.leaves(found):
            name = type(self._agent).__name__
            raise InputError(f"{name} shows no estimates; it needs `action_values` or `beliefs`")
        return found if is_batch else jax.tree.map(lambda x: x[0], found)

    def _encoded(self, obs: Any) -> tuple[TimeStep, bool]:
        try:
            leaves = [np.asarray(leaf) for leaf in self._codec.split(obs)]
            rows = self._codec.rows_in(leaves)
            # One vector with a spare axis in front is still one observation.
            is_lone = rows == 1 and not any(part.is_image for part in self._state.spec.parts)
            if self._batched and rows is None:
                raise ValueError("it has no leading axis of one length")
            if is_batch := self._batched or (rows is not None and not is_lone):
                return TimeStep.start(self._codec.encode_leaves(leaves)), is_batch
            return TimeStep.start(self._codec.encode_each([obs])), is_batch
        except (TypeError, ValueError, LookupError) as error:
            what = "a batch" if self._batched else "one observation of the environment, or a batch"
            raise InputError(f"obs must be {what}: {error}") from error

    def _masked(self, timestep: TimeStep, obs: Any, mask: Any, is_batch: bool) -> TimeStep:
        if mask is None and self._codec.masks == "observation":
            mask = obs[MASK]
        if mask is None:
            if self._codec.masks:
                warnings.warn(
                    "this agent trained with action masks: pass action_mask=", stacklevel=3
                )
            return timestep
        if not isinstance(space := self._state.spec.action, Discrete):
            raise InputError("action_mask needs discrete actions")
        shape = len(timestep.first), sum(space.factors)
        flat = self._codec.mask_in({MASK: mask}) if is_batch else one_mask(mask)
        if flat.size != math.prod(shape) or flat.dtype.kind not in "biuf":
            raise InputError(f"action_mask needs {shape[1]} booleans for each observation")
        return timestep.replace(action_mask=flat.reshape(shape) != 0)

    def _carry_for(self, rows: int) -> tuple[Carry, np.ndarray]:
        first, spec = self._first, self._state.spec
        if first is not None and len(first) != rows:
            if self._remembers is None:
                self._remembers = remembers(self._agent, self._state.policy)
            if self._remembers:
                raise InputError(
                    f"the actor remembers {len(first)} episode(s); reset it before giving it {rows}"
                )
        if first is None or len(first) != rows:
            return self._agent.initial_carry(spec, rows), np.ones(rows, bool)
        if first.any():
            return select_streams(
                jnp.asarray(first), self._agent.initial_carry(spec, rows), self._carry
            ), first
        return self._carry, first
