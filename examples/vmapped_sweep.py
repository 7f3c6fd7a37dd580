"""32 seeds x 3 learning rates: 96 whole training runs in one vmap, compiled once."""

import jax
import jax.numpy as jnp

import jaxrl_book as jrl


def train(learning_rate: jax.Array, key: jax.Array) -> jax.Array:
    agent = jrl.agents.A2CGAE(learning_rate=learning_rate, hidden_sizes=(16,))
    return jrl.train_compiled(agent, "CartPole-v1", key, steps=10_000, num_envs=4, points=5).returns


rates, keys = jnp.array([1e-4, 1e-3, 1e-2]), jax.random.split(jax.random.key(0), 32)
over_seeds = jax.vmap(train, in_axes=(None, 0))
curves = jax.jit(jax.vmap(over_seeds, in_axes=(0, None)))(rates, keys)  # [3, 32, 5]

final = jnp.nanmedian(curves[:, :, -1], axis=1)
for rate, score in zip(rates, final, strict=True):
    print(f"learning rate {rate:.0e}: median return {score:.0f}")
