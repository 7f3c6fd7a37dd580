"""The run folder. It holds no absolute path, so it can be moved."""

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError
from jaxrl_book.fingerprints import Fingerprint
from jaxrl_book.runs.display import warn
from jaxrl_book.runs.storage import config, migrate
from jaxrl_book.runs.storage.checkpoints import Checkpoints
from jaxrl_book.runs.storage.files import (
    check_version,
    read_json,
    unused_path,
    write_atomically,
    write_json,
)
from jaxrl_book.runs.storage.tables import Log

EPISODE_COLUMNS = ["env_steps", "return", "length"]
METRIC_COLUMNS = [
    "env_steps",
    "updates",
    "wall_seconds",
    "steps_per_second",
    "episodes",
    "mean_return",
]
CUT_COLUMN = "episode_cut"  # of evaluations.csv, once some episode was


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


class Origin(NamedTuple):
    """What a run began with, and the `changes` of its last resume. People edit `config.toml`.

    `old_digests` are those that `migrate` gives the `objects`, to match them with older runs'.
    """

    settings: dict[str, Any]
    objects: dict[str, Fingerprint]
    old_digests: dict[str, str]
    environment: str | None
    changes: dict[str, Any]


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.config = self.path / "config.toml"
        self.metrics = Log(self.path / "metrics.csv", ["env_steps", "wall_seconds"], True)
        self.episodes = Log(self.path / "episodes.csv", EPISODE_COLUMNS, False)
        self.evaluations = Log(self.path / "evaluations.csv", EPISODE_COLUMNS, False)
        self.logs = self.metrics, self.episodes, self.evaluations
        self.checkpoints = Checkpoints(self.path / "checkpoints")

    @property
    def holds_run(self) -> bool:
        return self.config.is_file() and (self.path / "spaces.json").is_file()

    def require_free(self) -> None:
        if self.holds_run:
            raise InputError(
                f"{self.path} already holds a run; resume it, or choose another folder"
            )
        names = [self.config.name, *(log.path.name for log in self.logs)]
        names += ["summary.json", "checkpoints", "sweep.json"]
        try:
            read_json(self.path / "origin.json", config=str, objects=dict)
        except InputError:  # or else a run that was killed as it began left these two
            names += ["origin.json", "spaces.json"]
        if taken := [name for name in names if os.path.lexists(self.path / name)]:
            raise InputError(f"{self.path} already holds {taken[0]}; choose another folder")

    def require_run(self) -> None:
        if not self.holds_run:
            why = "does not exist" if not self.path.exists() else "is not a run folder"
            if (self.path / "checkpoints").exists():
                missing = "spaces.json" if self.config.exists() else "config.toml"
                why = f"is damaged: it lacks {missing}"
            if (self.path / "sweep.json").exists():
                why = "is a sweep; choose one of the runs inside it"
            raise InputError(f"{self.path} {why}")
        if summary := self.read_summary():
            check_version(summary, self.path)

    def write_setup(self, codec: Codec, origin: Origin, groups: dict[str, list[str]]) -> None:
        self._write_origin(origin)
        write_json(self.path / "spaces.json", dataclasses.asdict(codec))
        write_atomically(self.config, config.dumps_in_groups(origin.settings, groups))

    def record_changes(self, changes: dict[str, Any]) -> None:
        """Note the settings that a run goes on with. Other edits of the config stay in it."""
        saved, origin = self.read_config(), self.read_origin()
        if saved != saved | changes:
            write_atomically(self.config, config.with_changes(self.config, changes))
        if not origin.settings or origin.changes != changes:
            self._write_origin(origin._replace(settings=origin.settings or saved, changes=changes))

    def make_way_after(self, steps: int) -> None:
        """Before a run goes on from `steps`. If it had saved further on, its logs are kept."""
        if (reached := self.read_summary().get("checkpoint_steps") or 0) > max(steps, 0):
            for log in (log for log in self.logs if log.path.exists()):
                aside = unused_path(self.path, f"{log.path.stem}.{reached}", ".unused.csv")
                shutil.copy(log.path, aside)
            warn(f"The run had saved step {reached:,}. Its logs are kept as *.unused.csv.")
        self.checkpoints.set_aside_after(steps)

    def read_config(self) -> dict[str, Any]:
        return config.read(self.config)

    def read_origin(self) -> Origin:
        path = self.path / "origin.json"
        found = read_json(path, config=str, objects=dict) if path.exists() else None
        record = migrate.origin_record(found, self.read_config())
        try:
            objects = {name: Fingerprint(**x) for name, x in record["objects"].items()}
            rest = dict(record["old_digests"]), record["environment"], dict(record["changes"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged: {error!r}") from error
        return Origin(config.loads(record["config"], path), objects, *rest)

    def read_codec(self) -> Codec:
        record = read_json(path := self.path / "spaces.json", observation=dict, action=dict)
        try:
            record["observation"] = migrate.observation_record(record["observation"])
            codec = Codec(**record)
            _ = codec.spec
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise InputError(f"{path} is damaged: {error!r}") from error
        return codec

    def read_summary(self) -> dict[str, Any]:
        path = self.path / "summary.json"
        return read_json(path, format_version=int) if path.exists() else {}

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_json(self.path / "summary.json", summary)

    def _write_origin(self, origin: Origin) -> None:
        objects = {name: found._asdict() for name, found in origin.objects.items()}
        record = origin._asdict() | {"objects": objects}
        record["config"] = config.dumps(record.pop("settings"))
        write_json(self.path / "origin.json", record)
