"""Find run folders, and name groups of them by the settings that tell them apart."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxrl_book.errors import InputError
from jaxrl_book.fingerprints import Fingerprint
from jaxrl_book.runs.options import RESUMABLE
from jaxrl_book.runs.plan import Notify
from jaxrl_book.runs.saved import LATER_SETTINGS, read_settings
from jaxrl_book.runs.storage import config
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.settings.parsing import to_text

# Runs that differ only in these are repeats of one experiment.
_IGNORED = {"seed", *RESUMABLE} - {"devices"}
LABEL = "<label>"  # no setting can have this name
Experiment = dict[str, Any]


def find_runs(paths: Sequence[str | Path]) -> list[RunFolder]:
    """The run folders at or below the paths. A cluster's other processes are not repeats."""
    found: dict[Path, RunFolder] = {}
    for path in (Path(path).expanduser() for path in paths):
        below = (RunFolder(file.parent.resolve()) for file in sorted(path.rglob("config.toml")))
        runs = [RunFolder(path.resolve())] if RunFolder(path).holds_run else list(below)
        runs = [run for run in runs if run.holds_run and not RunFolder(run.path.parent).holds_run]
        if not runs:
            raise InputError(f"{path} {'holds no run' if path.exists() else 'does not exist'}")
        found |= {run.path: run for run in runs}
    return list(found.values())


def labels_by_run(paths: Sequence[str | Path], labels: Sequence[str] | None) -> dict[Path, str]:
    """One label for each of the paths."""
    if labels is not None and len(labels) != len(paths):
        raise InputError(f"there are {len(labels)} label(s) for {len(paths)} folder(s)")
    found: dict[Path, str] = {}
    for path, label in zip(paths, labels or (), strict=False):
        for run in find_runs([path]):
            if found.setdefault(run.path, label) != label:
                raise InputError(f"{run.path} would be both {found[run.path]!r} and {label!r}")
    return found


def experiment_of(folder: RunFolder, label: str | None, notify: Notify) -> Experiment:
    """The settings that matter, with a fingerprint for each Python object."""
    folder.require_run()
    saved = read_settings(folder)
    saved |= {name: value for name, value in LATER_SETTINGS.items() if name not in saved}
    settings = {k: v for k, v in saved.items() if k not in _IGNORED} | folder.read_origin().objects
    if unknown := [name for name, value in settings.items() if config.is_custom(value)]:
        notify(f"{folder.path} does not say which {unknown[0]} it had; check that it belongs here.")
    return settings | {LABEL: label}


def name_among(settings: Experiment, rivals: list[Experiment]) -> str:
    """Its label, and only what tells it from the others: an algorithm implies its defaults."""
    words = [settings[LABEL]] if settings[LABEL] else []
    rivals = [other for other in rivals if other[LABEL] == settings[LABEL]]
    for name in ("algo", "preset"):
        if any(other[name] != settings[name] for other in rivals):
            words.append(spelt(settings[name], [other[name] for other in rivals]))
        rivals = [other for other in rivals if other[name] == settings[name]]
    for name in differing(settings, rivals):
        words.append(f"{name}={spelt(settings[name], [other.get(name) for other in rivals])}")
    return ", ".join(words) or spelt(settings["algo"], [])


def differing(settings: Experiment, rivals: list[Experiment]) -> list[str]:
    """Where a switch differs, it is named, and what it turns on is not."""
    return [
        name
        for name, value in settings.items()
        if any(
            o.get(name, None if isinstance(value, Fingerprint) else value) != value for o in rivals
        )
    ]


def spelt(value: Any, others: list[Any]) -> str:
    """A Python object goes by its name, and by as much more as it takes to tell it apart."""
    if not isinstance(value, Fingerprint):
        return to_text(value)
    alike = [
        o for o in others if isinstance(o, Fingerprint) and o != value and o.name == value.name
    ]
    if not alike:
        return value.name
    if all(other.arguments != value.arguments for other in alike):
        return f"{value.name}({value.arguments})"
    return f"{value.name} #{value.digest}"
