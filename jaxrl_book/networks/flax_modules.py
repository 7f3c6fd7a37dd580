"""Run a linen or an NNX module as two pure functions, in training or out of it."""

import dataclasses
import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from flax import traverse_util

from jaxrl_book.errors import InputError

# The usual names of the switch, with the value that each has in training.
_SWITCHES = {
    **dict.fromkeys(("train", "training", "is_training"), True),
    **dict.fromkeys(("deterministic", "use_running_average"), False),
}
_LAYER_SWITCHES = {nn.Dropout: "deterministic", nn.BatchNorm: "use_running_average"}


@dataclasses.dataclass(frozen=True, eq=False)
class Linen:
    module: nn.Module

    def init(self, key: jax.Array, x: Any) -> tuple[Any, Any]:
        """The weights, and the statistics."""
        variables = dict(self._run("init", key, x, False))
        return variables.pop("params", {}), variables

    def apply(self, weights: Any, statistics: Any, x: Any, key: Any) -> tuple[Any, Any]:
        """The features, and the new statistics. With a `key`, it is in training."""
        variables = {"params": weights, **statistics}
        if key is None:
            return self._run("apply", variables, x, False, mutable=[*statistics])
        # flax draws any stream that it is not given from `params`.
        return self._run("apply", variables, x, True, mutable=[*statistics], rngs={"params": key})

    def _run(self, method: str, first: Any, x: Any, training: bool, **options: Any) -> Any:
        switches: Any = {name: value == training for name, value in _SWITCHES.items()}
        arguments = inspect.signature(self.module.__call__).parameters
        fields = {field.name for field in dataclasses.fields(self.module)} - arguments.keys()
        module = self.module.copy(parent=None, **{n: switches[n] for n in switches.keys() & fields})
        options |= {name: switches[name] for name in switches.keys() & arguments}
        with nn.intercept_methods(_switching(training)):
            return getattr(module, method)(first, x, **options)


def _switching(training: bool) -> Callable[..., Any]:
    """Out of training, layers are switched off whatever they say. In it, they may stay off."""

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer, switch = context.module, _LAYER_SWITCHES.get(type(context.module))
        if switch is None or context.method_name != "__call__":
            return call(*args, **kwargs)
        given = inspect.signature(context.orig_method).bind(*args, **kwargs).arguments
        is_off = not training or bool(given.get(switch) or getattr(layer, switch))
        object.__setattr__(layer, switch, None)  # flax refuses a field and an argument together
        return call(**given | {switch: is_off})

    return intercept


@dataclasses.dataclass(frozen=True, eq=False)
class Nnx:
    """`given` is a module, whose weights every copy starts from, or makes one from `rngs`."""

    given: Any

    def init(self, key: jax.Array, x: Any) -> tuple[Any, Any]:
        from flax import nnx

        return _held(self._built(key), nnx.Param, nnx.BatchStat)

    def apply(self, weights: Any, statistics: Any, x: Any, key: Any) -> tuple[Any, Any]:
        from flax import nnx

        module = self._built(jax.random.PRNGKey(0))
        for path, variable in nnx.to_flat_state(nnx.state(module, (nnx.Param, nnx.BatchStat))):
            tree = weights if isinstance(variable, nnx.Param) else statistics
            variable.set_value(functools.reduce(operator.getitem, map(str, path), tree))
        if key is None:
            module.eval()
        else:
            module.train()
            for index, (_, stream) in enumerate(nnx.to_flat_state(nnx.state(module, nnx.RngKey))):
                stream.set_value(jax.random.fold_in(_typed(key), index))
        constant = nnx.Not((nnx.Param, nnx.BatchStat, nnx.RngState))
        (before,) = _held(module, constant)
        arguments = inspect.signature(module.__call__).parameters
        features = module(
            x, **{n: on == (key is not None) for n, on in _SWITCHES.items() if n in arguments}
        )
        after, new = _held(module, constant, nnx.BatchStat)
        now = traverse_util.flatten_dict(after, sep=".")
        for name, value in traverse_util.flatten_dict(before, sep=".").items():
            if now[name] is not value:
                raise InputError(f"network changes its {name}; make that an nnx.BatchStat")
        return features, new

    def _built(self, key: jax.Array) -> Any:
        from flax import nnx

        if isinstance(self.given, nnx.Module):
            return nnx.clone(self.given)
        if not isinstance(module := self.given(rngs=nnx.Rngs(_typed(key))), nnx.Module):
            raise InputError(f"network made a {type(module).__name__}, not an nnx.Module")
        return module


def _held(module: Any, *kinds: Any) -> Any:
    """For each kind of variable, nested dictionaries as linen has them."""
    from flax import nnx

    def nested(kind: Any) -> Any:
        flat = traverse_util.flatten_dict(nnx.to_pure_dict(nnx.state(module, kind)))
        return traverse_util.unflatten_dict({tuple(map(str, p)): x for p, x in flat.items()})

    return tuple(map(nested, kinds))


def _typed(key: jax.Array) -> jax.Array:
    return key if key.dtype != "uint32" else jax.random.wrap_key_data(key)


Adapter = Linen | Nnx


def adapter_for(network: Any) -> Adapter:
    if isinstance(network, nn.Module):
        return Linen(network)
    if inspect.isclass(network) and issubclass(network, nn.Module):
        raise InputError(f"network must be an instance: {network.__name__}(), not the class")
    nnx = sys.modules.get("flax.nnx")  # slow to import, and loaded already if the user has it
    is_maker = inspect.isroutine(network) or inspect.isclass(network) or hasattr(network, "func")
    if nnx and (isinstance(network, nnx.Module) or is_maker):
        return Nnx(network)
    raise InputError(
        f"network must be a flax.linen module, an nnx.Module, or a function that makes one from "
        f"rngs=, not a {type(network).__name__}. Rewrite it in flax, or subclass the agent and "
        f"override init_params and forward."
    )
