"""One member of a sweep, in a process that `training.processes` has started for it."""

import os
import pickle
import signal
import sys
import threading

from jaxrl_book.cli import process


def main(argv: list[str]) -> None:
    process.offer_cpu_devices(int(argv[0]))
    import gymnasium

    from jaxrl_book.runs.display import Display
    from jaxrl_book.sweeps.training import train_group

    member, registered = pickle.load(sys.stdin.buffer)
    gymnasium.registry.update(registered)

    def stop_with_the_sweep() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_the_sweep, daemon=True).start()
    train_group([member], Display(quiet=True))
