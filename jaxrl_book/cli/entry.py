"""Run a command, and turn however it ends into a message and an exit status."""

import importlib
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from jaxrl_book.cli import process
from jaxrl_book.errors import InputError, TrainingError
from jaxrl_book.training.signals import Interrupted


def exit_status(name: str, argv: Sequence[str]) -> int:
    try:
        importlib.import_module(f"jaxrl_book.cli.{name}").main(list(argv))
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except KeyboardInterrupt as interruption:
        print("Interrupted.", file=sys.stderr)
        return getattr(interruption, "exit_status", 130)
    except BrokenPipeError:
        return 141
    except (InputError, TrainingError, OSError) as error:
        if isinstance(error, TrainingError) and not isinstance(error.__cause__, OSError | None):
            traceback.print_exception(error.__cause__)
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def run_command(name: str) -> NoReturn:
    def terminate(number: int, _frame: Any) -> None:
        raise Interrupted(number)

    signal.signal(signal.SIGTERM, terminate)
    process.prepare()
    status = exit_status(name, sys.argv[1:])
    if status in (0, 2):
        sys.exit(status)
    # After a failure, a tidy exit could wait for ever on a lost host or a stuck environment.
    sys.stderr.flush()
    if status != 141:
        sys.stdout.flush()
    os._exit(status)
