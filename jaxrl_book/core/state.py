"""What an agent remembers, what an update reports, and what it makes of an observation."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxrl_book.core.counter import Counter
from jaxrl_book.core.spec import Spec

Carry = dict[str, Any]
STATISTICS = "running_statistics"  # entries of the parameters that are measured, and not learnt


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

    def with_statistics(self, statistics: Any) -> "TrainState":
        """With new `running_statistics` among the parameters."""
        return self.replace(params=overwritten(self.params, statistics))


def running_statistics(tree: Any) -> dict[str, Any]:
    """Of parameters, or of the `aux` of a pass, only the branches that lead to statistics."""
    if not isinstance(tree, dict):
        return {}
    found = {name: x if name == STATISTICS else running_statistics(x) for name, x in tree.items()}
    return {name: x for name, x in found.items() if x}


def overwritten(params: Any, statistics: dict[str, Any]) -> Any:
    """`params`, with the branches that `running_statistics` gave in place of its own."""
    new = {n: x if n == STATISTICS else overwritten(params[n], x) for n, x in statistics.items()}
    return params | new if new else params


class Info(struct.PyTreeNode):
    """Scalar metrics, and for value-based agents each sample's error and replay priority.

    `td_errors` is target minus prediction: [B], or [T, B] where a sample has several steps.
    `aux` is any other output of the loss. `descend` copies the "running_statistics" in it to the
    same places in the parameters.
    """

    metrics: dict[str, jax.Array]
    td_errors: jax.Array | None = None
    priorities: jax.Array | None = None
    aux: Any = None


class Beliefs(struct.PyTreeNode):
    """What an agent makes of observations [B]. It leaves as None whatever it does not estimate.

    `value` is [B]; `q` and the policy's `probabilities` are [B, actions]. Each action's return is
    one of `returns`, with the chances `masses`: both [B, actions, N]. Values are sums of rewards as
    the agent learns from them, so after any clipping and scaling, and discounted.
    """

    value: jax.Array | None = None
    q: jax.Array | None = None
    probabilities: jax.Array | None = None
    returns: jax.Array | None = None
    masses: jax.Array | None = None

    @classmethod
    def of_q(cls, q: jax.Array) -> "Beliefs":
        return cls(q.max(-1), q)

    @classmethod
    def of_distribution(cls, returns: jax.Array, masses: jax.Array | None = None) -> "Beliefs":
        """The two broadcast. Without `masses`, all the returns are equally likely."""
        returns, masses = jnp.broadcast_arrays(
            returns, 1 / returns.shape[-1] if masses is None else masses
        )
        return cls.of_q((returns * masses).sum(-1)).replace(returns=returns, masses=masses)
