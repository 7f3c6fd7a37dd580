"""Run a command, and turn however it ends into a message and an exit status."""

import importlib
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from jaxrl_book.cli import process
from jaxrl_book.errors import FROM_THE_ENVIRONMENT, InputError, TrainingError, has_note
from jaxrl_book.runs.signals import Interrupted
from jaxrl_book.runs.storage.files import STORAGE_ERRORS


def exit_status(name: str, argv: Sequence[str]) -> int:
    try:
        importlib.import_module(f"jaxrl_book.cli.{name}").main(list(argv))
    except KeyboardInterrupt as interruption:
        print("Interrupted.", file=sys.stderr)
        return getattr(interruption, "exit_status", 130)
    except BaseException as error:
        return _explain(error)
    return 0


def _explain(error: BaseException) -> int:
    """Our own errors and the disk's get one line. Anyone else's get their traceback."""
    if has_note(error, FROM_THE_ENVIRONMENT):
        traceback.print_exception(error)
    elif isinstance(error, SystemExit) and not has_note(error):
        return int(error.code or 0)
    elif isinstance(error, BrokenPipeError):  # whoever read our output has gone
        return 141
    elif isinstance(error, InputError | TrainingError):
        if isinstance(error, TrainingError) and not isinstance(error.__cause__, OSError | None):
            traceback.print_exception(error.__cause__)
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) and not has_note(error) else 1
    elif isinstance(error, OSError) and error.errno in STORAGE_ERRORS:
        where = f": {error.filename}" if error.filename else ""
        print(f"error: {error.strerror}{where}", file=sys.stderr)
    else:
        traceback.print_exception(error)
    return 1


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
