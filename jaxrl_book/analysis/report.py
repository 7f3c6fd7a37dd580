"""From scores to the files of a report."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxrl_book.analysis import aggregates, report_figures, typesetting
from jaxrl_book.analysis.aggregates import AGGREGATES, Estimate, Scores, estimate
from jaxrl_book.analysis.scores import Scale, Score
from jaxrl_book.errors import InputError
from jaxrl_book.runs.plan import Notify
from jaxrl_book.runs.storage.files import write_atomically
from jaxrl_book.runs.storage.tables import as_csv

_THRESHOLDS = 101
_INTERVAL = ("estimate", "low", "high")


def write_report(
    scores: Sequence[Score], scales: dict[str, Scale], out: Path, notify: Notify
) -> str:
    """Returns the table, in Markdown."""
    agents = list(dict.fromkeys(score.agent for score in scores))
    raw: dict[tuple[str, str], list[float]] = {}
    for score in scores:
        raw.setdefault((score.agent, score.task), []).append(score.score)
    tasks = _shared_tasks(agents, list(scales), set(raw), notify)
    scaled = {a: [scales[t](np.array(raw[a, t])) for t in tasks] for a in agents}
    if lone := [agent for agent in agents if min(map(len, scaled[agent])) < 2]:
        notify(f"{lone[0]} has a task with only one run, so it gets no intervals.")

    summed = {a: {name: estimate(f, scaled[a]) for name, f in AGGREGATES.items()} for a in agents}
    thresholds = _thresholds(list(scaled.values()))
    profile = functools.partial(aggregates.profile, thresholds=thresholds)
    profiles = {agent: estimate(profile, scaled[agent]) for agent in agents}
    chances = {
        (a, b): estimate(aggregates.chance_of_beating, scaled[a], scaled[b])
        for a, b in itertools.combinations(agents, 2)
    }
    rows = [[t, *(_spread(raw.get((a, t))) for a in agents)] for t in scales]
    totals = [
        [name.capitalize(), *(with_interval(summed[a][name]) for a in agents)]
        for name in AGGREGATES
    ]
    tables: dict[str, list[Sequence[object]]] = {
        "scores": [
            (*Score._fields, "normalized"),
            *((*s, scales[s.task](s.score)) for s in scores),
        ],
        "tasks": [
            ("task", *Scale._fields, "aggregated"),
            *((t, *scales[t], t in tasks) for t in scales),
        ],
        "aggregates": [("agent", "statistic", *_INTERVAL)]
        + [(a, name, *map(float, e)) for a in agents for name, e in summed[a].items()],
        "profiles": [("agent", "threshold", *_INTERVAL)]
        + [(a, *map(float, r)) for a in agents for r in zip(thresholds, *profiles[a], strict=True)],
        "improvement": [("agent", "over", *_INTERVAL)]
        + [(*pair, *map(float, e)) for pair, e in chances.items()],
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        write_atomically(out / f"{name}.csv", as_csv(table))
    write_atomically(
        out / "table.md", text := typesetting.markdown(["Task", *agents], rows + totals)
    )
    write_atomically(out / "table.tex", typesetting.latex(["Task", *agents], rows, totals))
    is_human = all(scales[task].source == "random and human" for task in tasks)
    unit = "Human-normalised score" if is_human else "Normalised score"
    report_figures.draw_all(summed, thresholds, profiles, chances, unit, out)
    return text


def _shared_tasks(
    agents: list[str], tasks: list[str], present: set[tuple[str, str]], notify: Notify
) -> list[str]:
    lacking = {t: [a for a in agents if (a, t) not in present] for t in tasks}
    if all(lacking.values()):
        raise InputError(
            f"no task has runs of every agent: {tasks[0]} lacks {lacking[tasks[0]][0]}. Report on "
            f"fewer folders, or give --labels to say which runs are one agent"
        )
    for task in filter(lacking.get, tasks):
        notify(f"{task} has no run of {lacking[task][0]}, so it is left out of the aggregates.")
    return [task for task in tasks if not lacking[task]]


def _thresholds(agents: list[Scores]) -> np.ndarray:
    everything = np.concatenate([x for scores in agents for x in scores])
    return np.linspace(min(0, everything.min()), max(1, everything.max()), _THRESHOLDS)


def _spread(scores: list[float] | None) -> str:
    """The mean of the raw scores, their sample deviation, and how many there are."""
    if not scores:
        return "-"
    places = 2 if max(map(abs, scores)) < 10 else 1
    deviation = f" ± {np.std(scores, ddof=1):,.{places}f}" if len(scores) > 1 else ""
    return f"{np.mean(scores):,.{places}f}{deviation} ({len(scores)})"


def with_interval(found: Estimate) -> str:
    return f"{found.centre:.3f}" + f" [{found.low:.3f}, {found.high:.3f}]" * (
        not np.isnan(found.low)
    )
