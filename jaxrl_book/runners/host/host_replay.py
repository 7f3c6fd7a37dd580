"""Replay's observations in host memory, for a device that is too small for them.

They are nearly all of replay. The rest, and every random choice, stays on the device, so the same
keys give the same batches wherever the observations are.
"""

import collections
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxrl_book.backend.devices import Devices
from jaxrl_book.replay import frames
from jaxrl_book.replay.buffer import Replay, SampledSlots

SLICES_AHEAD = 2


class HostObservations:
    """`rows` is laid out as the ring's would be, with a device axis if there are several."""

    def __init__(self, replay: Replay, streams_per_device: int, devices: Devices) -> None:
        self._devices, self._length, self.cursor = devices, replay.rows_per_stream, 0
        row = jax.eval_shape(lambda: frames.strip(replay.spec, replay.spec.zero_obs()))
        shape = devices.local, streams_per_device, self._length
        self._rows = jax.tree.map(lambda x: np.zeros(shape + x.shape, x.dtype), row)
        self.rows = self._for_programs(self._rows)
        self._thread = ThreadPoolExecutor(1, "fetch")
        self._ready: collections.deque[Future[Any]] = collections.deque()

    def add(self, obs: Any) -> None:
        """`obs` is [T + 1, streams, ...], and its last row comes again next time.

        Every slice of the previous round must have been taken.
        """
        count = len(jax.tree.leaves(obs)[0]) - 1
        position = (self.cursor + np.arange(count)) % self._length
        for rows, new in zip(jax.tree.leaves(self._rows), jax.tree.leaves(obs), strict=True):
            rows.reshape(-1, *rows.shape[2:])[:, position] = new[:-1].swapaxes(0, 1)
        self.cursor = (self.cursor + count) % self._length

    def fetch(self, samples: tuple[SampledSlots, jax.Array]) -> None:
        """Start on a round's slots and their spans, [slices, batches, size, ...], on the device."""
        self._samples, self._unasked = samples, iter(range(samples[1].shape[-4]))
        for _ in range(SLICES_AHEAD):
            self._ask()

    def next_slice(self) -> tuple[SampledSlots, Any]:
        fetched = self._ready.popleft().result()
        self._ask()
        return fetched

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        del self.rows, self._rows

    def _ask(self) -> None:
        if (index := next(self._unasked, None)) is not None:
            self._ready.append(self._thread.submit(self._gather, index))

    def _gather(self, index: int) -> tuple[SampledSlots, Any]:
        samples, local = jax.device_get(self._samples), self._devices.local
        with_device_axis = (
            samples if self._devices.total > 1 else jax.tree.map(_one_device, samples)
        )
        sampled, span = jax.tree.map(lambda x: x[:, index], with_device_axis)
        where = np.arange(local)[:, None, None, None], sampled.slots.stream[..., None], span
        fetched = self._for_programs((sampled, jax.tree.map(lambda x: x[where], self._rows)))
        return fetched if self._devices.total > 1 else jax.device_put(fetched)

    def _for_programs(self, tree: Any) -> Any:
        return tree if self._devices.total > 1 else jax.tree.map(lambda x: x[0], tree)


def _one_device(x: np.ndarray) -> np.ndarray:
    return x[None]
