"""Import gymnax without the plotting libraries that it loads only to draw.

They make the import take 2.2 s of CPU time in place of 0.35 s, at the start of every run that names
an environment. gymnax has no way to leave them out, so stand-ins answer for them while it loads.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

_ONLY_FOR_RENDERING = ("seaborn", "matplotlib.pyplot")


class _Deferred(ModuleType):
    """Stands in for a module, and imports it when something of it is first used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_gymnax() -> Any:
    """Call this late: importing gymnax starts the JAX backend."""
    stand_ins = {name: _Deferred(name) for name in _ONLY_FOR_RENDERING if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        return importlib.import_module("gymnax")
    finally:
        for stand_in in stand_ins.values():
            stand_in.withdraw()
