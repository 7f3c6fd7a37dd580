"""Write one run's reports into its folder."""

import collections
import functools
import importlib.metadata
import platform
import time
from array import array
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxrl_book.core.state import Policy
from jaxrl_book.runners.base import Report, Snapshot
from jaxrl_book.runners.episodes import Episode
from jaxrl_book.runners.evaluation import Played
from jaxrl_book.runs.held_out import HeldOut
from jaxrl_book.runs.plan import Plan
from jaxrl_book.runs.storage.checkpoints import Checkpoint
from jaxrl_book.runs.storage.files import FORMAT_VERSION
from jaxrl_book.runs.storage.folder import CUT_COLUMN, EPISODE_COLUMNS, METRIC_COLUMNS, RunFolder

RECENT_EPISODES = 100
_SHOWN_EPISODES = 20  # a hundred Atari games can be most of a run
_LIBRARIES = "jaxrl-book jax jaxlib flax optax orbax-checkpoint gymnax gymnasium envpool ale-py"
_FRESH = {"env_steps": 0, "wall_seconds": 0.0, "stopped_by": None, "final": False}
_COUNTERS = {"updates": 0, "compile_seconds": 0.0, "steady_steps": 0, "steady_seconds": 0.0}


class Recorder:
    """`started` is the `time.monotonic()` at which this session began.

    `saved_steps` is the step of the last checkpoint that the run could be resumed from.
    The steady `counters` leave out the chunk that compiled.
    """

    def __init__(
        self,
        plan: Plan,
        folder: RunFolder,
        metric_names: list[str],
        resumed: Checkpoint | None,
        started: float,
    ) -> None:
        self.plan, self.folder = plan, folder
        past: dict[str, Any] = _FRESH | (resumed.manifest if resumed else {})
        self.steps = past["env_steps"]
        self.counters = {name: past.get(name, zero) for name, zero in _COUNTERS.items()}
        self.saved_steps = self.steps if resumed else None
        self._origin = started - past["wall_seconds"]
        self._metrics, self._episodes = folder.metrics, folder.episodes
        until = self.steps if resumed else -1
        self._metrics.keep_until(until, METRIC_COLUMNS + metric_names)
        episodes = self._episodes.keep_until(until, EPISODE_COLUMNS)
        self._columns = {name: array("d", episodes[name]) for name in EPISODE_COLUMNS}
        self.longest_episode = int(episodes["length"].max(initial=0))
        self.stopped_by: str | None = past["stopped_by"]
        self._was_final = past["final"]
        # The policy that an earlier session ended with must have its chance to be the best.
        is_unscored = bool(plan.options.eval_every) and past["final"] and "evaluation" not in past
        self._evaluated_steps = -1 if is_unscored else self.steps
        if plan.options.eval_every or folder.evaluations.path.exists():
            folder.evaluations.keep_until(until - 1 if is_unscored else until, EPISODE_COLUMNS)
        self.played: Played | None = None  # an evaluation at this step
        self._unseen = set(plan.options.info_keys if not self.steps else ())
        self._recent = collections.deque(episodes["return"].tolist(), RECENT_EPISODES)
        self._sums: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(2))
        self._last_row = self.steps, time.monotonic()
        self._is_row_due = False
        self._held_out = None
        if plan.data is not None and plan.options.hold_out:
            self._held_out = HeldOut(plan.data, plan.source.codec, plan.options.hold_out)
        self._board: Any = None
        if plan.options.tensorboard:
            from tensorboardX import SummaryWriter

            self._board = SummaryWriter(str(folder.path / "tensorboard"), purge_step=self.steps + 1)

    @property
    def done(self) -> bool:
        return self.steps >= self.plan.options.steps or self.stopped_by is not None

    @property
    def episodes(self) -> dict[str, np.ndarray]:
        """Kept here, as reading the file back would end every run with importing pandas."""
        return {name: np.array(column) for name, column in self._columns.items()}

    @property
    def returns(self) -> list[float] | None:
        return self.played.returns if self.played else None

    @property
    def never_logged(self) -> list[str]:
        """The `info_keys` that no episode gave, although some ended."""
        return sorted(self._unseen) if self._recent else []

    @property
    def mean_return(self) -> float:
        return float(np.mean(self._recent)) if self._recent else float("nan")

    @property
    def shown_return(self) -> float:
        return float(np.mean(list(self._recent)[-_SHOWN_EPISODES:] or np.nan))

    def steps_to_next_stop(self) -> int:
        """Until the next row, checkpoint, evaluation or the end, whichever comes first."""
        options = self.plan.options
        periods = filter(None, (options.log_every, options.checkpoint_every, options.eval_every))
        return min([options.steps - self.steps, *(p - self.steps % p for p in periods)])

    def checkpoint_due(self) -> bool:
        every = self.plan.options.checkpoint_every
        return every is not None and self.steps // every > (self.saved_steps or 0) // every

    def evaluation_due(self) -> bool:
        every, last = self.plan.options.eval_every, self._evaluated_steps
        return (
            every is not None
            and self.steps > last
            and (self.done or self.steps // every > last // every)
        )

    def has_reached(self, goal: float) -> bool:
        if self.plan.options.eval_every:
            return self.returns is not None and bool(np.mean(self.returns) >= goal)
        return len(self._recent) >= _SHOWN_EPISODES and self.shown_return >= goal

    def add_evaluation(self, played: Played | None) -> None:
        """In a cluster, only the first process has `played`."""
        self._evaluated_steps = self.steps
        if played is None:
            return
        episodes = zip(played.returns, played.lengths, played.infos, played.cut, strict=True)
        rows = [
            _row(Episode(self.steps, score, length, info)) | ({CUT_COLUMN: 1} if cut else {})
            for score, length, info, cut in episodes
        ]
        self.folder.evaluations.append(rows)
        self.folder.evaluations.commit()
        self.played = played
        if self._board is not None:
            self._board.add_scalar("evaluation_return", np.mean(played.returns), self.steps)

    def add(self, report: Report, seconds: float, compiling: bool) -> None:
        if compiling:
            self.counters["compile_seconds"] += seconds
        else:
            self.counters["steady_steps"] += report.steps - self.steps
            self.counters["steady_seconds"] += seconds
        period = self.plan.options.log_every or 1
        self._is_row_due = report.steps // period > self.steps // period
        if report.steps != self.steps:
            self.played, self._was_final = None, False
        self.steps, self.counters["updates"] = report.steps, report.updates
        self._episodes.append(rows := [_row(episode) for episode in report.episodes])
        for name, column in self._columns.items():
            column.extend(row[name] for row in rows)
        self._unseen.difference_update(*(episode.info for episode in report.episodes))
        self._recent.extend(episode.score for episode in report.episodes)
        self.longest_episode = max([self.longest_episode, *(e.length for e in report.episodes)])
        for name, total_and_count in report.metrics.items():
            self._sums[name] += total_and_count

    def row_if_due(self, snapshot: Callable[[], Snapshot]) -> dict[str, float] | None:
        """Write the next row of `metrics.csv`, if it is time."""
        is_due = (self._is_row_due or self.done) and self.steps > self._last_row[0]
        if not is_due:
            return None
        if self._held_out is None:
            return self._write_row({})
        return self._write_row(
            self._held_out.measure(self.plan.agent, snapshot().learner.train.policy)
        )

    def finish(self, policy: Policy, played: Played | None) -> None:
        """With what the final `policy` scored."""
        scores = {"evaluation": played.summary() if played else None}
        if (held_out := self._held_out) is not None:
            matches = held_out.measure(self.plan.agent, policy)
            scores["held_out"] = {"episodes": held_out.episodes, **matches}
        self.summarize("finished", **scores)

    def save(self, snapshot: Snapshot, for_evaluation: bool = False) -> None:
        """An evaluation needs only the policy, so it does not pay for writing replay."""
        checkpoints, options = self.folder.checkpoints, self.plan.options
        is_final = self.done or self._was_final
        outcome: dict[str, Any] = {"final": is_final, "stopped_by": self.stopped_by}
        if self.returns is not None:
            outcome["evaluation"] = float(np.mean(self.returns))
        if self.saved_steps == self.steps:
            checkpoints.amend(self.steps, outcome)
            return
        has_replay = options.save_replay and self.plan.agent.experience.replay is not None
        resumable = self.done or not (for_evaluation and has_replay)
        self._metrics.commit()
        self._episodes.commit()
        rows = {log.path.name: log.rows for log in self.folder.logs}
        record = {"wall_seconds": self._wall_seconds(), "rows": rows, "resumable": resumable}
        with_replay = resumable and options.save_replay and self.steps > 0
        checkpoints.save(snapshot, with_replay, self.counters | record | outcome)
        if resumable:
            self.saved_steps = self.steps
        checkpoints.keep_only(options.keep_checkpoints)

    def summarize(self, status: str, **more: Any) -> None:
        counters = self.counters | {"wall_seconds": self._wall_seconds()}
        steps, seconds = counters.pop("steady_steps"), counters.pop("steady_seconds")
        speed = steps / seconds if steps else self.steps / counters["wall_seconds"]
        if self.stopped_by is not None:
            more["stopped_by"] = self.stopped_by
        if best := self.folder.checkpoints.best():
            more["best_evaluation"] = {"env_steps": best[0], "mean_return": best[1]}
        if self.plan.data is not None:
            more["data"] = self.plan.data.summary | {"offline": self.plan.layout.is_offline}
        devices = jax.local_devices()[: self.plan.options.devices]
        self.folder.write_summary(
            {
                "format_version": FORMAT_VERSION,
                "status": status,
                "algo": self.plan.algo,
                "environment": self.plan.source.describe(),
                "env_steps": self.steps,
                "checkpoint_steps": self.saved_steps,
                **counters,
                "steps_per_second": speed,
                "episodes": self._episodes.rows,
                "longest_episode": int(self.longest_episode),
                "mean_return": self.mean_return if self._recent else None,
                **more,
                "versions": _versions(),
                "devices": [device.device_kind for device in devices],
                "processes": jax.process_count(),
            }
        )

    def close(self) -> None:
        if self._board is not None:
            self._board.close()

    def _wall_seconds(self) -> float:
        return time.monotonic() - self._origin

    def _write_row(self, more: dict[str, float]) -> dict[str, float]:
        now, (steps_before, then) = time.monotonic(), self._last_row
        speed = (self.steps - steps_before) / (now - then)
        head = self.steps, self.counters["updates"], now - self._origin, speed
        row = dict(zip(METRIC_COLUMNS, (*head, self._episodes.rows, self.mean_return), strict=True))
        row |= {name: float(s / n) if n else float("nan") for name, (s, n) in self._sums.items()}
        row |= more
        self._metrics.append([row])
        self._sums.clear()
        self._last_row = self.steps, now
        if self._board is not None:
            for name, value in row.items():
                if name != "env_steps" and np.isfinite(value):
                    self._board.add_scalar(name, value, self.steps)
        return row


def _row(episode: Episode) -> dict[str, Any]:
    return dict(zip(EPISODE_COLUMNS, episode, strict=False)) | episode.info


@functools.cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES.split():
        for found in importlib.metadata.distributions(name=library):
            versions.setdefault(library, found.version)
    return versions
