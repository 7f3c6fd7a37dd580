"""Exploration on a schedule: among action values, or round a continuous action."""

from collections.abc import Callable, Collection
from typing import Any, Literal

import jax
import jax.numpy as jnp

from jaxrl_book.agents.parts import common, persistence, replay
from jaxrl_book.core.counter import Counter
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import Carry, Policy
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.exploration import boltzmann, epsilon_greedy, gaussian, linear, redraw_illegal
from jaxrl_book.masked import rule_out
from jaxrl_book.settings import MAIN, Settings, setting

__all__ = [
    "Fields",
    "NoiseFields",
    "best_or_explore",
    "choose",
    "epsilon",
    "initial_carry",
    "perturb",
    "random_at_first",
    "select",
]
_EPSILON_GREEDY = {"exploration": ("epsilon_greedy",)}
_EPSILON = {"at_least": 0, "at_most": 1, "needs": _EPSILON_GREEDY}
_TEMPERATURE = {"above": 0, "needs": {"exploration": ("boltzmann",)}}


class Fields(common.Fields, group="Exploration"):
    """How to explore among action values."""

    exploration: Literal["epsilon_greedy", "boltzmann", "greedy"] | Callable[..., jax.Array] = (
        setting(
            "epsilon_greedy",
            "Exploration rule. In Python, also a function (key, q, steps) -> action.",
        )
    )
    exploration_steps: int = setting(
        50_000,
        "Steps over which epsilon or the temperature falls.",
        group=MAIN,
        at_least=1,
        needs={"exploration": ("epsilon_greedy", "boltzmann")},
    )
    epsilon_start: float = setting(1.0, "Epsilon at step 0.", group=MAIN, **_EPSILON)
    epsilon_end: float = setting(0.05, "Epsilon after exploration_steps.", group=MAIN, **_EPSILON)
    epsilon_floor: float | None = setting(None, "Epsilon then falls on to this.", **_EPSILON)
    epsilon_floor_steps: int = setting(
        1_000_000,
        "Step at which the floor is reached.",
        at_least=1,
        exceeds="exploration_steps",
        needs={"epsilon_floor": (...,)},
    )
    epsilon_ladder: float | None = setting(
        None,
        "Environment i of N ends at epsilon_end^(1 + ladder * i/(N-1)).",
        at_least=0,
        needs=_EPSILON_GREEDY,
    )
    epsilon_start_spread: float | None = setting(
        None, "Environment i of N starts at epsilon_start + spread * i/(N-1).", **_EPSILON
    )
    temperature_start: float = setting(5.0, "Boltzmann temperature at step 0.", **_TEMPERATURE)
    temperature_end: float = setting(0.5, "Temperature after exploration_steps.", **_TEMPERATURE)

    def for_trained_weights(self, chosen: Collection[str] = ()) -> dict[str, Any]:
        """Explore from the first step as the schedule does at its end."""
        changes = super().for_trained_weights(chosen)
        if not {"epsilon_start", "epsilon_start_spread", "temperature_start"}.isdisjoint(chosen):
            return changes
        if self.exploration == "boltzmann":
            return changes | {"temperature_start": self.temperature_end}
        if self.exploration != "epsilon_greedy":
            return changes
        end = self.epsilon_end
        if self.epsilon_floor is not None and "epsilon_end" not in chosen:
            end = changes["epsilon_end"] = self.epsilon_floor
        if self.epsilon_start_spread is not None:
            changes["epsilon_start_spread"] = None
        if self.epsilon_ladder is not None and "exploration_steps" not in chosen:
            changes["exploration_steps"] = 1  # each environment has an end of its own
        return changes | {"epsilon_start": end}


class NoiseFields(Settings, group="Exploration"):
    """How to explore round a continuous action."""

    action_noise: float = setting(
        0.1, "Deviation of the noise on actions, as a share of half their range.", at_least=0
    )


