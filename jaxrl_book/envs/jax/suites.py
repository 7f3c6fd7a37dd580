"""pgx, xminigrid and jumanji as `JaxEnv`s. Each is an optional extra, and is imported on use."""

import copy
import importlib
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.envs.infos import MASK, SUCCESS
from jaxrl_book.envs.jax.protocol import JaxEnv
from jaxrl_book.envs.options import EnvOptions
from jaxrl_book.errors import InputError, unknown

# Each suite, with the module and the name of its environments' base class.
SUITES = {
    "pgx": ("pgx.core", "Env"),
    "xminigrid": ("xminigrid.environment", "Environment"),
    "jumanji": ("jumanji.env", "Environment"),
}
_LOOSE_BOUND = 2**16


class Pgx(JaxEnv):
    def __init__(self, env: Any) -> None:
        from gymnasium import spaces

        if env.num_players != 1:
            raise InputError(f"pgx's {env.id} is for several players, which is not supported")
        self._env, self.name = env, f"pgx/{env.id}"
        example = jax.eval_shape(env.init, np.zeros(2, np.uint32))
        self.observation_space = spaces.Box(0, 1, example.observation.shape, np.uint8)
        self.action_space = spaces.Discrete(len(example.legal_action_mask))

    def reset(self, key: jax.Array) -> tuple[Any, Any, dict[str, Any]]:
        state = self._env.init(key)
        return state, state.observation, {MASK: state.legal_action_mask}

    def step(self, state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
        state = self._env.step(state, action, key)
        ends, info = (state.terminated, state.truncated), {MASK: state.legal_action_mask}
        return state, state.observation, state.rewards, *ends, info


class Xminigrid(JaxEnv):
    """Each cell's kind and colour are numbers there, and one-hot channels here."""

    def __init__(self, env: Any, params: Any, time_limit: int | None) -> None:
        from gymnasium import spaces

        self._env, self.name = env, f"xminigrid/{type(env).__name__}"
        self._params = params.replace(max_steps=time_limit or params.max_steps)
        self.time_limit = self._params.max_steps
        self.action_space = spaces.Discrete(env.num_actions(params))

        def box(x: Any) -> Any:
            if x.dtype == bool:
                return spaces.Box(0, 1, x.shape, np.uint8)
            return spaces.Box(-np.inf, np.inf, x.shape)

        boxes = jax.tree.map(box, jax.eval_shape(self.reset, np.zeros(2, np.uint32))[1])
        self.observation_space = spaces.Dict(boxes) if isinstance(boxes, dict) else boxes

    def reset(self, key: jax.Array) -> tuple[Any, Any, dict[str, Any]]:
        state = self._env.reset(self._params, key)
        return state, jax.tree.map(_one_hot_cells, state.observation), {}

    def step(self, state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
        state = self._env.step(self._params, state, action)
        obs, ended = jax.tree.map(_one_hot_cells, state.observation), state.discount == 0
        info = {SUCCESS: ended & (state.reward > 0)}  # the Memory tasks also end on a failure
        return state, obs, state.reward, ended, state.last() & ~ended, info

    def render(self, state: Any) -> np.ndarray:
        return self._env.render(self._params.replace(render_mode="rgb_array"), state)


def _one_hot_cells(x: jax.Array) -> jax.Array:
    from xminigrid.core.constants import NUM_COLORS, NUM_TILES

    if x.ndim != 3:
        return x
    if x.shape[-1] != 2:  # an RGB image
        return x / 255
    layers = x[..., :1] == jnp.arange(NUM_TILES), x[..., 1:] == jnp.arange(NUM_COLORS)
    return jnp.concatenate(layers, -1)


class Jumanji(JaxEnv):
    """Observations become dictionaries, whose bounded entries are scaled to at most 1."""

    def __init__(self, env: Any, time_limit: int | None) -> None:
        from gymnasium import spaces

        self._env, self.name = env, f"jumanji/{type(env).__name__}"
        self.time_limit = getattr(env, "time_limit", None)
        if time_limit and time_limit > (self.time_limit or time_limit):
            raise InputError(
                f"{self.name} stops after {self.time_limit} steps; raise its time_limit too"
            )
        # jumanji ends at its limit as if the task were over. One step more lets the run truncate.
        self._unlimited = copy.deepcopy(env)
        if self.time_limit:
            self._unlimited.unwrapped.time_limit += 1
        if env.reward_spec.shape:
            raise InputError(f"{self.name} is for several players, which is not supported")

        def box(spec: Any, _: None) -> Any:
            return spaces.Box(-np.inf, np.inf, spec.shape)

        self.observation_space = _map_spec(env.observation_spec, None, box, spaces.Dict)
        spec = env.action_spec
        low, high = (np.broadcast_to(x, spec.shape) for x in (spec.minimum, spec.maximum))
        if jnp.issubdtype(spec.dtype, jnp.floating):
            self.action_space = spaces.Box(low, high)
        elif spec.shape:
            self.action_space = spaces.MultiDiscrete(high - low + 1, spec.dtype, start=low)
        else:
            self.action_space = spaces.Discrete(int(high - low + 1), start=int(low))

    def reset(self, key: jax.Array) -> tuple[Any, Any, dict[str, Any]]:
        state, timestep = self._env.reset(key)
        return state, self._obs(timestep), {}

    def step(self, state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
        state, now = self._unlimited.step(state, action.astype(self._env.action_spec.dtype))
        ended = now.last() & (now.discount == 0).all()
        return state, self._obs(now), now.reward, ended, now.last() & ~ended, now.extras or {}

    def _obs(self, timestep: Any) -> Any:
        def scaled(spec: Any, x: jax.Array) -> jax.Array:
            bounds = (np.asarray(getattr(spec, end, 0), float) for end in ("minimum", "maximum"))
            bound = max(np.abs(x).max() for x in bounds)
            return jnp.asarray(x, jnp.float32) / (bound if 1 < bound <= _LOOSE_BOUND else 1)

        obs = _map_spec(self._env.observation_spec, timestep.observation, scaled, dict)
        if isinstance(obs, dict) and MASK in obs:
            obs[MASK] = self._with_a_last_move(obs[MASK])
        return obs

    def _with_a_last_move(self, mask: jax.Array) -> jax.Array:
        """A trapped player, as in Snake, has no legal move, but its game ends only on a move."""
        is_by_factor = mask.size == np.sum(getattr(self.action_space, "nvec", 0))
        can_move = mask.any(-1 if is_by_factor else None, keepdims=True)
        return jnp.where(can_move, mask, 1.0)


def _map_spec(spec: Any, value: Any, leaf: Callable[[Any, Any], Any], group: Any) -> Any:
    """`leaf(spec, value)` for each array of a jumanji spec, nested by calls of `group(dict)`."""
    from jumanji.specs import Array, Spec

    if isinstance(spec, Array):
        return leaf(spec, value)
    specs = {name: x for name, x in vars(spec).items() if isinstance(x, Spec)}
    return group({n: _map_spec(x, getattr(value, n, None), leaf, group) for n, x in specs.items()})


def claims(env: Any) -> bool:
    """Whether `env` is a `JaxEnv`, or is or names an environment of one of the suites."""
    if isinstance(env, str):
        return env.startswith(tuple(f"{suite}/" for suite in SUITES))
    env = env[0] if isinstance(env, tuple) and env else env
    return isinstance(env, JaxEnv) or _suite_of(env) is not None


def adapted(env: Any, options: EnvOptions) -> JaxEnv:
    kwargs, time_limit = dict(options.env_kwargs or {}), options.max_episode_steps
    if isinstance(env, str):
        env = _made(env, kwargs, time_limit)
    elif kwargs:
        raise InputError("env_kwargs needs a name; give them to the environment itself instead")
    env, params = env if isinstance(env, tuple) else (env, None)
    if isinstance(env, JaxEnv):
        return env
    if _suite_of(env) == "pgx":
        return Pgx(env)
    if _suite_of(env) == "jumanji":
        return Jumanji(env, time_limit)
    params = params or env.default_params()
    if options.saved is None and _lacks_a_goal(env, params):
        raise InputError(
            "an XLand task never pays until it has a ruleset; pass "
            "(env, params.replace(ruleset=...)), with one from xminigrid.load_benchmark"
        )
    return Xminigrid(env, params, time_limit)


def _lacks_a_goal(env: Any, params: Any) -> bool:
    if not hasattr(params, "ruleset") or np.any(params.ruleset.goal):
        return False
    # A wrapper or a subclass may choose one at each reset.
    goal = jax.jit(lambda key: env.reset(params, key).state.goal_encoding)
    return not np.any(goal(np.zeros(2, np.uint32)))


def _suite_of(env: Any) -> str | None:
    for suite, (module, base) in SUITES.items():
        if module in sys.modules and isinstance(env, getattr(sys.modules[module], base)):
            return suite
    return None


def _made(name: str, kwargs: dict[str, Any], time_limit: int | None) -> Any:
    suite, task = name.split("/", 1)
    try:
        package = importlib.import_module(suite)
    except ImportError as error:
        raise InputError(f"{suite}/{task} needs: pip install 'jaxrl-book[{suite}]'") from error
    known = package.available_envs() if suite == "pgx" else package.registered_environments()
    if task not in known:
        raise unknown(f"{suite} environment", task, known)
    try:
        env = package.make(task, **kwargs)
        if suite == "jumanji" and time_limit and hasattr(env, "time_limit"):
            return package.make(task, **kwargs | {"time_limit": time_limit})
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot make {suite}/{task}: {error}") from error
    return env
