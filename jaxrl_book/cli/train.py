"""`python -m jaxrl_book.train`."""

import datetime
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.cli import heap, process
from jaxrl_book.cli.console import as_typed
from jaxrl_book.cli.flags import Parser, flag_for
from jaxrl_book.cli.request import Request, read_request
from jaxrl_book.envs.sources import NO_ENV
from jaxrl_book.errors import InputError
from jaxrl_book.runs.algorithms import preset_names
from jaxrl_book.runs.display import Display, warn
from jaxrl_book.runs.options import HEAD, RunOptions
from jaxrl_book.runs.storage.files import unused_path
from jaxrl_book.settings import parsing

if TYPE_CHECKING:
    from jaxrl_book.runs.plan import Plan

_CLUSTER = ("coordinator", "num_processes", "process_id")
_MOST_PROCESSES = 2**16


def _parser() -> Parser:
    usage = "%(prog)s --algo NAME --env NAME [options] | --resume DIR [--steps N] | --list WHAT"
    parser = Parser("train", "Train an agent.", usage=usage, add_help=False)
    parser.add_argument("--out", metavar="DIR", help="Run folder. [runs/ALGO-ENV-TIME]")
    parser.add_argument("--resume", metavar="DIR", help="Go on from this run's last checkpoint.")
    parser.add_argument("--list", choices=["algos", "presets", "envs"], help="List what there is.")
    cluster = parser.add_argument_group("several machines")
    cluster.add_argument("--coordinator", metavar="HOST:PORT", help="Address of process 0.")
    cluster.add_argument("--num-processes", type=int, metavar="N", help="Processes in the run.")
    cluster.add_argument("--process-id", type=int, metavar="I", help="This one, from 0.")
    return parser


def main(argv: list[str]) -> None:
    request = read_request(argv, _parser)
    if "list" in request.command:
        print("\n".join(_listing(request.command["list"])))
    elif "resume" in request.command:
        _resume(request)
    else:
        _start(request)


def _start(request: Request) -> None:
    # Late, so that --help does not wait for the runners.
    from jaxrl_book.runs import launch
    from jaxrl_book.runs.plan import make_plan

    request.require("algo", "env")
    command = request.command
    if "coordinator" in command:
        request.require("out")
    _set_up_devices(command, request.layers[0] | request.layers[1])
    preset = command.get("preset", "default")
    plan = make_plan(command["algo"], command["env"], preset, request.layers, warn)
    out = command.get("out") or _new_folder(plan)
    again = _resume_command(out, command)
    launch.start(plan, out, Display(), **_tuning(), command=again)


def _resume(request: Request) -> None:
    from jaxrl_book.runs import launch

    command, flags = request.command, request.layers[1]
    for name in (*HEAD, "config", "out"):
        if name in command:
            raise InputError(f"--resume takes everything from the run folder; leave out --{name}")
    folder = launch.own_folder(command["resume"], command.get("process_id", 0))
    folder.require_run()
    _set_up_devices(command, folder.read_config() | flags)
    path, again = command["resume"], _resume_command(command["resume"], command)
    launch.resume(path, flags, Display(), **_tuning(), command=again, trust="trust" in command)


def _tuning() -> dict[str, Any]:
    """By the first row of metrics, training has been compiled."""
    from jaxrl_book.runs.watching import Watchers

    watchers = Watchers(callback=lambda _row: heap.fill_gaps_once())
    return {"watchers": watchers, "once_checked": process.choose_threads}


def _resume_command(path: str | Path, command: dict[str, Any]) -> str:
    words = [*as_typed("train").split(), "--resume", Path(path).expanduser().absolute()]
    for name in (name for name in _CLUSTER if name in command):
        words += [flag_for(name), command[name]]
    if "trust" in command:
        words.append("--trust")
    return shlex.join(map(str, words))


def _set_up_devices(command: dict[str, Any], settings: dict[str, Any]) -> None:
    from jaxrl_book.backend.cluster import join_cluster

    process.offer_cpu_devices(RunOptions(devices=settings.get("devices", 1)).devices)
    if not any(name in command for name in _CLUSTER):
        return
    if not all(name in command for name in _CLUSTER):
        raise InputError("--coordinator, --num-processes and --process-id go together")
    coordinator, count, index = (command[name] for name in _CLUSTER)
    if not re.fullmatch(r".+:\d{1,5}", coordinator):
        raise InputError(f"--coordinator must be HOST:PORT, not {coordinator!r}")
    parsing.count("--num-processes", count, at_most=_MOST_PROCESSES)
    if not 0 <= index < count:
        raise InputError(f"--process-id must be from 0 to {count - 1}, not {index}")
    join_cluster(coordinator, count, index)


def _new_folder(plan: "Plan") -> Path:
    task = plan.source.name
    if plan.data is not None and task == NO_ENV:
        task = Path(plan.data.name).stem
    stem = re.sub(r"[^\w.-]+", "-", f"{plan.algo}-{task}-{datetime.datetime.now():%Y%m%d-%H%M%S}")
    return unused_path(Path("runs"), stem, "")


def _listing(what: str) -> list[str]:
    if what == "algos":
        summaries = {name: str(cls.__doc__).splitlines()[0] for name, cls in ALGORITHMS.items()}
        return [f"{name:15} {summary}" for name, summary in summaries.items()]
    if what == "presets":
        return [f"{name:15} {', '.join(preset_names(cls))}" for name, cls in ALGORITHMS.items()]
    from jaxrl_book.envs import resolve

    return [f"{name:40} {', '.join(backends)}" for name, backends in resolve.listing().items()]
