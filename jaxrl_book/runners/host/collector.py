"""Collect trajectories from environments that run outside JAX."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend import platform
from jaxrl_book.core.state import Carry, Policy
from jaxrl_book.core.stream import TimeStep, Trajectory
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.runners.episodes import Tally
from jaxrl_book.runners.host.stacks import is_stacked, push

_BLOCK = 128  # steps
# Called once an action has been asked for, to give the device its next work. What it returns is
# called after the environments have stepped, and may give the arrays of a newer policy.
WhileStepping = Callable[[], Callable[[], list[Any] | None] | None]
Numbers = dict[int, Mapping[int, dict[str, float]]]  # by step, stream and name


class Stopped(Exception):
    """The run was asked to stop in the middle of a trajectory, which is dropped."""


class Collected(NamedTuple):
    """Of a frame stack, only the newest frames. The extras and the carry are on the device."""

    trajectory: Trajectory
    tallies: Tally

    @classmethod
    def side_by_side(cls, parts: Sequence["Collected"]) -> "Collected":
        if len(parts) == 1:
            return parts[0]
        first, rows = parts[0].trajectory, [part.trajectory for part in parts]
        on_host = [
            (t.timestep, t.action, part.tallies) for t, part in zip(rows, parts, strict=True)
        ]
        timestep, action, tallies = jax.tree.map(lambda *xs: np.concatenate(xs, 1), *on_host)
        extras = first.extras and _concatenated([t.extras for t in rows], 1)
        carry = first.carry and _concatenated([t.carry for t in rows], 0)
        return cls(Trajectory(timestep, action, extras, carry), tallies)


class Gathered(NamedTuple):
    """A trajectory's steps, one by one."""

    carry: Carry
    timesteps: list[TimeStep]
    actions: list[np.ndarray]
    extras: list[dict[str, jax.Array]]
    over: np.ndarray
    numbers: Numbers


class Collector:
    """`act` takes a policy's arrays. It also takes and returns the frame stack, which stays on the
    device."""

    def __init__(
        self,
        env: HostEnv,
        act: Callable[..., Any],
        carry: Carry,
        key: np.ndarray,
        length: int,
        whole_episodes: bool,
        stop: Callable[[], bool],
        logged: Sequence[str],
    ) -> None:
        self._logged = logged
        self.env, self._act, self._carry, self._key = env, act, carry, jax.device_put(key)
        self._length, self._whole_episodes, self._stop = length, whole_episodes, stop
        self._tallies, self._is_stacked = Tally.zero(1, env.streams), is_stacked(env.codec.spec)
        self._timestep = self._newest(env.reset())
        self.first_stack = env.timestep.obs if self._is_stacked else None
        self._stack = jax.device_put(self.first_stack)

    def collect(self, policy: list[Any], while_stepping: WhileStepping | None = None) -> Collected:
        return self.assemble(self.gather(policy, while_stepping))

    def gather(self, policy: list[Any], while_stepping: WhileStepping | None = None) -> Gathered:
        env, start_carry = self.env, self._carry
        timesteps, actions, extras, numbers = [self._timestep], [], [], {}
        over = np.zeros((self._length, env.streams), bool)
        for index in range(self._length):
            if self._stop():
                raise Stopped
            active = ~self._timestep.last if self._whole_episodes and index else None
            if active is not None and not active.any():
                break
            action, self._carry, extra, self._stack, self._key = self._act(
                policy, self._carry, self._stack, self._timestep, self._key
            )
            newer = while_stepping and while_stepping()
            actions.append(np.asarray(action))
            extras.append(extra)
            self._timestep = self._newest(env.step(actions[-1], active))
            policy = (newer and newer()) or policy
            timesteps.append(self._timestep)
            over[index] = env.episode_over
            if env.numbers:
                numbers[index] = env.numbers

        # Whole episodes may all end early. Repeats of a final step are invalid rows.
        if padding := self._length - len(actions):
            timesteps += [self._newest(env.waiting())] * padding
            actions += [actions[-1]] * padding
            extras += [extras[-1]] * padding
        return Gathered(start_carry, timesteps, actions, extras, over, numbers)

    def assemble(self, gathered: Gathered) -> Collected:
        """Once for each trajectory, in order. The next may be gathered meanwhile."""
        start_carry, timesteps, actions, extras, over, numbers = gathered
        timestep = jax.tree.map(lambda *rows: np.array(rows), *timesteps)
        self._tallies = self._tallies.followed_by(timestep, over)
        stored = extras[0] and _stacked(extras)
        tallies = self._tallies._replace(info=numbers_table(numbers, over.shape, self._logged))
        return Collected(Trajectory(timestep, np.array(actions), stored, start_carry), tallies)

    def _newest(self, timestep: TimeStep) -> TimeStep:
        return timestep.replace(obs=timestep.obs[:, -1]) if self._is_stacked else timestep


def numbers_table(
    numbers: Numbers, shape: tuple[int, ...], names: Sequence[str]
) -> dict[str, np.ndarray]:
    table = {name: np.full(shape, np.nan) for name in names}
    for step, streams in numbers.items():
        for stream, found in streams.items():
            for name, value in found.items():
                table[name][step, stream] = value
    return table


@functools.partial(jax.jit, static_argnums=1)
def _concatenated(trees: list[Any], axis: int) -> Any:
    return jax.tree.map(lambda *xs: jnp.concatenate(xs, axis), *trees)


@jax.jit
def _stacked_on_device(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *xs: jnp.stack(xs), *trees)


def _stacked(trees: list[Any]) -> Any:
    """Where the arrays already are. A program with very many inputs takes too long to compile."""
    if platform.is_cpu():
        return jax.tree.map(lambda *xs: np.array([np.asarray(x) for x in xs]), *trees)
    blocks = [_stacked_on_device(trees[i : i + _BLOCK]) for i in range(0, len(trees), _BLOCK)]
    return _concatenated(blocks, 0) if len(blocks) > 1 else blocks[0]


def acting_program(agent: Agent, policy: Policy) -> Callable[..., Any]:
    structure = jax.tree.structure(policy)

    def act(arrays: list[Any], carry: Carry, stack: Any, timestep: TimeStep, key: jax.Array) -> Any:
        key, act_key = jax.random.split(key)
        stack, timestep = push(stack, timestep)
        acted = agent.act(jax.tree.unflatten(structure, arrays), carry, timestep, act_key)
        return *acted, stack, key

    return act
