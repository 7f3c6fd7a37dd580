"""A sweep is a folder of ordinary runs: every seed at every point of a grid."""

import contextlib
import dataclasses
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_book.analysis import statistics
from jaxrl_book.envs.names import EnvOptions
from jaxrl_book.envs.sources import Source
from jaxrl_book.errors import InputError
from jaxrl_book.runners import hardware, room
from jaxrl_book.runs.display import Display
from jaxrl_book.runs.planning.algorithms import agent_class, split
from jaxrl_book.runs.planning.options import RunOptions
from jaxrl_book.runs.planning.plan import Plan, make_plan
from jaxrl_book.runs.saved import saved_settings
from jaxrl_book.runs.storage import config
from jaxrl_book.runs.storage.checkpoints import Checkpoint
from jaxrl_book.runs.storage.files import FORMAT_VERSION, check_version, write_json
from jaxrl_book.runs.storage.folder import RunFolder, locked
from jaxrl_book.runs.storage.tables import Table
from jaxrl_book.settings.parsing import to_text
from jaxrl_book.training.session import Session, latest_checkpoint

_HEAD = ("algo", "env", "preset")
_MOST_TOGETHER = 128
_SHARE_OF_FREE = 0.5  # a footprint is an estimate, and a smaller group costs little
# Options that decide which environment is made.
_ENV_OPTIONS = [f.name for f in dataclasses.fields(EnvOptions) if f.name != "threaded"] + ["actors"]


@dataclasses.dataclass(frozen=True)
class Sweep:
    """`from_file` and `fixed` are layers of settings; `grid` has several values for each name."""

    from_file: dict[str, Any]
    fixed: dict[str, Any]
    grid: dict[str, list[Any]]
    seeds: list[int]

    @classmethod
    def read(cls, folder: Path) -> "Sweep":
        try:
            saved = json.loads((folder / "sweep.json").read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            raise InputError(f"{folder} is not a sweep: {error}") from error
        check_version(saved, folder)
        return cls(**{field.name: saved[field.name] for field in dataclasses.fields(cls)})

    def points(self) -> list[dict[str, Any]]:
        products = itertools.product(*self.grid.values())
        return [dict(zip(self.grid, values, strict=True)) for values in products]


class Member(NamedTuple):
    point: str
    plan: Plan
    folder: RunFolder


class Result(NamedTuple):
    point: str
    seeds: int
    interquartile_mean: float
    low: float
    high: float


def run_sweep(sweep: Sweep, path: Path, display: Display) -> list[Result]:
    """Train whatever is not finished yet, and summarise each point over its seeds."""
    members = _members(sweep, path, display)
    with locked(path):
        if (path / "sweep.json").exists():
            if Sweep.read(path) != sweep:
                raise InputError(f"{path} holds another sweep; resume it, or choose another folder")
        else:
            for folder in (RunFolder(path), *(member.folder for member in members)):
                folder.require_free()
            record = {"format_version": FORMAT_VERSION, **dataclasses.asdict(sweep)}
            write_json(path / "sweep.json", record)

        waiting = [m for m in members if m.folder.read_summary().get("status") != "finished"]
        display.say(f"{len(members)} runs in {path}, {len(members) - len(waiting)} finished.")
        display.say(f"Using {hardware.describe(max(m.plan.options.devices for m in members))}.")
        if card := hardware.unused_card():
            display.warn(card)
        for group in _groups(waiting):
            _train(group, display)
        results = _results(members)
        rows = [(json.dumps(result.point), *result[1:]) for result in results]
        Table(path / "results.csv", Result._fields).append(rows)
    return results


def _members(sweep: Sweep, path: Path, display: Display) -> list[Member]:
    sources: dict[str, Source] = {}
    seen: dict[str, str] = {}
    members = []
    for point in sweep.points():
        flags = sweep.fixed | point
        algo, env, preset = (flags.pop(name) for name in _HEAD)
        for_run = RunOptions.layered(
            *(split(agent_class(algo), layer)[1] for layer in (sweep.from_file, flags))
        )
        key = repr((algo, env, preset, [getattr(for_run, name) for name in _ENV_OPTIONS]))
        layers = [sweep.from_file, flags]
        plan = make_plan(algo, env, preset, layers, display.warn, sources.get(key))
        plan.check()
        sources[key] = plan.source
        label = " ".join(f"{name}={to_text(value)}" for name, value in point.items())
        if (twin := seen.setdefault(config.dumps(plan.to_config()), label)) != label:
            raise InputError(f"{twin} and {label} are the same point of the grid")
        for seed in sweep.seeds:
            folder = RunFolder(path / re.sub(r"[^\w.=+-]+", "_", f"{label} seed={seed}".strip()))
            seeded = dataclasses.replace(plan, options=plan.options.replace(seed=seed))
            if folder.holds_run:  # its saved settings win over today's presets
                agent, options = saved_settings(folder.read_config(), None)
                seeded = dataclasses.replace(plan, agent=agent, options=options)
            members.append(Member(label or plan.algo, seeded, folder))
    if len({member.folder.path for member in members}) < len(members):
        raise InputError("the grid has a value twice")
    return members


def _groups(members: list[Member]) -> Iterator[list[Member]]:
    """Members that differ only in seed and floats share one compiled program, memory allowing."""
    alike: dict[Any, list[Member]] = {}
    for index, member in enumerate(members):
        plan = member.plan
        options = repr(plan.options.replace(seed=0))
        shared = plan.layout.is_compiled and plan.options.devices == 1
        key = (jax.tree.structure(plan.agent), id(plan.source), options) if shared else index
        alike.setdefault(key, []).append(member)
    for group in alike.values():
        each = group[0].plan.layout.footprint(group[0].plan.agent).total
        size = max(1, min(_MOST_TOGETHER, int(_SHARE_OF_FREE * room.free_on_device() / each)))
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _train(group: list[Member], display: Display) -> None:
    with contextlib.ExitStack() as locks:
        by_start: dict[Any, list[tuple[Member, Checkpoint | None]]] = {}
        for member in group:
            locks.enter_context(locked(member.folder.path))
            member.folder.write_setup(member.plan.to_config(), member.plan.source.codec)
            checkpoint = latest_checkpoint(member.folder, display)
            # A kill can leave some members saved and others not; each kind goes on together.
            kind = checkpoint and checkpoint.has_replay
            by_start.setdefault(kind, []).append((member, checkpoint))
        for pairs in by_start.values():
            members, checkpoints = zip(*pairs, strict=True)
            _, plans, folders = zip(*members, strict=True)
            others = f" and {len(members) - 1} more together" if len(members) > 1 else ""
            display.say(f"Training {folders[0].path.name}{others}.")
            Session(plans, folders, checkpoints, display).run()


def _results(members: list[Member]) -> list[Result]:
    """A run scores its final evaluation, or without one its last training episodes."""
    scores: dict[str, list[float]] = {}
    for member in members:
        summary = member.folder.read_summary()
        score = (summary.get("evaluation") or summary)["mean_return"]
        scores.setdefault(member.point, []).append(np.nan if score is None else score)
    return [
        Result(point, len(values), *map(float, statistics.with_interval(np.array(values))))
        for point, values in scores.items()
    ]
