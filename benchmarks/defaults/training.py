"""Train one of our agents at its defaults on one task."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax

from benchmarks.defaults.results import Result
from benchmarks.defaults.tasks import Task
from jaxrl_book.analysis.scores import cut_episodes, final_score, outcome
from jaxrl_book.errors import TrainingError
from jaxrl_book.runs.display import Display
from jaxrl_book.runs.finished import diagnosis_of
from jaxrl_book.runs.plan import Plan, make_plan
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.sweeps.grid import Sweep
from jaxrl_book.sweeps.training import run_sweep

# A run that was stopped starts again, so it has no use for these.
_SAVE_LITTLE = {"save_replay": False, "checkpoint_seconds": 86_400, "keep_checkpoints": 1}


def plan_of(algo: str, task: Task) -> Plan:
    return make_plan(algo, task.env, "default", [task.settings(algo)])


def train(algo: str, task: Task, seeds: Sequence[int], folder: Path) -> Iterator[Result]:
    """Each result comes as soon as there is one."""
    plan = plan_of(algo, task)
    # A vmap of CNNs overflows the CPU's cache, and is slower than one seed after another.
    has_images = any(part.is_image for part in plan.source.codec.spec.parts)
    groups = [seeds] if plan.layout.is_compiled and not has_images else [[seed] for seed in seeds]
    fixed = {"algo": algo, "env": task.env, "preset": "default"} | task.settings(algo)
    for group in groups:
        sweep, path = Sweep.from_python(_SAVE_LITTLE, fixed, {}, group), folder / f"from-{group[0]}"
        shutil.rmtree(path, ignore_errors=True)  # it may be of other defaults than today's
        run_sweep(sweep, path, Display(quiet=True))
        for seed in group:
            run = RunFolder(path / f"seed={seed}")
            head, summary = (algo, task.name, seed, plan.options.steps), run.read_summary()
            if outcome(summary) == "failed":
                raise TrainingError(f"{run.path} failed: {summary.get('error')}")
            if outcome(summary) == "diverged":
                yield Result(*head, None, summary.get("error"))
            else:
                diagnosis = diagnosis_of(plan, run)
                yield Result(*head, final_score(summary), diagnosis, cut_episodes(summary))
    jax.clear_caches()  # no other case runs these programs, and a process serves dozens of cases
