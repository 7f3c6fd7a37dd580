"""Munchausen DQN (Vieillard et al. 2020) is DQN with another target."""

import jax
import jax.numpy as jnp

import jaxrl_book as jrl


def munchausen(t: jrl.Transition, tau: float = 0.03, alpha: float = 0.9) -> jax.Array:
    log_pi = tau * jax.nn.log_softmax(t.q_target / tau)
    bonus = jnp.clip(jnp.take_along_axis(log_pi, t.action[:, None], axis=1)[:, 0], -1.0, 0.0)
    soft_value = tau * jax.nn.logsumexp(t.q_target_next / tau, axis=1)
    return t.reward + alpha * bonus + t.discount * soft_value


agent = jrl.agents.DQN(target_fn=munchausen, n_step=1, target_period=25, exploration_steps=10_000)
run = jrl.fit(agent, "CartPole-v1", steps=40_000)
