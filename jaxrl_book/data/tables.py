"""A table with a row for each step: CSV, Parquet or a pandas DataFrame."""

import csv
import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxrl_book.data.columns import Columns, compact, from_extra, require_memory
from jaxrl_book.data.table_names import TableNames
from jaxrl_book.errors import InputError

_SEPARATORS = ",;\t|"
_FIRST_LINES = 200  # among which the header is looked for
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_DECIMAL_COMMA = re.compile(r"[-+\N{MINUS SIGN}]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2},\d{3}")


def read_csv(path: Path, names: TableNames) -> Columns:
    require_memory(path.stat().st_size)
    try:
        with path.open(encoding="utf-8-sig") as file:
            first_lines = list(itertools.islice(file, _FIRST_LINES))
        line, separator = _find_header(first_lines, names)
        header, *rows = csv.reader(first_lines[line:], delimiter=separator, skipinitialspace=True)
        places = names.places(header)
        used = set(itertools.chain(*places.values()))
        decimal = _decimal_mark([x.strip() for row in rows for i, x in enumerate(row) if i in used])
        cells = pd.read_csv(
            path,
            sep=separator,
            decimal=decimal,
            names=range(len(header) + 1),  # the last is for cells that have no column
            skiprows=line + 1,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except UnicodeDecodeError as error:
        raise InputError("it is not UTF-8 text; save it as CSV UTF-8") from error
    cells.index = pd.RangeIndex(line + 2, line + 2 + len(cells))
    if len(extra := cells.pop(len(header)).dropna()):
        raise InputError(f"line {extra.index[0]} has more cells than there are names")
    return _columns(cells, header, places, "line", decimal)


def read_parquet(path: Path, names: TableNames) -> Columns:
    metadata = from_extra("pyarrow.parquet", "parquet").read_metadata(path)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    require_memory(8 * sum(g.column(i).num_values for g in groups for i in range(g.num_columns)))
    return from_frame(pd.read_parquet(path), names)


def from_frame(frame: pd.DataFrame, names: TableNames) -> Columns:
    """A cell may hold a whole vector. A named index counts as a column."""
    frame = frame.reset_index(drop=not any(frame.index.names))
    header = [str(name) for name in frame.columns]
    return _columns(frame.set_axis(range(len(header)), axis=1), header, names.places(header), "row")


def _find_header(lines: list[str], names: TableNames) -> tuple[int, str]:
    """The line and the separator that give the most names that we know, and then the most cells."""

    def merit(candidate: tuple[int, str]) -> tuple[int, int]:
        line, separator = candidate
        cells = next(csv.reader([lines[line]], delimiter=separator, skipinitialspace=True), [])
        words = [cell for cell in cells if re.match(r"\s*[^\W\d]", cell)]
        return names.score(words), len(words)

    if not lines:
        raise InputError("it is empty")
    return max(itertools.product(range(len(lines)), _SEPARATORS), key=merit)


def _decimal_mark(cells: list[str]) -> str:
    """Commas are decimal if one of them cannot mark thousands."""
    is_clear = any(_DECIMAL_COMMA.fullmatch(x) and not _THOUSANDS.fullmatch(x) for x in cells)
    return "," if is_clear else "."


def _columns(
    cells: pd.DataFrame,
    header: list[str],
    places: dict[str, list[int]],
    unit: str,
    decimal: str = ".",
) -> Columns:
    """The index of `cells` counts in `unit`s, which are lines or rows."""
    is_filled = cells.notna().any(axis=1).to_numpy()
    if not is_filled.any():
        raise InputError("it has no steps")

    def numbers(place: int) -> np.ndarray:
        return _numbers(cells[place][is_filled], header[place], unit, decimal)

    arrays = {"rewards": np.zeros(is_filled.sum(), np.float32)}
    for role, own in places.items():
        if role == "episodes":  # which may be any labels
            labels = cells[own[0]][is_filled]
            _refuse_any(labels[labels.isna()], header[own[0]], unit)
            arrays[role] = pd.factorize(labels)[0]
        elif role == "steps":
            arrays[role] = numbers(own[0])
        else:
            arrays[role] = np.column_stack([compact(numbers(place)) for place in own])
    used = set(itertools.chain(*places.values()))
    lists = {role: [header[place] for place in own] for role, own in places.items()}
    lists["not used"] = [name for place, name in enumerate(header) if name and place not in used]
    note = "; ".join(f"{role}: {_briefly(names)}" for role, names in lists.items() if names)
    lines = cells.index.to_numpy()[is_filled] if unit == "line" else None
    return Columns(arrays, lines, notes=(f"Its columns are {note}.",))


def _numbers(column: pd.Series, name: str, unit: str, decimal: str) -> np.ndarray:
    """[rows], or [rows, size] where each cell holds a vector."""
    values: Any = column
    if isinstance(column.iloc[0], list | np.ndarray):
        shapes = column.map(np.shape)
        _refuse_any(column[shapes != shapes.iloc[0]], name, unit, f"of shape {shapes.iloc[0]}")
        values = np.stack(column.tolist())
    elif not pd.api.types.is_numeric_dtype(column):
        text = column.astype(str).str.strip().str.lower().replace(_WORDS)
        text = text.str.replace("\N{MINUS SIGN}", "-")
        if decimal == ",":  # and so a point may mark thousands
            text = text.mask(text.str.contains(".", regex=False)).str.replace(",", ".")
        values = pd.to_numeric(text, errors="coerce")
    values = np.asarray(values, float)
    _refuse_any(column[~np.isfinite(values).reshape(len(values), -1).all(1)], name, unit)
    return values


def _refuse_any(wrong: pd.Series, name: str, unit: str, kind: str = "a finite number") -> None:
    if wrong.empty:
        return
    text = str(wrong.iloc[0])[:40]
    if re.fullmatch(r"[-+]?\d+([.,\s]\d+)+", text):
        kind += ", with one kind of decimal mark and none between thousands"
    fault = "is empty or NaN" if wrong.isna().iloc[0] else f"must be {kind}, not {text!r}"
    others = f" ({len(wrong):,} {unit}s in all)" if len(wrong) > 1 else ""
    raise InputError(f"{unit} {wrong.index[0]}: {name.strip()} {fault}{others}")


def _briefly(names: list[str]) -> str:
    names = [name.strip() for name in names]
    return ", ".join(names if len(names) <= 6 else [*names[:2], "...", names[-1]])
