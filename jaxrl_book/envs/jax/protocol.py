"""The protocol for an environment written in JAX, and a check that one follows it."""

import abc
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.envs.actions import Actions
from jaxrl_book.envs.infos import MASK
from jaxrl_book.envs.obs_options import EnvInfo
from jaxrl_book.envs.spaces import describe
from jaxrl_book.errors import InputError

_STEP = "state, obs, reward, terminated, truncated, info"


class JaxEnv(abc.ABC):
    """One environment as pure functions, which a run maps, resets and compiles with the agent.

    The spaces are gymnasium's. The run itself truncates an episode after `time_limit` steps.
    """

    observation_space: Any
    action_space: Any
    time_limit: int | None = None
    _truncates_itself = False  # so the run need not count its steps

    @abc.abstractmethod
    def reset(self, key: jax.Array) -> tuple[Any, Any, dict[str, Any]]:
        """`state, obs, info`. The state is any pytree of arrays."""

    @abc.abstractmethod
    def step(self, state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
        """`state, obs, reward, terminated, truncated, info`. It must not reset."""

    def render(self, state: Any) -> np.ndarray | None:
        """An RGB image, for videos."""
        return None


def inspect_env(env: JaxEnv, time_limit: int | None) -> EnvInfo:
    name = getattr(env, "name", type(env).__name__)
    for space in ("observation_space", "action_space"):
        if not hasattr(env, space):
            raise InputError(f"{name} needs an {space}, from gymnasium.spaces")
    observation = describe(env.observation_space, "observation")
    actions = Actions(action := describe(env.action_space, "action"), joint=False)

    def masks(key: jax.Array) -> Any:
        started = _named(f"{name}.reset", env.reset(key), "state, obs, info")
        moves = actions.decode(jnp.asarray(actions.mildest(1, None)), jnp)
        returned = env.step(started["state"], jax.tree.map(lambda x: x[0], moves), key)
        stepped = _named(f"{name}.step", returned, _STEP)
        for column in ("reward", "terminated", "truncated"):
            shapes = [jnp.shape(x) for x in jax.tree.leaves(stepped[column])]
            if len(shapes) != 1 or np.prod(shapes[0]) != 1:
                found = " and ".join(f"shape {shape}" for shape in shapes) or None
                raise InputError(f"{name}'s {column} must be one number, not {found}")
        before, after = (jax.tree.map(np.shape, x["state"]) for x in (started, stepped))
        if before != after:
            raise InputError(f"{name}'s state is {before} after reset and {after} after step")
        return started["info"].get(MASK), stepped["info"].get(MASK)

    at_reset, at_step = jax.eval_shape(masks, np.zeros(2, np.uint32))
    if at_reset is not None and at_step is None:
        raise InputError(f"{name} must give info[{MASK!r}] from both reset and step, or neither")
    offered = (
        {} if at_reset is None else {"info": jax.tree.map(lambda x: np.ones(x.shape), at_step)}
    )
    return EnvInfo(observation, action, time_limit or env.time_limit, name, offered)


def _named(method: str, returned: Any, expected: str) -> dict[str, Any]:
    names = expected.split(", ")
    if not isinstance(returned, tuple | list) or len(returned) != len(names):
        raise InputError(f"{method} must return {expected}")
    if not isinstance(info := returned[-1], Mapping):
        raise InputError(f"the info from {method} must be a dictionary, not {info!r:.60}")
    return dict(zip(names, returned, strict=True))
