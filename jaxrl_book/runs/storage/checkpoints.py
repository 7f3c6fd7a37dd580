"""Checkpoints: `checkpoints/<env_steps>/`, built aside and renamed into place when complete.

state/          orbax: one flat dictionary of arrays, keyed by their paths
state.npz       the same dictionary, in every process of a cluster but the first
replay/         one raw file per array, unless replay is left out
manifest.json   format version, counters, and every file's checksum

One that was saved only for its evaluation leaves replay out, and is not `resumable`.
"""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_book.errors import Diverged, InputError, TrainingError
from jaxrl_book.runners.base import Saved, Snapshot
from jaxrl_book.runs.display import warn
from jaxrl_book.runs.storage import large_arrays
from jaxrl_book.runs.storage.files import (
    FORMAT_VERSION,
    STORAGE_ERRORS,
    check_version,
    read_json,
    sync,
    unused_path,
    write_json,
)
from jaxrl_book.runs.storage.replay_files import write_buffer
from jaxrl_book.runs.storage.state_files import named, read_state, shaped_like, write_state
from jaxrl_book.settings.parsing import canonical, count


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    manifest: dict[str, Any]

    @property
    def steps(self) -> int:
        return self.manifest["env_steps"]

    @property
    def has_replay(self) -> bool:
        return self.manifest["has_replay"]

    def saved(self, like: Snapshot) -> Saved:
        arrays, rest = read_state(self.path), like.learner.replace(train=None)
        trees = {"train": like.learner.train, "learner": rest, "actors": like.actors}
        train, rest, actors = (shaped_like(x, name, arrays, self.path) for name, x in trees.items())
        buffer_path = self.path / "replay" if self.has_replay else None
        return Saved(rest.replace(train=train), actors, buffer_path)


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder, self._partial = folder, folder / "partial"

    def steps(self) -> list[int]:
        """Newest first."""
        names = [path.name for path in self.folder.glob("*")]
        return sorted((int(name) for name in names if name.isdigit()), reverse=True)

    def resumable(self) -> list[int]:
        """Newest first, and damaged or not."""
        return [steps for steps, found in self._manifests().items() if found.get("resumable", True)]

    def best(self, until: float = np.inf) -> tuple[int, float] | None:
        """The step and the mean return of the best that was evaluated; of equals, the newest."""
        scores = ((steps, found.get("evaluation")) for steps, found in self._manifests().items())
        scored = [(steps, x) for steps, x in scores if isinstance(x, float) and np.isfinite(x)]
        scored = [(steps, x) for steps, x in scored if steps <= until]
        return max(scored, key=lambda pair: pair[1], default=None)

    def save(self, snapshot: Snapshot, with_replay: bool, record: dict[str, Any]) -> None:
        """If this step was saved for its evaluation, that checkpoint gains the rest in place."""
        learner, steps = snapshot.learner, int(snapshot.learner.train.steps)
        if not all(np.isfinite(x).all() for x in jax.tree.leaves(learner.train.params)):
            raise Diverged(f"non-finite parameters (NaN or infinity) at step {steps}")
        arrays = named(learner.train, "train") | named(learner.replace(train=None), "learner")
        arrays |= named(snapshot.actors, "actors")
        final = self.folder / str(steps)
        is_new = not final.exists()
        place = self._partial if is_new else final
        unfinished = self._partial if is_new else final / "replay"
        shutil.rmtree(unfinished, ignore_errors=True)
        try:
            if is_new:
                place.mkdir(parents=True)
                write_state(place, {name: np.asarray(x) for name, x in arrays.items()})
            write_buffer(place / "replay", snapshot.buffer_state if with_replay else None)
            paths = sorted(path for path in place.rglob("*") if path.name != "manifest.json")
            files = {path.relative_to(place).as_posix(): path for path in paths if path.is_file()}
            sums = {name: large_arrays.checksum(path) for name, path in files.items()}
            for path in paths:
                sync(path)
            head = {"format_version": FORMAT_VERSION, "env_steps": steps, "has_replay": with_replay}
            write_json(place / "manifest.json", head | record | {"checksums": sums})
            sync(place)
            if is_new:
                place.rename(final)
                sync(self.folder)
        except (OSError, ValueError) as error:  # orbax reports a full disk as a ValueError
            shutil.rmtree(unfinished, ignore_errors=True)
            failure = _as_system_error(error)
            cause = failure.strerror or failure
            raise TrainingError(f"cannot save a checkpoint in {self.folder}: {cause}") from failure

    def amend(self, steps: int, record: dict[str, Any]) -> None:
        manifest = read_json(path := self.folder / str(steps) / "manifest.json")
        if manifest != manifest | record:
            write_json(path, manifest | record)

    def keep_only(self, newest: int) -> None:
        """And as many that are resumable, the best, and the best that a resume would find."""
        resumable = self.resumable()[:newest]
        bests = filter(None, (self.best(), self.best(max(resumable, default=0))))
        keep = {*self.steps()[:newest], *resumable, *(steps for steps, _ in bests)}
        for old in set(self.steps()) - keep:
            # Renamed first, so that a crash never leaves half a checkpoint under a real name.
            shutil.rmtree((self.folder / str(old)).rename(self._partial))

    def read_arrays(self, which: str | int) -> dict[str, Any]:
        """All but replay, from `best`, `last` or a step. Only `last` gives way to an earlier one.

        The run may be training, and pruning. So choose again if the folder changes meanwhile, and
        read from a copy, since orbax can take longer than a checkpoint lasts.
        """
        skipped = shutil.ignore_patterns("replay", ".*")
        while True:
            listed = self.steps()
            try:
                wanted = self._named_by(which)
                if self.steps() != listed:
                    continue
                if (chosen := next(self.intact(wanted, replay=False), None)) is None:
                    raise InputError(
                        f"{self.folder.parent} has no checkpoint that can be used as {which}"
                    )
                with tempfile.TemporaryDirectory() as place:
                    copy = shutil.copytree(chosen.path, Path(place, "copy"), ignore=skipped)
                    if chosen.path.exists():
                        return read_state(copy)
            except (InputError, OSError):
                if self.steps() == listed:
                    raise

    def intact(self, among: list[int], replay: bool = True) -> Iterator[Checkpoint]:
        """Those that are undamaged. Without `replay`, its files are not checked."""
        for steps in among:
            path = self.folder / str(steps)
            try:
                manifest = json.loads((path / "manifest.json").read_text(encoding="utf-8"))
                check_version(manifest, path)
                for name, expected in manifest["checksums"].items():
                    checked = replay or not name.startswith("replay/")
                    if checked and large_arrays.checksum(path / name) != expected:
                        raise ValueError(f"{name} has changed")
            except InputError:
                raise
            except (OSError, ValueError, KeyError, TypeError) as error:
                if not path.exists():  # pruned meanwhile, and so newer ones have come
                    return
                then = "" if steps == among[-1] else "; trying the one before it"
                warn(f"Checkpoint {path} is damaged ({error}){then}.")
            else:
                yield Checkpoint(path, manifest)

    def set_aside_after(self, steps: int) -> None:
        """Make way for a resumed run, without deleting what it could not use."""
        for later in (later for later in self.steps() if later > steps):
            aside = unused_path(self.folder, str(later), ".unused")
            (self.folder / str(later)).rename(aside)
            warn(f"The run cannot go on from step {later:,}. That checkpoint is now {aside}.")

    def _named_by(self, which: str | int) -> list[int]:
        run, word = self.folder.parent, canonical(str(which))
        if word == "last":
            return self.steps()
        if word == "best":
            if (best := self.best()) is None:
                raise InputError(f"{run} has no best checkpoint; that takes a run with eval_every")
            return [best[0]]
        if not word[:1].isdigit():
            raise InputError(f"checkpoint must be best, last or a step, not {which!r}")
        if (steps := count("checkpoint", which, 0)) not in self.steps():
            others = ", ".join(map(str, sorted(self.steps()))) or "none"
            raise InputError(f"{run} has no checkpoint at step {steps}; it has {others}")
        return [steps]

    def _manifests(self) -> dict[int, dict[str, Any]]:
        """Newest first. One that cannot be read is empty."""
        manifests: dict[int, dict[str, Any]] = {steps: {} for steps in self.steps()}
        for steps in manifests:
            with contextlib.suppress(InputError):
                manifests[steps] = read_json(self.folder / str(steps) / "manifest.json")
        return manifests


def _as_system_error(error: Exception) -> OSError:
    """Orbax buries the system's words in a page of its own."""
    if isinstance(error, OSError):
        return error
    known = (OSError(code, os.strerror(code)) for code in STORAGE_ERRORS)
    first_line = str(error).partition("\n")[0][:300]
    return next((e for e in known if str(e.strerror) in str(error)), OSError(first_line))
