"""The run folder. It holds no absolute path, so it can be moved."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError
from jaxrl_book.runs.storage import config
from jaxrl_book.runs.storage.checkpoints import Checkpoints
from jaxrl_book.runs.storage.files import check_version, write_atomically, write_json
from jaxrl_book.runs.storage.tables import read_table

_OURS = ("config.toml", "metrics.csv", "episodes.csv", "summary.json", "checkpoints", "sweep.json")


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make the folder and be its only writer. The system frees the lock however we end."""
    lock = filelock.FileLock(path / ".lock", blocking=False)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"another process is writing {path}") from error
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.metrics = self.path / "metrics.csv"
        self.episodes = self.path / "episodes.csv"
        self.checkpoints = Checkpoints(self.path / "checkpoints")

    @property
    def holds_run(self) -> bool:
        return (self.path / "config.toml").is_file() and (self.path / "spaces.json").is_file()

    def require_free(self) -> None:
        if self.holds_run:
            raise InputError(
                f"{self.path} already holds a run; resume it, or choose another folder"
            )
        if taken := [name for name in _OURS if (self.path / name).exists()]:
            raise InputError(f"{self.path} already holds {taken[0]}; choose another folder")

    def require_run(self) -> None:
        if not self.holds_run:
            why = "does not exist" if not self.path.exists() else "is not a run folder"
            if (self.path / "sweep.json").exists():
                why = "is a sweep; choose one of the runs inside it"
            raise InputError(f"{self.path} {why}")
        if summary := self.read_summary():
            check_version(summary, self.path)

    def write_setup(self, values: dict[str, Any], codec: Codec) -> None:
        write_json(self.path / "spaces.json", dataclasses.asdict(codec))
        write_atomically(self.path / "config.toml", config.dumps(values))

    def read_config(self) -> dict[str, Any]:
        return config.read(self.path / "config.toml")

    def read_episodes(self) -> dict[str, np.ndarray]:
        return read_table(self.episodes)

    def read_metrics(self) -> dict[str, np.ndarray]:
        return read_table(self.metrics)

    def read_codec(self) -> Codec:
        return Codec(**self._read_json("spaces.json"))

    def read_summary(self) -> dict[str, Any]:
        return self._read_json("summary.json") if (self.path / "summary.json").exists() else {}

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_json(self.path / "summary.json", summary)

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            return json.loads((self.path / name).read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {self.path / name}: {error}") from error
