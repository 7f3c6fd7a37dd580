"""Say which of a sweep's runs have not learnt, in one line for each diagnosis."""

import re
from collections.abc import Mapping, Sequence

from jaxrl_book.errors import InputError
from jaxrl_book.runs.display import warn
from jaxrl_book.runs.finished import diagnosis_of
from jaxrl_book.sweeps.grid import Member

_NUMBER = re.compile(r"-?\d[\d,]*(\.\d+)?(e[+-]\d+)?")
_MOST_NAMED = 5


def of_members(finished: Sequence[Member]) -> dict[str, str | None]:
    """Some may have finished long ago, and a log that has been damaged since costs no result."""
    found = {}
    for _, plan, folder in finished:
        try:
            found[folder.path.name] = diagnosis_of(plan, folder)
        except InputError as error:
            warn(f"{folder.path.name} cannot be diagnosed: {error}")
    return found


def summed_up(diagnoses: Mapping[str, str | None]) -> list[str]:
    """From each run's diagnosis, by its name. Those that differ only in their figures are one."""
    alike: dict[str, list[str]] = {}
    for name, diagnosis in diagnoses.items():
        if diagnosis:
            alike.setdefault(_NUMBER.sub("", diagnosis), []).append(name)
    lines = []
    for first, *others in alike.values():
        line = f"{first}: {diagnoses[first]}"
        if others:
            unnamed = len(others) - _MOST_NAMED
            more = f" and {unnamed} more" if unnamed > 0 else ""
            line += f" Likewise {', '.join(others[:_MOST_NAMED])}{more}."
        lines.append(line)
    return lines
