"""The agent protocol, and the mechanics that every algorithm shares.

An agent is an immutable bundle of hyperparameters with pure methods. It never owns a loop: it
declares the experience that it needs, and a runner, or your own code, supplies it. A runner calls
`act`, then `observe` on each new trajectory and `update` on each batch.

    policy      the part of the `TrainState` that `act` needs: parameters, normalisers and clock
    carry       what `act` passes from step to step, such as an LSTM's memory
    valid       false on the row from an episode's end to the next one's start, which is no step
    weight      of each sample: 1, or prioritised replay's importance weight
    aux         what a pass in training returns beside its output, such as batch statistics
    axis_name   names the devices to average over, and is None on one

With `normalize_rewards`, every `loss` is handed rewards in the network's units, and its "q" and
errors are turned back into the user's. parts/reward_scaling.py has the equation.
"""

import abc
from typing import Any, dataclass_transform

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_book import masked
from jaxrl_book.agents.parts import common, obs_scaling, optimizer, reward_scaling, training_mode
from jaxrl_book.agents.parts.training_mode import Loss
from jaxrl_book.core.counter import Counter
from jaxrl_book.core.experience import Experience
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import Beliefs, Carry, Info, Policy, TrainState, running_statistics
from jaxrl_book.core.stream import Batch, TimeStep, Trajectory
from jaxrl_book.errors import InputError, require
from jaxrl_book.networks import flax_modules, own
from jaxrl_book.networks.layers import Style
from jaxrl_book.networks.torsos import Torso, check_architecture
from jaxrl_book.settings import describe, register_floats_as_leaves
from jaxrl_book.shapes import require_key

Acted = tuple[Array, Carry, dict[str, Array]]
"""What `act` returns: the actions, the next carry, and extras to store with the step."""
_ABOUT_DEFAULTS = (
    "These are the class's defaults. `fit` takes the settings that you leave out from a preset\n"
    "for the kind of environment, and `make_agent` shows the result."
)
_WRAPPERS: dict[str, Any] = {
    "loss": reward_scaling.in_network_units,
    "rewards": reward_scaling.only_once,
}


