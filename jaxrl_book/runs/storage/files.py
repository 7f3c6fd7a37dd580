"""Writing that survives a crash, and replaces nothing of the user's."""

import contextlib
import errno
import itertools
import json
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from jaxrl_book.errors import InputError, require

FORMAT_VERSION = 1
STORAGE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO)


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    if os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on the disk."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
        sync(partial)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=2) + "\n")


def read_json(path: Path, **required: Any) -> dict[str, Any]:
    """An object that has each of the `required` keys, with a value of that type."""
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}, which may be damaged: {error}") from error
    if not isinstance(record, dict):
        raise InputError(f"{path} is damaged: it is not a JSON object")
    for name, kind in required.items():
        if not isinstance(record.get(name), kind):
            raise InputError(f"{path} is damaged: {name} is missing or of the wrong type")
    return record


def as_path(name: str, value: Any) -> Path:
    text = os.fsdecode(require(name, value, str | os.PathLike, "a path"))
    if "\0" in text:
        raise InputError(f"{name} must be a path, not {text!r}")
    return Path(text).expanduser()


def require_place_for(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file")
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist")


def require_replaceable(path: Path, kind: str, read: Callable[[Path], object]) -> None:
    """`path` must be new, empty, or a file of this `kind`, for which `read` raises nothing."""
    require_place_for(path)
    refusal = InputError(f"{path} exists and is not {kind}; choose another name, or delete it")
    if path.exists() and not path.is_file():
        raise refusal
    if path.exists() and path.stat().st_size:
        try:
            read(path)
        except Exception as error:  # a parser may raise anything at a file of another kind
            raise refusal from error


def unused_path(folder: Path, stem: str, suffix: str) -> Path:
    """`stem` and `suffix`, with a number between them if that name is taken."""
    numbers = itertools.chain([""], (f"-{n}" for n in itertools.count(2)))
    paths = (folder / f"{stem}{number}{suffix}" for number in numbers)
    return next(path for path in paths if not os.path.lexists(path))


def check_version(record: dict[str, Any], path: Path) -> None:
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {record['format_version']}, and this jaxrl_book reads up "
            f"to {FORMAT_VERSION}; upgrade jaxrl_book"
        )
