"""CSV logs that grow as a run goes, and are cut back to a checkpoint when it resumes."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl_book.runs.storage.files import sync


class Table:
    def __init__(self, path: Path, columns: Sequence[str], keep_bytes: int = 0) -> None:
        self.path, self.columns = path, list(columns)
        with path.open("ab") as file:
            file.truncate(min(keep_bytes, file.tell()))
        if path.stat().st_size == 0:
            self.append([self.columns])
        else:
            with path.open(encoding="utf-8") as text:
                self.columns = next(csv.reader(text))

    def append(self, rows: Iterable[Iterable[Any]]) -> None:
        text = "".join(",".join(map(_cell, row)) + "\n" for row in rows)
        if text:
            with self.path.open("ab") as file:
                file.write(text.encode())

    def commit(self) -> int:
        """The size on disk, to which a resumed run cuts the file back."""
        sync(self.path)
        return self.path.stat().st_size


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.8g}"
    return str(value)


def read_table(path: Path) -> dict[str, np.ndarray]:
    """Columns by name. An empty cell is NaN, and an unfinished last line is left out."""
    text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    header, *rows = list(csv.reader(io.StringIO(text[: text.rfind("\n") + 1]))) or [[]]
    cells = np.array([[cell or "nan" for cell in row] for row in rows if row], float)
    return dict(zip(header, cells.reshape(len(cells), len(header)).T, strict=True))
