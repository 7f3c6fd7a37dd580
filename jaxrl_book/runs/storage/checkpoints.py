"""Checkpoints: `checkpoints/<env_steps>/`, built aside and renamed into place when complete.

state/          orbax: one flat dictionary of arrays, keyed by their paths
state.npz       the same dictionary, in every process of a cluster but the first
replay/         one raw file per array, unless replay is left out
manifest.json   format version, counters, and every file's checksum
"""

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_book.errors import Diverged, InputError, TrainingError
from jaxrl_book.replay.ring import Ring
from jaxrl_book.runners.base import Saved, Snapshot
from jaxrl_book.runs.storage import large_arrays
from jaxrl_book.runs.storage.files import (
    FORMAT_VERSION,
    STORAGE_ERRORS,
    check_version,
    read_json,
    sync,
    write_json,
)
from jaxrl_book.runs.storage.large_arrays import Filled
from jaxrl_book.runs.storage.state_files import named, shaped_like
from jaxrl_book.settings.parsing import canonical, count

_BYTES_PER_NAME, _BYTES_OF_INDEX = 2**10, 2**16  # more than orbax adds
_BUFFER = "memory"  # what the files in replay/ start with


def _orbax() -> Any:
    import orbax.checkpoint as ocp  # late: it takes a second or two

    # Each process keeps checkpoints of its own, so orbax must not wait for the others.
    alone = ocp.options.MultiprocessingOptions(0, {0}, "process-0")
    if jax.process_count() == 1:
        alone = ocp.options.MultiprocessingOptions()
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _write_state(folder: Path, arrays: dict[str, Any]) -> None:
    if jax.process_index() == 0:
        _try_for_room(folder / "room", sum(x.nbytes + _BYTES_PER_NAME for x in arrays.values()))
        _orbax().save(folder / "state", arrays)
        for marker in folder.glob("state/commit_success.txt"):
            marker.write_text("")  # it names the absolute path, and run folders get shared
    else:  # where orbax would leave host arrays out, in silence
        np.savez(folder / "state.npz", **arrays)


def _try_for_room(path: Path, size: int) -> None:
    """Meet a full disk here. Orbax's threads would each print a traceback about it."""
    path.write_bytes(bytes(size + _BYTES_OF_INDEX))
    path.unlink()


def _as_system_error(error: Exception) -> OSError:
    """Orbax buries the system's words in a page of its own."""
    if isinstance(error, OSError):
        return error
    known = (OSError(code, os.strerror(code)) for code in STORAGE_ERRORS)
    first_line = str(error).partition("\n")[0][:300]
    return next((e for e in known if str(e.strerror) in str(error)), OSError(first_line))


def _read_state(folder: Path) -> dict[str, Any]:
    if (folder / "state").exists():
        return _orbax().restore(folder / "state")
    with np.load(folder / "state.npz", allow_pickle=False) as arrays:
        return dict(arrays)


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

    def arrays(self) -> dict[str, Any]:
        """All but replay, by name."""
        return _read_state(self.path)

    def read(self, **like: Any) -> dict[str, Any]:
        """For each prefix in `like`, the saved arrays in the shape of that tree."""
        saved = self.arrays()
        return {name: shaped_like(tree, name, saved, self.path) for name, tree in like.items()}

    def saved(self, like: Snapshot) -> Saved:
        rest = like.learner.replace(train=None)
        trees = self.read(train=like.learner.train, learner=rest, actors=like.actors)
        buffer_path = self.path / "replay" if self.has_replay else None
        return Saved(trees["learner"].replace(train=trees["train"]), trees["actors"], buffer_path)


def read_buffer(saved: Sequence[Saved], empty: Any) -> Any:
    """Read the replay of one run, or of a stack of runs, into the runner's own arrays."""
    folders = [one.buffer_path for one in saved if one.buffer_path]
    if len(folders) < len(saved):
        return empty

    def read(name: str, array: Any, filled: Filled | None) -> Any:
        paths = [folder / f"{name}.bin" for folder in folders]
        expected = sum(part.nbytes for part in large_arrays.local_parts(array))
        if sum(path.stat().st_size for path in paths if path.exists()) != expected:
            raise InputError(f"the replay in {folders[0].parent} does not fit this run: {name}")
        return large_arrays.restore(array, paths, filled)

    # The rings' sizes come first, because they say which rows are worth reading.
    arrays, structure, rows = named(empty, _BUFFER), jax.tree.structure(empty), _filled_rows(empty)
    arrays |= {name: read(name, x, None) for name, x in arrays.items() if name not in rows}
    rows = _filled_rows(jax.tree.unflatten(structure, arrays.values()))
    arrays |= {name: read(name, arrays[name], filled) for name, filled in rows.items()}
    return jax.tree.unflatten(structure, arrays.values())


