"""`python -m jaxrl_book.sweep`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.cli import process
from jaxrl_book.cli.flags import Parser
from jaxrl_book.cli.request import Request, read_request
from jaxrl_book.errors import InputError
from jaxrl_book.runs.planning.options import RunOptions
from jaxrl_book.settings import fields_of
from jaxrl_book.settings.parsing import alternatives, convert

if TYPE_CHECKING:
    from jaxrl_book.training.sweeps import Result

_DEFAULT_SEEDS = 5
_DESCRIPTION = """Train every seed at every point of a grid. Give a flag several values with
commas (--learning-rate 1e-3,3e-4), or with spaces where one value has commas (--hidden-sizes 64,64
128). The same command, or --resume, finishes a sweep that was stopped."""


def _parser() -> Parser:
    usage = "%(prog)s --algo NAME --env NAME --seeds K [options] --out DIR | --resume DIR"
    parser = Parser("sweep", _DESCRIPTION, usage=usage, add_help=False)
    parser.add_argument("--seeds", metavar="K", help=f"Seeds from --seed up. [{_DEFAULT_SEEDS}]")
    parser.add_argument("--out", metavar="DIR", help="Folder of the sweep.")
    parser.add_argument("--resume", metavar="DIR", help="Finish this sweep.")
    return parser


def main(argv: list[str]) -> None:
    request = read_request(argv, _parser, several=True)
    from jaxrl_book.runs.display import Display
    from jaxrl_book.training.sweeps import Sweep, run_sweep

    if "resume" in request.command:
        if len(request.command) > 1 or request.layers[1]:
            raise InputError("--resume takes everything from the sweep's folder; give it alone")
        path = Path(request.command["resume"]).expanduser()
        sweep = Sweep.read(path)
    else:
        request.require("algo", "env", "out")
        path, sweep = Path(request.command["out"]).expanduser(), Sweep(*_parts(request))
    counts = sweep.grid.get("devices") or [(sweep.from_file | sweep.fixed).get("devices", 1)]
    process.offer_cpu_devices(max(RunOptions(devices=count).devices for count in counts))
    _print_table(run_sweep(sweep, path, Display()))
    print(f"Saved in {path / 'results.csv'}. For curves: python -m jaxrl_book.plot {path}")


def _parts(request: Request) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any], list[int]]:
    """The file's settings, the flags with one value, the grid, and the seeds."""
    from_file, flags = map(dict, request.layers)
    head = {name: request.command.get(name, "default") for name in ("algo", "env", "preset")}
    first_seed = RunOptions(seed=flags.pop("seed", from_file.pop("seed", 0))).seed
    count = convert("seeds", request.command.get("seeds", _DEFAULT_SEEDS), int)
    if count < 1:
        raise InputError(f"seeds must be at least 1, not {count}")

    fixed: dict[str, Any] = {}
    grid = {}
    for name, value in list(from_file.items()):
        if isinstance(value, list) and (not _takes_a_list(name) or list in map(type, value)):
            grid[name] = from_file.pop(name)
    for name, value in (head | flags).items():
        values = value.split(",") if isinstance(value, str) else value
        grid.pop(name, None)
        if isinstance(values, dict):
            fixed[name] = values
        elif len(values) == 1:
            fixed[name] = values[0]
        else:
            grid[name] = [item.strip() for item in values]
    if empty := [name for name, values in grid.items() if not values]:
        raise InputError(f"{empty[0]} has no values")
    return from_file, fixed, grid, list(range(first_seed, first_seed + count))


def _takes_a_list(name: str) -> bool:
    fields = (fields_of(cls).get(name) for cls in ALGORITHMS.values())
    return any(field and tuple[int, ...] in alternatives(field.annotation) for field in fields)


def _print_table(results: "list[Result]") -> None:
    from rich.console import Console
    from rich.table import Column, Table

    headings = "seeds", "interquartile mean", "95% bootstrap interval"
    columns = (Column(heading, justify="right") for heading in headings)
    table = Table(Column("setting", overflow="fold"), *columns, title="Final return", box=None)
    for point, seeds, centre, low, high in results:
        interval = "-" if math.isnan(low) else f"{low:.1f} to {high:.1f}"
        table.add_row(point, str(seeds), f"{centre:.1f}", interval)
    console = Console(markup=False)
    console.width = console.width if console.is_terminal else 200
    console.print(table)
