"""A sweep is a folder of ordinary runs: every seed at every point of a grid."""

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl_book.analysis import statistics
from jaxrl_book.backend import hardware, memory_budget
from jaxrl_book.errors import FROM_THE_ENVIRONMENT, InputError, TrainingError, has_note
from jaxrl_book.runs.display import Display
from jaxrl_book.runs.plan import Plan
from jaxrl_book.runs.resuming import latest_checkpoint
from jaxrl_book.runs.session import Session
from jaxrl_book.runs.storage.checkpoints import Checkpoint
from jaxrl_book.runs.storage.files import write_atomically
from jaxrl_book.runs.storage.folder import RunFolder, locked
from jaxrl_book.runs.storage.tables import as_csv
from jaxrl_book.runs.watching import Watchers
from jaxrl_book.settings.parsing import count
from jaxrl_book.sweeps import processes
from jaxrl_book.sweeps.grid import Member, Sweep, members_of, program_of

_MOST_TOGETHER, _MOST_JOBS = 128, 1_024
_SHARE_OF_FREE = 0.5  # a footprint is an estimate, and a smaller group costs little


class Result(NamedTuple):
    """The statistics cover the `seeds` that finished. The others `diverged`, or `failed` for a
    reason that another try may cure."""

    point: str
    seeds: int
    interquartile_mean: float
    low: float
    high: float
    diverged: int
    failed: int


class Swept(NamedTuple):
    results: list[Result]
    finished: list[Member]

    def require_success(self, retry: str) -> None:
        if failed := sum(result.failed for result in self.results):
            raise TrainingError(f"{failed} run(s) failed. To try them again: {retry}")
        if not self.finished:
            raise TrainingError("every run diverged")


def run_sweep(sweep: Sweep, path: Path, display: Display, jobs: Any = 1) -> Swept:
    """Train whatever is not finished yet, and summarise each point over its seeds.

    Up to `jobs` members that are not compiled train at a time, each in a process of its own.
    """
    jobs = count("jobs", jobs, at_most=_MOST_JOBS)
    members = members_of(sweep, path, display.warn)
    apart = [m for m in members if jobs > 1 and not m.plan.layout.is_compiled]
    if jobs > 1 and not apart:
        raise InputError("jobs has no effect on gymnax or jax, whose members train together")
    if apart:
        processes.check(apart, jobs)
    with locked(path):
        if (path / "sweep.json").exists():
            if Sweep.read(path) != sweep:
                raise InputError(f"{path} holds another sweep; resume it, or choose another folder")
        else:
            for folder in (RunFolder(path), *(member.folder for member in members)):
                folder.require_free()
            sweep.write(path)

        outcomes = [_outcome(member.folder.read_summary()) for member in members]
        waiting = [m for m, outcome in zip(members, outcomes, strict=True) if outcome == "failed"]
        diverged = f", {outcomes.count('diverged')} diverged" * ("diverged" in outcomes)
        display.say(
            f"{len(members)} runs in {path}, {outcomes.count('finished')} finished{diverged}."
        )
        display.say(f"Using {hardware.describe(max(m.plan.options.devices for m in members))}.")
        if card := hardware.unused_card():
            display.warn(card)
        elsewhere = [m for m in waiting if apart and not m.plan.layout.is_compiled]
        for group in _groups([m for m in waiting if not apart or m.plan.layout.is_compiled]):
            train_group(group, display)
        processes.train_apart(elsewhere, jobs, display)
        results = _results(members)
        write_atomically(path / "results.csv", as_csv([Result._fields, *results]))
    done = [m for m in members if _outcome(m.folder.read_summary()) == "finished"]
    return Swept(results, done)


def _outcome(summary: dict[str, Any]) -> str:
    if summary.get("status") == "finished":
        return "finished"
    return "diverged" if summary.get("diverged") else "failed"


def _groups(members: list[Member]) -> Iterator[list[Member]]:
    """Members that differ only in seed and floats share one compiled program, memory allowing."""
    alike: dict[Any, list[Member]] = {}
    for index, member in enumerate(members):
        shared = member.plan.layout.is_compiled and member.plan.options.devices == 1
        alike.setdefault(program_of(member.plan) if shared else index, []).append(member)
    for group in alike.values():
        size = _most_together(group[0].plan) if len(group) > 1 else 1
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _most_together(plan: Plan) -> int:
    each = plan.layout.footprint(plan.agent).total
    return max(1, min(_MOST_TOGETHER, int(_SHARE_OF_FREE * memory_budget.free_on_device() / each)))


def train_group(group: list[Member], display: Display) -> None:
    with contextlib.ExitStack() as locks:
        by_start: dict[Any, list[tuple[Member, Checkpoint | None]]] = {}
        for member in group:
            locks.enter_context(locked(member.folder.path))
            checkpoint = latest_checkpoint(member.folder, display, in_sweep=True)
            if not member.folder.holds_run:
                member.plan.write_setup(member.folder)
            # A kill can leave some members saved and others not; each kind goes on together.
            kind = checkpoint and checkpoint.has_replay
            by_start.setdefault(kind, []).append((member, checkpoint))
        for pairs in by_start.values():
            members, checkpoints = zip(*pairs, strict=True)
            _, plans, folders = zip(*members, strict=True)
            others = f" and {len(members) - 1} more together" if len(members) > 1 else ""
            display.say(f"Training {folders[0].path.name}{others}.")
            try:
                Session(plans, folders, checkpoints, display, Watchers()).run()
            except BaseException as error:
                if not _is_the_members_own(error):
                    raise
                display.warn(
                    f"{''.join(traceback.format_exception(error))}Left out: {folders[0].path}"
                )


def _is_the_members_own(error: BaseException) -> bool:
    """As opposed to a stop, or trouble with the disk or the folder, which would strike them all."""
    if has_note(error, FROM_THE_ENVIRONMENT):
        return True
    is_storage = isinstance(error, OSError) or isinstance(error.__cause__, OSError)
    is_refusal = isinstance(error, InputError) and not has_note(error)
    return isinstance(error, Exception) and not is_storage and not is_refusal


def _results(members: list[Member]) -> list[Result]:
    """A run scores its final evaluation, or without one its last training episodes."""
    summaries: dict[str, list[dict[str, Any]]] = {}
    for member in members:
        summaries.setdefault(member.point, []).append(member.folder.read_summary())
    results = []
    for point, runs in summaries.items():
        outcomes = [_outcome(summary) for summary in runs]
        finished = [summary for summary in runs if _outcome(summary) == "finished"]
        scores = np.array([(s.get("evaluation") or s)["mean_return"] for s in finished], float)
        centre, low, high = map(
            float, statistics.with_interval(scores if finished else np.array([np.nan]))
        )
        counts = outcomes.count("diverged"), outcomes.count("failed")
        results.append(Result(point, len(finished), centre, low, high, *counts))
    return results
