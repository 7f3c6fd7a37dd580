"""A run's log as it was when the run was opened."""

import contextlib
from collections.abc import Sequence

import numpy as np

from jaxrl_book.errors import InputError
from jaxrl_book.runs.storage.tables import Log


class OpenedLog:
    """Read on first use. If the run has trained on since it was opened, later rows are left out."""

    def __init__(self, log: Log, also: Sequence[str], steps: int) -> None:
        self._log, self._also, self._steps = log, also, steps
        self._stamp = self._stamp_now()
        self._columns: dict[str, np.ndarray] | None = None if self._stamp else {}

    def read(self) -> dict[str, np.ndarray]:
        if self._columns is None:
            columns = self._log.read(self._also)
            if (stamp := self._stamp_now()) is None:
                raise InputError(f"{self._log.path} has been moved or deleted; load the run again")
            if stamp != self._stamp:
                columns = {n: x[columns["env_steps"] <= self._steps] for n, x in columns.items()}
            self._columns = columns
        return self._columns

    def _stamp_now(self) -> tuple[int, int] | None:
        with contextlib.suppress(FileNotFoundError):
            return (found := self._log.path.stat()).st_size, found.st_mtime_ns
        return None