# Again, as on `Settings`: without it, jedi completes only the settings of an agent's first base.
@dataclass_transform(frozen_default=True, kw_only_default=True)
class Agent(common.Fields, metaclass=abc.ABCMeta):
    """The base class of every agent: a frozen bundle of settings, with pure methods.

    Float settings are pytree leaves, so `vmap` sweeps them. All the others are static.

    Examples:
        >>> import jaxrl_book as jrl
        >>> agent, spec = jrl.agents.DQN(), jrl.Spec.vector(4, num_actions=2)
        >>> state = agent.init(key := jax.random.key(0), spec)
        >>> obs, carry = spec.zero_obs(3), agent.initial_carry(spec, streams=3)
        >>> action, carry, _ = agent.act(state.policy, carry, jrl.TimeStep.start(obs), key)
        >>> batch = jrl.Batch.from_transitions(obs, action, [1.0] * 3, obs, [True] * 3)
        >>> loss, info = agent.loss(state.params, state, batch, key)
        >>> state, info = jax.jit(agent.update)(state, batch, key)
        >>> state = agent.observe(state, batch.trajectory)
        >>> state = agent.apply(state, grads=jax.tree.map(jnp.zeros_like, state.params))
        >>> print(loss, info.td_errors, int(state.steps), state.updates)
        1.0 [1. 1. 1.] 3 2
    """

    def __init_subclass__(cls, group: str | None = None) -> None:
        super().__init_subclass__(group)
        register_floats_as_leaves(cls)
        cls.__doc__ = f"{cls.__doc__}\n\n{_ABOUT_DEFAULTS}\n{describe(cls)}"
        cls.forward = training_mode.taking_keys(cls.forward)  # type: ignore[method-assign]
        for name, wrap in _WRAPPERS.items():
            if name in vars(cls):
                setattr(cls, name, wrap(vars(cls)[name]))

    # What every algorithm says for itself.

    @property
    @abc.abstractmethod
    def experience(self) -> Experience:
        """What a runner must supply."""

    @abc.abstractmethod
    def act(
        self, policy: Policy, carry: Carry, timestep: TimeStep, key: Array, greedy: bool = False
    ) -> Acted:
        """Choose an action in each of B environments.

        Args:
            policy: `state.policy`.
            carry: From the last call, or from `initial_carry`: `[B, ...]`.
            timestep: What the environments show, `[B, ...]`.
            key: A random key.
            greedy: Take the best action, and do not explore.

        Returns:
            The actions `[B, ...]`, the next carry, and extras `[B, ...]` to store with the step.
        """

    @abc.abstractmethod
    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        """The number that an update makes smaller, and an `Info`.

        Args:
            params: The parameters to differentiate by.
            state: The rest of what has been learnt, such as the target network.
            batch: `[T + 1, B]`.
            key: A random key.
            axis_name: If given, the average over devices is the loss of their batches together.
        """

    # Starting.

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
        is_scaled = type(self.reward_scale) is float and self.reward_scale != 1  # and not traced
        if self.normalizes_rewards and self.unit_free and is_scaled and not self.reward_shift:
            raise InputError("normalize_rewards would undo reward_scale; turn one of them off")

    def init(self, key: Array, spec: Spec) -> TrainState:
        """A new `TrainState`: fresh parameters, an optimiser, and clocks at zero.

        Args:
            key: A random key.
            spec: From `env_spec` or `Spec.vector`.
        """
        self.check(require("spec", spec, Spec, "a Spec, as from env_spec or Spec.vector"))
        params = self.init_params(require_key(key), spec)
        return TrainState(
            params=params,
            target_params=None,
            opt_state=self.init_optimizer(params),
            obs_moments=obs_scaling.empty(spec, self.unit_free) if self.normalize_obs else None,
            return_moments=self.init_return_moments() if self.normalizes_rewards else None,
            steps=Counter.of(0),
            updates=jnp.int32(0),
            since_target_sync=jnp.int32(0),
            spec=spec,
        )

    def init_params(self, key: Array, spec: Spec) -> Any:
        """New network parameters."""
        return self.model(spec).init(key, spec.zero_obs(1))["params"]

    def init_optimizer(self, params: Any) -> Any:
        """A new optimiser's state."""
        return optimizer.transformation(self).init(params)

    def init_return_moments(self) -> Any:
        """The statistics of `normalize_rewards`, before any step."""
        return reward_scaling.UnitFree.empty()

    # The network.

    def model(self, spec: Spec) -> nn.Module:
        """The network, from observations with any leading axes."""
        raise InputError(f"{type(self).__name__} needs a method `model` or `init_params`")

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

    def forward(
        self,
        params: Any,
        policy: Policy | TrainState,
        obs: Any,
        *,
        key: Array | None = None,
        training: bool = False,
    ) -> Any:
        """The network's output for observations with any leading axes.

        A `key` draws any weight noise. In `training` it draws dropout too, normalisation uses the
        batch's statistics, and the result is a pair: the output, and the `aux` to put in `Info`.
        """
        inputs = self.inputs(policy, obs)
        return self.apply_model(self.model(policy.spec), params, inputs, key=key, training=training)

    def apply_model(
        self,
        model: nn.Module,
        params: Any,
        *inputs: Any,
        key: Array | None = None,
        training: bool = False,
    ) -> Any:
        """Apply any flax `model`, as `forward` does the agent's own."""
        variables = {"params": self.with_noise(params, key)}
        if not training:
            return model.apply(variables, *inputs)
        rngs = {"dropout": require_key(key)}
        output, written = model.apply(variables, *inputs, rngs=rngs, mutable="aux")
        return output, written.get("aux", {})

    def with_noise(self, params: Any, key: Array | None) -> Any:
        """One draw of the parameters. They have no noise unless a subclass gives them some."""
        return params

    def action_values(self, policy: Policy, obs: Any) -> Any:
        """Q-values [..., actions] in the network's units, or None from an agent that has none."""
        return None

    def beliefs(self, state: TrainState, carry: Carry, timestep: TimeStep) -> Beliefs:
        """For people to look at."""
        q = self.action_values(state.policy, timestep.obs)
        return Beliefs() if q is None else Beliefs.of_q(q).in_units(*self.value_units(state))

    # Units.

    def inputs(self, policy: Policy | TrainState, obs: Any) -> Any:
        """Observations as the network sees them."""
        require("policy", policy, Policy | TrainState, "state.policy")
        return obs_scaling.normalize(policy.spec, policy.obs_moments, obs, self.style.conv_norm)

    @reward_scaling.only_once
    def rewards(self, timestep: TimeStep) -> Array:
        """Rewards as the loss sees them. Reported returns are always raw."""
        reward = jnp.sign(timestep.reward) if self.clip_rewards else timestep.reward
        return jnp.asarray(reward * self.reward_scale + self.reward_shift, jnp.float32)

    def normalized(self, policy: Policy | TrainState, timestep: TimeStep) -> TimeStep:
        """The steps with their rewards in the network's units, as `loss` gets them."""
        if timestep.is_normalized or not self.normalizes_rewards:
            return timestep
        step = timestep.replace(reward=self.rewards(timestep))
        reward = policy.return_moments.normalize(self.gamma, step)
        return timestep.replace(reward=self.value_scale * reward, is_normalized=True)

    def value_units(self, state: TrainState) -> tuple[Any, Any]:
        """The offset and the scale that turn the network's values into the user's."""
        if not self.normalizes_rewards:
            return 0.0, 1.0
        return state.return_moments.offset, state.return_moments.scale / self.value_scale

    def follow_return(self, policy: Policy, carry: Carry, timestep: TimeStep) -> Carry:
        """For `act`: the carry, with this step in the return that `normalize_rewards` measures."""
        if "return" not in carry or not self.normalizes_rewards:
            return carry
        statistics = policy.return_moments or self.init_return_moments()
        step = timestep.replace(reward=self.rewards(timestep))
        so_far, _ = statistics.follow(self.gamma, carry["return"], step)
        return carry | {"return": so_far.astype(jnp.float32)}

    # Learning.

    def update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """Learn from one batch, and return the next state and an `Info`. It needs no environment.

        Args:
            state: From `init`, or from the last update.
            batch: `[T + 1, B]`, of the kind that `experience` declares.
            key: A random key.
            axis_name: The name of the devices to average over, or None.
        """
        state = self.begin_update(state, batch, key, axis_name)
        return self.descend(state, self.objective(state, batch, key, axis_name), axis_name)

    def check_batch(self, state: TrainState, batch: Batch, key: Array) -> None:
        """Raise an `InputError` that names what is wrong with the arguments of `update`."""
        require_key(key)
        require("state", state, TrainState, "a TrainState, as from init")
        require("batch", batch, Batch, "a Batch, as from Batch.of or Batch.from_transitions")
        batch.check(state.spec)

    def begin_update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> TrainState:
        """`check_batch`; and in a loop that never calls `observe`, do that for it.

        Under a runner it only checks. The first update is left alone, as `observe` may follow it.
        """
        self.check_batch(state, batch, key)
        if batch.is_observed:
            return state
        if (needs := self.experience.replay) is not None:
            steps = max(1, needs.every // (needs.batches * needs.reuse))
        else:
            steps = masked.total(batch.trajectory.valid.sum(dtype=jnp.int32), axis_name)
        seen = self.count_steps(self.update_moments(state, batch.trajectory, axis_name), steps)
        seen = seen.replace(steps=seen.steps.as_estimate())
        is_needed = ~state.steps.is_counted & (state.updates > 0)
        return jax.tree.map(
            lambda new, old: old if new is old else jnp.where(is_needed, new, old), seen, state
        )

    def objective(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> Loss:
        """`loss` as a function of the parameters alone, inside any options that wrap it."""

        def loss(params: Any) -> tuple[Array, Info]:
            return self.loss(params, state, batch, key, axis_name)

        if isinstance(self.network, str):
            return loss
        inputs = self.inputs(state, jax.tree.map(lambda x: x[:-1], batch.trajectory.timestep.obs))
        trained = training_mode.in_training(loss, key)
        return training_mode.with_statistics(trained, self._own_torso(state.spec), inputs, key)

    def descend(
        self, state: TrainState, loss: Loss, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        """`apply` the gradient of `loss(params)`, and keep the running statistics in its `aux`."""
        grads, info = self.gradient(state, loss, axis_name)
        statistics = masked.average(running_statistics(info.aux), axis_name)
        return self.apply(state.with_statistics(statistics), grads), info

    def gradient(
        self, state: TrainState, loss: Loss, axis_name: str | None = None
    ) -> tuple[Any, Info]:
        """Of `loss(params)`. It and the metrics are averaged over devices."""
        if not isinstance(self.network, str):
            loss = training_mode.in_training(loss, jax.random.PRNGKey(state.updates))
        params = masked.per_device(state.params, axis_name)
        (value, info), grads = jax.value_and_grad(loss, has_aux=True)(params)
        if info.aux is None and running_statistics(params):
            raise InputError(
                "the network's running statistics would never move: give `descend` the agent's "
                "`objective`, or put in Info the aux that `forward` gives with training=True"
            )
        grads, metrics = masked.average((grads, {"loss": value, **info.metrics}), axis_name)
        return grads, info.replace(metrics=metrics)

    def apply(self, state: TrainState, grads: Any) -> TrainState:
        """The state after one optimiser step, and after any sync of the target network that is due.

        Args:
            state: The state to move.
            grads: Shaped like `state.params`. They may have been computed at older parameters.
        """
        return self.sync_target(self.optimizer_step(state, grads))

    def optimizer_step(
        self, state: TrainState, grads: Any, only: tuple[str, ...] | None = None
    ) -> TrainState:
        """Clip `grads` to any `max_grad_norm`, step the `optimizer`, and count one update.

        The `learning_rate` falls linearly to `final_rate_fraction` of itself over the `horizon`,
        unless it is a schedule, which gets the count of updates.
        With `only`, just those entries move, each by its own optimiser in `opt_state[name]`.
        """
        clocks = self.progress(state), state.updates
        if only is None:
            params, opt_state = optimizer.step(self, state.params, state.opt_state, grads, *clocks)
        else:
            params, opt_state = dict(state.params), dict(state.opt_state)
            for name in only:
                moved = optimizer.step(self, params[name], opt_state[name], grads[name], *clocks)
                params[name], opt_state[name] = moved
        return state.replace(params=params, opt_state=opt_state, updates=state.updates + 1)

    # Keeping time.

    def observe(
        self, state: TrainState, trajectory: Trajectory, axis_name: str | None = None
    ) -> TrainState:
        """The state with new steps in its normalisers, and on the clock that drives its schedules.

        Args:
            state: The state so far.
            trajectory: `[T + 1, B]`. Observe each one once.
            axis_name: The name of the devices to count over, or None.
        """
        require("state", state, TrainState, "a TrainState, as from init")
        valid = require("trajectory", trajectory, Trajectory, "a Trajectory").valid
        steps = masked.total(valid.sum(dtype=jnp.int32), axis_name)
        return self.count_steps(self.update_moments(state, trajectory, axis_name), steps)

    def update_moments(
        self, state: TrainState, trajectory: Trajectory, axis_name: str | None = None
    ) -> TrainState:
        """The state with `trajectory` in its normalisers."""
        timestep, valid = trajectory.timestep, trajectory.valid
        if self.normalize_obs:
            obs = jax.tree.map(lambda x: x[:-1], timestep.obs)
            seen = obs_scaling.observed(state.spec, state.obs_moments, obs, valid, axis_name)
            state = state.replace(obs_moments=seen)
        if self.normalizes_rewards:
            steps = trajectory.replace(timestep=timestep.replace(reward=self.rewards(timestep)))
            seen = state.return_moments.observed(self.gamma, steps, axis_name)
            state = state.replace(return_moments=seen)
        return state

    def progress(self, state: TrainState) -> Array:
        """The share of the horizon that has passed."""
        if self.horizon is None:
            return jnp.zeros((), jnp.float32)
        return jnp.minimum(state.steps.as_float() / float(self.horizon), 1.0)
