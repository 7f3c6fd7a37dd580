"""What the runners expect of any agent, as checks that anyone can run on their own."""

import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book import presets
from jaxrl_book.agents import unused_settings
from jaxrl_book.agents.base import Agent
from jaxrl_book.core.spec import Discrete, Spec
from jaxrl_book.core.state import TrainState
from jaxrl_book.core.stream import Batch, TimeStep, Trajectory
from jaxrl_book.errors import InputError
from jaxrl_book.runs.algorithms import preset_lookup
from jaxrl_book.runs.storage.state_files import load_state, named, save_state

_STREAMS, _TOLERANCE = 8, 1e-4
_KEY = np.array([0, 1], np.uint32)


class Broken(Exception):
    """The agent ran, and did something that the contract rules out."""


def check_contract(agent: Agent, spec: Spec) -> list[str]:
    """The names of the checks, all of which passed. Otherwise the error names each that did not."""
    agent.check(spec)
    failures: list[tuple[str, Exception]] = []
    with jax.default_matmul_precision("highest"):
        trial = _Trial(agent, spec)
        checks: dict[str, Callable[[], None]] = {
            "jit": trial.compiles,
            "vmap": trial.maps,
            "invalid rows ignored": trial.ignores_invalid_rows,
            "two devices equal one": trial.spans_devices,
            "save and restore": trial.survives_saving,
            "settings used": functools.partial(_uses_its_settings, agent, spec),
        }
        for name, check in checks.items():
            try:
                check()
            except Exception as error:
                failures.append((name, error))
                if name == "jit":  # the others build on it
                    break
    if failures:
        causes = "".join(f"\n  {name}: {_in_a_line(error)}" for name, error in failures)
        raise InputError(f"{type(agent).__name__} breaks the contract:{causes}") from failures[0][1]
    return list(checks)


def _uses_its_settings(agent: Agent, spec: Spec) -> None:
    preset = preset_lookup(type(agent), "default")(presets.family(spec))
    chosen = [name for name, value in agent.given().items() if preset.get(name, ...) != value]
    unused_settings.check(agent, spec, chosen, _STREAMS)


