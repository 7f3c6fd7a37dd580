"""NumPy's and Python's global generators, which many environments use instead of `np_random`."""

import pickle
import random
import threading
from collections.abc import Collection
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
            self._start = _state()
            _OPEN.append(self)

    def used(self) -> list[str]:
        """Which of `numpy` and `python` have been drawn from since."""
        then, now = self._start, _state()
        return [name for name in now if pickle.dumps(now[name]) != pickle.dumps(then[name])]

    def close(self) -> None:
        with _LOCK:
            if self not in _OPEN:
                return
            later = _OPEN[_OPEN.index(self) + 1 :]
            _OPEN.remove(self)
            if later:  # the last to close gives them back
                later[0]._before = self._before
            else:
                np.random.set_state(self._before["numpy"])
                random.setstate(self._before["python"])


class OwnGenerators:
    """A context in which the global generators `names` are one environment's own.

    Its draws then do not depend on the other copies in its process, nor on the order of threads.
    """

    def __init__(self, seed: int, names: Collection[str]) -> None:
        self._numpy: Any = np.random.MT19937(seed) if "numpy" in names else None
        self._python = random.Random(seed).getstate() if "python" in names else None

    def __enter__(self) -> None:
        _LOCK.acquire()
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()
        _LOCK.release()

    def _swap(self) -> None:
        if self._numpy is not None:  # these two functions are public, but not in NumPy's stubs
            numpy, self._numpy = self._numpy, np.random.get_bit_generator()  # type: ignore[attr-defined]
            np.random.set_bit_generator(numpy)  # type: ignore[attr-defined]
        if self._python is not None:
            python, self._python = self._python, random.getstate()
            random.setstate(python)


def _state() -> dict[str, Any]:
    return {"numpy": np.random.get_state(legacy=False), "python": random.getstate()}
