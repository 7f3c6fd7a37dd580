"""Tell Python objects apart across processes, without being able to make them again.

Code counts by its syntax tree, so neither comments, layout nor the version of Python matter.
"""

import ast
import dataclasses
import functools
import hashlib
import inspect
import linecache
import sys
import types
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

_DEEPEST, _LONGEST_ARGUMENTS = 6, 200
_LIBRARIES = {"jaxrl_book", "flax", "jax", "numpy", "optax", "gymnasium", *sys.stdlib_module_names}


class Fingerprint(NamedTuple):
    """`arguments` are the plain values bound into the object. `digest` covers its code as well."""

    name: str
    arguments: str
    digest: str

    def whole_arguments(self) -> list[str]:
        """Each `name=value`, less one that was cut short."""
        pieces = self.arguments.split(", ")
        whole = pieces[:-1] if len(self.arguments) == _LONGEST_ARGUMENTS else pieces
        return [piece for piece in whole if "=" in piece]


def fingerprint(thing: Any) -> Fingerprint:
    plain = (f"{name}={value!r}" for name, value in bound_in(thing).items() if is_plain(value))
    digest = hashlib.sha256(_contents(thing, _DEEPEST).encode()).hexdigest()[:10]
    return Fingerprint(name_of(thing), ", ".join(plain)[:_LONGEST_ARGUMENTS], digest)


def name_of(thing: Any) -> str:
    if isinstance(thing, functools.partial):
        return name_of(thing.func)
    return (thing if inspect.isclass(thing) or inspect.isroutine(thing) else type(thing)).__name__


def is_plain(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(is_plain, value))
    return value is None or isinstance(value, bool | int | float | str)


def is_array(thing: Any) -> bool:
    return hasattr(thing, "dtype") and hasattr(thing, "tobytes") and not inspect.isclass(thing)


def bound_in(thing: Any) -> dict[str, Any]:
    """Whatever else decides how `thing` behaves."""
    if isinstance(thing, functools.partial):
        return {"": thing.func, **_numbered(thing.args), **thing.keywords}
    if inspect.ismethod(thing):
        return {"": thing.__func__, "self": thing.__self__}
    if inspect.isfunction(thing):
        return _captured(thing)
    if inspect.isclass(thing):
        members = [vars(base).items() for base in reversed(thing.__mro__) if _is_users(base)]
        found = {name: _function_of(member) for own in members for name, member in own}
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
    if not _is_users(function):
        wrapped = getattr(function, "__wrapped__", None)
        return closure_of(function) if wrapped is None else {"": wrapped}
    names = sorted({name for inner in _nested(function.__code__) for name in inner.co_names})
    visible = function.__globals__
    used = {n: visible[n] for n in names if n in visible and not n.startswith("__")}
    used = {name: value for name, value in used.items() if not inspect.ismodule(value)}
    return defaults_of(function) | closure_of(function) | used


def defaults_of(function: types.FunctionType) -> dict[str, Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
    return dict(zip(names, defaults, strict=True)) | (function.__kwdefaults__ or {})


def closure_of(function: types.FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    empty = types.CellType()
    return {n: cell.cell_contents for n, cell in cells if n != "__class__" and cell != empty}


def _contents(thing: Any, depth: int) -> str:
    if is_plain(thing):
        return ascii(thing)
    if is_array(thing):
        return str(zlib.crc32(thing.tobytes()))
    if isinstance(thing, set | frozenset):
        return str(sorted(_contents(item, depth) for item in thing))
    if inspect.iscode(thing):
        constants = [_contents(constant, depth) for constant in thing.co_consts]
        return ascii((thing.co_code, thing.co_names, constants))
    own = ""
    if inspect.isfunction(thing) and _is_users(thing):
        # Only bytecode is left of what was typed at a prompt, or edited since its import.
        own = _syntax_of(thing) or _contents(thing.__code__, depth)
    elif inspect.isfunction(thing):
        own = thing.__qualname__
    bound = bound_in(thing).items() if depth else ()
    return ascii((name_of(thing), own, sorted((str(n), _contents(x, depth - 1)) for n, x in bound)))


def _syntax_of(function: types.FunctionType) -> str | None:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    definitions, compiled = _parsed("".join(linecache.getlines(code.co_filename)))
    if code not in compiled:
        return None
    places = {(line, column) for line, _, column, end in code.co_positions() if end}
    # Several lambdas may share a line: ours is the innermost that holds all our instructions.
    ours = [
        node
        for node in definitions
        if getattr(node, "name", "<lambda>") == code.co_name
        and min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
        == code.co_firstlineno
        and (not isinstance(node, ast.Lambda) or all(_holds(node.body, at) for at in places))
    ]
    return ascii(_plain_tree(ours[-1])) if ours else None


def _holds(node: Any, place: Any) -> bool:
    return (node.lineno, node.col_offset) <= place < (node.end_lineno, node.end_col_offset)


@functools.lru_cache(32)
def _parsed(source: str) -> tuple[list[Any], set[types.CodeType]]:
    """A file's functions, the outer ones first, and the code that it compiles to."""
    try:
        tree = ast.parse(source)
        compiled = compile(tree, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return [], set()
    definitions = [n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.Lambda)]
    return definitions, set(_nested(compiled))


def _plain_tree(node: Any) -> Any:
    """Without docstrings, and without the empty fields that differ between versions of Python."""
    if isinstance(node, list):
        return [_plain_tree(item) for item in node if not _says_nothing(item)]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.JoinedStr):  # some versions pad it with empty text
        return _plain_tree([part for part in node.values if getattr(part, "value", None) != ""])
    fields = [(name, x) for name, x in sorted(ast.iter_fields(node)) if x not in (None, [])]
    return type(node).__name__, [(name, _plain_tree(x)) for name, x in fields]


def _says_nothing(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _nested(inner)


def _numbered(items: Any) -> dict[str, Any]:
    return {str(index): item for index, item in enumerate(items)}


def _function_of(member: Any) -> Any:
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    return getattr(member, "fget", member)


def _is_users(thing: Any) -> bool:
    """A library's wrapper takes the `__module__` of what it wraps, but has its own globals."""
    module = thing.__globals__.get("__name__") if inspect.isfunction(thing) else thing.__module__
    return (module or "").partition(".")[0] not in _LIBRARIES


def _is_written(function: types.FunctionType) -> bool:
    """As opposed to made by `dataclasses`, or added by a library."""
    inner = inspect.unwrap(function)
    if not inspect.isfunction(inner) or not _is_users(inner):
        return False
    if inner.__name__ == "__init__":
        return not inner.__code__.co_qualname.startswith("__create_fn__")
    return inner.__name__ == "__call__" or not inner.__name__.startswith("__")
