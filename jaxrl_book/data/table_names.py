"""Which columns of a table hold what. Letter case, spaces and punctuation do not matter."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from typing import Any

from jaxrl_book.data.columns import UNCLEAR_ENDING
from jaxrl_book.errors import InputError, unknown

_OBSERVATION = "obs|observations?|states?"
USUAL_NAMES = {
    "observations": _OBSERVATION,
    "actions": "act|actions?",
    "rewards": "rewards?",
    "next_observations": f"next_?(?:{_OBSERVATION})",
    "terminals": "terminals?|terminated|terminations?",
    "timeouts": "time_?outs?|truncated|truncations?",
    "episodes": "episodes?(?:_?id)?",
    "steps": "(?:time_?)?steps?",
}
VECTORS = ("observations", "actions", "next_observations")


class TableNames:
    """`given` has, by role, the user's own names for columns, or "none" where there is none."""

    def __init__(self, given: Mapping[str, Any] | None) -> None:
        self._given: dict[str, list[str]] = {}
        for role, names in (given or {}).items():
            if role not in USUAL_NAMES:
                raise unknown("key of data_columns", str(role), USUAL_NAMES)
            listed = names if isinstance(names, list | tuple) else str(names).split(",")
            self._given[role] = [str(name) for name in listed if _plain(name) != "none"]

    def score(self, header: Sequence[str]) -> int:
        """How many roles a line has names for, if it is taken as the header."""
        usual = sum(bool(_usual(role, header)) for role in USUAL_NAMES)
        own = (any(_matching(name, header) for name in names) for names in self._given.values())
        return usual + sum(own)

    def places(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each role that the table has, where its columns are."""
        found = {
            role: [place for name in names for place in _named(name, header)]
            for role, names in self._given.items()
        }
        taken = {place for places in found.values() for place in places}
        for role in USUAL_NAMES:
            found.setdefault(role, [place for place in _usual(role, header) if place not in taken])
        if "next_observations" not in self._given:
            found["next_observations"] = _following(header, found)
        self._require_clear(header, found)
        return {role: found[role] for role in USUAL_NAMES if found[role]}

    def _require_clear(self, header: Sequence[str], found: dict[str, list[int]]) -> None:
        names = [_plain(name) for name in header]
        for role, places in found.items():
            if twice := [header[place] for place in places if names.count(names[place]) > 1]:
                raise InputError(f"it has two columns named {twice[0]!r}")
            if role not in VECTORS and len(places) > 1:
                both = " and ".join(repr(header[place]) for place in places)
                raise InputError(f"{role} could be {both}; choose with --data-columns {role}=NAME")
        listed = ", ".join(filter(None, header[:30]))
        for role in ("observations", "actions", "rewards"):
            if not found[role] and not (role == "rewards" and role in self._given):
                raise InputError(
                    f"it has no column for {role}, only {listed}. Name yours with --data-columns "
                    f"{role}={'NAME,NAME' if role in VECTORS else 'NAME, or for bc rewards=none'}"
                )
        if found["terminals"] or "terminals" in self._given:
            return
        unused = (name for place, name in enumerate(names) if place not in found["timeouts"])
        if unclear := {"done", "dones"}.intersection(unused):
            raise InputError(
                f"the column {min(unclear)} {UNCLEAR_ENDING}. Give --data-columns "
                f"terminals={min(unclear)}, or timeouts={min(unclear)}"
            )
        if not found["timeouts"]:
            raise InputError(
                f"it has no column for terminals or timeouts, only {listed}. Name yours with "
                f"--data-columns terminals=NAME timeouts=NAME, or give terminals=none"
            )


def _plain(name: Any) -> str:
    return re.sub(r"[^\w*]+", "_", str(name).lower()).strip("_")


def _usual(role: str, header: Sequence[str]) -> list[int]:
    """`obs_2` comes before `obs_10`. Where no column is numbered, any `obs_NAME` counts."""
    stem = f"(?:{USUAL_NAMES[role]})"
    names = dict(enumerate(map(_plain, header)))
    pattern = rf"{stem}_?(\d*)" if role in VECTORS else f"{stem}()"
    numbered = {place: re.fullmatch(pattern, name) for place, name in names.items()}
    numbers = {place: int(found[1] or 0) for place, found in numbered.items() if found}
    if numbers or role not in VECTORS:
        return sorted(numbers, key=numbers.__getitem__)
    return [place for place, name in names.items() if re.fullmatch(f"{stem}_.+", name)]


def _following(header: Sequence[str], found: dict[str, list[int]]) -> list[int]:
    """`next_speed` goes with `speed`, wherever it stands."""
    twins = [_matching(f"next_{header[place]}", header) for place in found["observations"]]
    return [places[0] for places in twins] if all(twins) else found["next_observations"]


def _matching(name: str, header: Sequence[str]) -> list[int]:
    pattern = _plain(name)
    return [i for i, other in enumerate(header) if fnmatch.fnmatchcase(_plain(other), pattern)]


def _named(name: str, header: Sequence[str]) -> list[int]:
    if not (places := _matching(name, header)):
        raise unknown("column", name, header)
    return places
