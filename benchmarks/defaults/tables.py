"""The tables of docs/defaults.md, and a full report on each group of tasks."""

import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.defaults import results
from benchmarks.defaults.peer import COUNTERPARTS
from benchmarks.defaults.results import Result, raw_score
from benchmarks.defaults.tasks import ALGOS, HELD_OUT, TASKS, TUNING, Task
from benchmarks.harness import publishing
from jaxrl_book.analysis.report import write_report
from jaxrl_book.analysis.scores import Score
from jaxrl_book.analysis.statistics import Estimate, estimate, interquartile_mean
from jaxrl_book.formatting import significant

SPLITS = {"held-out": HELD_OUT, "tuning": TUNING}
FAILED_UNDER, SUCCEEDED_FROM = 0.2, 0.8
Row = list[object]


def publish() -> None:
    ours, theirs = results.load(results.OURS), results.load(results.PEER)
    header = ["Task", "Split", "Actions", "Random play", "Top score", "Its source", "Episodes"]
    publishing.publish("defaults-tasks", header, _task_rows())
    for split, tasks in SPLITS.items():
        header = ["Task", "Agent", "Steps", "Seeds", "Each seed", "Median, normalised"]
        rows = [row for task in tasks for row in _score_rows(task, ours, theirs)]
        publishing.publish(f"defaults-{split}", [*header, "Stable-Baselines3"], rows)
    header = ["Normalised score", "Runs", "With a diagnosis"]
    publishing.publish("defaults-diagnoses", header, _diagnosis_rows(ours))
    rows = [[f"`{a}`", *(_aggregate(a, tasks, ours) for tasks in SPLITS.values())] for a in ALGOS]
    publishing.publish("defaults-means", ["Agent", "Held-out tasks", "Tuning tasks"], rows)


def write_reports(folder: Path) -> None:
    """A report compares agents on the tasks that they share, so each kind of action has its own."""
    ours = results.load(results.OURS)
    for split, tasks in SPLITS.items():
        for actions in ("discrete", "continuous"):
            scales = {t.name: results.scale(t) for t in tasks if t.actions == actions}
            scores = [
                Score(r.algo, r.task, r.seed, r.steps, raw_score(r, scales[r.task]), r.cut)
                for r in ours
                if r.task in scales
            ]
            agents = {score.agent for score in scores}
            if scores and any({s.agent for s in scores if s.task == t} == agents for t in scales):
                write_report(scores, scales, folder / f"{split}-{actions}", print)
                print(f"Wrote {folder / f'{split}-{actions}'}")


def normalised(runs: Sequence[Result]) -> np.ndarray:
    scales = {name: results.scale(TASKS[name]) for name in {run.task for run in runs}}
    return np.array([scales[run.task](raw_score(run, scales[run.task])) for run in runs])


def _runs_of(algo: str, task: Task, runs: Sequence[Result]) -> list[Result]:
    return [run for run in runs if (run.algo, run.task) == (algo, task.name)]


def _aggregate(algo: str, tasks: Sequence[Task], ours: Sequence[Result]) -> str:
    tasks = [task for task in tasks if algo in task.algos]
    scores = [normalised(runs) for task in tasks if (runs := _runs_of(algo, task, ours))]
    if not scores:
        return "not run"
    found = Estimate(*map(float, estimate(interquartile_mean, scores)))
    interval = "" if np.isnan(found.low) else f" [{found.low:.2f}, {found.high:.2f}]"
    return f"**{found.centre:.2f}**{interval} on {len(scores)} of {len(tasks)} tasks"


def _task_rows() -> Iterator[Row]:
    for split, tasks in SPLITS.items():
        for task in tasks:
            low, high, source = results.scale(task)
            ends = significant(low), significant(high)
            yield [task.name, split, task.actions, *ends, source, f"{task.episodes:,}"]


def _score_rows(task: Task, ours: Sequence[Result], theirs: Sequence[Result]) -> Iterator[Row]:
    for algo in task.algos:
        all_runs = _runs_of(algo, task, ours)
        for steps in sorted({run.steps for run in all_runs}):
            runs = [run for run in all_runs if run.steps == steps]
            peers = [run for run in _runs_of(algo, task, theirs) if run.steps == steps]
            seeds = ", ".join(str(run.seed) for run in runs)
            median = f"{statistics.median(normalised(runs)):.2f}"
            beside = f"{COUNTERPARTS[algo]}: {_each(peers)}" if peers else ""
            yield [task.name, f"`{algo}`", f"{steps:,}", seeds, _each(runs), median, beside]


def _each(runs: Sequence[Result]) -> str:
    def cell(run: Result) -> str:
        if run.score is None:
            return "diverged"
        return f"{significant(run.score)} (cut)" if run.cut else significant(run.score)

    return "; ".join(map(cell, runs))


def _diagnosis_rows(ours: Sequence[Result]) -> Iterator[Row]:
    names = f"Under {FAILED_UNDER}", "Between", f"{SUCCEEDED_FROM} and up"
    bands = np.digitize(normalised(ours), [FAILED_UNDER, SUCCEEDED_FROM])
    for index, name in enumerate(names):
        runs = [run for run, band in zip(ours, bands, strict=True) if band == index]
        yield [name, len(runs), sum(run.diagnosis is not None for run in runs)]
