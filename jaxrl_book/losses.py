"""Targets and losses, as functions of arrays.

`...` is any leading axes, or none, and must be the same in every argument. Losses come back sample
by sample, for you to weigh and average. No gradient flows through a target or an advantage.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.lax import stop_gradient

from jaxrl_book.errors import InputError
from jaxrl_book.shapes import choices, each_or_all, expect, floats

__all__ = [
    "categorical_target",
    "clipped_surrogate",
    "cross_entropy",
    "double_q_target",
    "pick",
    "policy_gradient",
    "project",
    "q_learning_target",
    "quantile_loss",
    "quantile_target",
    "rescale",
    "sarsa_target",
    "td_loss",
    "td_target",
    "unrescale",
]


class Transition(NamedTuple):
    """What a value-based agent's target function may use. Whatever it ignores is never computed.

    With n-step returns, `reward` and `discount` cover all n steps and "next" is n steps on.
    The `q_` arrays end in an action axis; for C51 they are probabilities, [B, actions, atoms].
    Illegal actions have been ruled out in them, as by `masked.rule_out`.
    """

    action: jax.Array
    reward: jax.Array
    discount: jax.Array
    q_target: jax.Array
    q_target_next: jax.Array
    q_online_next: jax.Array
    next_action: jax.Array | None = None

    def with_values(self, change: Callable[[jax.Array], jax.Array]) -> "Transition":
        """With `change` applied to each of the three `q_` arrays."""
        return self._replace(
            q_target=change(self.q_target),
            q_target_next=change(self.q_target_next),
            q_online_next=change(self.q_online_next),
        )


def td_target(reward: Any, discount: Any, value_next: Any) -> jax.Array:
    """r + discount V(s'). All are [...]; `discount` is 0 at a termination, or one number."""
    value_next = floats("value_next", value_next)
    reward = expect("reward", floats("reward", reward), value_next.shape)
    return stop_gradient(reward + each_or_all("discount", discount, reward.shape) * value_next)


def q_learning_target(reward: Any, discount: Any, q_next: Any) -> jax.Array:
    """r + discount max_a Q(s', a). `q_next` is [..., actions]; the rest are [...]."""
    return td_target(reward, discount, floats("q_next", q_next, "actions").max(-1))


def double_q_target(reward: Any, discount: Any, q_next: Any, q_chooser: Any) -> jax.Array:
    """r + discount Q(s', a*), where a* is the best action by `q_chooser`.

    `q_next` and `q_chooser` are [..., actions]; the rest are [...].
    """
    q_next = floats("q_next", q_next, "actions")
    q_chooser = expect("q_chooser", floats("q_chooser", q_chooser), q_next.shape)
    return sarsa_target(reward, discount, q_next, q_chooser.argmax(-1))


def sarsa_target(reward: Any, discount: Any, q_next: Any, next_action: Any) -> jax.Array:
    """r + discount Q(s', a'). `q_next` is [..., actions]; the rest are [...]."""
    q_next = floats("q_next", q_next, "actions")
    return td_target(
        reward, discount, pick(q_next, expect("next_action", next_action, q_next.shape[:-1]))
    )


def td_loss(prediction: Any, target: Any, huber_delta: Any = None) -> jax.Array:
    """(target - prediction)^2, or with `huber_delta` the Huber loss, which is half of that for
    small errors and linear for large ones. Both are [...]."""
    prediction = floats("prediction", prediction)
    error = stop_gradient(expect("target", floats("target", target), prediction.shape)) - prediction
    return error**2 if huber_delta is None else optax.huber_loss(error, delta=huber_delta)


def categorical_target(
    reward: Any, discount: Any, probs_next: Any, atoms: Any, probs_chooser: Any = None
) -> jax.Array:
    """C51's target [..., atoms]: the best next action's distribution, moved to r + discount z.

    `probs_next` is [..., actions, atoms], `atoms` is evenly spaced, and the rest are [...]. The
    best action has the highest mean by `probs_chooser`, which is `probs_next` unless given.
    """
    probs_next, atoms = floats("probs_next", probs_next, "actions", "atoms"), floats("atoms", atoms)
    expect("atoms", atoms, probs_next.shape[-1:])
    chooser = probs_next if probs_chooser is None else floats("probs_chooser", probs_chooser)
    expect("probs_chooser", chooser, probs_next.shape)
    reward = expect("reward", floats("reward", reward), probs_next.shape[:-2])
    moved = reward[..., None] + each_or_all("discount", discount, reward.shape)[..., None] * atoms
    return stop_gradient(project(moved, pick(probs_next, (chooser @ atoms).argmax(-1)), atoms))


def cross_entropy(logits: Any, target: Any) -> jax.Array:
    """-sum_i target_i log softmax(logits)_i. Both are [..., atoms], and the result is [...]."""
    logits = floats("logits", logits, "atoms")
    target = stop_gradient(expect("target", floats("target", target), logits.shape))
    return -(target * jax.nn.log_softmax(logits)).sum(-1)


def quantile_target(
    reward: Any, discount: Any, quantiles_next: Any, quantiles_chooser: Any = None
) -> jax.Array:
    """[..., quantiles]: the best next action's quantiles z, moved to r + discount z.

    `quantiles_next` is [..., actions, quantiles], and the rest are [...]. The best action has the
    highest mean by `quantiles_chooser`, which may have another number of quantiles.
    """
    z = floats("quantiles_next", quantiles_next, "actions", "quantiles")
    chooser = z if quantiles_chooser is None else floats("quantiles_chooser", quantiles_chooser)
    expect("quantiles_chooser", chooser, z.shape[:-1] + chooser.shape[-1:])
    reward = expect("reward", floats("reward", reward), z.shape[:-2])
    discount = each_or_all("discount", discount, reward.shape)
    best = pick(z, chooser.mean(-1).argmax(-1))
    return stop_gradient(reward[..., None] + discount[..., None] * best)


def quantile_loss(quantiles: Any, taus: Any, targets: Any, kappa: Any = None) -> jax.Array:
    """[...]: sum_i mean_j |tau_i - [u_ij < 0]| |u_ij|, where u_ij = targets_j - quantiles_i.

    `quantiles` is [..., N], their levels `taus` are that or [N], and `targets` is [..., M]. With
    `kappa`, |u| is rounded off within that distance of 0: the Huber loss, divided by `kappa`.
    """
    quantiles, taus = floats("quantiles", quantiles, "quantiles"), floats("taus", taus)
    expect("taus", taus, quantiles.shape if taus.ndim > 1 else quantiles.shape[-1:])
    targets = floats("targets", targets, "samples")
    expect("targets", targets, quantiles.shape[:-1] + targets.shape[-1:])
    error = stop_gradient(targets)[..., :, None] - quantiles[..., None, :]
    size = jnp.abs(error) if kappa is None else optax.huber_loss(error, delta=kappa) / kappa
    taus = stop_gradient(taus)[..., None, :]
    return (jnp.where(error < 0, 1 - taus, taus) * size).mean(-2).sum(-1)


def policy_gradient(log_prob: Any, advantage: Any) -> jax.Array:
    """-log pi(a | s) A. Both are [...]."""
    log_prob = floats("log_prob", log_prob)
    advantage = expect("advantage", floats("advantage", advantage), log_prob.shape)
    return -log_prob * stop_gradient(advantage)


def clipped_surrogate(log_ratio: Any, advantage: Any, clip: Any) -> jax.Array:
    """PPO's -min(ratio A, clip(ratio, 1 - clip, 1 + clip) A).

    `log_ratio` is log pi(a | s) - log pi_old(a | s). It and `advantage` are [...].
    """
    ratio = jnp.exp(floats("log_ratio", log_ratio))
    advantage = stop_gradient(expect("advantage", floats("advantage", advantage), ratio.shape))
    clip = each_or_all("clip", clip, ratio.shape)
    return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)


