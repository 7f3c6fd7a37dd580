"""One sitting of training: start or resume, advance in chunks, log, save, evaluate."""

import contextlib
import itertools
import threading
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_book.core.experience import Replayed
from jaxrl_book.errors import InputError, TrainingError
from jaxrl_book.runners import hardware
from jaxrl_book.runners.base import Runner
from jaxrl_book.runners.cluster import gather, process_number
from jaxrl_book.runners.evaluation import evaluate
from jaxrl_book.runs.display import Display
from jaxrl_book.runs.planning.plan import Plan
from jaxrl_book.runs.storage.checkpoints import KEEP, Checkpoint, fill_kept
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.training.recorder import Callback, Recorder
from jaxrl_book.training.signals import Interrupted, StopRequest

_CHUNK_SECONDS = 0.5


def latest_checkpoint(folder: RunFolder, display: Display) -> Checkpoint | None:
    """The newest good checkpoint that every process has, or None if the run never saved."""
    good = folder.checkpoints.intact(display.warn)
    if jax.process_count() == 1:
        chosen = next(good, None)
    else:
        mine = list(itertools.islice(good, KEEP))
        everyone = gather([c.steps for c in mine] + [-1] * (KEEP - len(mine)))
        chosen = next((c for c in mine if (everyone == c.steps).any(1).all()), None)
    if chosen is None and any(folder.checkpoints.steps()):
        raise InputError(f"{folder.path} has no checkpoint that can be used")
    return chosen


class Session:
    """Trains runs whose folders are set up and locked. Several share a compiled program."""

    def __init__(
        self,
        plans: Sequence[Plan],
        folders: Sequence[RunFolder],
        checkpoints: Sequence[Checkpoint | None],
        display: Display,
        callback: Callback | None = None,
    ) -> None:
        self._plans, self._folders, self._checkpoints = plans, folders, checkpoints
        self._display, self._callback = display, callback
        self._stop = StopRequest()
        self._recorders: list[Recorder] = []
        self._policies: dict[int, Any] = {}

    def run(self) -> None:
        try:
            with self._stop.listening(), contextlib.closing(self._start()) as runner:
                self._train(runner)
            self._evaluate()
        except KeyboardInterrupt:
            self._conclude("interrupted")
            raise
        except Exception as error:
            self._conclude("failed", error=str(error))
            if isinstance(error, jax.errors.JaxRuntimeError) and jax.process_count() > 1:
                raise TrainingError(f"a step failed; is another process lost? {error}") from None
            raise
        finally:
            self._display.finish()
            for recorder in self._recorders:
                recorder.close()

    def _start(self) -> Runner:
        self._began = time.monotonic()
        agents, seeds = zip(*((plan.agent, plan.options.seed) for plan in self._plans), strict=True)
        # Processes must stop together, so there a signal waits for the end of the chunk.
        stop = self._stop.event if jax.process_count() == 1 else threading.Event()
        runner = self._plans[0].layout.runner(agents, seeds, stop)
        if resumed := [checkpoint for checkpoint in self._checkpoints if checkpoint]:
            saved = [c.saved(runner.snapshot(i)) for i, c in enumerate(resumed)]
            runner.restore(saved, fill_kept)
            self._explain_resume(resumed[0])
        for plan, folder, checkpoint in zip(
            self._plans, self._folders, self._checkpoints, strict=True
        ):
            folder.checkpoints.set_aside_after(checkpoint.steps if checkpoint else -1)
            self._recorders.append(
                Recorder(plan, folder, runner.metric_names, checkpoint, self._began, self._callback)
            )
            self._recorders[-1].summarize("running")
        return runner

    def _explain_resume(self, checkpoint: Checkpoint) -> None:
        plan = self._plans[0]
        self._display.say(f"Resuming from step {checkpoint.steps:,}.")
        if not plan.layout.is_compiled:
            self._display.say(
                "The simulator's state cannot be saved, so episodes that were in progress are cut "
                "there and new ones begin."
            )
        elif notice := hardware.unrepeatable_kernels():
            self._display.say(notice)
        replayed = isinstance(plan.agent.experience, Replayed)
        if replayed and checkpoint.steps and not checkpoint.has_replay:
            self._display.say("The checkpoint has no replay, so replay starts empty.")
        if plan.agent.horizon is not None and plan.agent.horizon < plan.options.steps:
            self._display.say(f"Schedules keep their horizon of {plan.agent.horizon:,} steps.")

    def _train(self, runner: Runner) -> None:
        if len(self._recorders) == 1:
            self._recorders[0].save(runner.snapshot(0))
        rounds, compiling, saved_at = 1, True, time.monotonic()
        while going := self._still_going(runner):
            to_stop = min(recorder.steps_to_next_stop() for recorder in going.values())
            rounds = min(rounds, -(-to_stop // runner.steps_per_round))
            overdue = time.monotonic() - saved_at > self._plans[0].options.checkpoint_seconds
            votes = gather([rounds, self._stop.number, overdue])
            rounds, (signal_number, overdue) = int(votes[:, 0].min()), votes[:, 1:].max(0)
            for member, recorder in going.items():
                if signal_number or overdue or recorder.checkpoint_due():
                    recorder.save(runner.snapshot(member))
                    recorder.summarize("running")
                    saved_at = time.monotonic()
            if signal_number:
                raise Interrupted(int(signal_number))

            began = self._began if compiling else time.monotonic()
            alone = jax.process_count() == 1
            reports = runner.advance(rounds, began + 2 * _CHUNK_SECONDS if alone else np.inf)
            seconds = time.monotonic() - began
            for member, recorder in going.items():
                if fault := reports[member].fault:
                    raise TrainingError(f"{fault} in {recorder.folder.path}")
                recorder.add(reports[member], seconds, compiling)
            rounds = max(1, min(int(rounds * _CHUNK_SECONDS / seconds), 64 * rounds))
            compiling = False
            mean_return = float(np.mean([recorder.shown_return for recorder in self._recorders]))
            steps = min(recorder.steps for recorder in self._recorders)
            self._display.show(steps, self._plans[0].options.steps, mean_return)
        self._display.finish()

    def _still_going(self, runner: Runner) -> dict[int, Recorder]:
        """Save members that have just finished. Under vmap they run on, but unrecorded."""
        for member, recorder in enumerate(self._recorders):
            if recorder.done and member not in self._policies:
                snapshot = runner.snapshot(member)
                recorder.save(snapshot)
                self._policies[member] = jax.tree.map(np.array, snapshot.learner.train.policy)
        return {m: r for m, r in enumerate(self._recorders) if m not in self._policies}

    def _evaluate(self) -> None:
        for member, (plan, recorder) in enumerate(zip(self._plans, self._recorders, strict=True)):
            evaluation, options = None, plan.options
            if options.eval_episodes and process_number() == 0:
                policy = self._policies[member]
                returns = evaluate(
                    plan.agent, policy, plan.source, options.eval_episodes, options.seed
                )
                evaluation = {"mean_return": float(np.mean(returns)), "returns": returns}
            recorder.summarize("finished", evaluation=evaluation)

    def _conclude(self, status: str, **more: Any) -> None:
        self._display.finish()
        for recorder in self._recorders:
            with contextlib.suppress(OSError):  # the failure may be a full disk
                if recorder.folder.read_summary().get("status") != "finished":
                    recorder.summarize(status, **more)
        if len(self._recorders) == 1 and (steps := self._recorders[0].saved_steps) is not None:
            self._display.warn(
                f"The last good checkpoint is at step {steps:,}. To go on from it: "
                f"python -m jaxrl_book.train --resume {self._folders[0].path}"
            )
