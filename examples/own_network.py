"""Your own flax torso and optax optimiser. The agent adds the heads that it needs."""

import flax.linen as nn
import jax
import optax

import jaxrl_book as jrl


class Residual(nn.Module):
    width: int = 32

    @nn.compact
    def __call__(self, obs: jax.Array) -> jax.Array:
        x = nn.Dense(self.width)(obs)
        return x + nn.gelu(nn.Dense(self.width)(nn.LayerNorm()(x)))


agent = jrl.agents.PPO(network=Residual(), optimizer=optax.adamw(1e-3))
run = jrl.fit(agent, "CartPole-v1", steps=30_000)
