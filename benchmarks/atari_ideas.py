"""C51 with what the published Atari 100k agents add, each behind a setting, for the ablation.

An idea moves into the library's shared parts only if it pays for its time here.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jaxrl_book import (
    Batch,
    Info,
    InputError,
    Spec,
    TrainState,
    Trajectory,
    losses,
    masked,
    networks,
    returns,
    setting,
)
from jaxrl_book.agents import C51
from jaxrl_book.agents.parts import optimizer

_FIRST_GAMMA, _ANNEALING = 0.97, 0.3  # over this share of the run
_MUNCHAUSEN_TEMPERATURE = 0.03


def shifted(frames: jax.Array, most: int, key: jax.Array) -> jax.Array:
    """Each stack of [B, frames, H, W] moved by up to `most` pixels, with its edges repeated."""
    padded = jnp.pad(frames, [(0, 0), (0, 0), (most, most), (most, most)], "edge")
    corners = jax.random.randint(key, (len(frames), 2), 0, 2 * most + 1)

    def cut(stack: jax.Array, corner: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(stack, (0, *corner), frames.shape[1:])

    return jax.vmap(cut)(padded, corners)


class Ideas(C51):
    """With its own settings left alone, it learns exactly as C51 does."""

    shift: int = setting(0, "Move each replayed picture by up to this many pixels.", at_least=0)
    final_n_step: int | None = setting(
        None, "n falls to this, while the discount rises from 0.97 to gamma.", at_least=1
    )
    decay: float | None = setting(None, "Weight decay, as in AdamW.", above=0)
    reset_period: int | None = setting(
        None,
        "Updates between resets, in the run's first half: of the head, and of the torso by half.",
        at_least=1,
    )
    averaging: float | None = setting(
        None, "Act with a running average of the weights, with this step.", above=0, at_most=1
    )
    munchausen: float | None = setting(None, "Weight of log pi(a | s) in the reward.", above=0)
    prediction: float | None = setting(
        None, "Weight of predicting the target network's features n steps ahead.", above=0
    )

    def validate(self) -> None:
        super().validate()
        if self.random_shift or self.self_prediction is not None:
            raise InputError("Ideas has forms of its own: use shift and prediction, or --algo c51")

    def init_params(self, key: jax.Array, spec: Spec) -> Any:
        params = super().init_params(key, spec)
        if self.prediction is None:
            return params
        features = self.torso(spec).apply({"params": params["torso"]}, spec.zero_obs(1))
        inputs = jnp.zeros((1, features.shape[-1] + self.n_step * spec.discrete().count))
        return params | {"predictor": _predictor(features).init(key, inputs)["params"]}

    def init(self, key: jax.Array, spec: Spec) -> TrainState:
        """Actors take `params`, so with `averaging` the weights that learn are in `extra`."""
        state = super().init(key, spec)
        if self.averaging is None:
            return state
        return state.replace(extra=jax.tree.map(jnp.copy, state.params))

    def update(
        self, state: TrainState, batch: Batch, key: jax.Array, axis_name: str | None = None
    ) -> tuple[TrainState, Info]:
        average = state.params
        if self.averaging is not None:
            state = state.replace(params=state.extra)
        state, info = super().update(state, batch, key, axis_name)
        if self.decay is not None:
            kept = 1 - self.decay * optimizer.rate(self, self.progress(state))
            params = jax.tree.map(lambda x: x * kept if x.ndim > 1 else x, state.params)
            state = state.replace(params=params)
        if self.reset_period is not None:
            is_due = (state.updates % self.reset_period == 0) & (self.progress(state) < 0.5)
            state = jax.lax.cond(is_due, self._reset, lambda state, _: state, state, key)
        if self.averaging is not None:
            average = optax.incremental_update(state.params, average, self.averaging)
            state = state.replace(params=average, extra=state.params)
        return state, info

    def loss(
        self,
        params: Any,
        state: TrainState,
        batch: Batch,
        key: jax.Array,
        axis_name: str | None = None,
    ) -> tuple[jax.Array, Info]:
        trajectory, valid = batch.trajectory, batch.trajectory.valid[0]
        ahead, frames = self._ahead(state, trajectory), trajectory.timestep.obs
        obs, next_obs = frames[0], frames[1:][ahead.index - 1, jnp.arange(len(valid))]
        if self.shift:
            first, second = jax.random.split(key)
            obs, next_obs = shifted(obs, self.shift, first), shifted(next_obs, self.shift, second)
        actions = state.spec.discrete().to_index(trajectory.action)
        slow = self.target_params(params, state)
        features, logits = self._features_and_logits(params, state, obs)
        next_features, next_logits = self._features_and_logits(slow, state, next_obs)

        reward = ahead.reward
        if self.munchausen is not None:
            q = nn.softmax(self.forward(slow, state, obs)) @ self.atoms
            log_pi = _MUNCHAUSEN_TEMPERATURE * nn.log_softmax(q / _MUNCHAUSEN_TEMPERATURE)
            reward += self.munchausen * jnp.clip(losses.pick(log_pi, actions[0]), -1.0, 0.0)
        chooser = self.forward(params, state, next_obs) if self.double_q else next_logits
        target = losses.categorical_target(
            reward, ahead.discount, nn.softmax(next_logits), self.atoms, nn.softmax(chooser)
        )
        taken = losses.pick(logits, actions[0])
        errors = losses.cross_entropy(taken, target)
        kl = jnp.maximum(errors + jax.scipy.special.xlogy(target, target).sum(-1), 0.0)
        if self.prediction is not None:
            is_played = jnp.arange(len(actions))[:, None] < ahead.index
            plan = nn.one_hot(actions, state.spec.discrete().count) * is_played[..., None]
            inputs = jnp.concatenate([features, *plan], -1)
            guess = _predictor(features).apply({"params": params["predictor"]}, inputs)
            centred = next_features - next_features.mean(0)  # or a constant would do
            errors += self.prediction * optax.cosine_distance(guess, centred, epsilon=1e-8)
        q_taken = masked.mean(nn.softmax(taken) @ self.atoms, valid, axis_name)
        loss = masked.mean(batch.weight * errors, valid, axis_name)
        return loss, Info({"q": q_taken}, priorities=kl * valid)

    def _ahead(self, state: TrainState, trajectory: Trajectory) -> returns.NStep:
        gamma, continues = self.gamma, trajectory.continues
        if self.final_n_step is not None:
            done = jnp.minimum(self.progress(state) / _ANNEALING, 1.0)
            n = jnp.round(self.n_step * (self.final_n_step / self.n_step) ** done)
            gamma = 1 - (1 - _FIRST_GAMMA) ** (1 - done) * (1 - self.gamma) ** done
            continues &= jnp.arange(1, len(continues) + 1)[:, None] < n
        reward = self.rewards(trajectory.timestep)[1:]
        ahead = returns.n_step(reward, trajectory.discounts(gamma), continues, self.n_step)
        return jax.tree.map(lambda x: x[0], ahead)

    def _features_and_logits(self, params: Any, state: TrainState, obs: Any) -> Any:
        model = self.model(state.spec)
        features = model.torso.apply({"params": params["torso"]}, self.inputs(state, obs))
        return features, model.head.apply({"params": params["head"]}, features)

    def _reset(self, state: TrainState, key: jax.Array) -> TrainState:
        fresh = self.init_params(key, state.spec)
        torso = optax.incremental_update(fresh["torso"], state.params["torso"], 0.5)
        params = fresh | {"torso": torso}
        return state.replace(params=params, opt_state=optimizer.transformation(self).init(params))


def _predictor(features: jax.Array) -> nn.Module:
    size = features.shape[-1]
    return nn.Sequential([networks.Dense(size), nn.relu, networks.Dense(size)])