def pick(values: Any, action: Any) -> jax.Array:
    """From `values` [..., actions, *rest] and `action` [...], the chosen ones: [..., *rest]."""
    values, shape = floats("values", values, "actions"), np.shape(action)
    if len(shape) >= values.ndim or shape != values.shape[: len(shape)]:
        raise InputError(f"action has shape {shape}; expected {values.shape[:-1]}")
    action = choices("action", action, values.shape[len(shape)])
    # A masked sum, because the gradient of a gather is a scatter, which is slow.
    chosen = jax.nn.one_hot(action, values.shape[action.ndim], dtype=bool)
    chosen = chosen.reshape(chosen.shape + (1,) * (values.ndim - chosen.ndim))
    return jnp.where(chosen, values, 0.0).sum(action.ndim)


def project(positions: jax.Array, probs: jax.Array, atoms: jax.Array) -> jax.Array:
    """Move mass `probs` at `positions` onto evenly spaced `atoms`, shared between neighbours.

    Each atom takes mass by a triangular kernel, so mass that lands exactly on one stays whole.
    `positions` and `probs` are [..., points], `atoms` is [atoms], and the result is [..., atoms].
    """
    probs, atoms = floats("probs", probs, "points"), floats("atoms", atoms)
    positions = expect("positions", floats("positions", positions), probs.shape)
    if atoms.ndim != 1 or len(atoms) < 2:
        raise InputError(f"atoms has shape {atoms.shape}; expected one axis of at least 2")
    steps = (positions - atoms[0]) / (atoms[-1] - atoms[0]) * (len(atoms) - 1)
    steps = jnp.clip(steps, 0, len(atoms) - 1)
    share = jnp.maximum(0.0, 1 - jnp.abs(steps[..., None] - jnp.arange(len(atoms))))
    return (share * probs[..., None]).sum(-2)


def rescale(x: jax.Array, eps: jax.Array | float) -> jax.Array:
    """h(x) = sign(x) (sqrt(|x| + 1) - 1) + eps x, of Pohlen et al. (2018). Any shape."""
    x = floats("x", x)
    return x / (jnp.sqrt(jnp.abs(x) + 1) + 1) + eps * x


def unrescale(x: jax.Array, eps: jax.Array | float) -> jax.Array:
    """The inverse of `rescale`, for any shape."""
    # Arranged so that float32 subtracts no nearly equal numbers.
    x, slope = floats("x", x), 1 + 2 * eps
    root = 2 * jnp.abs(x) / (slope + jnp.sqrt(slope**2 + 4 * eps * jnp.abs(x)))
    return jnp.sign(x) * root * (root + 2)
