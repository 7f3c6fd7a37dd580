"""The user's own flax module as a torso, with its dropout and batch normalisation.

Running averages lie in the parameters, beside the weights, so that target networks, actors and
checkpoints all have them. Given a "dropout" key, the torso is in training: it drops out, normalises
by the batch, and writes its new averages to the collection "aux". Without one it does none of that.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import STATISTICS, running_statistics
from jaxrl_book.errors import InputError
from jaxrl_book.networks import flax_modules
from jaxrl_book.networks.torsos import as_float, one_batch_axis

_WEIGHTS, _KEY = "module", "dropout_key"


class OwnTorso(nn.Module):
    """Gives the user's module float observations with one batch axis and channels last."""

    spec: Spec
    network: flax_modules.Adapter
    by_name: bool = False

    @nn.compact
    def __call__(self, obs: Any) -> jax.Array:
        leading, x = self.prepared(obs)
        if self.is_initializing() and not self.has_variable("params", _WEIGHTS):
            weights, statistics = self.network.init(self.make_rng("params"), x)
            if weights:
                self.put_variable("params", _WEIGHTS, weights)
            if statistics:
                held = {"sum": statistics, "n": jnp.float32(0)}  # as checkpoints lay them out
                self.put_variable("params", STATISTICS, held)
        params: Any = self.variables.get("params", {})
        weights, held, key = params.get(_WEIGHTS, {}), params.get(STATISTICS), params.get(_KEY)
        if self.has_rng("dropout"):
            key = self.make_rng("dropout")
        old = jax.lax.stop_gradient(held["sum"]) if held else {}
        features, new = self.network.apply(weights, old, x, key)
        if held and key is not None and self.is_mutable_collection("aux"):
            self.put_variable("aux", STATISTICS, held | {"sum": new})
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
        weights, statistics = torso.network.init(key, x)
        return statistics, [torso.network.apply(weights, statistics, x, k)[0] for k in (None, key)]

    try:
        statistics, outputs = jax.eval_shape(both_ways, jax.random.PRNGKey(0), shown)
    except InputError:
        raise
    except Exception as error:
        shapes = jax.tree.map(lambda x: list(x.shape), shown)
        could_name = torso.spec.entries and not torso.by_name
        advice = " For a Dict's entries by name, set obs_by_name." if could_name else ""
        raise InputError(
            f"network must map a batch of observations, here of shape {shapes}, to features, but "
            f"it raised {type(error).__name__}: {str(error).partition('(https')[0].strip()}."
            f"{advice}"
        ) from error
    if any(getattr(features, "shape", ())[:1] != (2,) for features in outputs):
        raise InputError(
            "network must return one array of features, with the batch first. The agent adds its "
            "heads; for memory, use r2d2 or ppo with lstm_size."
        )
    if any(not jnp.issubdtype(x.dtype, jnp.floating) for x in jax.tree.leaves(statistics)):
        raise InputError("besides its weights, network may keep only floats, such as batch_stats")


def in_training(params: Any, key: jax.Array) -> Any:
    """`params` with a key beside each torso's weights, for code that passes on nothing else."""
    nodes, structure = jax.tree.flatten(params, _is_torso)
    keyed = [
        node | {_KEY: jax.random.fold_in(key, index)} if _is_torso(node) else node
        for index, node in enumerate(nodes)
    ]
    return jax.tree.unflatten(structure, keyed)


def completed(aux: Any, torso: OwnTorso, params: Any, inputs: Any, key: jax.Array) -> Any:
    """`aux`, with the statistics on `inputs` of each torso in `params` for which it has none."""
    if STATISTICS in aux:
        return aux
    if STATISTICS in params and _is_torso(params):
        written = torso.apply({"params": params}, inputs, rngs={"dropout": key}, mutable="aux")[1]
        return aux | written["aux"]
    return aux | {
        name: completed(aux.get(name, {}), torso, params[name], inputs, key)
        for name in running_statistics(params).keys() - {STATISTICS}
    }


def _is_torso(node: Any) -> bool:
    return isinstance(node, dict) and (_WEIGHTS in node or "sum" in node.get(STATISTICS, ()))