def initial_carry(agent: Fields, spec: Spec, streams: int) -> Carry:
    """Each environment's rank, from 0 to 1, if their epsilons differ."""
    differ = agent.epsilon_ladder is not None or agent.epsilon_start_spread is not None
    if differ and agent.exploration == "epsilon_greedy":
        return {"rank": jnp.linspace(0.0, 1.0, streams, dtype=jnp.float32)}
    return {}


def select(
    agent: Any,
    policy: Policy,
    carry: Carry,
    timestep: TimeStep,
    q: jax.Array,
    key: jax.Array,
    greedy: bool,
) -> tuple[jax.Array, Carry]:
    """For a `ValueAgent`: `best_or_explore`, with any `persistence`; and the next carry."""

    def sample(key: jax.Array, carry: Carry, timestep: TimeStep, q: jax.Array) -> jax.Array:
        return best_or_explore(agent, policy, carry, timestep, q, key, greedy)

    carry = agent.follow_return(policy, carry, timestep)
    if greedy:
        return sample(key, carry, timestep, q), carry
    return persistence.draw(agent, policy, carry, sample, key, carry, timestep, q)


def best_or_explore(
    agent: Fields,
    policy: Policy,
    carry: Carry,
    timestep: TimeStep,
    q: jax.Array,
    key: jax.Array,
    greedy: bool,
) -> jax.Array:
    """From `q` [B, actions], the index of a legal action: the best, or one that explores."""
    legal = policy.spec.discrete().joint_mask(timestep.action_mask)
    q = rule_out(q, legal)
    index = q.argmax(-1) if greedy else choose(agent, policy, carry, q, key)
    if legal is not None and not greedy:
        index = redraw_illegal(jax.random.fold_in(key, 2), index, legal)
    return index.astype(jnp.int32)


def choose(agent: Fields, policy: Policy, carry: Carry, q: jax.Array, key: jax.Array) -> jax.Array:
    """From `q` [B, actions], the index of an action [B], by the agent's rule of exploration."""
    steps = policy.steps.as_float()
    if not isinstance(agent.exploration, str):
        return agent.exploration(key, q, steps)
    if agent.exploration == "greedy":
        return q.argmax(-1)
    if agent.exploration == "epsilon_greedy":
        return epsilon_greedy(key, q, epsilon(agent, steps, carry.get("rank", 0.0)))
    ends = agent.temperature_start, agent.temperature_end
    return boltzmann(key, q, linear(*ends, agent.exploration_steps, steps))


def epsilon(agent: Fields, steps: jax.Array, rank: jax.Array | float = 0.0) -> jax.Array:
    """The chance of a random action. `rank` runs from 0 in the first environment to 1."""
    start: Any = agent.epsilon_start
    end: Any = agent.epsilon_end
    if agent.epsilon_start_spread is not None:
        start = start + agent.epsilon_start_spread * rank
    if agent.epsilon_floor is not None:
        duration = agent.epsilon_floor_steps - agent.exploration_steps
        end = linear(end, agent.epsilon_floor, duration, steps - agent.exploration_steps)
    if agent.epsilon_ladder is not None:
        end = end ** (1 + agent.epsilon_ladder * rank)
    return linear(start, end, agent.exploration_steps, steps)


def perturb(agent: NoiseFields, spec: Spec, action: jax.Array, key: jax.Array) -> jax.Array:
    """A continuous `action` [B, size] with noise, and within its bounds."""
    space = spec.continuous()
    noisy = gaussian(key, action, agent.action_noise * space.centre_and_radius()[1])
    return space.clip(noisy).astype(action.dtype)


def random_at_first(
    agent: replay.Fields, policy: Policy, action: jax.Array, key: jax.Array
) -> jax.Array:
    """A bounded `action` [B, size]; or, until replay's `warmup_steps`, a uniform one instead."""
    if agent.fine_tune:
        return action
    uniform = jax.random.uniform(key, action.shape, action.dtype, minval=-1.0)
    uniform = policy.spec.bounded().from_unit(uniform)
    return jnp.where(policy.steps.reached(Counter.of(agent.warmup_steps)), action, uniform)
