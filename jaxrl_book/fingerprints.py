"""Tell Python objects apart across processes, without being able to make them again."""

import dataclasses
import functools
import inspect
import types
import zlib
from typing import Any, NamedTuple

_DEEPEST = 6
_LIBRARIES = ("jaxrl_book", "builtins", "abc", "typing", "flax", "jax", "numpy", "gymnasium")


class Fingerprint(NamedTuple):
    """`arguments` are the plain values bound into the object. `digest` covers its code as well."""

    name: str
    arguments: str
    digest: str


def fingerprint(thing: Any) -> Fingerprint:
    plain = (f"{name}={value!r}" for name, value in _bound(thing).items() if _is_plain(value))
    digest = zlib.crc32(_contents(thing, _DEEPEST).encode(errors="replace"))
    return Fingerprint(_name(thing), ", ".join(plain)[:200], f"{digest:08x}")


def _name(thing: Any) -> str:
    if isinstance(thing, functools.partial):
        return _name(thing.func)
    return (thing if inspect.isclass(thing) or inspect.isroutine(thing) else type(thing)).__name__


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, bool | int | float | str)


def _bound(thing: Any) -> dict[str, Any]:
    """Whatever else decides how `thing` behaves."""
    if isinstance(thing, functools.partial):
        return {"": thing.func, **_numbered(thing.args), **thing.keywords}
    if inspect.ismethod(thing):
        return {"": thing.__func__, "self": thing.__self__}
    if inspect.isfunction(thing):
        return _captured(thing)
    if inspect.isclass(thing):
        members = [vars(base).items() for base in reversed(thing.__mro__) if _is_users(base)]
        found = {name: getattr(member, "fget", member) for own in members for name, member in own}
        return {name: x for name, x in found.items() if inspect.isfunction(x) and _is_written(x)}
    if isinstance(thing, dict):
        return {str(key): value for key, value in thing.items()}
    if isinstance(thing, tuple | list):
        return _numbered(thing)
    if dataclasses.is_dataclass(thing):
        names = (field.name for field in dataclasses.fields(thing))
        fields = {n: getattr(thing, n, None) for n in names if n not in ("parent", "name")}
        return {"": type(thing)} | fields
    attributes = getattr(thing, "__dict__", {}) if _is_users(type(thing)) else {}
    return {"": getattr(thing, "__wrapped__", type(thing))} | attributes


def _captured(function: types.FunctionType) -> dict[str, Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    last_names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
    found = dict(zip(last_names, defaults, strict=True)) | (function.__kwdefaults__ or {})
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if name != "__class__" and cell != types.CellType():  # an empty cell has no contents
            found[name] = cell.cell_contents
    visible = function.__globals__ if _is_users(function) else {}
    used = {name: visible[name] for name in code.co_names if name in visible}
    return found | {name: value for name, value in used.items() if not inspect.ismodule(value)}


def _contents(thing: Any, depth: int) -> str:
    if _is_plain(thing):
        return repr(thing)
    if hasattr(thing, "dtype") and hasattr(thing, "tobytes") and not inspect.isclass(thing):
        return str(zlib.crc32(thing.tobytes()))
    if inspect.iscode(thing):
        constants = [_contents(constant, depth) for constant in thing.co_consts]
        return repr((thing.co_code, thing.co_names, constants))
    own = _contents(thing.__code__, depth) if inspect.isfunction(thing) else ""
    bound = _bound(thing).items() if depth else ()
    return repr((_name(thing), own, [(name, _contents(x, depth - 1)) for name, x in bound]))


def _numbered(items: Any) -> dict[str, Any]:
    return {str(index): item for index, item in enumerate(items)}


def _is_users(thing: Any) -> bool:
    return (thing.__module__ or "").partition(".")[0] not in _LIBRARIES


def _is_written(function: types.FunctionType) -> bool:
    """As opposed to made by `dataclasses`."""
    return function.__name__ in ("__init__", "__call__") or not function.__name__.startswith("__")
