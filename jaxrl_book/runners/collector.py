"""Collect trajectories from environments that run outside JAX."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_book.agents.base import Agent, Carry
from jaxrl_book.core.experience import Episodes
from jaxrl_book.core.state import Policy
from jaxrl_book.core.stream import TimeStep, Trajectory
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.sources import Source
from jaxrl_book.runners.devices import compile_here
from jaxrl_book.runners.episodes import Tally


class Stopped(Exception):
    """The run was asked to stop in the middle of a trajectory, which is dropped."""


class Collected(NamedTuple):
    trajectory: Trajectory
    tallies: Tally

    @classmethod
    def side_by_side(cls, parts: Sequence["Collected"]) -> "Collected":
        if len(parts) == 1:
            return parts[0]
        carries = [part.trajectory.carry for part in parts]
        rows = [(part.trajectory.replace(carry={}), part.tallies) for part in parts]
        trajectory, tallies = jax.tree.map(lambda *xs: np.concatenate(xs, axis=1), *rows)
        carry = jax.tree.map(lambda *xs: np.concatenate(xs), *carries)
        return cls(trajectory.replace(carry=carry), tallies)


class Collector:
    def __init__(
        self,
        env: HostEnv,
        act: Callable[..., Any],
        carry: Carry,
        key: np.ndarray,
        length: int,
        whole_episodes: bool,
        stop: Callable[[], bool],
    ) -> None:
        self.env, self._act, self._carry, self._key = env, act, carry, jax.device_put(key)
        self._length, self._whole_episodes, self._stop = length, whole_episodes, stop
        self._tallies = Tally.zero(1, env.streams)
        env.reset()

    def collect(self, policy: Policy) -> Collected:
        env, start_carry = self.env, self._carry
        timesteps, choices, over = [env.timestep], [], np.zeros((self._length, env.streams), bool)
        arrays = jax.tree.leaves(policy)
        for index in range(self._length):
            if self._stop():
                raise Stopped
            before = env.timestep
            active = ~before.last if self._whole_episodes and index else None
            if active is not None and not active.any():
                break
            action, self._carry, extras, self._key = self._act(
                arrays, self._carry, before, self._key
            )
            action = np.asarray(action)
            timesteps.append(env.step(action, active))
            choices.append((action, extras))
            over[index] = env.episode_over

        # Whole episodes may all end early. Repeats of a final step are invalid rows.
        if padding := self._length - len(choices):
            timesteps += [env.waiting()] * padding
            choices += [choices[-1]] * padding
        actions, extras = _stack(choices)
        trajectory = Trajectory(_stack(timesteps), actions, extras, start_carry)
        self._tallies = self._tallies.followed_by(trajectory.timestep, over)
        return Collected(trajectory, self._tallies)


def _stack(rows: list[Any]) -> Any:
    def stack(*xs: Any) -> np.ndarray:
        # NumPy would read a list of JAX arrays element by element.
        return np.array(xs if isinstance(xs[0], np.ndarray) else [np.asarray(x) for x in xs])

    return jax.tree.map(stack, *rows)


@dataclass(frozen=True)
class Crew:
    """The `actors` collectors of one process, each with `num_envs` environments."""

    source: Source
    num_envs: int
    actors: int
    seed: int
    stop: threading.Event

    def start(
        self, agent: Agent, policy: Policy, length: int, steps: int, closing: threading.Event
    ) -> Any:
        """`steps` joins the seed, so that a resumed run does not replay its first episodes."""
        structure = jax.tree.structure(policy)  # a flat list is quicker to pass on every step

        @compile_here
        def act(arrays: list[Any], carry: Carry, timestep: TimeStep, key: jax.Array) -> Any:
            key, act_key = jax.random.split(key)
            return *agent.act(jax.tree.unflatten(structure, arrays), carry, timestep, act_key), key

        def stop() -> bool:
            return self.stop.is_set() or closing.is_set()

        everyone = self.actors * jax.process_count()
        spec = self.source.codec.spec
        carries = jax.device_get(agent.initial_carry(spec, everyone * self.num_envs))
        whole_episodes = isinstance(agent.experience, Episodes)
        collectors = []
        for actor in range(self.actors):
            index = jax.process_index() * self.actors + actor
            own = slice(index * self.num_envs, (index + 1) * self.num_envs)
            env_seed, act_seed = np.random.SeedSequence([self.seed, index, steps]).spawn(2)
            env = self.source.make(self.num_envs, env_seed, self.actors)
            carry = jax.device_put(jax.tree.map(lambda x, own=own: x[own], carries))
            key = act_seed.generate_state(2)
            collectors.append(Collector(env, act, carry, key, length, whole_episodes, stop))
        return collectors