def _filled_rows(buffer_state: Any) -> dict[str, Filled]:
    """For each array that holds a ring's rows, how many of them have been written."""

    def of_ring(ring: Any) -> Any:
        if not isinstance(ring, Ring):
            return None
        rows = max(int(np.asarray(part).max()) for part in large_arrays.local_parts(ring.size))
        filled = jax.tree.map(lambda _: Filled(ring.size.ndim, rows), ring.rows)
        return ring.replace(rows=filled, cursor=None, size=None)

    return named(
        jax.tree.map(of_ring, buffer_state, is_leaf=lambda x: isinstance(x, Ring)), _BUFFER
    )


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def steps(self) -> list[int]:
        """Newest first."""
        names = [path.name for path in self.folder.glob("*")]
        return sorted((int(name) for name in names if name.isdigit()), reverse=True)

    def save(self, snapshot: Snapshot, with_replay: bool, record: dict[str, Any]) -> None:
        learner = snapshot.learner
        partial, steps = self.folder / "partial", int(learner.train.steps)
        arrays = named(learner.train, "train") | named(learner.replace(train=None), "learner")
        if not all(np.isfinite(x).all() for x in jax.tree.leaves(learner.train.params)):
            raise Diverged(f"non-finite parameters (NaN or infinity) at step {steps}")
        arrays |= named(snapshot.actors, "actors")
        shutil.rmtree(partial, ignore_errors=True)
        try:
            (partial / "replay").mkdir(parents=True)
            _write_state(partial, {name: np.asarray(x) for name, x in arrays.items()})
            buffer_state = snapshot.buffer_state if with_replay else None
            rows = _filled_rows(buffer_state)
            for name, array in named(buffer_state, _BUFFER).items():
                large_arrays.save(array, partial / "replay" / f"{name}.bin", rows.get(name))
            files = sorted(path for path in partial.rglob("*") if path.is_file())
            sums = {p.relative_to(partial).as_posix(): large_arrays.checksum(p) for p in files}
            head = {"format_version": FORMAT_VERSION, "env_steps": steps, "has_replay": with_replay}
            write_json(partial / "manifest.json", head | record | {"checksums": sums})
            for path in (*partial.rglob("*"), partial):
                sync(path)
            partial.rename(self.folder / str(steps))
            sync(self.folder)
        except (OSError, ValueError) as error:  # orbax reports a full disk as a ValueError
            shutil.rmtree(partial, ignore_errors=True)
            failure = _as_system_error(error)
            cause = failure.strerror or failure
            raise TrainingError(f"cannot save a checkpoint in {self.folder}: {cause}") from failure

    def keep_only(self, newest: int) -> None:
        """And the best."""
        for old in set(self.steps()[newest:]) - set((self.best() or ())[:1]):
            # Renamed first, so that a crash never leaves half a checkpoint under a real name.
            shutil.rmtree((self.folder / str(old)).rename(self.folder / "partial"))

    def best(self) -> tuple[int, float] | None:
        """The step and the mean return of the best that was evaluated; of equals, the newest."""
        scores = {}
        for steps in self.steps():
            with contextlib.suppress(InputError):  # it was not evaluated, or is damaged
                manifest = read_json(self.folder / str(steps) / "manifest.json", evaluation=float)
                scores[steps] = manifest["evaluation"]
        return max(scores.items(), key=lambda pair: pair[1], default=None)

    def choose(self, which: str | int, notify: Callable[[str], None]) -> Checkpoint:
        """`best`, `last` or a step, for its policy. Only `last` gives way to an earlier one."""
        run, word = self.folder.parent, canonical(str(which))
        if word == "last":
            wanted = self.steps()
        elif word == "best":
            if (best := self.best()) is None:
                raise InputError(f"{run} has no best checkpoint; that takes a run with eval_every")
            wanted = [best[0]]
        elif not word[:1].isdigit():
            raise InputError(f"checkpoint must be best, last or a step, not {which!r}")
        elif (wanted := [count("checkpoint", which, 0)])[0] not in self.steps():
            buffer_state = ", ".join(map(str, sorted(self.steps()))) or "none"
            raise InputError(f"{run} has no checkpoint at step {wanted[0]}; it has {buffer_state}")
        if (chosen := next(self.intact(notify, False, wanted), None)) is None:
            raise InputError(
                f"{run} has no {f'{word} ' * (word != 'last')}checkpoint that can be used"
            )
        return chosen

    def intact(
        self, notify: Callable[[str], None], replay: bool = True, among: list[int] | None = None
    ) -> Iterator[Checkpoint]:
        """Undamaged checkpoints, newest first. Without `replay`, its files are not checked."""
        among = self.steps() if among is None else among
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
                then = "; trying the one before it" * (steps != among[-1])
                notify(f"Checkpoint {path} is damaged ({error}){then}.")
            else:
                yield Checkpoint(path, manifest)

    def set_aside_after(self, steps: int) -> None:
        """Make way for a resumed run, without deleting what it could not use."""
        for later in (later for later in self.steps() if later > steps):
            aside = self.folder / f"{later}.unused"
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(aside)
            (self.folder / str(later)).rename(aside)
