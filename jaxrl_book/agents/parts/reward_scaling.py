"""Learn values in units that suit a network, and show them in the user's.

    user's value = offset + scale * network's value

Values in the network's units obey the same Bellman equation as the user's, with the reward

    (r - (1 - d) offset) / scale,    d = gamma, or 0 on termination

so a loss needs only that reward, and the best policy is the same. Taking a constant from every
reward would not do: it changes whether an agent wants its episodes to end.

The carry holds each environment's discounted return so far, and the state the statistics.
"""

import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxrl_book.core.moments import Moments, RangedMoments
from jaxrl_book.core.state import Info, TrainState
from jaxrl_book.core.stream import Batch, TimeStep, Trajectory

_LARGEST_RETURN = 5.0  # scales from the offset: no return so far has been further
_LIMIT = 10.0  # on a reward that the statistics have not seen yet


class UnitFree(struct.PyTreeNode):
    """The offset is an average state's value, and the scale is how far returns lie from it.

    Neither has a constant in it, so rewards in other units give the network the same numbers.
    """

    steps: RangedMoments  # of a step's reward, and of whether it terminates
    centred: RangedMoments  # of the centred reward, and of its discounted sum
    offset: Array
    scale: Array

    @classmethod
    def empty(cls) -> Self:
        zero, one = jnp.float32(0), jnp.float32(1)
        return cls(RangedMoments.empty((2,)), RangedMoments.empty((2,)), zero, one)

    def centre(self, gamma: Any, step: TimeStep) -> Array:
        """r - (1 - d) offset, in a form that is exactly 0 while nothing has varied."""
        reward, terminated = self.steps.mean
        return step.reward - reward - gamma * self.offset * (step.terminated - terminated)

    def normalize(self, gamma: Any, step: TimeStep) -> Array:
        reward, has_seen = self.centre(gamma, step), self.steps.count > 0
        # A sparse task's first reward has nothing to be measured by, and must not be lost.
        first = jnp.sign(reward) * _LARGEST_RETURN * has_seen
        scaled = reward / jnp.where(self.scale > 0, self.scale, 1.0)
        scaled = jnp.where(has_seen, scaled.clip(-_LIMIT, _LIMIT), scaled)
        return jnp.where(self.scale > 0, scaled, first)

    def follow(self, gamma: Any, so_far: Array, step: TimeStep) -> tuple[Array, Array]:
        """The return to carry on, and this step's. Like a value, it runs on past a time limit."""
        reward = jnp.where(self.steps.count > 0, self.centre(gamma, step), 0.0)
        total = jnp.where(step.first, so_far, gamma * so_far + reward)
        return jnp.where(step.terminated, 0.0, total), total

    def observed(self, gamma: Any, trajectory: Trajectory, axis_name: str | None) -> Self:
        step, valid = jax.tree.map(lambda x: x[1:], trajectory.timestep), trajectory.valid
        steps = self.steps.update(jnp.stack([step.reward, step.terminated], -1), valid, axis_name)
        reward, terminated = steps.mean
        ending = 1 - gamma + gamma * terminated  # the mean of 1 - d
        new = self.replace(steps=steps, offset=jnp.where(ending > 0, reward / ending, 0.0))

        both = jnp.stack([new.centre(gamma, step), _returns(new, gamma, trajectory)], -1)
        centred = self.centred.update(both, valid, axis_name)
        of_rewards, of_returns = centred.variance + centred.mean**2
        # Separate transitions show no returns, so count at least what independent rewards sum to.
        if_independent = of_rewards / jnp.maximum(1 - gamma**2 * (1 - terminated), 1e-3)
        largest = jnp.maximum(centred.high, -centred.low)[1]
        deviation = jnp.sqrt(jnp.maximum(of_returns, if_independent))
        return new.replace(centred=centred, scale=jnp.maximum(deviation, largest / _LARGEST_RETURN))


class Published(Moments):
    """As published for PPO: no offset, and the deviation of the return so far in the episode."""

    offset = 0.0

    @property
    def scale(self) -> Array:
        return jnp.sqrt(self.variance + 1e-8)

    def normalize(self, gamma: Any, step: TimeStep) -> Array:
        return jnp.clip(step.reward / self.scale, -_LIMIT, _LIMIT)

    def follow(self, gamma: Any, so_far: Array, step: TimeStep) -> tuple[Array, Array]:
        total = jnp.where(step.first, 0.0, gamma * so_far + step.reward)
        return total, total

    def observed(self, gamma: Any, trajectory: Trajectory, axis_name: str | None) -> Self:
        return self.update(_returns(self, gamma, trajectory), trajectory.valid, axis_name)


def _returns(statistics: UnitFree | Published, gamma: Any, trajectory: Trajectory) -> Array:
    """[T, B]: the discounted return so far, after each step."""
    steps = trajectory.timestep.replace(obs=None, action_mask=None)
    before = trajectory.carry.get("return", 0.0) + 0.0 * steps.reward[0]
    follow = functools.partial(statistics.follow, gamma)
    return jax.lax.scan(follow, before, steps, unroll=len(steps.reward) <= 4)[1][1:]


def in_network_units(loss: Callable[..., tuple[Array, Info]]) -> Callable[..., tuple[Array, Info]]:
    """A `loss` that is given normalised rewards, and reports "q" and errors in the user's units."""

    @functools.wraps(loss)
    def wrapped(
        self: Any, params: Any, state: TrainState, batch: Batch, *rest: Any, **named: Any
    ) -> tuple[Array, Info]:
        timestep = batch.trajectory.timestep
        if timestep.is_normalized or not self.normalizes_rewards:
            return loss(self, params, state, batch, *rest, **named)
        trajectory = batch.trajectory.replace(timestep=self.normalized(state, timestep))
        value, info = loss(
            self, params, state, batch.replace(trajectory=trajectory), *rest, **named
        )
        return value, info.in_units(*self.value_units(state))

    return wrapped


def only_once(rewards: Callable[[Any, TimeStep], Array]) -> Callable[[Any, TimeStep], Array]:
    """A `rewards` method that leaves normalised rewards alone, as they have been through it."""

    @functools.wraps(rewards)
    def wrapped(self: Any, timestep: TimeStep) -> Array:
        return timestep.reward if timestep.is_normalized else rewards(self, timestep)

    return wrapped
