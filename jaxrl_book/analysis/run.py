"""A run as Python sees it: loaded from its folder."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.analysis import video as videos
from jaxrl_book.analysis.actor import Actor
from jaxrl_book.core.state import TrainState
from jaxrl_book.envs.sources import Source
from jaxrl_book.errors import InputError
from jaxrl_book.runners import evaluation
from jaxrl_book.runs.display import Display
from jaxrl_book.runs.planning.options import MOST_EPISODES, RunOptions
from jaxrl_book.runs.saved import saved_settings, saved_source
from jaxrl_book.runs.storage.files import as_path
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.runs.storage.tables import Log
from jaxrl_book.settings.parsing import count


def _read_now(log: Log) -> Callable[[], dict[str, np.ndarray]]:
    """A log that cannot be read stops only those who ask for it."""
    try:
        columns = log.read()
    except InputError:
        return log.read
    return lambda: columns


class Run:
    """A run at its latest good checkpoint. Made by `fit`, `resume` and `load`.

    `metrics` and `episodes` hold the columns of the two logs as arrays.
    """

    def __init__(
        self,
        folder: RunFolder,
        agent: Agent | None = None,
        env: Any = None,
        env_kwargs: dict[str, Any] | None = None,
        source: Source | None = None,
    ) -> None:
        folder.require_run()
        self.path: Path = folder.path
        self.config: dict[str, Any] = folder.read_config()
        self.summary: dict[str, Any] = folder.read_summary()
        self.agent, self._options = saved_settings(folder, agent, env_kwargs)
        self._metrics, self._episodes = map(_read_now, folder.logs)
        self._codec, warn = folder.read_codec(), Display().warn
        self._find_source: Callable[[], Source] = lambda: (
            source or saved_source(folder, self._options, env, warn)
        )
        checkpoint = next(folder.checkpoints.intact(warn, replay=False), None)
        if checkpoint is None:
            raise InputError(f"{folder.path} has no checkpoint that can be used")
        like = jax.eval_shape(lambda: self.agent.init(jax.random.PRNGKey(0), self._codec.spec))
        self.state: TrainState = jax.device_put(checkpoint.read(train=like)["train"])

    @property
    def metrics(self) -> dict[str, np.ndarray]:
        return self._metrics()

    @property
    def episodes(self) -> dict[str, np.ndarray]:
        return self._episodes()

    def actor(self) -> Actor:
        return Actor(self.agent, self.state.policy, self._codec)

    def evaluate(self, episodes: int = 10, seed: int = 0) -> list[float]:
        """The raw returns of fresh episodes, played greedily."""
        episodes = count("episodes", episodes, at_most=MOST_EPISODES)
        seed = RunOptions(seed=seed).seed
        return evaluation.evaluate(self.agent, self.state.policy, self._source, episodes, seed)

    def record(self, path: str | Path, seed: int = 0) -> float:
        """Write one greedy episode to a `.gif` or `.mp4`, and return its score."""
        seed = RunOptions(seed=seed).seed
        return videos.record(
            self.agent, self.state.policy, self._source, as_path("path", path), seed
        )

    @cached_property
    def _source(self) -> Source:
        return self._find_source()

    def __repr__(self) -> str:
        return f"Run({type(self.agent).__name__}, {int(self.state.steps):,} steps, {self.path})"
