"""Writing that survives a crash."""

import json
import os
from pathlib import Path
from typing import Any

from jaxrl_book.errors import InputError

FORMAT_VERSION = 1


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    if os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, encoding="utf-8")
    sync(partial)
    partial.replace(path)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=2) + "\n")


def check_version(record: dict[str, Any], path: Path) -> None:
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {record['format_version']}, and this jaxrl_book reads up "
            f"to {FORMAT_VERSION}; upgrade jaxrl_book"
        )
