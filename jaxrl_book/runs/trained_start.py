"""Start a new run from trained weights and normalisers. Its optimiser and clocks are fresh."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.moments import Moments
from jaxrl_book.core.spec import Discrete, Spec
from jaxrl_book.core.state import TrainState
from jaxrl_book.envs.sources import Source
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError
from jaxrl_book.runs.saved import SavedRun
from jaxrl_book.runs.storage import config
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.runs.storage.state_files import named
from jaxrl_book.settings.parsing import to_text

# Settings that change which weights there are, and then those that change only what they mean.
_SHAPING = """network hidden_sizes head_sizes lstm_size layer_norm dueling noisy_layers num_atoms
    num_quantiles num_critics shared_torso gaussian self_prediction"""
_MEANING = "activation motion_gain obs_by_name v_min v_max rescale_eps value_scale"
_SETTLED = 1e6  # steps


@dataclass(frozen=True, eq=False)
class TrainedStart:
    """`arrays` are a train state's, by their names in a checkpoint.

    A bare state has no `settings` and no `codec`.
    """

    origin: str
    spec: Spec
    arrays: dict[str, Any]
    settings: dict[str, Any] = field(default_factory=dict)
    codec: Codec | None = None

    @classmethod
    def of_state(cls, state: TrainState, origin: str = "the state", **known: Any) -> "TrainedStart":
        return cls(origin, state.spec, named(state, "train"), **known)

    @classmethod
    def of_folder(cls, path: str, checkpoint: str) -> "TrainedStart":
        folder = RunFolder(path)
        settings, codec = SavedRun(folder).settings, folder.read_codec()
        return cls(path, codec.spec, folder.checkpoints.read_arrays(checkpoint), settings, codec)

    def adapt(self, agent: Agent, source: Source, chosen: Collection[str]) -> tuple[Agent, Source]:
        """Read observations, and the weights, as the trained run did; or else refuse."""
        if self.codec is not None:
            try:
                alike = source.read_like(self.codec)
                source = source if alike.codec == source.codec else alike
            except InputError as error:
                raise self._misfit(str(error)) from error
        agent = self._with_normalizers(agent, chosen)
        inherited = self._differences(_MEANING, agent)
        if clashes := [words for name, words in inherited.items() if name in chosen]:
            raise self._misfit(f"{clashes[0]}, so its weights would mean something else")
        # Defaults change, and weights that were trained under the old ones must still fit.
        inherited |= {name: x for name, x in self._reshaped(agent).items() if name not in chosen}
        if inherited:
            agent = agent.replace(**{name: self.settings[name] for name in inherited})
        self._check_spaces(source.codec.spec)
        self._check_weights(agent, source.codec.spec)
        return agent, source

    def __call__(self, fresh: TrainState) -> TrainState:
        """Parts that a policy does not need are taken only if they fit."""
        taken = {}
        for part in ("params", "obs_moments", "return_moments", "extra"):
            saved, wanted = self._saved(part), _named(fresh, part)
            if jax.tree.map(np.shape, saved) == jax.tree.map(np.shape, wanted):
                leaves = [jnp.array(saved[name], like.dtype) for name, like in wanted.items()]
                taken[part] = jax.tree.unflatten(jax.tree.structure(getattr(fresh, part)), leaves)
        state = fresh.replace(**taken)
        obs, returns = _settled((state.obs_moments, state.return_moments))
        state = state.replace(obs_moments=obs, return_moments=returns)
        if fresh.target_params is None:
            return state
        online = state.params
        if isinstance(fresh.target_params, dict):  # it may have only some of the networks
            online = {name: online[name] for name in fresh.target_params}
        return state.replace(target_params=jax.tree.map(jnp.copy, online))

    def _with_normalizers(self, agent: Agent, chosen: Collection[str]) -> Agent:
        """As the arrays show them, since a bare state has no settings."""
        obs, returns = self._saved("obs_moments"), self._saved("return_moments")
        unit_free = any(name.endswith("-low") for name in obs or returns)
        shown: dict[str, Any] = {"normalize_obs": bool(obs), "normalize_rewards": bool(returns)}
        shown["unit_free"] = unit_free
        if not unit_free and "value_scale" not in self.settings:
            shown["value_scale"] = 1.0  # the presets change it only together with unit_free
        for name, value in shown.items():
            if name not in chosen and agent.in_effect().get(name, value) != value:
                agent = agent.replace(**{name: value})
        return agent

    def _check_spaces(self, spec: Spec) -> None:
        then, now = _spaces(self.spec), _spaces(spec)
        for part in (part for part in then if part in now and then[part] != now[part]):
            advice = "" if self.codec or part != "entries" else "; pass the Run, to match by key"
            raise self._misfit(f"{part} are {then[part]} there and {now[part]} here{advice}")

    def _check_weights(self, agent: Agent, spec: Spec) -> None:
        fresh = jax.eval_shape(lambda: agent.init(jax.random.PRNGKey(0), spec))
        if (was_on := bool(self._saved("obs_moments"))) != (fresh.obs_moments is not None):
            raise self._misfit(f"its weights need normalize_obs to be {to_text(was_on)}")
        if self._saved("obs_moments").keys() != _named(fresh, "obs_moments").keys():
            raise self._misfit(f"its weights need unit_free to be {to_text(not agent.unit_free)}")
        saved, wanted = self._saved("params"), _named(fresh, "params")
        for name in sorted(saved.keys() | wanted.keys()):
            there, here = (np.shape(x[name]) if name in x else "missing" for x in (saved, wanted))
            if there != here:
                cause = f"{name.removeprefix('train-')} is {there} there and {here} here"
                raise self._misfit("; ".join([*self._reshaped(agent).values(), cause]))
        # The logits of atoms may have the very shape that quantiles have.
        for name in ("num_atoms", "num_quantiles"):
            if name in self.settings and not hasattr(agent, name):
                raise self._misfit(f"it has {name}, and {type(agent).__name__} has not")

    def _saved(self, part: str) -> dict[str, Any]:
        return {n: x for n, x in self.arrays.items() if f"{n}-".startswith(f"train-{part}-")}

    def _reshaped(self, agent: Agent) -> dict[str, str]:
        """A predictor of features has an input for each of the `n_step` actions."""
        predicts = to_text(self.settings.get("self_prediction")) != "none"
        return self._differences(f"{_SHAPING} n_step" if predicts else _SHAPING, agent)

    def _differences(self, names: str, agent: Agent) -> dict[str, str]:
        """Words for each of those settings that both runs have, with other values."""
        now, then = agent.in_effect(), self.settings
        return {
            name: f"{name} is {to_text(then[name])} there and {to_text(now[name])} here"
            for name in names.split()
            if name in now and name in then and not config.is_custom(then[name])
            if not isinstance(now[name], jax.core.Tracer)
            if to_text(now[name]) != to_text(then[name])
        }

    def _misfit(self, cause: str) -> InputError:
        return InputError(f"cannot start from {self.origin}: {cause}")


def _settled(moments: Any) -> Any:
    """Weights suit the statistics that they were trained with, so new steps must move those slowly.

    Otherwise a policy from a small data set changes before it has learnt anything new.
    """

    def settle(seen: Any) -> Any:
        if not isinstance(seen, Moments):
            return seen
        return seen.replace(count=jnp.where(seen.count > 1, seen.count.clip(_SETTLED), seen.count))

    return jax.tree.map(settle, moments, is_leaf=lambda x: isinstance(x, Moments))


def _named(state: TrainState, part: str) -> dict[str, Any]:
    return named({part: getattr(state, part)}, "train")


def _spaces(spec: Spec) -> dict[str, str]:
    """Bounds may differ, because policies scale their actions to them."""
    spaces = {"observations": " and ".join(f"{p.layout} {p.shape}" for p in spec.parts)}
    if isinstance(spec.action, Discrete):
        spaces["actions"] = f"a choice of {spec.action.sizes}"
    else:
        spaces["actions"] = f"{spec.action.shape[0]} number(s)"
    if spec.entries:
        spaces["entries"] = ", ".join(".".join(map(str, entry.path)) for entry in spec.entries)
    return spaces
