"""A trained agent for your own environment loop."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book import masked
from jaxrl_book.agents.base import Agent
from jaxrl_book.core.spec import Discrete
from jaxrl_book.core.state import Beliefs, Carry, TrainState
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.deploy.history import history_read
from jaxrl_book.envs.infos import MASK
from jaxrl_book.envs.jax.compiled import select_streams
from jaxrl_book.envs.nesting import leaves_of, name_of, split
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError
from jaxrl_book.runners.evaluation import GREEDY, ActionSelection, choose


@jax.jit
def beliefs_of(agent: Agent, state: TrainState, carry: Carry, timestep: TimeStep) -> Beliefs:
    found = agent.beliefs(state, carry, timestep)
    if found.q is None or timestep.action_mask is None:
        return found
    legal = state.spec.discrete().joint_mask(timestep.action_mask)
    return found.replace(value=masked.rule_out(found.q, legal).max(-1))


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
        self._history_read = functools.cache(functools.partial(history_read, agent, state.policy))
        self.reset()

    def reset(self, which: Any = None) -> None:
        """`which` has a boolean for each row of the batch, if only some start an episode."""
        if which is None:
            self._first: np.ndarray | None = None
        elif self._first is not None:
            if np.shape(which) != self._first.shape or np.asarray(which).dtype != bool:
                raise InputError(f"which must be {len(self._first)} booleans, not {which!r:.60}")
            self._first = self._first | np.asarray(which)

    def __call__(self, obs: Any, reward: Any = None, *, action_mask: Any = None) -> Any:
        """`reward` is the one that came with `obs`. An agent that reads it, as R2D2 does, needs it
        after an episode's first step.

        An agent that trained with masks needs `action_mask`, unless that is part of `obs`.
        """
        encoded, is_batch = self._encoded(obs)
        rows = len(jax.tree.leaves(encoded)[0])
        mask = self._mask(obs, action_mask, rows, is_batch)
        carry, first = self._carry_for(rows)
        timestep = TimeStep.start(encoded, mask).replace(
            reward=self._reward(reward, first, is_batch), first=first
        )
        action, self._carry, self._key = choose(
            self._agent, self._state.policy, carry, timestep, self._key, self._selection
        )
        self._first, self._latest = np.zeros(rows, bool), (carry, timestep, is_batch)
        if is_batch:
            return self._codec.decode(np.asarray(action))
        (action,) = self._codec.actions.decode_each(np.asarray(action))
        return int(action) if self._codec.action["type"] == "Discrete" else action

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

    def _encoded(self, obs: Any) -> tuple[Any, bool]:
        codec = self._codec
        try:
            rows = codec.rows_in(obs)
            # One vector with a spare axis in front is still one observation.
            is_lone = rows == 1 and not any(part.is_image for part in self._state.spec.parts)
            if self._batched and rows is None:
                raise ValueError("it has no leading axis of one length")
            is_batch = self._batched or (rows is not None and not is_lone)
            encoded = codec.encode(obs) if is_batch else codec.encode_each([obs])
        except (TypeError, ValueError, LookupError) as error:
            what = "a batch" if self._batched else "one observation of the environment, or a batch"
            raise InputError(f"obs must be {what}: {error}") from error
        if not all(np.isfinite(x).all() for x in jax.tree.leaves(encoded) if x.dtype != np.uint8):
            entries = zip(leaves_of(codec.observation), split(codec.observation, obs), strict=True)
            for (path, _), entry in entries:
                _require_finite(name_of(path), np.asarray(entry, np.float32))
        return encoded, is_batch

    def _mask(self, obs: Any, mask: Any, rows: int, is_batch: bool) -> np.ndarray | None:
        if mask is None and self._codec.masks == "observation":
            mask = obs[MASK]
        if mask is None:
            if self._codec.masks:
                raise InputError(
                    "this agent trained with action masks, so pass action_mask=, all true where "
                    "every action is legal"
                )
            return None
        if not isinstance(self._state.spec.action, Discrete):
            raise InputError("action_mask needs discrete actions")
        try:
            legal = self._codec.encode_mask(mask, is_batch=is_batch and rows > 1)
        except (TypeError, ValueError) as error:
            raise InputError(f"action_mask must have one for each observation: {error}") from error
        if len(legal) != rows:
            raise InputError(f"action_mask has {len(legal)} rows, and obs has {rows}")
        return legal

    def _reward(self, reward: Any, first: np.ndarray, is_batch: bool) -> np.ndarray:
        greedy = not self._selection.sample
        if reward is None and not first.all() and self._history_read(greedy).reward:
            raise InputError(
                f"{type(self._agent).__name__} reads the reward that came with each observation, "
                f"so call actor(obs, reward); or actor.reset() first, if an episode starts here"
            )
        rows, reward = len(first), np.asarray(0.0 if reward is None else reward)
        if reward.size not in (1, rows) or reward.dtype.kind not in "biuf":
            each = f", or one for each of {rows} rows" if is_batch else ""
            raise InputError(f"reward must be one number{each}, not {reward.tolist()!r:.60}")
        return _require_finite("reward", np.full(rows, reward.ravel(), np.float32))

    def _carry_for(self, rows: int) -> tuple[Carry, np.ndarray]:
        first, spec = self._first, self._state.spec
        if first is not None and len(first) != rows and any(self._history_read()):
            raise InputError(
                f"the actor remembers {len(first)} episode(s); reset it before giving it {rows}"
            )
        if first is None or len(first) != rows:
            return self._agent.initial_carry(spec, rows), np.ones(rows, bool)
        if first.any():
            fresh = self._agent.initial_carry(spec, rows)
            return select_streams(jnp.asarray(first), fresh, self._carry), first
        return self._carry, first


def _require_finite(name: str, x: np.ndarray) -> np.ndarray:
    if not np.isfinite(x).all():
        raise InputError(f"{name} is not finite: it holds {x[~np.isfinite(x)][0]}")
    return x
