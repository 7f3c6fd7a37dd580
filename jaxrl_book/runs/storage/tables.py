"""CSV logs that grow as a run goes, and are cut back to a checkpoint when it resumes.

People open them in spreadsheets, so nothing relies on their bytes: only on their rows and names.
"""

import csv
import io
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl_book.errors import InputError
from jaxrl_book.runs.storage.files import sync, write_atomically


class Log:
    """Every row has a number in each `required` column, and `env_steps` never falls.

    Other columns are numbers or blank if `has_metrics`, and otherwise are the user's own business.
    """

    def __init__(self, path: Path, required: Sequence[str], has_metrics: bool) -> None:
        self.path, self._required, self._has_metrics = path, list(required), has_metrics
        self._header: list[str] = []
        self.rows = 0

    def read(self, also: Sequence[str] = ()) -> dict[str, np.ndarray]:
        """Columns by name, with NaN for a blank. A log that is missing has none.

        `also` names more columns of numbers, which need not be there.
        """
        return self._parse(also)[2]

    def keep_until(self, steps: int, columns: Sequence[str]) -> dict[str, np.ndarray]:
        """Drop the rows after `steps`, get ready to append `columns`, and return what is left."""
        header, rows, numbers = self._parse()
        self._header = header + [name for name in columns if name not in header]
        self.rows = int(np.sum(numbers.get("env_steps", np.zeros(0)) <= steps))
        kept = [row + [""] * (len(self._header) - len(row)) for row in rows[: self.rows]]
        write_atomically(self.path, as_csv([self._header, *kept]))
        return {name: numbers.get(name, np.zeros(0))[: self.rows] for name in self._required}

    def append(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """A name that is new gets a column."""
        if new := {name: None for row in rows for name in row if name not in self._header}:
            self.keep_until(sys.maxsize, list(new))
        if rows:
            text = as_csv([row.get(name, "") for name in self._header] for row in rows)
            try:
                with self.path.open("ab") as file:
                    file.write(text.encode())
            except OSError as error:  # a failed write does not name its file
                raise OSError(error.errno, error.strerror, str(self.path)) from None
            self.rows += len(rows)

    def commit(self) -> int:
        """The size on disk, once it is all there."""
        sync(self.path)
        return self.path.stat().st_size

    def _parse(
        self, also: Sequence[str] = ()
    ) -> tuple[list[str], list[list[str]], dict[str, np.ndarray]]:
        try:
            text = self.path.read_text(encoding="utf-8-sig") if self.path.exists() else ""
            lines = list(enumerate(csv.reader(io.StringIO(text)), 1))
        except (OSError, UnicodeDecodeError, csv.Error) as error:
            raise InputError(f"cannot read {self.path} as UTF-8 CSV: {error}") from error
        if not (lines := [(number, row) for number, row in lines if "".join(row).strip()]):
            return [], [], {}
        header = [name.strip() for name in lines[0][1]]
        others = [name for name in header if name in also]
        wanted = [n for n in header if n] if self._has_metrics else self._required + others
        for name in (*self._required, *wanted):
            if header.count(name) != 1:
                raise InputError(
                    f"{self.path} needs one column named {name!r}, but its first line is "
                    f"{','.join(header)[:80]!r}; it must start with the names, between commas"
                )
        rows, numbers, places = [], [], {name: header.index(name) for name in wanted}
        for number, row in lines[1:]:
            try:
                numbers.append(self._numbers(row, places, len(header)))
                rows.append(row)
            except ValueError as error:
                is_torn = number == lines[-1][0] and not text.endswith("\n")
                if not (is_torn and (len(row) < len(header) or not row[-1])):
                    raise InputError(f"{self.path}, line {number}: {error}") from None
        table = np.array(numbers, float).reshape(len(rows), len(wanted))
        columns = dict(zip(wanted, table.T, strict=True))
        if (np.diff(columns["env_steps"]) < 0).any():
            raise InputError(f"{self.path} is out of order; sort it by env_steps")
        return header, rows, columns

    def _numbers(self, row: list[str], places: dict[str, int], width: int) -> list[float]:
        if "".join(row[width:]).strip():
            raise ValueError(f"there are {len(row)} cells for {width} columns")
        numbers = []
        for name, place in places.items():
            cell = row[place].strip() if place < len(row) else ""
            try:
                numbers.append(float(cell if cell or name in self._required else "nan"))
            except ValueError:
                raise ValueError(f"{name} must be a number, not {cell[:40]!r}") from None
            if name == "env_steps" and not math.isfinite(numbers[-1]):
                raise ValueError(f"env_steps must be a count, not {cell!r}")
        return numbers


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if value != value else f"{value:.8g}"
    return value
