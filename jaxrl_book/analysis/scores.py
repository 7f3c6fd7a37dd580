"""Each finished run's score, by agent and task, and on a scale that tasks share.

`atari_scores.csv` has the random and human scores of Wang et al. (2016), "Dueling Network
Architectures for Deep Reinforcement Learning", table 2.
"""

import csv
import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxrl_book.analysis.experiments import LABEL, Experiment, differing, experiment_of, spelt
from jaxrl_book.envs import atari
from jaxrl_book.errors import InputError, unknown
from jaxrl_book.runs.plan import Notify
from jaxrl_book.runs.storage.folder import RunFolder

_OF_THE_TASK = ("env_kwargs", "max_episode_steps", "sticky_actions")
_HEAD = (LABEL, "algo", "preset")


class Score(NamedTuple):
    agent: str
    task: str
    seed: int
    env_steps: int
    score: float


class Scale(NamedTuple):
    """The scores that count as 0 and as 1, and where they come from."""

    low: float
    high: float
    source: str

    def __call__(self, score: Any) -> Any:
        return (score - self.low) / (self.high - self.low)


def read_scores(
    folders: Sequence[RunFolder], labels: Mapping[Path, str], notify: Notify
) -> tuple[list[Score], dict[str, str]]:
    """And the Atari game of each task that has one."""
    runs, results = [], []
    for folder in folders:
        settings = experiment_of(folder, labels.get(folder.path), notify)
        summary, saved = folder.read_summary(), folder.read_config()
        score = (summary.get("evaluation") or summary).get("mean_return")
        if summary.get("status") != "finished" or not isinstance(score, int | float):
            why = "has no score" if summary.get("status") == "finished" else "did not finish"
            why = "diverged" if summary.get("diverged") else why
            notify(f"{folder.path} {why}, so it is left out.")
            continue
        if not summary.get("evaluation"):
            notify(f"{folder.path} has no evaluation, so it scores its last training episodes.")
        if folder.read_codec().frames and (parsed := atari.parse_name(saved["env"])):
            settings["env"] = parsed[0]
        runs.append({"steps": saved["steps"]} | settings)
        results.append((saved["seed"], summary["env_steps"], float(score)))
    if not runs:
        raise InputError("there is no finished run to report on")
    tasks = _task_names(runs)
    names = zip(_agent_names(runs, tasks), tasks, results, strict=True)
    scores = sorted(Score(agent, task, *result) for agent, task, result in names)
    for before, score in itertools.pairwise(scores):
        if before[:3] == score[:3]:
            notify(f"{score.agent} has seed {score.seed} twice on {score.task}.")
    games = zip(tasks, runs, strict=True)
    return scores, {task: run["env"] for task, run in games if run["sticky_actions"] != "none"}


def scales_for(
    scores: Sequence[Score], games: Mapping[str, str], given: Mapping[str, Any], notify: Notify
) -> dict[str, Scale]:
    with Path(__file__).with_name("atari_scores.csv").open(encoding="utf-8") as file:
        published = {row["game"]: row for row in csv.DictReader(file)}
    tasks, scales = dict.fromkeys(sorted(score.task for score in scores)), {}
    if strangers := given.keys() - tasks.keys():
        raise unknown("task", min(strangers), tasks)
    for task in tasks:
        seen = [score.score for score in scores if score.task == task]
        if task in given:
            scales[task] = Scale(*given[task], "given")  # type: ignore[call-arg]
        elif task in games and (row := published.get(atari.games()[games[task]])):
            scales[task] = Scale(float(row["random"]), float(row["human"]), "random and human")
        else:
            is_flat = math.isclose(min(seen), max(seen))
            scales[task] = Scale(min(seen) - is_flat, max(seen), "worst and best run here")
            notify(
                f"{task} is scaled from its worst run here to its best. To fix that, give --range."
            )
    return scales


def _task_names(runs: list[Experiment]) -> list[str]:
    tasks = [{name: run.get(name, "none") for name in ("env", *_OF_THE_TASK)} for run in runs]
    envs = _distinct([task["env"] for task in tasks])
    distinct, names = _distinct(tasks), []
    for task in tasks:
        changed = differing(task, [other for other in distinct if other["env"] == task["env"]])
        words = [f"{name}={spelt(task[name], [o[name] for o in distinct])}" for name in changed]
        names.append(" ".join([spelt(task["env"], envs), *words]))
    return names


def _agent_names(runs: list[Experiment], tasks: list[str]) -> list[str]:
    """Defaults differ between tasks, so a setting names an agent only if it differs within one."""
    kinds = _distinct(list(zip(tasks, runs, strict=True)))
    everyone, named = [run for _, run in kinds], []
    for _, run in kinds:
        kin = [(task, other) for task, other in kinds if all(other[n] == run[n] for n in _HEAD)]
        varied = {
            name
            for task, one in kin
            for name in differing(one, [other for at, other in kin if at == task])
        }
        varied -= {"horizon"} if "steps" in varied else set()
        peers = [other for other in everyone if other[LABEL] == run[LABEL]]
        words = [run[LABEL]] if run[LABEL] else []
        if not words or any(other["algo"] != run["algo"] for other in peers):
            words.append(spelt(run["algo"], [other["algo"] for other in peers]))
        if any(o["algo"] == run["algo"] and o["preset"] != run["preset"] for o in peers):
            words.append(run["preset"])
        words += [
            f"{n}={spelt(x, [o.get(n) for o in peers])}" for n, x in run.items() if n in varied
        ]
        named.append(", ".join(words))
    return [named[kinds.index(pair)] for pair in zip(tasks, runs, strict=True)]


def _distinct(items: list[Any]) -> list[Any]:
    return list({repr(item): item for item in items}.values())
