"""Train a sweep's members several at a time, each in a process of its own.

A member arrives on its process's standard input, which then stays open. When it closes, because
the sweep was stopped or has died, the member saves and ends.
"""

import contextlib
import dataclasses
import os
import subprocess
import sys
import time
from collections.abc import Sequence

import cloudpickle

from jaxrl_book.backend import memory_budget
from jaxrl_book.backend.cores import cores
from jaxrl_book.errors import InputError
from jaxrl_book.runs.display import Display
from jaxrl_book.runs.storage.folder import locked
from jaxrl_book.sweeps.grid import Member

_COMMAND = "from jaxrl_book.cli.entry import run_command; run_command('sweep_member')"
_POLL_SECONDS = 0.1


def check(members: Sequence[Member], jobs: int) -> None:
    """That they can be sent to another process, and that so many fit in memory at once."""
    one_of_each = {member.point: member for member in members}.values()
    for member in one_of_each:
        _packed(member)
    plans = [member.plan for member in one_of_each]
    each = max(
        p.layout.footprint(p.agent, p.layout.replay_bytes_on_host(p.agent) > 0).total for p in plans
    )
    if (needed := each * min(jobs, len(members))) > (free := memory_budget.free_on_device()):
        raise InputError(
            f"{jobs} jobs need {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free; lower jobs"
        )


def train_apart(members: Sequence[Member], jobs: int, display: Display) -> None:
    waiting = list(members)
    running: dict[subprocess.Popen[bytes], Member] = {}
    threads = max(1, cores() // max(1, min(jobs, len(members))))
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                member = waiting.pop(0)
                display.say(f"Training {member.folder.path.name} in a process of its own.")
                running[_launch(member, threads)] = member
            time.sleep(_POLL_SECONDS)
            for process in [process for process in running if process.poll() is not None]:
                path = running.pop(process).folder.path
                process.communicate()
                if process.returncode:
                    display.warn(
                        f"Left out: {path}, whose process ended with status {process.returncode}"
                    )
    finally:
        for process in running:
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()  # type: ignore[union-attr]
        for process in running:
            process.wait()


def _launch(member: Member, threads: int) -> "subprocess.Popen[bytes]":
    if not member.folder.holds_run:  # here, where the user's classes have their names
        with locked(member.folder.path):
            member.plan.write_setup(member.folder)
    shared = {"PJRT_NPROC": str(threads), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    environment = shared | dict(os.environ) | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.Popen(
        [sys.executable, "-c", _COMMAND, str(member.plan.options.devices)],
        stdin=subprocess.PIPE,
        env=environment,
        start_new_session=True,  # so that a Ctrl-C reaches it once, through us
    )
    with contextlib.suppress(BrokenPipeError):  # its status will tell
        process.stdin.write(_packed(member))  # type: ignore[union-attr]
        process.stdin.flush()  # type: ignore[union-attr]
    return process


def _packed(member: Member) -> bytes:
    """With the environment's registration, which the user's program may have made itself."""
    import gymnasium

    task = str(member.plan.source.name).rpartition(":")[2]
    registered = {task: gymnasium.registry[task]} if task in gymnasium.registry else {}
    try:
        return cloudpickle.dumps(
            (member._replace(plan=dataclasses.replace(member.plan)), registered)
        )
    except Exception as error:
        raise InputError(
            f"jobs needs an agent and an environment that can be pickled: {error}"
        ) from error
