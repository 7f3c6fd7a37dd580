"""Start a run in a new folder, or take one up again."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from jaxrl_book.agents.base import Agent
from jaxrl_book.errors import InputError
from jaxrl_book.runners import hardware
from jaxrl_book.runners.cluster import process_number
from jaxrl_book.runs.display import Display
from jaxrl_book.runs.planning.algorithms import split
from jaxrl_book.runs.planning.options import RESUMABLE
from jaxrl_book.runs.planning.plan import Plan
from jaxrl_book.runs.saved import saved_settings, saved_source
from jaxrl_book.runs.storage.folder import RunFolder, locked
from jaxrl_book.training.recorder import Callback
from jaxrl_book.training.session import Session, latest_checkpoint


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
    callback: Callback | None = None,
    once_checked: Callable[[Plan], None] = lambda _: None,
) -> None:
    folder = own_folder(path)
    folder.require_free()
    plan.check()
    once_checked(plan)
    with locked(folder.path):
        folder.require_free()
        folder.write_setup(plan.to_config(), plan.source.codec)
        _announce(plan, folder, display)
        Session([plan], [folder], [None], display, callback).run()
    _report(folder, display)


def resume(
    path: str | Path,
    changes: dict[str, Any],
    display: Display,
    callback: Callback | None = None,
    agent: Agent | None = None,
    env: Any = None,
    once_checked: Callable[[Plan], None] = lambda _: None,
) -> Plan:
    folder = own_folder(path)
    folder.require_run()
    saved = folder.read_config()
    agent, options = saved_settings(saved, agent)
    split(type(agent), changes)
    if fixed := [name for name in changes if name not in RESUMABLE]:
        raise InputError(
            f"{fixed[0]} cannot change when a run is resumed; only {', '.join(RESUMABLE)} can"
        )
    if (processes := folder.read_summary().get("processes")) not in (None, jax.process_count()):
        raise InputError(f"this run has {processes} process(es); resume it with as many")
    plan = Plan(agent, options, saved_source(folder, options, env, display.warn), saved["preset"])
    plan = dataclasses.replace(plan, options=options.replace(**changes))
    plan.check()
    once_checked(plan)
    with locked(folder.path):
        checkpoint = latest_checkpoint(folder, display)
        if checkpoint and plan.options.steps < min(checkpoint.steps, options.steps):
            raise InputError(
                f"steps is the new total, and this run has already taken {checkpoint.steps:,}"
            )
        folder.write_setup(saved | plan.options.check_each(changes), plan.source.codec)
        _announce(plan, folder, display)
        Session([plan], [folder], [checkpoint], display, callback).run()
    _report(folder, display)
    return plan


def _announce(plan: Plan, folder: RunFolder, display: Display) -> None:
    options = plan.options
    spread = f"{options.num_envs} environment(s)"
    if options.actors:
        spread = f"{options.actors} actor(s) with {spread} each"
    display.say(f"{type(plan.agent).__name__}, {plan.preset} preset, on {plan.source.describe()}")
    display.say(
        f"{options.steps:,} steps, {spread}, seed {options.seed}, "
        f"{hardware.describe(options.devices)}. Writing to {folder.path}"
    )
    if card := hardware.unused_card():
        display.warn(card)
    for notice in plan.notices():
        display.say(notice)


def _report(folder: RunFolder, display: Display) -> None:
    summary = folder.read_summary()
    display.say(
        f"Took {summary['env_steps']:,} steps in {summary['wall_seconds']:,.0f} s, of which "
        f"{summary['compile_seconds']:.0f} s went on compiling."
    )
    if evaluation := summary["evaluation"]:
        returns = evaluation["returns"]
        display.say(
            f"Evaluation: mean return {evaluation['mean_return']:.1f} over {len(returns)} greedy "
            f"episode(s), from {min(returns):.1f} to {max(returns):.1f}."
        )
    display.say(f"The run's files are in {folder.path}")
