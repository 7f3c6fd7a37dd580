"""The agent protocol, and the mechanics that every algorithm shares.

An agent is an immutable bundle of hyperparameters with pure methods. It never owns a loop: it
declares the experience that it needs, and a runner, or your own code, supplies it.
"""

import abc
from collections.abc import Callable, Collection
from typing import Any, Literal, get_args

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_book import masked
from jaxrl_book.agents.parts import (
    noisy_layers,
    optimizer,
    random_shifts,
    reward_scaling,
    self_prediction,
    target_network,
)
from jaxrl_book.agents.parts.part import Part
from jaxrl_book.core import moments
from jaxrl_book.core.counter import Counter
from jaxrl_book.core.experience import Experience
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import Beliefs, Carry, Info, Policy, TrainState
from jaxrl_book.core.stream import Batch, TimeStep, Trajectory
from jaxrl_book.errors import InputError, require
from jaxrl_book.networks import flax_modules, own
from jaxrl_book.networks.layers import Style
from jaxrl_book.networks.torsos import Torso, check_architecture
from jaxrl_book.settings import MAIN, register_floats_as_leaves, setting
from jaxrl_book.shapes import require_key

Acted = tuple[jax.Array, Carry, dict[str, jax.Array]]
gradient_of = optimizer.gradient  # for workers, who leave applying it to another

_TorsoName = Literal["auto", "mlp", "nature", "small", "tiny", "minatar", "residual"]
_OUR_NETWORK = {"network": get_args(_TorsoName)}


