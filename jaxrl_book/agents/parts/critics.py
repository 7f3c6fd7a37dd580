"""Agents with critics of continuous actions, Q(s, a), beside their own `model` as the actor."""

import copy
from collections.abc import Callable
from typing import Any, Literal

import flax.linen as nn
import jax
import optax
from jax import Array

from jaxrl_book.agents.base import Agent
from jaxrl_book.agents.parts import discount, persistence, replay, target_network, training_mode
from jaxrl_book.backend import loops
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import Beliefs, Carry, Policy, TrainState
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.errors import InputError
from jaxrl_book.losses import Transition
from jaxrl_book.networks import Critics
from jaxrl_book.settings import MAIN, setting

__all__ = ["CriticAgent", "only_if"]


class CriticAgent(
    replay.Fields,
    target_network.Fields,
    persistence.Fields,
    discount.Fields,
    Agent,
    group="Network",
):
    """Its parameters are `{"actor": ..., "critics": ...}`. Both see actions as from -1 to 1."""

    hidden_sizes: tuple[int, ...] | None = (256, 256)
    learning_rate: float | optax.Schedule = 3e-4
    replay_capacity: int = 1_000_000
    batch_size: int = 256
    train_every: int = 1
    target_update: Literal["hard", "polyak", "online"] = "polyak"
    polyak: float = 0.005
    num_critics: int = setting(2, "Critics. Targets take their lowest.", at_least=1, at_most=32)
    n_step: int = setting(1, "Rewards in each target before it bootstraps.", group=MAIN, at_least=1)

    def __init_subclass__(cls, group: str | None = None) -> None:
        super().__init_subclass__(group)
        cls.values = training_mode.taking_keys(cls.values)  # type: ignore[method-assign]
        for name in vars(cls).keys() & {"loss", "update"}:
            setattr(cls, name, discount.at_present_gamma(vars(cls)[name]))

    # Not `follow_return`: a scale that is measured at the final discount need not grow.
    normalized = discount.at_present_gamma(Agent.normalized)
    update_moments = discount.at_present_gamma(Agent.update_moments)

    def check(self, spec: Spec) -> None:
        spec.bounded()
        super().check(spec)
        if self.hidden_sizes == ():
            raise InputError("hidden_sizes must have a layer, in which the action meets the state")

    def critics(self, spec: Spec) -> nn.Module:
        """The network from observations and actions to a value for each critic."""
        return Critics(tuple(self.torso(spec) for _ in range(self.num_critics)), self.style)

    def init_params(self, key: Array, spec: Spec) -> Any:
        actor_key, critics_key = jax.random.split(key)
        critics = self.critics(spec).init(critics_key, spec.zero_obs(1), spec.zero_action(1))
        return {"actor": super().init_params(actor_key, spec), "critics": critics["params"]}

    def values(
        self,
        params: Any,
        policy: Policy | TrainState,
        obs: Any,
        unit_action: Array,
        *,
        key: Array | None = None,
        training: bool = False,
    ) -> Any:
        """The critics' `forward`: [..., critics], from `obs` and `unit_action` [..., size]."""
        model, inputs = self.critics(policy.spec), self.inputs(policy, obs)
        return self.apply_model(
            model, params["critics"], inputs, unit_action, key=key, training=training
        )

    def first_value(self, params: Any, state: TrainState, obs: Any, unit_action: Array) -> Array:
        """`values(...)[..., 0]`, without the work of the other critics and of their gradients."""
        if type(self).critics is CriticAgent.critics:  # a subclass's may share weights
            vars(self := copy.copy(self)).update(num_critics=1)
        return self.values(params, state, obs, unit_action)[..., 0]

    def transition(
        self, params: Any, state: TrainState, w: replay.Window, next_action: Array, bonus: Any = 0.0
    ) -> Transition:
        """All that a `target_fn` may ask about a window. `bonus` is added to the next values."""
        action = state.spec.bounded().to_unit(w.action)
        slow, frozen = target_network.params(self, params, state), jax.lax.stop_gradient(params)
        return Transition(
            action=action,
            reward=w.reward,
            discount=w.discount,
            q_target=self.values(slow, state, w.obs, action),
            q_target_next=self.values(slow, state, w.next_obs, next_action) + bonus,
            q_online_next=self.values(frozen, state, w.next_obs, next_action) + bonus,
            next_action=next_action,
        )

    def beliefs(self, state: TrainState, carry: Carry, timestep: TimeStep) -> Beliefs:
        """The lowest critic's value of the greedy action."""
        action = self.act(state.policy, carry, timestep, jax.random.PRNGKey(0), greedy=True)[0]
        unit = state.spec.bounded().to_unit(action)
        value = self.values(state.params, state, timestep.obs, unit).min(-1)
        return Beliefs(value).in_units(*self.value_units(state))


def only_if(condition: Array, compute: Callable[[], Array], otherwise: Array) -> Array:
    """`compute()` if `condition` holds. A CPU saves the work where it does not.

    Args:
        condition: One boolean, which may be traced.
        compute: A function of no arguments.
        otherwise: The result where `condition` is false, shaped like that of `compute`.

    Examples:
        >>> import jax.numpy as jnp
        >>> print(only_if(jnp.array(False), lambda: jnp.ones(2), otherwise=jnp.zeros(2)))
        [0. 0.]
    """
    return loops.either(condition, compute, otherwise)
