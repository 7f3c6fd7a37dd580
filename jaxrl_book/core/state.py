"""What an agent remembers, and what an update reports."""

from typing import Any

import jax
from flax import struct

from jaxrl_book.core.counter import Counter
from jaxrl_book.core.spec import Spec

Carry = dict[str, Any]


class Policy(struct.PyTreeNode):
    """The part of the train state that an actor needs."""

    params: Any
    obs_moments: Any
    steps: Counter
    spec: Spec = struct.field(pytree_node=False)


class TrainState(struct.PyTreeNode):
    """Everything that an agent has learnt. Parts that the agent does not use are None.

    `extra` is for any arrays of an agent's own, such as a temperature or a second optimiser.
    """

    params: Any
    target_params: Any
    opt_state: Any
    obs_moments: Any
    return_moments: Any
    steps: Counter
    updates: jax.Array
    since_target_sync: jax.Array
    spec: Spec = struct.field(pytree_node=False)
    extra: Any = None

    @property
    def policy(self) -> Policy:
        return Policy(self.params, self.obs_moments, self.steps, self.spec)


class Info(struct.PyTreeNode):
    """Scalar metrics, and for value-based agents each sample's error and replay priority.

    `td_errors` is target minus prediction: [B], or [T, B] where a sample has several steps.
    """

    metrics: dict[str, jax.Array]
    td_errors: jax.Array | None = None
    priorities: jax.Array | None = None
