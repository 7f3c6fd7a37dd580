"""What has been measured, as kept in `benchmarks/results/defaults/`."""

from typing import Any, NamedTuple

from benchmarks.defaults.tasks import Task
from benchmarks.harness import publishing
from jaxrl_book.analysis.scores import Scale

OURS, PEER, BASELINES = "defaults/runs", "defaults/sb3", "defaults/baselines"


class Result(NamedTuple):
    """One run. If it diverged, it has no `score`. `cut` counts episodes that scored in part."""

    algo: str
    task: str
    seed: int
    steps: int
    score: float | None
    diagnosis: str | None = None
    cut: int = 0


def load(name: str) -> list[Result]:
    """`name` is `OURS` or `PEER`."""
    found = []
    for key, entry in publishing.load(name).items():
        if key != "machine":
            algo, task, seed = key.split()
            found.append(Result(algo, task, int(seed), **entry))
    return sorted(found, key=lambda result: result[:3])


def save(name: str, result: Result) -> None:
    entry: dict[str, Any] = result._asdict()
    key = " ".join(str(entry.pop(field)) for field in ("algo", "task", "seed"))
    publishing.update(name, {key: entry})


def scale(task: Task) -> Scale:
    """From raw scores to those on which random play is 0 and the top score is 1."""
    measured = publishing.load(BASELINES)[task.name]
    top = measured["controller"] if task.top is None else task.top
    return Scale(measured["random"], top, task.source)


def raw_score(result: Result, scale: Scale) -> float:
    """Leaving out a run that diverged would flatter the agent, so it counts as random play."""
    return scale.low if result.score is None else result.score
