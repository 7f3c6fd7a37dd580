"""Start a new run from trained weights and normalisers. Its optimiser and clocks are fresh."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.spec import Discrete, Spec
from jaxrl_book.core.state import TrainState
from jaxrl_book.errors import InputError
from jaxrl_book.runs.saved import trained_settings
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.runs.storage.state_files import named
from jaxrl_book.settings.parsing import to_text

# These change which weights there are, and those change only what the weights mean.
_SHAPING = (
    "algo network hidden_sizes head_sizes lstm_size layer_norm dueling noisy_layers num_atoms"
)
_SHAPING += " num_quantiles num_critics shared_torso gaussian self_prediction"
_MEANING = "activation motion_gain v_min v_max"


@dataclass(frozen=True, eq=False)
class TrainedStart:
    """`arrays` are a train state's, by their names in a checkpoint."""

    origin: str
    spec: Spec
    arrays: dict[str, Any]
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_state(cls, state: TrainState) -> "TrainedStart":
        return cls("the state", state.spec, named(state, "train"))

    @classmethod
    def of_folder(cls, path: str, checkpoint: str, notify: Any) -> "TrainedStart":
        (folder := RunFolder(path)).require_run()
        arrays = folder.checkpoints.choose(checkpoint, notify).arrays()
        return cls(path, folder.read_codec().spec, arrays, trained_settings(folder))

    def check(self, agent: Agent, spec: Spec, settings: dict[str, Any]) -> list[str]:
        """Refuse a misfit, and return warnings. `settings` are the new run's, as saved."""
        misfit = f"cannot start from {self.origin}"
        for part, there, here in zip(
            ("observations", "actions"), _shapes(self.spec), _shapes(spec), strict=True
        ):
            if there != here:
                raise InputError(f"{misfit}: {part} are {there} there and {here} here")
        fresh = jax.eval_shape(lambda: agent.init(jax.random.PRNGKey(0), spec))
        if (was_on := bool(self._saved("obs_moments"))) != (fresh.obs_moments is not None):
            raise InputError(f"{misfit}: its weights need normalize_obs to be {to_text(was_on)}")
        saved, wanted = self._saved("params"), _named(fresh, "params")
        for name in sorted(saved.keys() | wanted.keys()):
            there, here = (np.shape(x[name]) if name in x else "missing" for x in (saved, wanted))
            if there != here:
                causes = [f"{name.removeprefix('train-')} is {there} there and {here} here"]
                raise InputError(
                    f"{misfit}: {'; '.join(self._changed(_SHAPING, settings) + causes)}"
                )
        return [
            f"The weights of {self.origin} will not act as they did: {change}."
            for change in self._changed(_MEANING, settings)
        ]

    def __call__(self, fresh: TrainState) -> TrainState:
        """Parts that a policy does not need are taken only if they fit."""
        taken = {}
        for part in ("params", "obs_moments", "return_moments", "extra"):
            saved, wanted = self._saved(part), _named(fresh, part)
            if jax.tree.map(np.shape, saved) == jax.tree.map(np.shape, wanted):
                leaves = [jnp.array(saved[name], like.dtype) for name, like in wanted.items()]
                taken[part] = jax.tree.unflatten(jax.tree.structure(getattr(fresh, part)), leaves)
        state = fresh.replace(**taken)
        if (target := fresh.target_params) is None:
            return state
        online = (
            {name: state.params[name] for name in target}
            if isinstance(target, dict)
            else state.params
        )
        return state.replace(target_params=jax.tree.map(jnp.copy, online))

    def _saved(self, part: str) -> dict[str, Any]:
        return {n: x for n, x in self.arrays.items() if f"{n}-".startswith(f"train-{part}-")}

    def _changed(self, names: str, settings: dict[str, Any]) -> list[str]:
        return [
            f"{name} is {to_text(self.settings[name])} there and {to_text(settings[name])} here"
            for name in names.split()
            if name in self.settings
            and settings.get(name, self.settings[name]) != self.settings[name]
        ]


def _named(state: TrainState, part: str) -> dict[str, Any]:
    return named({part: getattr(state, part)}, "train")


def _shapes(spec: Spec) -> tuple[str, str]:
    """Bounds may differ, because policies scale their actions to them."""
    observations = " and ".join(f"{p.layout} {p.shape}" for p in spec.parts)
    if isinstance(spec.action, Discrete):
        return observations, f"a choice of {spec.action.sizes}"
    return observations, f"{spec.action.shape[0]} number(s)"
