"""NumPy's and Python's global generators, which many environments use instead of `np_random`."""

import pickle
import random
import threading
from typing import Any

import numpy as np

_LOCK = threading.RLock()
_OPEN: list["Seeded"] = []


class Seeded:
    """Seeds both generators. `close` gives them back as they were."""

    def __init__(self, seed: int | None) -> None:
        with _LOCK:
            self._before = _state()
            np.random.seed(seed)
            random.seed(seed)
            self._start = pickle.dumps(_state())
            _OPEN.append(self)

    def was_used(self) -> bool:
        return pickle.dumps(_state()) != self._start

    def close(self) -> None:
        with _LOCK:
            if self not in _OPEN:
                return
            later = _OPEN[_OPEN.index(self) + 1 :]
            _OPEN.remove(self)
            if later:  # the last to close gives them back
                later[0]._before = self._before
            else:
                np.random.set_state(self._before[0])
                random.setstate(self._before[1])


class OwnGenerators:
    """A context in which the global generators are one environment's own.

    Its draws then do not depend on the other copies in its process, nor on the order of threads.
    """

    def __init__(self, seed: int) -> None:
        self._numpy: Any = np.random.MT19937(seed)
        self._python = random.Random(seed).getstate()

    def __enter__(self) -> None:
        _LOCK.acquire()
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()
        _LOCK.release()

    def _swap(self) -> None:
        # These two are public and documented, but missing from NumPy's stubs.
        numpy, python = np.random.get_bit_generator(), random.getstate()  # type: ignore[attr-defined]
        np.random.set_bit_generator(self._numpy)  # type: ignore[attr-defined]
        random.setstate(self._python)
        self._numpy, self._python = numpy, python


def _state() -> tuple[Any, Any]:
    return np.random.get_state(legacy=False), random.getstate()
