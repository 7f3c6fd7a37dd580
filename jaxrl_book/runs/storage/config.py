"""`config.toml`: flat keys, spelt as the flags are. TOML has no null, so "none" stands for it.

Inside a table, a value that TOML would change, such as a tuple, is `{ "<literal>" = "(2, 0)" }`.
"""

import ast
import contextlib
import pprint
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from jaxrl_book.errors import InputError
from jaxrl_book.settings.parsing import canonical, convert

# Stands for a Python object. Saving it would take a pickle, which loading must never run.
CUSTOM = "<given in Python>"
_LITERAL = "<literal>"


def read(path: str | Path) -> dict[str, Any]:
    try:
        return loads(Path(path).read_text(encoding="utf-8-sig"), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def loads(text: str, path: str | Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML, and may be damaged: {error}") from error
    values: dict[str, Any] = {}
    for key, value in table.items():
        if canonical(key) in values:
            raise InputError(f"{path} sets {canonical(key)} twice")
        try:
            values[canonical(key)] = decode(value)
        except (ValueError, SyntaxError, TypeError) as error:
            raise InputError(f"{path} has a damaged {_LITERAL} in {key}: {error}") from error
    return values


def dumps(values: Mapping[str, Any]) -> str:
    """Pass each value through `savable` first."""
    return tomli_w.dumps({name: encode(value) for name, value in values.items()})


def dumps_in_groups(values: Mapping[str, Any], groups: Mapping[str, Sequence[str]]) -> str:
    """With a comment above each group. Values that are in none come first, and tables last."""
    lines = {name: dumps({name: value}) for name, value in values.items()}
    tables = [lines.pop(name) for name in values if lines[name].startswith("[")]
    bodies = {title: [lines.pop(n) for n in names if n in lines] for title, names in groups.items()}
    sections = [f"# {title}\n{''.join(body)}" for title, body in bodies.items() if body]
    return "\n".join(["".join(lines.values()), *sections, *tables])


def with_changes(path: Path, changes: Mapping[str, Any]) -> str:
    """The file's text with other values for some settings. Comments stay, if they can."""
    text, wanted = path.read_text(encoding="utf-8-sig"), read(path) | dict(changes)
    for name, value in changes.items():
        line = dumps({name: value}).strip()
        text, found = re.subn(rf"(?m)^{name} = [^\s#]+", line, text, count=1)
        text = text if found else f"{line}\n{text}"
    with contextlib.suppress(InputError):
        if loads(text, path) == wanted:
            return text
    return dumps(wanted)


def savable(name: str, value: Any, annotation: Any) -> Any:
    """The value as `read` will give it, or `CUSTOM` if the setting would not come back the same."""
    if hasattr(value, "dtype") and np.ndim(value) == 0:
        value = value.item()
    plain = "none" if value is None else list(value) if type(value) is tuple else value
    try:
        back = decode(tomllib.loads(dumps({"value": plain}).encode().decode())["value"])
        is_same = _spelling(convert(name, back, annotation)) == _spelling(value)
    except (TypeError, ValueError, SyntaxError, RecursionError):
        return CUSTOM
    return back if is_same else CUSTOM


def is_custom(value: Any) -> bool:
    return isinstance(value, str) and value == CUSTOM


def encode(value: Any) -> Any:
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: encode(item) for key, item in value.items()}
    if type(value) is list:
        return [encode(item) for item in value]
    if value is None or type(value) in (tuple, dict, set, bytes, complex):
        return {_LITERAL: repr(_with_plain_floats(value))}
    return _with_plain_floats(value)


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if list(value) == [_LITERAL]:
        return ast.literal_eval(value[_LITERAL])
    return {key: decode(item) for key, item in value.items()}


def _with_plain_floats(value: Any) -> Any:
    """NumPy's float64 is a Python float in all but its spelling."""
    if type(value) is dict:
        return {key: _with_plain_floats(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_with_plain_floats, value))
    return float(value) if type(value) is np.float64 else value


def _spelling(value: Any) -> str:
    """Tells a tuple from a list and 1 from 1.0, as `==` does not always."""
    return pprint.pformat(_with_plain_floats(value))
