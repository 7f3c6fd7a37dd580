"""A run as Python sees it: loaded from its folder."""

import contextlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_book.agents import BUILT_IN, Agent
from jaxrl_book.core.state import Beliefs, TrainState
from jaxrl_book.deploy import policy_files
from jaxrl_book.deploy import video as videos
from jaxrl_book.deploy.actor import Actor
from jaxrl_book.deploy.collect import collect
from jaxrl_book.deploy.opened_log import OpenedLog
from jaxrl_book.envs.infos import logged_names
from jaxrl_book.envs.sources import NO_ENV, AtariSource, Source
from jaxrl_book.errors import InputError
from jaxrl_book.formatting import significant
from jaxrl_book.runners import evaluation
from jaxrl_book.runs.display import Display, warn
from jaxrl_book.runs.options import MOST_EPISODES, RunOptions
from jaxrl_book.runs.saved import SavedRun
from jaxrl_book.runs.storage.config import is_custom
from jaxrl_book.runs.storage.files import as_path
from jaxrl_book.runs.storage.folder import CUT_COLUMN, RunFolder
from jaxrl_book.runs.storage.state_files import shaped_like
from jaxrl_book.settings.fields import Rule
from jaxrl_book.settings.parsing import convert, count


class Run:
    """A run at one of its checkpoints, from `fit`, `fit_many`, `resume` or `load`.

    A notebook shows its learning curve. A run from `load` reads each log when it is first asked
    for, so only `metrics`, `episodes` and `evaluations` raise if a log cannot be read.

    Attributes:
        agent: The agent.
        state: Its `TrainState`.
        config: The settings as it was trained, spelt as in `config.toml`.
        summary: What `summary.json` holds.
        path: The folder.
    """

    def __init__(
        self,
        folder: RunFolder,
        agent: Agent | None = None,
        env: Any = None,
        env_kwargs: dict[str, Any] | None = None,
        source: Source | None = None,
        checkpoint: str | int = "last",
        trust: bool = False,
    ) -> None:
        # A run that comes with its `source` has just been trained here.
        self._saved = SavedRun(folder, trust or source is not None)
        self._env, self._source = env, source
        self.path: Path = folder.path
        self.config: dict[str, Any] = dict(self._saved.settings)
        self.summary: dict[str, Any] = folder.read_summary()
        self.agent, self._options = self._saved.agent_and_options(agent, env_kwargs)
        self.codec = folder.read_codec()
        arrays = folder.checkpoints.read_arrays(checkpoint)
        like = jax.eval_shape(lambda: self.agent.init(jax.random.PRNGKey(0), self.codec.spec))
        self.state: TrainState = jax.device_put(shaped_like(like, "train", arrays, self.path))
        self._longest_episode = self.summary.get("longest_episode", 0)

        also = [*logged_names(self._options.info_keys), CUT_COLUMN]
        steps = max(self.summary.get("env_steps", 0), int(self.state.steps))
        logs = [OpenedLog(log, also, steps) for log in folder.logs]
        self._metrics, self._episodes, self._evaluations = logs
        if source is None:
            for name in self._saved.edits:
                warn(self._saved.describe_edit(name))
        else:  # it may outlive its folder
            for log in logs:
                with contextlib.suppress(InputError):  # which stops only those who ask for it
                    log.read()

    @property
    def metrics(self) -> dict[str, np.ndarray]:
        """The columns of `metrics.csv`, as arrays."""
        return self._metrics.read()

    @property
    def episodes(self) -> dict[str, np.ndarray]:
        """The columns of `episodes.csv`, with a row for each training episode."""
        return self._episodes.read()

    @property
    def evaluations(self) -> dict[str, np.ndarray]:
        """The columns of `evaluations.csv`, with a row for each episode of `eval_every`."""
        return self._evaluations.read()

    def actor(
        self, *, sample: bool = False, epsilon: float = 0.0, seed: int = 0, batched: bool = False
    ) -> Actor:
        """The policy, for a loop of your own.

        Call `actor.reset()` as an episode starts. Then `actor(obs, reward=None, action_mask=None)`
        gives each action, for one observation or a batch.

        Args:
            sample: Act as in training, and not greedily.
            epsilon: The chance of a uniformly random action.
            seed: Of the actor's random choices.
            batched: Always take `obs` as a batch, even of one.

        Examples:
            >>> import jaxrl_book as jrl
            >>> actor = jrl.fit("ppo", "CartPole-v1", steps=2_000, quiet=True).actor()
            >>> actor(np.zeros(4)) in (0, 1)
            True
        """
        selection, batched = self._selection(sample, epsilon), convert("batched", batched, bool)
        seed = RunOptions(seed=seed).seed
        return Actor(self.agent, self.state, self.codec, selection, seed, batched)

    def beliefs(self, obs: Any, *, action_mask: Any = None) -> Beliefs:
        """The agent's `Beliefs` about an observation, taken as the first of an episode.

        Args:
            obs: One observation as the environment gives it, or a batch `[B, ...]`.
            action_mask: True for each legal action, `[actions]` or `[B, actions]`.

        Examples:
            >>> import jaxrl_book as jrl
            >>> run = jrl.fit("ppo", "CartPole-v1", steps=2_000, quiet=True)
            >>> run.beliefs(np.zeros((5, 4))).probabilities.shape
            (5, 2)
        """
        (actor := self.actor())(obs, action_mask=action_mask)
        return actor.beliefs()

    def evaluate(
        self, episodes: int = 10, seed: int = 0, *, sample: bool = False, epsilon: float = 0.0
    ) -> list[float]:
        """The raw returns of fresh episodes, each in an environment of its own.

        Args:
            episodes: How many to play.
            seed: Of the episodes.
            sample: Act as in training, and not greedily.
            epsilon: The chance of a uniformly random action.

        Examples:
            >>> import jaxrl_book as jrl
            >>> len(jrl.fit("ppo", "CartPole-v1", steps=2_000, quiet=True).evaluate(10, seed=1))
            10
        """
        return self.play(episodes, seed, sample=sample, epsilon=epsilon)["returns"]

    def play(
        self, episodes: int = 10, seed: int = 0, *, sample: bool = False, epsilon: float = 0.0
    ) -> dict[str, Any]:
        """Play as `evaluate` does, and tell more.

        Args:
            episodes: How many to play.
            seed: Of the episodes.
            sample: Act as in training, and not greedily.
            epsilon: The chance of a uniformly random action.

        Returns:
            A dictionary of `returns`, `mean_return`, and the means of any logged `info`. It also
                has `cut` and `cut_after` if some episodes had not ended.

        Examples:
            >>> import jaxrl_book as jrl
            >>> played = jrl.fit("ppo", "CartPole-v1", steps=2_000, quiet=True).play()
            >>> min(played["returns"]) <= played["mean_return"] <= 500
            True
        """
        episodes = count("episodes", episodes, at_most=MOST_EPISODES)
        seed, selection = RunOptions(seed=seed).seed, self._selection(sample, epsilon)
        how = episodes, seed, selection, self._options.streams, self._longest_episode
        source = self._find_source()
        played = evaluation.evaluate(self.agent, self.state.policy, source, *how).summary()
        if notice := evaluation.cut_notice(played):
            warn(notice)
        return played

    def record(
        self,
        path: str | Path,
        seed: int = 0,
        *,
        beliefs: bool = False,
        sample: bool = False,
        epsilon: float = 0.0,
    ) -> float:
        """Write a video of one episode, and return its score.

        Args:
            path: A `.gif` or an `.mp4`.
            seed: Of the episode.
            beliefs: Draw what the agent makes of each observation beside it.
            sample: Act as in training, and not greedily.
            epsilon: The chance of a uniformly random action.

        Examples:
            >>> import jaxrl_book as jrl
            >>> run = jrl.fit("ppo", "CartPole-v1", steps=2_000, quiet=True)
            >>> run.record("cartpole.gif", sample=True) > 0
            True
        """
        path, seed = as_path("path", path), RunOptions(seed=seed).seed
        how = self._selection(sample, epsilon), convert("beliefs", beliefs, bool)
        source, longest = self._find_source(), self._longest_episode
        return videos.record(self.agent, self.state, source, path, seed, *how, longest)

    def collect(
        self,
        episodes: int = 100,
        seed: int = 0,
        *,
        out: str | Path | None = None,
        sample: bool = False,
        epsilon: float = 0.0,
        noise: float = 0.0,
    ) -> dict[str, np.ndarray]:
        """Fresh episodes as data for an offline agent.

        Args:
            episodes: How many to play.
            seed: Of the episodes.
            out: An `.npz` file or a Minari folder to write them to as well.
            sample: Act as in training, and not greedily.
            epsilon: The chance of a uniformly random action.
            noise: A deviation on continuous actions, as a share of half their range.

        Returns:
            Arrays `[steps, ...]` with D4RL's keys.

        Examples:
            >>> import jaxrl_book as jrl
            >>> data = jrl.fit("ppo", "CartPole-v1", steps=2_000, quiet=True).collect(2)
            >>> data["observations"].shape == (len(data["rewards"]), 4)
            True
        """
        episodes = count("episodes", episodes, at_most=MOST_EPISODES)
        path, seed = None if out is None else as_path("out", out), RunOptions(seed=seed).seed
        how = episodes, seed, self._selection(sample, epsilon), noise, self._options.streams
        return collect(self.agent, self.state.policy, self._find_source(), path, *how)

    def export(self, path: str | Path, *, quiet: bool = False) -> None:
        """Write the greedy policy to a file that runs without this library.

        Args:
            path: If it ends in `.onnx`, the file is ONNX, and is first compared with the actor.
                Otherwise it is a `jax.export` program.
            quiet: Do not print the outcome of that comparison.

        Examples:
            >>> import jaxrl_book as jrl
            >>> jrl.fit("ppo", "CartPole-v1", steps=2_000, quiet=True).export("policy.bin")
        """
        path, display = as_path("path", path), Display(convert("quiet", quiet, bool))
        if policy_files.is_onnx(path):
            write = policy_files.onnx_writer()
            display.say(write(path, self.agent, self.state, self.codec, self._facts()))
        else:
            policy_files.write_program(path, self.agent, self.state.policy, self.codec)

    def _facts(self) -> dict[str, Any]:
        """What an exported file says of itself. The score is this checkpoint's, if it has one."""
        steps, returns = int(self.state.steps), []
        if steps == self.summary.get("env_steps") and self.summary.get("evaluation"):
            returns = self.summary["evaluation"]["returns"]
        elif self.evaluations:
            returns = self.evaluations["return"][self.evaluations["env_steps"] == steps].tolist()
        scored_by = f"mean return of {len(returns)} {self._options.eval_selection} episode(s)"
        facts = {
            "algorithm": BUILT_IN.get(type(self.agent), type(self.agent).__name__),
            "environment": self.summary.get("environment", self.config["env"]),
            "steps": steps,
            "score": float(np.mean(returns)) if returns else None,
            "score_is": scored_by if returns else "unknown: this checkpoint was not evaluated",
        }
        if self.codec.frames and isinstance(source := self._find_source(), AtariSource):
            facts["atari_protocol"] = policy_files.frame_protocol(source.protocol)
        return facts

    def _selection(self, sample: Any, epsilon: Any) -> evaluation.ActionSelection:
        epsilon = convert("epsilon", epsilon, float)
        Rule(at_least=0, at_most=1).check("epsilon", epsilon)
        selection = evaluation.ActionSelection(convert("sample", sample, bool), float(epsilon))
        selection.check(self.codec.spec)
        return selection

    def _find_source(self) -> Source:
        """Late, because an actor needs no environment, nor trust in its module."""
        self._source = self._source or self._saved.source(self._options, self._env)
        return self._source

    def __repr__(self) -> str:
        return f"Run({type(self.agent).__name__}, {int(self.state.steps):,} steps, {self.path})"

    def _repr_png_(self) -> bytes | None:
        """A notebook shows the learning curve."""
        from jaxrl_book.analysis.notebook import curve_png  # late: matplotlib is slow to load

        title, env = type(self.agent).__name__, self.config["env"]
        if env != NO_ENV and not is_custom(env):
            title += f" on {env}"
        if played := self.summary.get("evaluation"):
            title += f": mean return {significant(played['mean_return'])} at the end"
        logs = self.metrics, self.episodes, self.evaluations
        return curve_png(title, *logs, self.agent.experience.is_offline)
