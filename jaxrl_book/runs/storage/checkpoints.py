"""Checkpoints: `checkpoints/<env_steps>/`, built aside and renamed into place when complete.

state/          orbax: one flat dictionary of arrays, keyed by their paths
state.npz       the same dictionary, in every process of a cluster but the first
replay/         one raw file per array, unless replay is left out
manifest.json   format version, counters, and every file's checksum
"""

import contextlib
import json
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_book.errors import InputError, TrainingError
from jaxrl_book.runners.base import Snapshot
from jaxrl_book.runs.storage import large_arrays
from jaxrl_book.runs.storage.files import FORMAT_VERSION, check_version, sync, write_json

KEEP = 2


def _named(tree: Any, prefix: str) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    names = (jax.tree_util.keystr(path, simple=True, separator="-") for path, _ in leaves)
    return {
        re.sub(r"[^\w-]", "_", f"{prefix}-{name}"): leaf
        for name, (_, leaf) in zip(names, leaves, strict=True)
    }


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
        _orbax().save(folder / "state", arrays)
        for marker in folder.glob("state/commit_success.txt"):
            marker.write_text("")  # it names the absolute path, and run folders get shared
    else:  # where orbax would leave host arrays out, in silence
        np.savez(folder / "state.npz", **arrays)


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

    def read(self, **like: Any) -> dict[str, Any]:
        """For each prefix in `like`, the saved arrays in the shape of that tree."""
        saved = _read_state(self.path)
        trees = {}
        for prefix, tree in like.items():
            wanted = _named(tree, prefix)
            for name, leaf in wanted.items():
                # Orbax lets a wrong shape through in silence.
                if name not in saved or np.shape(saved[name]) != leaf.shape:
                    found = np.shape(saved[name]) if name in saved else "missing"
                    raise InputError(
                        f"{self.path} does not fit this agent and environment: {name} is {found} "
                        f"there and {leaf.shape} here"
                    )
            leaves = [np.asarray(saved[name], leaf.dtype) for name, leaf in wanted.items()]
            trees[prefix] = jax.tree.unflatten(jax.tree.structure(tree), leaves)
        return trees

    def snapshot(self, like: Snapshot) -> Snapshot:
        """The checkpoint itself stands for the memory, which `fill_memory` reads in place."""
        rest = like.learner.replace(train=None)
        saved = self.read(train=like.learner.train, learner=rest, actors=like.actors)
        return Snapshot(saved["learner"].replace(train=saved["train"]), saved["actors"], self)


def fill_memory(snapshots: Sequence[Snapshot], empty: Any) -> Any:
    """Read the replay of one run, or of a stack of runs, into the runner's own arrays."""
    checkpoints: list[Checkpoint] = [snapshot.memory for snapshot in snapshots]
    if not all(checkpoint.has_replay for checkpoint in checkpoints):
        return empty
    filled = []
    for name, array in _named(empty, "memory").items():
        paths = [checkpoint.path / "replay" / f"{name}.bin" for checkpoint in checkpoints]
        if sum(path.stat().st_size for path in paths if path.exists()) != array.nbytes:
            raise InputError(f"the replay in {checkpoints[0].path} does not fit this run: {name}")
        filled.append(large_arrays.restore(array, paths))
    return jax.tree.unflatten(jax.tree.structure(empty), filled)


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
        arrays = _named(learner.train, "train") | _named(learner.replace(train=None), "learner")
        if not all(np.isfinite(x).all() for x in jax.tree.leaves(learner.train.params)):
            raise TrainingError(f"non-finite parameters (NaN or infinity) at step {steps}")
        arrays |= _named(snapshot.actors, "actors")
        shutil.rmtree(partial, ignore_errors=True)
        try:
            (partial / "replay").mkdir(parents=True)
            _write_state(partial, {name: np.asarray(x) for name, x in arrays.items()})
            for name, array in _named(snapshot.memory if with_replay else None, "memory").items():
                large_arrays.save(array, partial / "replay" / f"{name}.bin")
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
            cause = str(error).splitlines()[0][:300]
            raise TrainingError(f"cannot save a checkpoint in {self.folder}: {cause}") from error
        for old in self.steps()[KEEP:]:
            # Renamed first, so that a crash never leaves half a checkpoint under a real name.
            shutil.rmtree((self.folder / str(old)).rename(partial))

    def intact(self, notify: Callable[[str], None], replay: bool = True) -> Iterator[Checkpoint]:
        """Undamaged checkpoints, newest first. Without `replay`, its files are not checked."""
        for steps in self.steps():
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
                notify(f"Checkpoint {path} is damaged ({error}); trying the one before it.")
            else:
                yield Checkpoint(path, manifest)

    def set_aside_after(self, steps: int) -> None:
        """Make way for a resumed run, without deleting what it could not use."""
        for later in (later for later in self.steps() if later > steps):
            aside = self.folder / f"{later}.unused"
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(aside)
            (self.folder / str(later)).rename(aside)
