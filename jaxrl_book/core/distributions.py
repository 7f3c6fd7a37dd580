"""Action distributions. `log_prob` and `entropy` give one number per action, however long."""

import math

import jax
import jax.numpy as jnp
from flax import struct

from jaxrl_book.core.values import pick


class Categorical(struct.PyTreeNode):
    logits: jax.Array

    def sample(self, key: jax.Array) -> jax.Array:
        return jax.random.categorical(key, self.logits)

    def mode(self) -> jax.Array:
        return self.logits.argmax(-1)

    def log_prob(self, action: jax.Array) -> jax.Array:
        return pick(jax.nn.log_softmax(self.logits), action)

    def entropy(self) -> jax.Array:
        log_probs = jax.nn.log_softmax(self.logits)
        return -(jnp.exp(log_probs) * log_probs).sum(-1)


class MultiCategorical(struct.PyTreeNode):
    """Independent choices, stacked along the action's last axis."""

    factors: tuple[Categorical, ...]

    def sample(self, key: jax.Array) -> jax.Array:
        keys = jax.random.split(key, len(self.factors))
        return jnp.stack([f.sample(k) for f, k in zip(self.factors, keys, strict=True)], -1)

    def mode(self) -> jax.Array:
        return jnp.stack([factor.mode() for factor in self.factors], -1)

    def log_prob(self, action: jax.Array) -> jax.Array:
        return jnp.stack([f.log_prob(action[..., i]) for i, f in enumerate(self.factors)]).sum(0)

    def entropy(self) -> jax.Array:
        return jnp.stack([factor.entropy() for factor in self.factors]).sum(0)


class Gaussian(struct.PyTreeNode):
    """A diagonal Gaussian. Samples are unbounded; the environment adapter clips what it sends."""

    mean: jax.Array
    std: jax.Array

    def sample(self, key: jax.Array) -> jax.Array:
        return self.mean + self.std * jax.random.normal(key, self.mean.shape)

    def mode(self) -> jax.Array:
        return self.mean

    def log_prob(self, action: jax.Array) -> jax.Array:
        z = (action - self.mean) / self.std
        return (-0.5 * z**2 - jnp.log(self.std) - 0.5 * math.log(2 * math.pi)).sum(-1)

    def entropy(self) -> jax.Array:
        return (jnp.log(self.std) + 0.5 * math.log(2 * math.pi * math.e)).sum(-1)


Distribution = Categorical | MultiCategorical | Gaussian
