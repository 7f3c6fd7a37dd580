"""Targets and losses, as functions of arrays.

`...` is any leading axes, or none, and must be the same in every argument. Losses come back sample
by sample, for you to weigh and average. No gradient flows through a target or an advantage.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient

from jaxrl_book.core.shapes import each_or_all, expect, floats
from jaxrl_book.core.values import pick, project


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
