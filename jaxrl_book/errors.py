"""The ways a run can end early, and the wording they share."""

import difflib
import functools
import traceback
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

Value = TypeVar("Value")
Function = TypeVar("Function", bound=Callable[..., Any])


class InputError(ValueError):
    """Something the caller asked for cannot be done. Commands exit with status 2."""


class TrainingError(RuntimeError):
    """A run that had started cannot go on. Commands exit with status 1."""


class Diverged(TrainingError):
    """A loss, a weight or the data stopped being finite."""


class StopTraining(Exception):
    """Raise it from a callback or a hook. The run saves, evaluates, and ends as finished."""


NO_LEGAL_ACTION = "an action mask allows no action, although the episode has not ended"
LOST_PEER = "another process of this run has stopped, or cannot be reached"
# Notes on an exception, which keep its type for whoever catches it in Python.
FROM_THE_ENVIRONMENT = "The environment raised this."
DURING_A_RUN = "The run had started, and has stopped."


def has_note(error: BaseException, *notes: str) -> bool:
    """Whether the error, or its cause, has one of the `notes`; by default, either of ours."""
    found = [note for e in (error, error.__cause__) for note in getattr(e, "__notes__", ())]
    return not set(notes or (FROM_THE_ENVIRONMENT, DURING_A_RUN)).isdisjoint(found)


def from_the_environment(function: Function) -> Function:
    """Whatever `function` raises is marked, lest it pass for a closed pipe or for bad input."""

    @functools.wraps(function)
    def marking(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (Exception, SystemExit, GeneratorExit) as error:
            if not has_note(error) and not _is_our_refusal(error):
                error.add_note(FROM_THE_ENVIRONMENT)
            raise

    return cast(Function, marking)


def _is_our_refusal(error: BaseException) -> bool:
    *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
    return isinstance(error, InputError) and innermost.f_globals.get("__name__", "").startswith(
        "jaxrl_book."
    )


def require(name: str, value: Value, kind: Any, expected: str) -> Value:
    """`value`, if it is an instance of `kind`."""
    if not isinstance(value, kind):
        is_brief = value is None or isinstance(value, str | int | float | type)
        found = f"{value!r:.60}" if is_brief else f"a {type(value).__name__}"
        raise InputError(f"{name} must be {expected}, not {found}")
    return value


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """An error for a misspelt name that offers the nearest match, or else a short list."""
    by_lower_case = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    message = f"unknown {kind} {name!r}."
    if nearest:
        message += f" Did you mean {by_lower_case[nearest[0]]!r}?"
    elif 0 < len(by_lower_case) <= 16:
        message += f" Choose from: {', '.join(by_lower_case.values())}."
    return InputError(message)