class Agent(optimizer.Fields, Part, abc.ABC):
    """Float fields are pytree leaves, so `vmap` sweeps them; all the others are static."""

    gamma: float = setting(0.99, "Discount factor.", group=MAIN, at_least=0, at_most=1)
    horizon: int | None = setting(
        None,
        "Steps over which the learning rate and importance exponent anneal. A run sets it to "
        "its length; outside a run, none keeps both at their starting values.",
        at_least=1,
        at_most=2**62,
    )
    network: _TorsoName | Callable = setting(
        "auto", "Torso. auto picks mlp, minatar or nature. In Python, also a flax module."
    )
    obs_by_name: bool = setting(False, "Give your own network a Dict observation as a dictionary.")
    hidden_sizes: tuple[int, ...] | None = setting(
        None,
        "Dense layers of the torso. none is 64,64 for mlp, 512 for nature, 256 for small, "
        "tiny and residual, and 128 for minatar.",
        at_least=1,
        needs=_OUR_NETWORK,
    )
    activation: Literal["relu", "relu6", "selu", "tanh"] = setting(
        "relu", "Activation function.", needs=_OUR_NETWORK
    )
    layer_norm: bool = setting(False, "Normalise each dense layer.", needs=_OUR_NETWORK)
    bfloat16: bool = setting(
        False, "Compute the torso in bfloat16. Weights and losses stay float32.", needs=_OUR_NETWORK
    )
    motion_gain: float | None = setting(
        None,
        "Atari: show the first layer the newest frame, and the differences between frames "
        "multiplied by this.",
        above=0,
        needs={"network": tuple(name for name in get_args(_TorsoName) if name != "mlp")},
    )
    weight_init: Literal["lecun", "torch", "orthogonal", "xavier_kaiming"] = setting(
        "lecun", "How weights start."
    )
    normalize_obs: bool = setting(
        False, "Standardise vectors, and subtract the mean picture from images."
    )
    clip_rewards: bool = setting(False, "Learn from the sign of each reward.")
    reward_scale: float = setting(1.0, "Multiply rewards by this, for learning only.", above=0)
    reward_shift: float = setting(0.0, "Then add this, for learning only.")
    target_fn: Callable[..., jax.Array] | None = setting(
        None, "Replaces the algorithm's target function."
    )

    fine_tune: bool = setting(
        False,
        "The weights are trained already: take no random warm-up actions, and raise the step size "
        "from 0 over the first updates. init_from turns it on.",
    )

    def __init_subclass__(cls, group: str | None = None) -> None:
        super().__init_subclass__(group)
        register_floats_as_leaves(cls)

    @property
    @abc.abstractmethod
    def experience(self) -> Experience:
        """What a runner must supply."""

    @abc.abstractmethod
    def act(
        self,
        policy: Policy,
        carry: Carry,
        timestep: TimeStep,
        key: jax.Array,
        greedy: bool = False,
    ) -> Acted:
        """Actions for a batch of environments, the next carry, and extras to store."""

    @abc.abstractmethod
    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        """With `axis_name`, the average over devices is the loss of their batches together."""

    def model(self, spec: Spec) -> nn.Module:
        """The network, from observations with any leading axes."""
        raise InputError(f"{type(self).__name__} needs a method `model` or `init_params`")

    def init_params(self, key: jax.Array, spec: Spec) -> Any:
        """New network parameters."""
        return self.model(spec).init(key, spec.zero_obs(1))["params"]

    def forward(self, params: Any, policy: Policy | TrainState, obs: Any) -> Any:
        """The network's output for observations with any leading axes."""
        return self.model(policy.spec).apply({"params": params}, self.inputs(policy, obs))

    def check(self, spec: Spec) -> None:
        """Raise an `InputError` if this agent cannot work in such an environment."""
        if isinstance(self.network, str):
            check_architecture(self.network, spec)
            if self.obs_by_name:
                raise InputError("obs_by_name has no effect unless network is a module of your own")
        else:
            own.check(self._own_torso(spec))
        if self.motion_gain is not None and spec.parts[0].layout != "frames":
            raise InputError("motion_gain needs stacked Atari frames; set it to none")
        if isinstance(self, random_shifts.Fields):
            random_shifts.check(self, spec)
        if isinstance(self, self_prediction.Fields):
            self_prediction.check(self, spec)

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        """Fresh parameters, with an optimiser and clocks at zero."""
        self.check(require("spec", spec, Spec, "a Spec, as from env_spec or Spec.vector"))
        params = self.init_params(require_key(key), spec)
        if isinstance(self, noisy_layers.Fields):
            params = noisy_layers.with_deviations(self, params)
        if isinstance(self, self_prediction.Fields):
            params = self_prediction.with_predictor(self, params, spec, key)
        return TrainState(
            params=params,
            target_params=None,
            opt_state=optimizer.transformation(self).init(params),
            obs_moments=moments.empty_obs_moments(spec) if self.normalize_obs else None,
            return_moments=None,
            steps=Counter.of(0),
            updates=jnp.int32(0),
            since_target_sync=jnp.int32(0),
            spec=spec,
        )

    def for_trained_weights(self, chosen: Collection[str] = ()) -> dict[str, Any]:
        own = {} if "fine_tune" in chosen else {"fine_tune": True}
        return super().for_trained_weights(chosen) | own

    def initial_carry(self, spec: Spec, streams: int) -> Carry:
        """What `act` passes from step to step, for `streams` environments."""
        return {}

    def observe(
        self, state: TrainState, trajectory: Trajectory, axis_name: str | None = None
    ) -> TrainState:
        """Advance the step clock, which drives every schedule, and the normalisers."""
        require("state", state, TrainState, "a TrainState, as from init")
        valid = require("trajectory", trajectory, Trajectory, "a Trajectory").valid
        steps = masked.total(valid.sum(), axis_name)
        if self.normalize_obs:
            obs = jax.tree.map(lambda x: x[:-1], trajectory.timestep.obs)
            seen = moments.update_obs_moments(state.spec, state.obs_moments, obs, valid, axis_name)
            state = state.replace(obs_moments=seen)
        if isinstance(self, reward_scaling.Fields):
            state = reward_scaling.observe(self, state, trajectory, axis_name)
        if isinstance(self, target_network.Fields):
            state = target_network.after_steps(self, state, steps)
        return state.replace(steps=state.steps + steps)

    def update(
        self, state: TrainState, batch: Batch, key: jax.Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """Learn from one batch. Needs no environment, buffer or logger."""
        self.check_batch(state, batch, key)
        return self.descend(state, lambda p: self.loss(p, state, batch, key, axis_name), axis_name)

    def check_batch(self, state: TrainState, batch: Batch, key: jax.Array) -> None:
        """Raise an `InputError` that names what is wrong with the arguments of `update`."""
        require_key(key)
        require("state", state, TrainState, "a TrainState, as from init")
        require("batch", batch, Batch, "a Batch, as from Batch.of or Batch.from_transitions")
        batch.check(state.spec)

    def descend(
        self,
        state: TrainState,
        loss: Callable[[Any], tuple[jax.Array, Info]],
        axis_name: str | None,
    ) -> tuple[TrainState, Info]:
        """One optimiser step on `loss(params)`."""
        grads, info = optimizer.gradient(self, state, loss, axis_name)
        return self.apply(state, grads), info

    def apply(self, state: TrainState, grads: Any) -> TrainState:
        """Apply a gradient, which may have been computed at older parameters."""
        state = optimizer.step(self, state, grads, self.progress(state))
        if isinstance(self, target_network.Fields):
            return target_network.after_update(self, state)
        return state

    def beliefs(self, state: TrainState, carry: Carry, timestep: TimeStep) -> Beliefs:
        """For people to look at. It takes `action_values(policy, obs)`, if the agent has that."""
        if not hasattr(self, "action_values"):
            return Beliefs()
        return Beliefs.of_q(self.action_values(state.policy, timestep.obs))

    def progress(self, state: TrainState) -> jax.Array:
        """The share of the horizon that has passed."""
        if self.horizon is None:
            return jnp.zeros(())
        return jnp.minimum(state.steps.as_float() / float(self.horizon), 1.0)

    def inputs(self, policy: Policy | TrainState, obs: Any) -> Any:
        """Observations as the network sees them."""
        require("policy", policy, Policy | TrainState, "state.policy")
        return moments.normalize_obs(policy.spec, policy.obs_moments, obs)

    def rewards(self, timestep: TimeStep) -> jax.Array:
        """Rewards as the loss sees them. Reported returns are always raw."""
        reward = jnp.sign(timestep.reward) if self.clip_rewards else timestep.reward
        return reward * self.reward_scale + self.reward_shift

    @property
    def style(self) -> Style:
        dtype = "bfloat16" if self.bfloat16 else "float32"
        return Style(self.activation, self.weight_init, self.layer_norm, dtype, self.motion_gain)

    def torso(self, spec: Spec) -> nn.Module:
        if isinstance(self.network, str):
            return Torso(spec, self.network, self.hidden_sizes, self.style)
        return self._own_torso(spec)

    def _own_torso(self, spec: Spec) -> own.OwnTorso:
        return own.OwnTorso(spec, flax_modules.adapter_for(self.network), self.obs_by_name)
