"""Import a module of the user's, which a name such as `module:Thing` points to."""

import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from jaxrl_book.errors import InputError


def import_module(name: str) -> ModuleType:
    """It may be in the working directory."""
    importlib.invalidate_caches()
    top = name.partition(".")[0]
    try:
        is_found = top in sys.modules or importlib.util.find_spec(top) is not None
        if not is_found and os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        return importlib.import_module(name)
    except (ImportError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"cannot import {name!r}: {error}") from error


def files_run_by(name: str) -> dict[str, str | None]:
    """What `import_module` runs, by module, parents first. Nothing is imported to find out.

    None stands for a submodule that only running its parent could locate.
    """
    importlib.invalidate_caches()
    files: dict[str, str | None] = {}
    parent, places = "", [os.getcwd()]
    for part in name.split("."):
        module = f"{parent}.{part}" if parent else part
        spec = _find(module, parent) or PathFinder.find_spec(part, places)
        if spec is None:
            return files | {module: None} if parent else {}
        if spec.origin:  # a namespace package has no code
            files[module] = os.path.realpath(spec.origin) if spec.has_location else spec.origin
        parent, places = module, list(spec.submodule_search_locations or ())
    return files


def _find(module: str, parent: str) -> ModuleSpec | None:
    if module in sys.modules:
        return getattr(sys.modules[module], "__spec__", None) or ModuleSpec(module, None)
    if not module or (parent and not hasattr(sys.modules.get(parent), "__path__")):
        return None  # `find_spec` would import the parent
    return importlib.util.find_spec(module)
