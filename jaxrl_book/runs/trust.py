"""A run folder may come from anyone, so the modules that it names are not imported on its word.

The user's own are known by a record outside any run folder: training notes the name and the file
of each module that it was given, in the user's state directory.
"""

import contextlib
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jaxrl_book.errors import InputError
from jaxrl_book.importing import files_run_by


def remember_as_own(settings: Mapping[str, Any]) -> None:
    """For the settings of a run that the user is starting."""
    for module, file in _files_named_in(settings):
        # With no state directory to write to, the run trains, and opens with --trust.
        with contextlib.suppress(OSError):
            (record := _record_of(module, file)).parent.mkdir(0o700, parents=True, exist_ok=True)
            record.write_bytes(os.fsencode(f"{module} {file}\n"))


def require_trusted(settings: Mapping[str, Any], where: Path, trust: bool = False) -> None:
    """Call it before using settings that were read from `where`. A value may be a list of them."""
    if trust:
        return
    for module, file in _files_named_in(settings):
        if module not in sys.modules and not os.path.exists(_record_of(module, file)):
            raise InputError(
                f"{where} names the module {module!r} ({file or 'not found'}), which you have not "
                f"trained with. Importing it runs its code; if you trust it, give --trust, or "
                f"trust=True in Python"
            )


def _files_named_in(settings: Mapping[str, Any]) -> Iterator[tuple[str, str | None]]:
    """Any text may be `module:Thing`. An environment may also import a bare name in a table."""
    for text, in_table in _texts(list(settings.values()), False):
        name, colon, _ = text.partition(":")
        if not colon and not in_table:
            continue
        for spelling in {name, name.strip()}:
            files = files_run_by(spelling)
            # Many plain words, such as "random", happen to be the names of installed modules.
            if colon or not all(map(_is_installed, filter(None, files.values()))):
                yield from files.items()


def _texts(value: Any, in_table: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(value, str):
        yield value, in_table
    elif isinstance(value, dict):
        yield from _texts([key for key in value if ":" in str(key)], True)
        yield from _texts(list(value.values()), True)
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from _texts(item, in_table)


def _is_installed(file: str) -> bool:
    homes = (Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib"))
    return not os.path.isabs(file) or any(map(Path(file).is_relative_to, homes))


def _record_of(module: str, file: str | None) -> Path:
    """One file for each, so that runs which start together need no lock."""
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not state.is_absolute():
        state = Path.home() / ".local/state"
    name = hashlib.sha256(ascii((module, file)).encode()).hexdigest()
    return state / "jaxrl_book" / "own_modules" / name
