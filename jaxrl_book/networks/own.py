"""The user's own flax module as a torso, with its dropout and batch normalisation.

Agents pass round one tree of parameters and nothing else, so the rest travels in that tree too:

- `statistics` holds running averages beside the weights. Target networks, actors and checkpoints
  then have them for free. Their "gradient" is their new value, so any loss, worker or device
  reports it, and `optimizer.step` writes it back.
- `training` is a key, there only while a gradient is taken. Without it, as in acting and in a
  target network, dropout is off and normalisation uses the running averages.
"""

import operator
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import TrainState
from jaxrl_book.errors import InputError
from jaxrl_book.networks import flax_modules
from jaxrl_book.networks.torsos import as_float, one_batch_axis

_WEIGHTS, _STATISTICS, _TRAINING = "module", "running_statistics", "training"


class OwnTorso(nn.Module):
    """Gives the user's module float observations with one batch axis and channels last."""

    spec: Spec
    network: flax_modules.Adapter
    by_name: bool = False

    @nn.compact
    def __call__(self, obs: Any) -> jax.Array:
        leading, x = self.prepared(obs)
        if self.is_initializing() and not self.has_variable("params", _WEIGHTS):
            weights, statistics = self.network.init(self, x)
            if weights:
                self.put_variable("params", _WEIGHTS, weights)
            if statistics:
                self.put_variable("params", _STATISTICS, {"sum": statistics, "n": jnp.zeros(())})
        found: list[Any] = [
            self.get_variable("params", n) for n in (_WEIGHTS, _STATISTICS, _TRAINING)
        ]
        weights, held, key = found
        old = jax.lax.stop_gradient(held["sum"]) if held else {}
        features, new = self.network.apply(weights or {}, old, x, key)
        if held and key is not None:
            features = _reporting(features, held, {"sum": new, "n": 0 * held["n"] + 1})
        return features.reshape(*leading, -1)

    @nn.nowrap
    def prepared(self, obs: Any) -> tuple[tuple[int, ...], Any]:
        leading, parts = one_batch_axis(self.spec, obs)
        parts = [as_float(part) for part in parts]
        if self.by_name:
            return leading, self.spec.by_name(parts)
        return leading, jax.tree.unflatten(jax.tree.structure(obs), parts)


def check(torso: OwnTorso) -> None:
    """Trace the module alone, so that what it cannot do is named before anything compiles."""
    if torso.by_name and not torso.spec.entries:
        raise InputError("obs_by_name needs a Dict or Tuple observation")
    shown = jax.eval_shape(lambda: torso.prepared(torso.spec.zero_obs(2))[1])

    def both_ways(key: jax.Array, x: Any) -> Any:
        weights, statistics = nn.init_with_output(
            lambda owner: torso.network.init(owner, x), torso
        )(key)[0]
        return statistics, [torso.network.apply(weights, statistics, x, k)[0] for k in (None, key)]

    try:
        statistics, outputs = jax.eval_shape(both_ways, jax.random.PRNGKey(0), shown)
    except InputError:
        raise
    except Exception as error:
        shapes = jax.tree.map(lambda x: list(x.shape), shown)
        by_name = " For a Dict's entries by name, set obs_by_name." * bool(torso.spec.entries)
        raise InputError(
            f"network must map a batch of observations, here of shape {shapes}, to features, but "
            f"it raised {type(error).__name__}: {str(error).partition('(https')[0].strip()}."
            f"{'' if torso.by_name else by_name}"
        ) from error
    if any(getattr(features, "shape", ())[:1] != (2,) for features in outputs):
        raise InputError(
            "network must return one array of features, with the batch first. The agent adds its "
            "heads; for memory, use r2d2 or ppo with lstm_size."
        )
    if any(not jnp.issubdtype(x.dtype, jnp.floating) for x in jax.tree.leaves(statistics)):
        raise InputError("besides its weights, network may keep only floats, such as batch_stats")


def key_for(state: TrainState, axis_name: str | None) -> jax.Array:
    """New for each update and device. One weight stands in for the seed, which a state lacks."""
    weight = max(jax.tree.leaves(state.params), key=jnp.size).ravel()[0].astype(jnp.float32)
    key = jax.random.fold_in(jax.random.PRNGKey(state.updates), weight.view(jnp.uint32))
    return key if axis_name is None else jax.random.fold_in(key, jax.lax.axis_index(axis_name))


def in_training(params: Any, key: jax.Array) -> Any:
    """The parameters, with a key of its own for each of the user's torsos."""
    count = 0

    def keyed(node: Any) -> Any:
        nonlocal count
        if not _is_torso(node):
            return node
        count += 1
        return node | {_TRAINING: jax.random.fold_in(key, count)}

    return jax.tree.map(keyed, params, is_leaf=_is_torso)


def only_weights(grads: Any) -> Any:
    """Zeros in place of the reported statistics."""
    return _on_statistics(lambda reported: jax.tree.map(jnp.zeros_like, reported), grads)


def with_statistics(stepped: Any, before: Any, grads: Any) -> Any:
    """`stepped`, with the mean of the statistics that its passes reported, if there were any."""

    def renewed(_: Any, old: Any, reported: Any) -> Any:
        def mean(old: jax.Array, total: jax.Array) -> jax.Array:
            return jnp.where(reported["n"] > 0, total / reported["n"], old)

        return old | {"sum": jax.tree.map(mean, old["sum"], reported["sum"])}

    return _on_statistics(renewed, stepped, before, grads)


def _on_statistics(change: Callable[..., Any], *trees: Any) -> Any:
    def changed(*nodes: Any) -> Any:
        if not _is_torso(nodes[0]) or _STATISTICS not in nodes[0]:
            return nodes[0]
        return nodes[0] | {_STATISTICS: change(*map(operator.itemgetter(_STATISTICS), nodes))}

    return jax.tree.map(changed, *trees, is_leaf=_is_torso)


def _is_torso(node: Any) -> bool:
    return isinstance(node, dict) and (_WEIGHTS in node or _STATISTICS in node)


@jax.custom_vjp
def _reporting(features: jax.Array, held: Any, report: Any) -> jax.Array:
    """`features`, with `report` as the gradient of `held`."""
    return features


_reporting.defvjp(
    lambda features, held, report: (features, report),
    lambda report, cotangent: (cotangent, report, None),
)
