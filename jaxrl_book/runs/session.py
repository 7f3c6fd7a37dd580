"""Train until the end or a stop: start or resume, advance in chunks, log, save, evaluate."""

import contextlib
import functools
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_book.backend.cluster import gather, is_lost_peer
from jaxrl_book.errors import DURING_A_RUN, LOST_PEER, Diverged, TrainingError, has_note
from jaxrl_book.formatting import significant
from jaxrl_book.runners.base import Runner
from jaxrl_book.runners.evaluation import cut_notice
from jaxrl_book.runners.select import make_runner
from jaxrl_book.runs import resuming, schedule
from jaxrl_book.runs.display import Display, warn
from jaxrl_book.runs.plan import Plan
from jaxrl_book.runs.recorder import Recorder
from jaxrl_book.runs.signals import Interrupted, StopRequest
from jaxrl_book.runs.storage.checkpoints import Checkpoint
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.runs.storage.replay_files import read_buffer
from jaxrl_book.runs.watching import Watchers, evaluate_policy

_CHUNK_SECONDS = 0.5


class Session:
    """Trains runs whose folders are locked. Several, its members, share a compiled program.

    `how_to_resume` is shown if a lone run stops early. A sweep gives none, and then a member that
    diverges is marked and left behind.
    """

    def __init__(
        self,
        runs: Sequence[tuple[Plan, RunFolder, Checkpoint | None]],
        display: Display,
        watchers: Watchers,
        how_to_resume: str | None = None,
    ) -> None:
        self._runs, self._plan = runs, runs[0][0]  # the plans differ only in seeds and floats
        self._display, self._watchers, self._how_to_resume = display, watchers, how_to_resume
        self._stop = StopRequest()
        self._recorders: list[Recorder] = []
        self._policies: dict[int, Any] = {}
        self._concluded: set[int] = set()
        self._has_advised = False

    def episodes(self, member: int) -> dict[str, np.ndarray]:
        """The required columns of its `episodes.csv`."""
        return self._recorders[member].episodes

    def run(self) -> None:
        try:
            with self._stop.listening(), contextlib.closing(self._start()) as runner:
                self._train(runner)
            self._evaluate()
        except KeyboardInterrupt:
            self._conclude("interrupted")
            raise
        except BaseException as error:
            self._conclude("failed", error)
            if is_lost_peer(error) and not has_note(error):
                raise TrainingError(LOST_PEER) from None
            if self._recorders:
                error.add_note(DURING_A_RUN)
            raise
        finally:
            self._display.finish()
            for recorder in self._recorders:
                recorder.close()

    def _start(self) -> Runner:
        """No folder changes until every checkpoint has been read."""
        self._began = time.monotonic()
        agents = [plan.agent for plan, *_ in self._runs]
        seeds = [plan.options.seed for plan, *_ in self._runs]
        # Processes must stop together, so there a signal waits for the end of the chunk.
        stop = self._stop.event if jax.process_count() == 1 else threading.Event()
        runner = make_runner(self._plan.layout, agents, seeds, stop)
        if resumed := [checkpoint for *_, checkpoint in self._runs if checkpoint]:
            saved = [c.saved(runner.snapshot(member)) for member, c in enumerate(resumed)]
            runner.restore(saved, read_buffer)
            going = (c for c in resumed if c.manifest["stopped_by"] is None)
            resuming.explain(self._plan, next(going, resumed[0]), self._display)
        for plan, folder, checkpoint in self._runs:
            folder.record_changes(plan.changes())
            folder.make_way_after(checkpoint.steps if checkpoint else -1)
            recorder = Recorder(plan, folder, runner.metric_names, checkpoint, self._began)
            self._recorders.append(recorder)
            recorder.summarize("running")
        return runner

    def _train(self, runner: Runner) -> None:
        if len(self._recorders) == 1:
            with self._catching_divergence(0):
                self._recorders[0].save(runner.snapshot(0))
                self._recorders[0].summarize("running")
                self._after_chunk(runner, 0)  # a resumed run may be due an evaluation
        rounds, compiling, saved_at = 1, True, time.monotonic()
        while going := self._still_going(runner):
            to_stop = min(recorder.steps_to_next_stop() for recorder in going.values())
            rounds = min(rounds, -(-to_stop // runner.steps_per_round))
            overdue = time.monotonic() - saved_at > self._plan.options.checkpoint_seconds
            votes = gather([rounds, self._stop.number, overdue])
            rounds = int(votes[:, 0].min())
            signal_number, overdue = votes[:, 1:].max(0)
            for member, recorder in going.items():
                if signal_number or overdue or recorder.checkpoint_due():
                    with self._catching_divergence(member):
                        recorder.save(runner.snapshot(member))
                        recorder.summarize("running")
                    saved_at = time.monotonic()
            if signal_number:
                raise Interrupted(int(signal_number))

            began = self._began if compiling else time.monotonic()
            alone = jax.process_count() == 1
            reports = runner.advance(rounds, began + 2 * _CHUNK_SECONDS if alone else np.inf)
            seconds = time.monotonic() - began
            for member in going.keys() - self._concluded:
                with self._catching_divergence(member):
                    if fault := reports[member].fault:
                        raise Diverged(fault)
                    going[member].add(reports[member], seconds, compiling)
                    self._after_chunk(runner, member)
            rounds = max(1, min(int(rounds * _CHUNK_SECONDS / seconds), 64 * rounds))
            compiling = False
            self._advise()
            self._show_progress()
        self._display.finish()

    def _advise(self) -> None:
        plan, seconds = self._plan, self._recorders[0].counters["steady_seconds"]
        if not self._has_advised and (advice := plan.source.advice(seconds, plan.options.num_envs)):
            warn(advice)
            self._has_advised = True

    def _after_chunk(self, runner: Runner, member: int) -> None:
        recorder = self._recorders[member]
        self._watchers.after_chunk(recorder, functools.cache(lambda: runner.snapshot(member)))
        if recorder.played and self._how_to_resume and not recorder.done:
            summary = recorder.played.summary()
            mean = significant(summary["mean_return"])
            self._display.say(f"Evaluation at step {recorder.steps:,}: mean return {mean}")
            if notice := cut_notice(summary):
                warn(notice)

    @contextlib.contextmanager
    def _catching_divergence(self, member: int) -> Iterator[None]:
        try:
            yield
        except Diverged as error:
            if self._how_to_resume is not None:
                raise
            self._recorders[member].summarize("failed", error=str(error), diverged=True)
            self._concluded.add(member)
            warn(f"Left out {self._recorders[member].folder.path}: {error}")

    def _still_going(self, runner: Runner) -> dict[int, Recorder]:
        """Save members that have just finished. Under vmap they run on, but unrecorded."""
        for member, recorder in self._unconcluded().items():
            if recorder.done and member not in self._policies:
                with self._catching_divergence(member):
                    recorder.save(snapshot := runner.snapshot(member))
                    self._policies[member] = jax.tree.map(np.array, snapshot.learner.train.policy)
                    if len(self._policies) == 1:  # members share their schedule
                        updates = int(snapshot.learner.train.updates)
                        schedule.tell(self._plan.agent, updates, self._display)
        return {m: r for m, r in self._unconcluded().items() if m not in self._policies}

    def _unconcluded(self) -> dict[int, Recorder]:
        return {m: r for m, r in enumerate(self._recorders) if m not in self._concluded}

    def _show_progress(self) -> None:
        if recorders := self._unconcluded().values():
            mean_return = float(np.mean([recorder.shown_return for recorder in recorders]))
            steps = min(recorder.steps for recorder in recorders)
            self._display.show(steps, self._plan.options.steps, mean_return)

    def _evaluate(self) -> None:
        for member, recorder in self._unconcluded().items():
            with self._catching_divergence(member):
                played = recorder.played or evaluate_policy(recorder, self._policies[member])
                recorder.finish(self._policies[member], played)
            for name in recorder.never_logged:
                warn(f"No episode ended with {name!r} in its info.")
            self._concluded.add(member)

    def _conclude(self, status: str, error: BaseException | None = None) -> None:
        self._display.finish()
        more: dict[str, Any] = {"error": str(error) or type(error).__name__} if error else {}
        if isinstance(error, Diverged):
            more["diverged"] = True
        for recorder in self._unconcluded().values():
            with contextlib.suppress(OSError):  # the failure may be a full disk
                recorder.summarize(status, **more)
        if self._how_to_resume and self._recorders and self._recorders[0].saved_steps is not None:
            where = f"The last good checkpoint is at step {self._recorders[0].saved_steps:,}."
            if isinstance(error, Diverged) and self._plan.layout.is_compiled:
                warn(f"{where} Going on from it would only repeat this.")
            else:
                warn(f"{where} To go on from it: {self._how_to_resume}")
