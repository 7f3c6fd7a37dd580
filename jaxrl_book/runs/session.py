"""One sitting of training: start or resume, advance in chunks, log, save, evaluate."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_book.backend.cluster import gather, is_lost_peer
from jaxrl_book.errors import DURING_A_RUN, LOST_PEER, Diverged, TrainingError, has_note
from jaxrl_book.formatting import significant
from jaxrl_book.runners.base import Runner, Snapshot
from jaxrl_book.runners.evaluation import cut_notice
from jaxrl_book.runners.select import make_runner
from jaxrl_book.runs import resuming
from jaxrl_book.runs.display import Display
from jaxrl_book.runs.plan import Plan
from jaxrl_book.runs.recorder import Recorder
from jaxrl_book.runs.signals import Interrupted, StopRequest
from jaxrl_book.runs.storage.checkpoints import Checkpoint
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.runs.storage.replay_files import read_buffer
from jaxrl_book.runs.watching import Watchers, score

_CHUNK_SECONDS = 0.5


class Session:
    """Trains runs whose folders are locked. Several, its members, share a compiled program.

    `how_to_go_on` is shown if a lone run stops early. A sweep gives none, and then a member that
    diverges is marked and left behind.
    """

    def __init__(
        self,
        plans: Sequence[Plan],
        folders: Sequence[RunFolder],
        checkpoints: Sequence[Checkpoint | None],
        display: Display,
        watchers: Watchers,
        how_to_go_on: str | None = None,
    ) -> None:
        self._plans, self._folders, self._checkpoints = plans, folders, checkpoints
        self._display, self._watchers, self._how_to_go_on = display, watchers, how_to_go_on
        self._stop = StopRequest()
        self._recorders: list[Recorder] = []
        self._policies: dict[int, Any] = {}
        self._concluded: set[int] = set()
        self._has_advised = False

    def run(self) -> None:
        try:
            with self._stop.listening(), contextlib.closing(self._start()) as runner:
                self._train(runner)
            self._evaluate()
        except KeyboardInterrupt:
            self._conclude("interrupted")
            raise
        except BaseException as error:
            if is_lost_peer(error) and not has_note(error):
                self._conclude("failed", error)
                raise TrainingError(LOST_PEER) from None
            self._conclude("failed", error)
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
        agents, seeds = zip(*((plan.agent, plan.options.seed) for plan in self._plans), strict=True)
        # Processes must stop together, so there a signal waits for the end of the chunk.
        stop = self._stop.event if jax.process_count() == 1 else threading.Event()
        runner = make_runner(self._plans[0].layout, agents, seeds, stop)
        if resumed := [checkpoint for checkpoint in self._checkpoints if checkpoint]:
            runner.restore(
                [c.saved(runner.snapshot(i)) for i, c in enumerate(resumed)], read_buffer
            )
            resuming.explain(self._plans[0], resumed[0], self._display)
        for plan, folder, checkpoint in zip(
            self._plans, self._folders, self._checkpoints, strict=True
        ):
            folder.record_changes(plan.changes())
            folder.make_way_after(checkpoint.steps if checkpoint else -1, self._display.warn)
            self._recorders.append(
                Recorder(plan, folder, runner.metric_names, checkpoint, self._began)
            )
            self._recorders[-1].summarize("running")
        return runner

    def _train(self, runner: Runner) -> None:
        if len(self._recorders) == 1:
            with self._minding(0):
                self._begin_alone(runner.snapshot(0))
        rounds, compiling, saved_at = 1, True, time.monotonic()
        while going := self._still_going(runner):
            to_stop = min(recorder.steps_to_next_stop() for recorder in going.values())
            rounds = min(rounds, -(-to_stop // runner.steps_per_round))
            overdue = time.monotonic() - saved_at > self._plans[0].options.checkpoint_seconds
            votes = gather([rounds, self._stop.number, overdue])
            rounds, (signal_number, overdue) = int(votes[:, 0].min()), votes[:, 1:].max(0)
            for member, recorder in going.items():
                if signal_number or overdue or recorder.checkpoint_due():
                    with self._minding(member):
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
                with self._minding(member):
                    if fault := reports[member].fault:
                        raise Diverged(fault)
                    going[member].add(reports[member], seconds, compiling)
                    self._take_stock(member, functools.partial(runner.snapshot, member))
            rounds = max(1, min(int(rounds * _CHUNK_SECONDS / seconds), 64 * rounds))
            compiling = False
            self._advise()
            self._show_progress()
        self._display.finish()

    def _advise(self) -> None:
        plan, seconds = self._plans[0], self._recorders[0].steady_seconds
        if not self._has_advised and (advice := plan.source.advice(seconds, plan.options.num_envs)):
            self._display.warn(advice)
            self._has_advised = True

    def _begin_alone(self, snapshot: Snapshot) -> None:
        self._recorders[0].save(snapshot)
        self._recorders[0].summarize("running")
        self._take_stock(0, lambda: snapshot)  # a resumed run may owe an evaluation

    def _take_stock(self, member: int, snapshot: Callable[[], Snapshot]) -> None:
        recorder = self._recorders[member]
        self._watchers.take_stock(recorder, snapshot)
        if recorder.played and self._how_to_go_on and not recorder.done:
            mean = significant((summary := recorder.played.summary())["mean_return"])
            self._display.say(f"Evaluation at step {recorder.steps:,}: mean return {mean}")
            if notice := cut_notice(summary):
                self._display.warn(notice)

    @contextlib.contextmanager
    def _minding(self, member: int) -> Iterator[None]:
        try:
            yield
        except Diverged as error:
            if self._how_to_go_on is not None:
                raise
            self._recorders[member].summarize("failed", error=str(error), diverged=True)
            self._concluded.add(member)
            self._display.warn(f"Left out {self._folders[member].path}: {error}")

    def _still_going(self, runner: Runner) -> dict[int, Recorder]:
        """Save members that have just finished. Under vmap they run on, but unrecorded."""
        for member, recorder in self._open().items():
            if recorder.done and member not in self._policies:
                with self._minding(member):
                    recorder.save(snapshot := runner.snapshot(member))
                    self._policies[member] = jax.tree.map(np.array, snapshot.learner.train.policy)
        return {m: recorder for m, recorder in self._open().items() if m not in self._policies}

    def _open(self) -> dict[int, Recorder]:
        return {m: r for m, r in enumerate(self._recorders) if m not in self._concluded}

    def _show_progress(self) -> None:
        if recorders := self._open().values():
            mean_return = float(np.mean([recorder.shown_return for recorder in recorders]))
            steps = min(recorder.steps for recorder in recorders)
            self._display.show(steps, self._plans[0].options.steps, mean_return)

    def _evaluate(self) -> None:
        for member, recorder in self._open().items():
            with self._minding(member):
                played = recorder.played or score(recorder, self._policies[member])
                recorder.summarize("finished", evaluation=played.summary() if played else None)
            for name in recorder.never_logged:
                self._display.warn(f"No episode ended with {name!r} in its info.")
            self._concluded.add(member)

    def _conclude(self, status: str, error: BaseException | None = None) -> None:
        self._display.finish()
        more: dict[str, Any] = (
            {} if error is None else {"error": str(error) or type(error).__name__}
        )
        if isinstance(error, Diverged):
            more["diverged"] = True
        for recorder in self._open().values():
            with contextlib.suppress(OSError):  # the failure may be a full disk
                recorder.summarize(status, **more)
        if self._how_to_go_on and self._recorders and self._recorders[0].saved_steps is not None:
            where = f"The last good checkpoint is at step {self._recorders[0].saved_steps:,}."
            if isinstance(error, Diverged) and self._plans[0].layout.is_compiled:
                self._display.warn(f"{where} Going on from it would only repeat this.")
            else:
                self._display.warn(f"{where} To go on from it: {self._how_to_go_on}")
