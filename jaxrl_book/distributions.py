"""Action distributions, which are pytrees. `...` is any leading axes, or none.

`sample(key)` and `mode()` give actions. `log_prob(action)` and `entropy()`
give one number per action, however long it is: [...].
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxrl_book.errors import InputError
from jaxrl_book.losses import pick
from jaxrl_book.shapes import array, expect, floats, require_key

__all__ = ["Categorical", "Gaussian", "MultiCategorical", "SquashedGaussian"]


class Categorical(struct.PyTreeNode):
    """`logits` is [..., choices], and an action is [...]. A logit of -inf rules a choice out."""

    logits: jax.Array

    def sample(self, key: jax.Array) -> jax.Array:
        return jax.random.categorical(require_key(key), self._logits).astype(jnp.int32)

    def mode(self) -> jax.Array:
        return self._logits.argmax(-1).astype(jnp.int32)

    def log_prob(self, action: Any) -> jax.Array:
        expect("action", action, self._logits.shape[:-1])
        return pick(jax.nn.log_softmax(self._logits), action)

    def entropy(self) -> jax.Array:
        log_probs = jax.nn.log_softmax(self._logits)
        return -(jnp.exp(log_probs) * jnp.where(log_probs > -jnp.inf, log_probs, 0.0)).sum(-1)

    @property
    def _logits(self) -> jax.Array:
        return floats("logits", self.logits, "choices")


class MultiCategorical(struct.PyTreeNode):
    """Independent choices, one for each `Categorical`. An action is [..., factors]."""

    factors: tuple[Categorical, ...]

    def sample(self, key: jax.Array) -> jax.Array:
        keys = jax.random.split(require_key(key), len(self.factors))
        return jnp.stack([f.sample(k) for f, k in zip(self.factors, keys, strict=True)], -1)

    def mode(self) -> jax.Array:
        return jnp.stack([factor.mode() for factor in self.factors], -1)

    def log_prob(self, action: Any) -> jax.Array:
        action = expect("action", array("action", action), self.mode().shape)
        return jnp.stack([f.log_prob(action[..., i]) for i, f in enumerate(self.factors)]).sum(0)

    def entropy(self) -> jax.Array:
        return jnp.stack([factor.entropy() for factor in self.factors]).sum(0)


class Gaussian(struct.PyTreeNode):
    """A diagonal Gaussian. `mean` and an action are [..., size]; `std` is that, [size] or a number.

    Samples are unbounded, and a gradient flows through them. The runners clip what they send.
    """

    mean: jax.Array
    std: jax.Array

    def sample(self, key: jax.Array) -> jax.Array:
        mean, std = self._parameters
        return mean + std * jax.random.normal(require_key(key), mean.shape, mean.dtype)

    def mode(self) -> jax.Array:
        return self._parameters[0]

    def log_prob(self, action: Any) -> jax.Array:
        mean, std = self._parameters
        z = (expect("action", floats("action", action), mean.shape) - mean) / std
        return (-0.5 * z**2 - jnp.log(std) - 0.5 * math.log(2 * math.pi)).sum(-1)

    def entropy(self) -> jax.Array:
        return (jnp.log(self._parameters[1]) + 0.5 * math.log(2 * math.pi * math.e)).sum(-1)

    @property
    def _parameters(self) -> tuple[jax.Array, jax.Array]:
        mean, std = floats("mean", self.mean, "the action's dimensions"), floats("std", self.std)
        if std.shape not in (mean.shape, mean.shape[-1:], ()):
            raise InputError(
                f"std has shape {std.shape}; expected {mean.shape} or {mean.shape[-1:]}"
            )
        return mean, jnp.broadcast_to(std, mean.shape)


class SquashedGaussian(struct.PyTreeNode):
    """tanh of a `Gaussian(mean, std)`, so an action [..., size] lies between -1 and 1.

    Its entropy has no closed form: estimate it as minus the log-probability of a sample.
    """

    mean: jax.Array
    std: jax.Array

    def sample(self, key: jax.Array) -> jax.Array:
        return self.sample_and_log_prob(key)[0]

    def sample_and_log_prob(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Exact even where tanh has rounded the sample to 1. A gradient flows through both."""
        mean, std = Gaussian(self.mean, self.std)._parameters
        noise = jax.random.normal(require_key(key), mean.shape, mean.dtype)
        raw = mean + std * noise
        log_prob = Gaussian(jnp.zeros_like(mean), jnp.ones((), mean.dtype)).log_prob(noise)
        return jnp.tanh(raw), log_prob - jnp.log(std).sum(-1) - _log_slope_of_tanh(raw)

    def mode(self) -> jax.Array:
        """The action with no noise."""
        return jnp.tanh(Gaussian(self.mean, self.std).mode())

    def log_prob(self, action: Any) -> jax.Array:
        raw = jnp.arctanh(jnp.clip(floats("action", action), -1 + 1e-6, 1 - 1e-6))
        return Gaussian(self.mean, self.std).log_prob(raw) - _log_slope_of_tanh(raw)


@jax.custom_jvp
def _log_slope_of_tanh(x: jax.Array) -> jax.Array:
    """sum log(1 - tanh(x)^2), in a form that is finite for any x."""
    size = jnp.abs(x)
    return 2 * (math.log(2) - size - jnp.log(1 + jnp.exp(-2 * size))).sum(-1)


# Far cheaper than the derivative of that form.
_log_slope_of_tanh.defjvps(lambda x_dot, _, x: -2 * (jnp.tanh(x) * x_dot).sum(-1))


Distribution = Categorical | MultiCategorical | Gaussian
