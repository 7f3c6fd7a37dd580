"""CSV logs that grow as a run goes, and are cut back to a checkpoint when it resumes.

People open them in spreadsheets, so nothing relies on their bytes: only on their rows and names.
"""

import csv
import io
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl_book.errors import InputError
from jaxrl_book.runs.storage.files import sync, write_atomically

# A spreadsheet runs a cell that starts so, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_HEADER = re.compile(rb"(?i)(?:^|(?<=[\r\n]))[^\r\n]*env[_ ]?steps[^\r\n]*")
_DECIMAL_COMMA = r"^([-+]?\d+),(\d+(?:[eE][-+]?\d+)?) *$"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3} *"


class _Table(NamedTuple):
    title: str  # whatever stands above the names
    names: list[str]
    cells: Any  # a DataFrame, or None if there is no file
    numbers: dict[str, np.ndarray]


class Log:
    """Every row has a number in each `required` column, and `env_steps` never falls.

    With `has_metrics`, any other column that has numbers is read too. The rest are only kept.
    """

    def __init__(self, path: Path, required: Sequence[str], has_metrics: bool) -> None:
        self.path, self._required, self._has_metrics = path, list(required), has_metrics
        self._header: list[str] = []
        self.rows = 0

    def read(self, also: Sequence[str] = ()) -> dict[str, np.ndarray]:
        """Columns by name, with NaN for a blank. A log that is missing has none.

        `also` names more columns of numbers, which need not be there.
        """
        return self._load(also, as_text=False).numbers

    def keep_until(self, steps: int, columns: Sequence[str]) -> dict[str, np.ndarray]:
        """Drop the rows after `steps`, get ready to append `columns`, and return what is left."""
        title, names, cells, numbers = self._load(columns, as_text=True)
        self._header = names + [name for name in columns if name not in names]
        self.rows = int(np.sum(numbers.get("env_steps", np.zeros(0)) <= steps))
        text = title + as_csv([self._header])
        if self.rows:
            rows = cells.iloc[: self.rows].reindex(columns=range(len(self._header)))
            text += rows.to_csv(header=False, index=False, lineterminator="\n")
        write_atomically(self.path, text)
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

    def commit(self) -> None:
        sync(self.path)

    def _load(self, also: Sequence[str], as_text: bool) -> _Table:
        try:
            data = self.path.read_bytes() if self.path.exists() else b""
            return self._parse(data, also, as_text) if data.strip() else _Table("", [], None, {})
        except UnicodeDecodeError as error:
            raise InputError(f"{self.path} is not UTF-8 text; save it as CSV UTF-8") from error
        except (OSError, ValueError, csv.Error) as error:
            raise InputError(f"cannot read {self.path}: {str(error).strip()}") from error

    def _parse(self, data: bytes, also: Sequence[str], as_text: bool) -> _Table:
        import pandas as pd  # late, because starting a run does not need it

        if not (found := _HEADER.search(data)):
            raise ValueError("it must be UTF-8 text with a column named 'env_steps'")
        title, header = data[: found.start()], found[0].decode("utf-8-sig")
        separator = next((character for character in header if character in ",;\t"), ",")
        names = self._names(next(csv.reader([header], delimiter=separator)), also)
        skipped = len(title.splitlines()) + 1
        may_have_commas = separator != "," or b'"' in data
        cells = pd.read_csv(
            io.BytesIO(data.replace("\N{MINUS SIGN}".encode(), b"-")),
            sep=separator,
            names=range(len(names) + 1),  # the last is for cells that have no column
            skiprows=skipped,
            dtype=str if as_text or may_have_commas else None,
            keep_default_na=False,
            na_values=["", "nan", "NaN"],
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
        cells.index = range(skipped + 1, skipped + 1 + len(cells))  # the lines of the file
        cells = cells.dropna(how="all")
        if len(extra := cells.pop(len(names)).dropna()):
            raise ValueError(f"line {extra.index[0]} has more cells than there are names")
        wanted = {
            name: place
            for place, name in enumerate(names)
            if name in (*self._required, *also)
            or (name and self._has_metrics and not _is_remarks(cells[place]))
        }
        for name in (*self._required, *wanted):
            if names.count(name) != 1:
                raise ValueError(f"it needs one column named {name!r}, and has {header[:80]!r}")
        if may_have_commas:
            cells = _with_decimal_points(cells, wanted)
        # A crash can leave half of the last line.
        may_be_torn = len(cells) > 0 and data[-1] not in b"\r\n" and pd.isna(cells.iloc[-1, -1])
        numbers, length = {}, len(cells)
        for name, place in wanted.items():
            numbers[name] = np.array(pd.to_numeric(cells[place], errors="coerce"), float)
            bad = np.isnan(numbers[name]) & (cells[place].notna() | (name in self._required))
            if name == "env_steps":
                bad |= ~np.isfinite(numbers[name]) | (numbers[name] != numbers[name].round())
            if may_be_torn and bad.iloc[-1]:
                length = len(cells) - 1
            if len(wrong := cells[place][:length][bad[:length]]):
                raise _not_a_number(name, wrong)
        numbers = {name: column[:length] for name, column in numbers.items()}
        if (np.diff(numbers["env_steps"]) < 0).any():
            raise ValueError("it is out of order; sort it by env_steps")
        return _Table(title.decode("utf-8-sig"), names, cells, numbers)

    def _names(self, header: list[str], also: Sequence[str]) -> list[str]:
        """`Env Steps` is `env_steps`, unless another column is spelt exactly so."""
        names = [cell.strip() for cell in header]
        names = [name[1:] if name[:1] == "'" and _FORMULA.match(name) else name for name in names]
        known = [*self._required, *also]
        if self._has_metrics and "env_steps" not in names:  # then all of them were retyped
            known += [name.lower().replace(" ", "_") for name in names]
            known = list({_letters(name): name for name in reversed(known)}.values())
        missing = {_letters(name): name for name in known if name not in names}
        return [name if name in known else missing.get(_letters(name), name) for name in names]


def _is_remarks(cells: Any) -> bool:
    """Whether a column has words, and nothing like a number."""
    words = cells.dropna()
    if cells.dtype.kind in "iuf" or words.empty:
        return False
    return not words.astype(str).str.fullmatch(r"\W*(\d[\d\WeE]*|inf)").any()


def _letters(name: str) -> str:
    return re.sub("[ _]", "", name.lower())


def _with_decimal_points(cells: Any, wanted: dict[str, int]) -> Any:
    """Commas are decimal if one of them cannot mark thousands, and no point could."""
    steps = cells[wanted["env_steps"]].dropna()
    if len(grouped := steps[steps.str.fullmatch(_THOUSANDS)]):
        raise _not_a_number("env_steps", grouped)
    texts = cells[list(wanted.values())].melt()["value"].dropna().drop_duplicates()
    has_comma, is_unclear = texts.str.fullmatch(_DECIMAL_COMMA), texts.str.fullmatch(_THOUSANDS)
    if not (has_comma & ~is_unclear).any() or (is_unclear & ~has_comma).any():
        return cells
    return cells.replace(_DECIMAL_COMMA, r"\1.\2", regex=True)


def _not_a_number(name: str, cells: Any) -> ValueError:
    kind = "a whole number" if name == "env_steps" else "a number"
    text = "" if cells.isna().iloc[0] else str(cells.iloc[0])[:40]
    if re.search(r"\d[., ]\d{3}|\d,\d", text):
        kind += ", with one kind of decimal mark and none between thousands"
    return ValueError(f"line {cells.index[0]}: {name} must be {kind}, not {text!r}")


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe, and so stays text."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        digits = 8 if abs(float(value)) < 1e6 else 15  # a large number keeps its last digits
        return "" if np.isnan(value) else f"{value:.{digits}g}"
    if not isinstance(value, str):
        return value
    text = value.replace("\r", "\n")  # before Python 3.13, csv leaves a lone return unquoted
    return f"'{text}" if _FORMULA.match(value) else text
