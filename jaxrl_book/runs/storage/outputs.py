"""Write into a folder of the user's, replacing or deleting only what we wrote there ourselves."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from jaxrl_book.errors import InputError
from jaxrl_book.runs.storage.files import read_json, write_atomically, write_json
from jaxrl_book.runs.storage.migrate import is_unlisted_output

_MANIFEST = ".jaxrl_book-outputs.json"


def require_own(folder: Path, names: Iterable[str]) -> None:
    """Each of the files must be missing, or still as we wrote it."""
    written = _written(folder)
    for path in (folder / name for name in names if (folder / name).exists()):
        if path.name in written:
            is_ours = path.is_file() and _digest(path.read_bytes()) in written[path.name]
        else:
            is_ours = path.is_file() and is_unlisted_output(path)
        if not is_ours:
            raise InputError(
                f"{path} was not written by this version of the command, or has been changed "
                f"since; move it, or choose another folder"
            )


def write_outputs(folder: Path, files: Mapping[str, bytes | None]) -> None:
    """None deletes a file that an earlier call wrote."""
    require_own(folder, files)
    written = _written(folder)
    for name, content in files.items():
        # The old and the new both count, so that a crash between them blocks nothing.
        old = (folder / name).read_bytes() if (folder / name).exists() else None
        written[name] = [_digest(either) for either in (old, content) if either is not None]
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / _MANIFEST, {"sha256": written})
    for name, content in files.items():
        if content is None:
            (folder / name).unlink(missing_ok=True)
        else:
            write_atomically(folder / name, content)


def _written(folder: Path) -> dict[str, list[str]]:
    path = folder / _MANIFEST
    return read_json(path, sha256=dict)["sha256"] if path.exists() else {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
