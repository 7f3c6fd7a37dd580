"""`config.toml`: flat keys, spelt as the flags are. TOML has no null, so "none" stands for it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from jaxrl_book.errors import InputError
from jaxrl_book.settings.parsing import canonical

# Stands for a Python object. Saving it would take a pickle, which loading must never run.
CUSTOM = "<given in Python>"


def read(path: str | Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    values: dict[str, Any] = {}
    for key, value in table.items():
        if canonical(key) in values:
            raise InputError(f"{path} sets {canonical(key)} twice")
        if isinstance(value, dict) and canonical(key) != "env_kwargs":
            raise InputError(f"{path} has a table [{key}]; put settings at the top level")
        values[canonical(key)] = value
    return values


def dumps(values: Mapping[str, Any]) -> str:
    return tomli_w.dumps({name: to_toml(value) for name, value in values.items()})


def to_toml(value: Any) -> Any:
    if value is None:
        return "none"
    if hasattr(value, "dtype") and np.ndim(value) == 0:
        return value.item()
    try:
        tomli_w.dumps({"value": value})
    except TypeError:
        return CUSTOM
    return list(value) if isinstance(value, tuple) else value
