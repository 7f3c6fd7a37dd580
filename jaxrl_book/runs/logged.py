"""What logged data means for a run's plan: its options, its refusals, and what it prints."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl_book.core.spec import Continuous
from jaxrl_book.data import reading, spaces
from jaxrl_book.data.dataset import Dataset
from jaxrl_book.envs.sources import NO_ENV, Source
from jaxrl_book.errors import InputError
from jaxrl_book.fingerprints import Fingerprint
from jaxrl_book.runs.algorithms import Layer
from jaxrl_book.runs.options import RunOptions

if TYPE_CHECKING:
    from jaxrl_book.runs.plan import Plan
    from jaxrl_book.runs.trained_start import TrainedStart

_HELD_OUT, _EVALUATIONS = 0.1, 10
_BOUNDS_TOLERANCE = 0.05  # of half the range
_OF_ENVIRONMENTS = ("num_envs", "actors")


def is_in_python(data: Any) -> bool:
    return not isinstance(data, str | os.PathLike | None)


def named(layer: Layer) -> dict[str, Any]:
    """The settings, with a name in place of any data that is a Python object."""
    if not is_in_python(data := layer.get("data")):
        return dict(layer)
    return {**layer, "data": data.name if isinstance(data, Dataset) else reading.IN_PYTHON}


def read_data(options: RunOptions, given: Any = None) -> Dataset | None:
    """`given` is what `named` took out. It may have been read already."""
    if options.data is None:
        return None
    if isinstance(given, Dataset):
        return given
    return reading.read(given if is_in_python(given) else options.data, options.data_columns)


def fingerprint_of(data: Dataset) -> Fingerprint:
    return Fingerprint(
        "data" if data.name == reading.IN_PYTHON else Path(data.name).name, "", data.digest
    )


def offline_defaults(options: RunOptions, source: Source) -> dict[str, Any]:
    """With no training episodes, a curve comes from evaluations, or else from held-out data."""
    if source.name == NO_ENV:
        defaults = {"eval_episodes": 0, "hold_out": _HELD_OUT}
    elif options.eval_episodes:
        defaults = {"eval_every": max(1, options.steps // _EVALUATIONS)}
    else:
        defaults = {}
    given = options.given().keys() - ({"hold_out"} if options.hold_out is None else set())
    return {name: value for name, value in defaults.items() if name not in given}


def check(plan: "Plan") -> None:
    options, data, name = plan.options, plan.data, type(plan.agent).__name__
    has_env, is_offline = plan.source.name != NO_ENV, plan.layout.is_offline
    if not has_env and not is_offline:
        raise InputError(f"{name} learns by acting here, so it needs an env as well as data")
    if data is None:
        return
    if has_env and options.action_bounds is not None:
        raise InputError("action_bounds has no effect with an environment, which has its own")
    if options.hold_out and not is_offline:
        raise InputError(f"hold_out has no effect on {name}, which the environment judges")
    if not has_env and options.eval_episodes:
        raise InputError("eval_episodes has no effect without an env")
    for option in _OF_ENVIRONMENTS if is_offline else ():
        if getattr(options, option) != getattr(RunOptions, option):
            raise InputError(f"{option} has no effect on {name}, which steps no environment")
    if is_offline and options.stop_at_return is not None and not options.eval_every:
        raise InputError(f"{name} has no training episodes, so stop_at_return needs eval_every")
    spaces.check(data, plan.source.codec)


def require_like_bounds(start: "TrainedStart", source: Source) -> None:
    """A policy scales its actions to the bounds. If those came from data, that is a mistake."""
    then, now = start.spec.action, source.codec.spec.action
    from_data = NO_ENV in (start.settings.get("env"), source.name)
    if not (from_data and isinstance(then, Continuous) and isinstance(now, Continuous)):
        return
    slack = _BOUNDS_TOLERANCE * now.centre_and_radius()[1]
    if (abs(np.subtract([then.low, then.high], [now.low, now.high])) > slack).any():
        there, here = (f"{np.array(x.low)} to {np.array(x.high)}" for x in (then, now))
        raise InputError(
            f"cannot start from {start.origin}: actions run from {there} there and from {here} "
            f"here, so its policy would be stretched. Give both the same --env or --action-bounds"
        )


def notices(plan: "Plan") -> list[str]:
    if (data := plan.data) is None:
        return []
    lines, codec = [f"Read {data.name}, with {data.contents()}", *data.notes], plan.source.codec
    if not plan.layout.is_offline:
        lines.append("Half of each batch comes from it.")
    if plan.source.name == NO_ENV and data.declared is None and not plan.options.action_bounds:
        lines.append(f"{spaces.actions_in_words(codec)} To change that, give --action-bounds.")
    if plan.source.name == NO_ENV:
        lines.append(
            "With no environment, no return can be measured. action_match says how closely the "
            "policy follows the logged actions, and not whether it does better or worse."
        )
    return lines


def warnings(plan: "Plan") -> list[str]:
    if (data := plan.data) is None:
        return []
    found, codec = list(data.warnings), plan.source.codec
    if codec.time_limit and (longest := data.summary["longest_episode"]) > codec.time_limit:
        found.append(
            f"An episode in the data has {longest:,} steps, and the environment's time limit is "
            f"{codec.time_limit:,}. Check that every ending is marked."
        )
    if codec.masks not in (None, "observation"):
        found.append("The data has no action masks, so in its steps every action counts as legal.")
    return found
