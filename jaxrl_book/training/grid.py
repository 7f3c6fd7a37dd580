"""What a sweep is asked to run, and the checked plan of each of its members."""

import dataclasses
import itertools
import json
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxrl_book.envs.names import EnvOptions
from jaxrl_book.envs.sources import Source
from jaxrl_book.errors import InputError
from jaxrl_book.runs.planning.algorithms import agent_class, split
from jaxrl_book.runs.planning.options import RunOptions
from jaxrl_book.runs.planning.plan import Notify, Plan, make_plan
from jaxrl_book.runs.saved import HEAD, saved_settings
from jaxrl_book.runs.storage import config
from jaxrl_book.runs.storage.files import FORMAT_VERSION, check_version, read_json, write_json
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.settings.parsing import to_text

MOST_POINTS, MOST_RUNS = 10_000, 100_000
_LONGEST_NAME = 255  # bytes, on the usual file systems
# Options that decide which environment is made.
_ENV_OPTIONS = [f.name for f in dataclasses.fields(EnvOptions) if f.name != "threaded"] + ["actors"]


@dataclasses.dataclass(frozen=True)
class Sweep:
    """`from_file` and `fixed` are layers of settings; `grid` has several values for each name."""

    from_file: dict[str, Any]
    fixed: dict[str, Any]
    grid: dict[str, list[Any]]
    seeds: list[int]

    def __post_init__(self) -> None:
        points = math.prod(map(len, self.grid.values()))
        if points > MOST_POINTS or points * len(self.seeds) > MOST_RUNS:
            raise InputError(
                f"this sweep has {points:,} point(s) and {points * len(self.seeds):,} runs; the "
                f"limits are {MOST_POINTS:,} and {MOST_RUNS:,}"
            )

    @classmethod
    def read(cls, folder: Path) -> "Sweep":
        if not (path := folder / "sweep.json").exists():
            raise InputError(f"{folder} is not a sweep: it has no sweep.json")
        kinds = {"from_file": dict, "fixed": dict, "grid": dict, "seeds": list}
        check_version(saved := read_json(path, format_version=int, **kinds), folder)
        return cls(**{name: config.decode(saved[name]) for name in kinds})

    def write(self, folder: Path) -> None:
        record = {"format_version": FORMAT_VERSION, **config.encode(dataclasses.asdict(self))}
        write_json(folder / "sweep.json", record)

    def points(self) -> list[dict[str, Any]]:
        products = itertools.product(*self.grid.values())
        return [dict(zip(self.grid, values, strict=True)) for values in products]


class Member(NamedTuple):
    point: str
    plan: Plan
    folder: RunFolder


def program_of(plan: Plan) -> Any:
    """Equal for plans that differ only in their seed and their floats."""
    return jax.tree.structure(plan.agent), id(plan.source), repr(plan.options.replace(seed=0))


def members_of(sweep: Sweep, path: Path, notify: Notify) -> list[Member]:
    try:
        json.dumps(config.encode(dataclasses.asdict(sweep)))
    except TypeError as error:
        raise InputError(f"a sweep's settings cannot be saved: {error}") from error
    sources: dict[str, Source] = {}
    seen: dict[str, str] = {}
    checked, members = set(), []
    for point in sweep.points():
        plan = _plan(sweep, point, sources, notify)
        if program_of(plan) not in checked:
            plan.check()
            checked.add(program_of(plan))
        label = " ".join(f"{name}={to_text(value)}" for name, value in point.items())
        if (twin := seen.setdefault(repr(plan.to_config()), label)) != label:
            raise InputError(f"{twin} and {label} are the same point of the grid")
        for seed in sweep.seeds:
            name = re.sub(r"[^\w.=+-]+", "_", f"{label} seed={seed}".strip())
            if len(name.encode()) > _LONGEST_NAME:
                raise InputError(f"a member's folder would have too long a name: {name}")
            folder = RunFolder(path / name)
            seeded = dataclasses.replace(plan, options=plan.options.replace(seed=seed))
            if folder.holds_run:  # its saved settings win over today's presets
                agent, options = saved_settings(folder)
                seeded = dataclasses.replace(plan, agent=agent, options=options)
            members.append(Member(label or plan.algo, seeded, folder))
    if len({member.folder.path for member in members}) < len(members):
        raise InputError("the grid has a value twice, or two that differ only in punctuation")
    return members


def _plan(sweep: Sweep, point: dict[str, Any], sources: dict[str, Source], notify: Notify) -> Plan:
    flags = sweep.fixed | point
    algo, env, preset = (flags.pop(name) for name in HEAD)
    layers = [sweep.from_file, flags]
    for_run = RunOptions.layered(*(split(agent_class(algo), layer)[1] for layer in layers))
    key = repr((algo, env, preset, [getattr(for_run, name) for name in _ENV_OPTIONS]))
    plan = make_plan(algo, env, preset, layers, notify, sources.get(key))
    sources[key] = plan.source
    return plan
