"""Import a module of the user's, which a name such as `module:Thing` points to."""

import importlib
import os
import sys
from types import ModuleType

from jaxrl_book.errors import InputError


def import_module(name: str) -> ModuleType:
    """It may be in the working directory."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except (ImportError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"cannot import {name!r}: {error}") from error
