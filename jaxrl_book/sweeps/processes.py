"""Train a sweep's members several at a time, each in a process of its own.

A pool of processes will not do: one crash breaks all of it, and it runs the user's script again.
"""

import dataclasses
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

import cloudpickle
import jax

from jaxrl_book.backend import memory_budget, platform
from jaxrl_book.backend.cores import cores
from jaxrl_book.errors import InputError
from jaxrl_book.runners.memory import footprint, replay_bytes_on_host
from jaxrl_book.runs.display import Display, warn
from jaxrl_book.runs.storage.folder import locked
from jaxrl_book.sweeps.grid import Member

PATIENCE = 15.0  # seconds for which a member that was told to stop may write nothing
_COMMAND = "from jaxrl_book.cli.entry import run_command; run_command('sweep_member')"
_WATCHDOG = "jaxrl_book.sweeps.watchdog"
_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


def leave_the_gpu_free() -> None:
    """Start JAX without its 75% of a GPU, which the members need. Once it runs, it is too late."""
    if _PREALLOCATE not in os.environ:
        os.environ[_PREALLOCATE] = "false"
        try:
            jax.local_devices()
        finally:
            del os.environ[_PREALLOCATE]


def check(members: Sequence[Member], jobs: int) -> None:
    """That they can be sent to another process, and that so many fit in memory at once."""
    on_host = on_device = 0
    for member in {member.point: member for member in members}.values():
        _packed(member)
        agent, layout = member.plan.agent, member.plan.layout
        replay = replay_bytes_on_host(layout, agent) * layout.devices
        host = replay + member.plan.options.streams * layout.source.host_bytes_per_stream
        device = footprint(layout, agent, replay > 0).total
        if platform.is_cpu():  # whose devices are in host memory
            host, device = host + device * layout.devices, 0
        on_host, on_device = max(on_host, host), max(on_device, device)
    jobs = min(jobs, len(members))
    _require_memory(jobs, on_host, memory_budget.free_on_host(), "host")
    if on_device:
        free, advice, held = memory_budget.free_on_device(), "", memory_budget.device_statistics()
        if held.get("pool_bytes", 0) >= held.get("bytes_limit", 1):
            # JAX was running already, and has taken three times what it leaves to the members.
            free = held["pool_bytes"] // 3
            advice = f", or set {_PREALLOCATE}=false before JAX starts"
        _require_memory(jobs, on_device, free, platform.name(), advice)


def _require_memory(jobs: int, each: int, free: int, where: str, advice: str = "") -> None:
    if jobs * each > free:
        raise InputError(
            f"{jobs} jobs need {jobs * each / 1e9:,.3g} GB of {where} memory, and "
            f"{free / 1e9:,.3g} GB is free; lower jobs{advice}"
        )


def train_apart(members: Sequence[Member], jobs: int, display: Display) -> None:
    """Each member's watchdog reads one pipe, which closes when we stop or are killed."""
    threads = max(1, cores() // min(jobs, len(members)))
    environment = {"PJRT_NPROC": str(threads), _PREALLOCATE: "false", **os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    lifeline, our_end = os.pipe()
    stopping = threading.Event()

    def start(*arguments: object, stdin: int) -> "subprocess.Popen[bytes]":
        # In a session of its own, so that a Ctrl-C reaches it only through us.
        command = [sys.executable, *map(str, arguments)]
        return subprocess.Popen(command, stdin=stdin, env=environment, start_new_session=True)

    def train(member: Member) -> None:
        path, packed = member.folder.path, _packed(member)
        if not member.folder.holds_run:  # here, where the user's classes have their names
            with locked(path):
                member.plan.write_setup(member.folder)
        display.say(f"Training {path.name} in a process of its own.")
        with (
            start("-c", _COMMAND, member.plan.options.devices, stdin=subprocess.PIPE) as process,
            start("-m", _WATCHDOG, process.pid, path, PATIENCE, stdin=lifeline) as watchdog,
        ):
            process.communicate(packed)
            if not stopping.is_set():
                watchdog.kill()
        if process.returncode:
            warn(f"Left out: {path}, whose process ended with status {process.returncode}")

    with open(lifeline), ThreadPoolExecutor(jobs) as pool, open(our_end, "w"):
        try:
            for future in as_completed([pool.submit(train, member) for member in members]):
                future.result()
        finally:
            stopping.set()
            pool.shutdown(wait=False, cancel_futures=True)


def _packed(member: Member) -> bytes:
    """With the environment's registration, which the user's program may have made itself."""
    import gymnasium

    task = str(member.plan.source.name).rpartition(":")[2]
    registered = {task: gymnasium.registry[task]} if task in gymnasium.registry else {}
    without_caches = member._replace(plan=dataclasses.replace(member.plan))
    try:
        return cloudpickle.dumps((without_caches, registered))
    except Exception as error:
        raise InputError(
            f"jobs needs an agent and an environment that can be pickled: {error}"
        ) from error
