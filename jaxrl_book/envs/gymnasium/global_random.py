"""NumPy's and Python's global generators, which many environments use instead of `np_random`."""

import pickle
import random
import sys
import threading
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

_LOCK = threading.RLock()
_OPEN: list["Seeded"] = []
_np_random: Any = np.random  # its stubs lack `get_bit_generator` and `set_bit_generator`


class Seeded:
    """A context in which both generators are seeded. It gives them back as they were.

    The contexts of several threads or batches may end in any order.
    """

    def __init__(self, seed: int | None) -> None:
        self._seed = seed

    def __enter__(self) -> "Seeded":
        with _LOCK:
            self._before = _state()
            np.random.seed(self._seed)
            random.seed(self._seed)
            self._start = _state()
            _OPEN.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        with _LOCK:
            later = _OPEN[_OPEN.index(self) + 1 :]
            _OPEN.remove(self)
            if later:  # the last to end gives them back
                later[0]._before = self._before
            else:
                np.random.set_state(self._before["numpy"])
                random.setstate(self._before["python"])

    def used(self) -> set[str]:
        """Which of `numpy` and `python` have been drawn from since."""
        then, now = self._start, _state()
        return {name for name in now if pickle.dumps(now[name]) != pickle.dumps(then[name])}


def suspected(layers: Iterable[Any]) -> set[str]:
    """Which an environment or its wrappers may draw from later. gymnasium's own use neither.

    Swapping NumPy's takes a microsecond a step. Python's takes 13, so it must have been imported.
    """
    modules = {type(layer).__module__ for layer in layers}
    others = [sys.modules.get(name) for name in modules if not name.startswith("gymnasium.")]
    imported = {id(x) for module in others if module for x in vars(module).values()}
    pythons = {id(random), *(id(getattr(random, name)) for name in random.__all__)}
    if imported & pythons:
        return {"numpy", "python"}
    return {"numpy"} if others else set()


class OwnGenerators:
    """Gives each copy of an environment the global generators `names` to itself.

    Its draws then do not depend on the other copies in its process, nor on the order of threads.
    """

    def __init__(self, seeds: list[int], names: Collection[str]) -> None:
        self._numpy = [np.random.MT19937(seed) for seed in seeds if names]
        self._python = [random.Random(seed).getstate() for seed in seeds if "python" in names]

    def each(self, function: Callable[[int, Any], Any], pairs: Iterable[tuple[int, Any]]) -> Any:
        """The list of `function(copy, argument)` for the `pairs`, each with its copy's own."""
        if not self._numpy:
            return [function(copy, argument) for copy, argument in pairs]
        with _LOCK:
            results, states = [], self._python
            numpy, python = _np_random.get_bit_generator(), random.getstate() if states else ()
            try:
                for copy, argument in pairs:
                    _np_random.set_bit_generator(self._numpy[copy])
                    if states:
                        random.setstate(states[copy])
                    results.append(function(copy, argument))
                    if states:
                        states[copy] = random.getstate()
                return results
            finally:
                _np_random.set_bit_generator(numpy)
                if states:
                    random.setstate(python)


def _state() -> dict[str, Any]:
    return {"numpy": np.random.get_state(legacy=False), "python": random.getstate()}
