"""`SyncEnvs`, shared out among processes."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jaxrl_book.envs.gymnasium.sync_envs import Row, SyncEnvs
from jaxrl_book.envs.workers import Workers


class SubprocessEnvs:
    """`make(seeds)` makes the copies of one process. The streams are dealt to them in turn."""

    def __init__(
        self, make: Callable[[list[int]], SyncEnvs], seeds: list[int], processes: int
    ) -> None:
        self._streams, self._count = range(len(seeds)), min(processes, len(seeds))
        shares = [seeds[index :: self._count] for index in range(self._count)]
        self._workers = Workers([functools.partial(make, share) for share in shares])

    def reset(self) -> list[Row]:
        return self._in_order(self._workers.call("reset"), self._streams)

    def step(self, actions: Iterable[Any], streams: Sequence[int]) -> list[Row]:
        shares: list[tuple[list[Any], list[int]]] = [([], []) for _ in range(self._count)]
        for action, stream in zip(actions, streams, strict=True):
            copy, process = divmod(stream, self._count)
            shares[process][0].append(action)
            shares[process][1].append(copy)
        return self._in_order(self._workers.call("step", shares), streams)

    def render(self) -> Any:
        return self._workers.call("render")[0]

    def close(self) -> None:
        self._workers.close()

    def _in_order(self, answers: list[list[Row]], streams: Iterable[int]) -> list[Row]:
        rows = [iter(answer) for answer in answers]
        return [next(rows[stream % self._count]) for stream in streams]
