"""Collect from environments that cannot reset while others step, as a same-step vector cannot.

A reset is a row of the stream format, so a stream with more episodes gets more rows for the same
steps. Each stream's rows queue up, and a trajectory takes as many from each.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_book.core.state import Carry
from jaxrl_book.core.stream import TimeStep, Trajectory
from jaxrl_book.envs.host import merge
from jaxrl_book.runners.host.collector import (
    Collected,
    Collector,
    Stopped,
    WhileStepping,
    numbers_table,
)

_MOST_AHEAD = 10_000  # rows


class _Step(NamedTuple):
    """Of every stream, although only some took it."""

    timestep: TimeStep
    carry: Carry
    action: np.ndarray
    extras: dict[str, Any]


class RaggedCollector(Collector):
    """Rows that are left over wait for the next trajectory if it `goes_on` from this one, as
    replay's must. Otherwise they are dropped, so that no row comes from an older policy."""

    def __init__(self, *arguments: Any, goes_on: bool) -> None:
        super().__init__(*arguments)
        self._goes_on = goes_on
        self._queues: list[list[_Step]] = [[] for _ in range(self.env.streams)]

    def gather(self, policy: list[Any], while_stepping: WhileStepping | None = None) -> Any:
        """The trajectory, and the tallies of all that was played."""
        env = self.env
        played, over, numbers = [env.timestep], list[np.ndarray](), {}
        while min(map(len, self._queues)) < self._length:
            if self._stop():
                raise Stopped
            action, carry, extras, _, self._key = self._act(
                policy, self._carry, None, self._timestep, self._key
            )
            newer = while_stepping and while_stepping()
            step = jax.device_get(_Step(self._timestep, self._carry, action, extras))
            ended = env.timestep.last
            ids = np.flatnonzero(ended) if ended.any() else np.arange(env.streams)
            for stream in ids:
                self._queues[stream].append(step)
            self._carry = merge(step.carry, _rows(carry, ids), ids)
            shown = env.step(step.action, ended if ended.any() else None)
            self._timestep = merge(step.timestep, _rows(shown, ids), ids)  # keeps others' rewards
            policy = (newer and newer()) or policy
            if ended.any():  # no stream took a step, so none may be tallied for one
                played[-1] = played[-1].replace(truncated=np.ones_like(ended))
            numbers[len(over)] = env.numbers
            played.append(shown)
            over.append(env.episode_over)
        return self._trajectory(), played, np.array(over), numbers

    def assemble(self, gathered: Any) -> Collected:
        trajectory, played, over, numbers = gathered
        steps = jax.tree.map(lambda *rows: np.array(rows), *(t.replace(obs=None) for t in played))
        self._tallies = self._tallies.followed_by(steps, over)
        info = numbers_table(numbers, over.shape, self._logged)
        return Collected(trajectory, self._tallies._replace(info=info))

    def _trajectory(self) -> Trajectory:
        columns = []
        for stream, queue in enumerate(self._queues):
            taken, left = queue[: self._length], queue[self._length :]
            timesteps = [step.timestep for step in taken] + [
                left[0].timestep if left else self._timestep
            ]
            rows = timesteps, [(step.action, step.extras) for step in taken], [taken[0].carry]
            columns.append(
                [jax.tree.map(lambda *xs, s=stream: np.array([x[s] for x in xs]), *r) for r in rows]
            )
            self._queues[stream] = _shortened(left, stream) if self._goes_on else []
        timestep, (action, extras), carry = jax.tree.map(lambda *xs: np.stack(xs, 1), *columns)
        return Trajectory(timestep, action, extras, jax.tree.map(lambda x: x[0], carry))


def _rows(tree: Any, ids: np.ndarray) -> Any:
    return jax.tree.map(lambda x: np.asarray(x)[ids], tree)


def _shortened(queue: list[_Step], stream: int) -> list[_Step]:
    """A stream whose episodes are always shorter would get ever further ahead: it skips some."""
    if len(queue) <= _MOST_AHEAD:
        return queue
    ends = [row for row, step in enumerate(queue) if step.timestep.last[stream]]
    return queue[: ends[0] + 1] + queue[ends[-1] + 1 :] if ends else queue
