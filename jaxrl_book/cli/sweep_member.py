"""One member of a sweep, in a process that `sweeps.processes` has started for it."""

import pickle
import sys

from jaxrl_book.cli import process
from jaxrl_book.runs.display import Display


def main(argv: list[str]) -> None:
    process.offer_cpu_devices(int(argv[0]))
    import gymnasium

    from jaxrl_book.sweeps.training import train_group

    member, registered = pickle.load(sys.stdin.buffer)
    gymnasium.registry.update(registered)
    train_group([member], Display(quiet=True))