class _Trial:
    def __init__(self, agent: Agent, spec: Spec) -> None:
        if isinstance(agent.optimizer, str):  # Adam would hide a gradient of the wrong size
            agent = agent.replace(optimizer="sgd", learning_rate=0.01, max_grad_norm=None)
        self.agent, self.spec = agent, spec
        self.learn = jax.jit(functools.partial(_learn, agent))

    def compiles(self) -> None:
        self.state = _unsettled(jax.jit(lambda key: self.agent.init(key, self.spec))(_KEY))
        self.batch = _batch(self.agent, self.state)
        new, metrics = self.result = self.learn(self.state, self.batch)
        with _or_else("update or observe changes the structure, shapes or types of the state"):
            chex.assert_trees_all_equal_shapes_and_dtypes(new, self.state)
        with _or_else("the state or a metric is not finite after an update"):
            chex.assert_tree_all_finite(self.result)
        if "loss" not in metrics or any(np.ndim(value) for value in metrics.values()):
            raise Broken("the metrics must be single numbers, and include 'loss'")
        if not _differences(new.params, self.state.params, 0.0):
            raise Broken("an update changes no parameter")

    def maps(self) -> None:
        both = jax.tree.map(_twice, (self.agent, self.state, self.batch))
        results = jax.jit(jax.vmap(_learn))(*both)
        _expect_same(_member(results, 1), self.result, "under vmap")

    def ignores_invalid_rows(self) -> None:
        trajectory, timestep = self.batch.trajectory, self.batch.trajectory.timestep
        scrambled = timestep.replace(reward=np.where(timestep.first, -99.0, timestep.reward))
        other = self.batch.replace(trajectory=trajectory.replace(timestep=scrambled))
        _expect_same(self.learn(self.state, other), self.result, "with other rewards on resets")

    def spans_devices(self) -> None:
        """`vmap` with an axis name gives collectives the meaning that they have on devices."""
        learn = functools.partial(_learn, self.agent, axis_name="devices")
        spread = jax.jit(jax.vmap(learn, (None, 0), axis_name="devices"))
        results = spread(self.state, _halves(self.batch))
        _expect_same(_member(results, 1), _member(results, 0), "between the devices")
        loss = jax.jit(lambda k: self.agent.loss(self.state.params, self.state, self.batch, k)[0])
        # Noise that is drawn sample by sample depends on how the samples are shared out.
        if not jax.export.export(loss)(_KEY).module_kept_var_idx:  # the key is never read
            _expect_same(_member(results, 0), self.result, "from one device's")

    def survives_saving(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            save_state(path := Path(folder, "state.npz"), self.result[0])
            restored = load_state(path, self.state)
        expected = self.learn(self.result[0], self.batch)
        _expect_same(self.learn(restored, self.batch), expected, "after a restore")


def _learn(agent: Agent, state: TrainState, batch: Batch, axis_name: str | None = None) -> Any:
    state, info = agent.update(state, batch, jnp.asarray(_KEY), axis_name)
    return agent.observe(state, batch.trajectory, axis_name), info.metrics


def _unsettled(state: TrainState) -> TrainState:
    """No weight is zero, and the target network differs from the online one."""
    rng = np.random.default_rng(0)

    def shaken(x: jax.Array) -> np.ndarray:
        return (x + rng.normal(size=x.shape) * (0.3 * np.std(np.asarray(x)) + 0.01)).astype(x.dtype)

    params, target_params = jax.tree.map(shaken, (state.params, state.target_params))
    return state.replace(params=params, target_params=target_params)


def _batch(agent: Agent, state: TrainState) -> Batch:
    """Random observations, the agent's own actions, and more endings in one half than the other."""
    spec, needs, rng = state.spec, agent.experience, np.random.default_rng(1)
    length, _ = needs.batch_shape(_STREAMS, spec.time_limit)
    shape = (1 + (length if needs.replay else max(2, length)), _STREAMS)
    # The first three streams end, by turns both ways, on every third row.
    ends = (np.add.outer(np.arange(shape[0]), np.arange(_STREAMS)) % 3 == 0) & (
        np.arange(_STREAMS) < 3
    )
    terminated = ends & (np.arange(_STREAMS) != 1)
    first = np.concatenate([np.zeros_like(ends[:1]), ends[:-1]])

    def observations(part: Any) -> np.ndarray:
        if part.dtype == "uint8":
            return rng.integers(0, 256, shape + part.shape, np.uint8)
        return rng.normal(size=shape + part.shape).astype(part.dtype)

    obs, reward = jax.tree.map(observations, spec.observation), rng.normal(size=shape) * ~first
    timestep = TimeStep(obs, reward.astype(np.float32), first, terminated, ends & ~terminated)

    def act(carry: Any, row: tuple[TimeStep, jax.Array]) -> Any:
        jax.eval_shape(lambda: agent.act(state.policy, carry, *row, greedy=True))
        action, carry, extras = agent.act(state.policy, carry, *row)
        return carry, (action, extras)

    carry = agent.initial_carry(spec, _STREAMS)
    rows = jax.tree.map(lambda x: x[:-1], (timestep, jax.random.split(_KEY, shape[0])))
    action, extras = jax.jit(lambda: jax.lax.scan(act, carry, rows)[1])()
    batch = Batch.of(Trajectory(timestep, action, extras, carry)).replace(is_observed=True)
    batch.check(spec)
    if not isinstance(spec.action, Discrete) and not np.isfinite(action).all():
        raise Broken("act gives an action that is not finite")
    return batch


def _halves(batch: Batch) -> Batch:
    def halved(tree: Any, axis: int) -> Any:
        return jax.tree.map(lambda x: np.stack(np.split(np.asarray(x), 2, axis)), tree)

    rows, carry = batch.trajectory.replace(carry={}), batch.trajectory.carry
    trajectory = halved(rows, 1).replace(carry=halved(carry, 0))
    return batch.replace(trajectory=trajectory, weight=halved(batch.weight, 0))


def _twice(x: Any) -> jax.Array:
    return jnp.stack([x, x])


def _member(tree: Any, index: int) -> Any:
    return jax.tree.map(lambda x: np.asarray(x)[index], tree)


@contextlib.contextmanager
def _or_else(fault: str) -> Iterator[None]:
    try:
        yield
    except AssertionError as error:
        raise Broken(fault) from error


def _differences(actual: Any, expected: Any, tolerance: float) -> list[str]:
    pairs = zip(named(actual, "").items(), jax.tree.leaves(expected), strict=True)
    return [name[1:] for (name, a), b in pairs if not np.allclose(a, b, tolerance, tolerance / 10)]


def _expect_same(actual: Any, expected: Any, how: str) -> None:
    labelled = [{"state": state, "metrics": metrics} for state, metrics in (actual, expected)]
    if names := _differences(labelled[0], labelled[1], _TOLERANCE):
        others = f", as do {len(names) - 1} more" if len(names) > 1 else ""
        raise Broken(f"{names[-1]} differs {how}{others}")


def _in_a_line(error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0]
    return cause if isinstance(error, Broken | InputError) else f"{type(error).__name__}: {cause}"
