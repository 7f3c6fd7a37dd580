"""Start a run in a new folder, or take one up again."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import jax

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend import hardware
from jaxrl_book.backend.cluster import process_number
from jaxrl_book.data.reading import IN_PYTHON
from jaxrl_book.errors import InputError
from jaxrl_book.formatting import significant
from jaxrl_book.runners.evaluation import cut_notice
from jaxrl_book.runs import goals, held_out, logged
from jaxrl_book.runs.algorithms import split
from jaxrl_book.runs.display import Display, describe_evaluation, warn
from jaxrl_book.runs.finished import diagnosis_of
from jaxrl_book.runs.options import RESUMABLE, RunOptions
from jaxrl_book.runs.plan import Plan
from jaxrl_book.runs.resuming import latest_checkpoint
from jaxrl_book.runs.saved import SavedRun
from jaxrl_book.runs.session import Session
from jaxrl_book.runs.storage import config
from jaxrl_book.runs.storage.checkpoints import Checkpoint
from jaxrl_book.runs.storage.folder import RunFolder, locked
from jaxrl_book.runs.trend import late_rise
from jaxrl_book.runs.watching import Watchers

_NO_WATCHERS = Watchers()
_MAY_CHANGE = (*RESUMABLE, "horizon")


def own_folder(path: str | Path, number: int | None = None) -> RunFolder:
    """Each process of a cluster writes its own folder, so the disk need not be shared.

    `number` is for a process that has yet to join its cluster.
    """
    number = process_number() if number is None else number
    return RunFolder(Path(path) / f"process-{number}" if number else path)


def start(
    plan: Plan,
    path: str | Path,
    display: Display,
    watchers: Watchers = _NO_WATCHERS,
    once_checked: Callable[[Plan], None] = lambda _: None,
    command: str | None = None,
) -> None:
    """`command` is how to resume from a shell, for a run that was started from one."""
    folder = own_folder(path)
    folder.require_free()
    plan = plan.with_trained_start()
    plan.check()
    once_checked(plan)
    with locked(folder.path):
        folder.require_free()
        plan.write_setup(folder)
        _train(plan, path, None, display, watchers, command)


def resume(
    path: str | Path,
    changes: dict[str, Any],
    display: Display,
    watchers: Watchers = _NO_WATCHERS,
    agent: Agent | None = None,
    env: Any = None,
    once_checked: Callable[[Plan], None] = lambda _: None,
    command: str | None = None,
    trust: bool = False,
) -> Plan:
    folder = own_folder(path)
    saved, given_data, changes = SavedRun(folder, trust), changes.get("data"), logged.named(changes)
    agent, options = saved.agent_and_options(agent, changes.pop("env_kwargs", None))
    if config.is_custom(saved.settings.get("compute_reward")):
        if "compute_reward" not in changes:
            raise InputError("this run's compute_reward was given in Python; pass it again")
        options = options.replace(compute_reward=changes.pop("compute_reward"))
    changes = {name: x for name, x in saved.edits.items() if name in _MAY_CHANGE} | changes
    for_agent, for_run = split(type(agent), changes)
    if fixed := [name for name in changes if name not in _MAY_CHANGE]:
        raise InputError(
            f"{fixed[0]} cannot change when a run is resumed; only {', '.join(RESUMABLE)} and "
            f"horizon can"
        )
    if (processes := folder.read_summary().get("processes")) not in (None, jax.process_count()):
        raise InputError(f"this run has {processes} process(es); resume it with as many")
    source = saved.source(options, env)
    if env is not None:
        saved.require_same_environment(source)
    agent, resumed = agent.replace(**for_agent), options.replace(**for_run)
    if agent.horizon is None:
        agent = agent.replace(horizon=resumed.steps)
    saved.require_same_data(data := logged.read_data(resumed, given_data))
    resumed = resumed.replace(data=data.name) if data else resumed
    hindsight = goals.hindsight_for(agent, resumed, source)
    plan = Plan(agent, resumed, source, saved.settings["preset"], data=data, hindsight=hindsight)
    plan.check()
    once_checked(plan)
    with locked(folder.path):
        checkpoint = latest_checkpoint(folder)
        if checkpoint and plan.options.steps < min(checkpoint.steps, options.steps):
            raise InputError(
                f"steps is the new total, and this run has already taken {checkpoint.steps:,}"
            )
        if checkpoint and _asks_for_more(options, for_run.keys(), resumed, checkpoint.steps):
            checkpoint = Checkpoint(checkpoint.path, checkpoint.manifest | {"stopped_by": None})
        plan = plan if checkpoint else plan.with_trained_start()
        for name in (name for name in saved.edits if name not in _MAY_CHANGE):
            warn(f"{saved.describe_edit(name)} For that, see --init-from.")
        for name, then in saved.changed_objects(plan.objects()).items():
            what = f"{name} ({then.name})"
            warn(f"The code or values of {what} are not those that this run began with.")
        _train(plan, path, checkpoint, display, watchers, command)
    return plan


def _train(
    plan: Plan,
    path: str | Path,
    checkpoint: Checkpoint | None,
    display: Display,
    watchers: Watchers,
    command: str | None,
) -> None:
    _announce(plan, folder := own_folder(path), display)
    session = Session([(plan, folder, checkpoint)], display, watchers, command or _call(plan, path))
    session.run()
    _report(plan, path, session.episodes(0), display, command)


def _asks_for_more(then: RunOptions, given: Collection[str], now: RunOptions, taken: int) -> bool:
    """Whether a resume means a run that had stopped early to train on."""
    old_goal, goal = then.stop_at_return, now.stop_at_return
    aims_higher = old_goal is not None and (goal is None or goal > old_goal)
    return aims_higher or ("steps" in given and now.steps > taken)


def _call(plan: Plan, path: str | Path, *changes: str) -> str:
    """How to resume from Python, where the names that the run used are still registered."""
    saved = plan.to_config()
    marked = {name for name, value in saved.items() if config.is_custom(value)}
    again: list[str] = [name for name in ("env", "env_kwargs", "compute_reward") if name in marked]
    if marked - set(again):
        again.insert(0, "agent")
    if saved["data"] == IN_PYTHON:
        again.append("data")
    arguments = [repr(str(RunFolder(path).path)), *(f"{name}={name}" for name in again), *changes]
    advice = f"jaxrl_book.resume({', '.join(arguments)})"
    return f"{advice}, with the same {' and '.join(again)} as before" if again else advice


def _announce(plan: Plan, folder: RunFolder, display: Display) -> None:
    options = plan.options
    spread = f"{options.num_envs} environment(s)"
    if options.actors:
        spread = f"{options.actors} actor(s) with {spread} each"
    work, place = f"steps, {spread}", f"on {plan.source.describe()}"
    if plan.layout.is_offline:
        work, place = "updates", f"offline, with {plan.source.describe()} to evaluate in"
    display.say(f"{type(plan.agent).__name__}, {plan.preset} preset, {place}")
    display.say(
        f"{options.steps:,} {work}, seed {options.seed}, "
        f"{hardware.describe(options.devices)}. Writing to {folder.path}"
    )
    if plan.start:
        display.say(f"Starting from the weights of {plan.start.origin}.")
    for warning in plan.warnings():
        warn(warning)
    for notice in plan.notices():
        display.say(notice)


def _report(
    plan: Plan, path: str | Path, episodes: dict[str, Any], display: Display, command: str | None
) -> None:
    folder = own_folder(path)
    summary, is_offline = folder.read_summary(), plan.layout.is_offline
    if "stopped_by" in summary:
        display.say(f"Stopped by {summary['stopped_by']}.")
    display.say(
        f"Took {summary['env_steps']:,} {'updates' if is_offline else 'steps'} in "
        f"{summary['wall_seconds']:,.0f} s, of which {summary['compile_seconds']:.0f} s went on "
        f"compiling."
    )
    if evaluation := summary["evaluation"]:
        line, *infos = describe_evaluation(evaluation, plan.options.eval_selection)
        display.say("\n".join([f"Evaluation: mean return {line}.", *infos]))
        if notice := cut_notice(evaluation):
            warn(notice)
        if (of_data := summary.get("data", {}).get("mean_return")) is not None:
            display.say(f"The data's own mean return is {significant(of_data)}.")
    if "held_out" in summary:
        display.say(held_out.in_words(summary["held_out"], plan.source.codec.spec.action))
    # Choosing a checkpoint by its return takes the very trials that an offline run does without.
    best = None if is_offline else summary.get("best_evaluation")
    if best and best["env_steps"] != summary["env_steps"]:
        display.say(
            f"The best evaluation was {significant(best['mean_return'])}, at step "
            f"{best['env_steps']:,}. For that policy, give --checkpoint best."
        )
    display.say(f"The run's files are in {folder.path}")
    curve = episodes["env_steps"], episodes["return"], summary["env_steps"]
    if "stopped_by" in summary or is_offline:
        return
    if problem := diagnosis_of(plan, folder, episodes):
        display.say(problem)
    if rise := late_rise(*curve):
        steps = 2 * plan.options.steps
        again = _call(plan, path, f"steps={steps}", f"horizon={steps}")
        again = f"{command} --steps {steps} --horizon {steps}" if command else again
        display.say(
            f"The training return was still rising, from {significant(rise.before)} to "
            f"{significant(rise.after)} in the last fifth of the run. To go on for as long again: "
            f"{again}"
        )
