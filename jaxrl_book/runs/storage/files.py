"""Writing that survives a crash."""

import errno
import json
import os
from pathlib import Path
from typing import Any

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


def write_atomically(path: Path, content: str | bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=2) + "\n")


def read_json(path: Path, **required: Any) -> dict[str, Any]:
    """An object that has each of the `required` keys, with a value of that type."""
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}, which may be damaged: {error}") from error
    for name, kind in required.items():
        if not isinstance(record, dict) or not isinstance(record.get(name), kind):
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


def check_version(record: dict[str, Any], path: Path) -> None:
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {record['format_version']}, and this jaxrl_book reads up "
            f"to {FORMAT_VERSION}; upgrade jaxrl_book"
        )
