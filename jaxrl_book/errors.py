"""The two ways a run can go wrong, and the wording they share."""

import difflib
from collections.abc import Iterable
from typing import Any, TypeVar

Value = TypeVar("Value")


class InputError(ValueError):
    """Something the caller asked for cannot be done. Commands exit with status 2."""


class TrainingError(RuntimeError):
    """A run that had started cannot go on. Commands exit with status 1."""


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
