"""Score any function from observations to actions, on the very environments that our agents get."""

import contextlib
from collections.abc import Callable

import numpy as np

from benchmarks.defaults.tasks import Task
from jaxrl_book.core.spec import Discrete
from jaxrl_book.envs.resolve import resolve
from jaxrl_book.envs.sources import Source
from jaxrl_book.runners.evaluation import CUT_AFTER

Choose = Callable[[np.ndarray], np.ndarray]  # a batch of each
_FEWEST_RANDOM_EPISODES = 100


def mean_return(source: Source, choose: Choose, episodes: int, seed: int = 0) -> float:
    """Of one episode in each of as many environments."""
    with contextlib.closing(source.make(episodes, np.random.SeedSequence(seed))) as env:
        timestep, playing, total = env.reset(), np.ones(episodes, bool), np.zeros(episodes)
        for _ in range(CUT_AFTER):
            timestep = env.step(choose(timestep.obs), playing)
            total += timestep.reward
            playing &= ~env.episode_over
            if not playing.any():
                break
    return float(total.mean())


def at_random(source: Source) -> Choose:
    space, rng = source.codec.spec.action, np.random.default_rng(0)
    if isinstance(space, Discrete):
        return lambda obs: rng.integers(space.sizes, size=len(obs), dtype=np.int32)
    return lambda obs: rng.uniform(space.low, space.high, (len(obs), *space.shape))


def baselines(task: Task) -> dict[str, float]:
    """The score of random play, and that of the task's controller if it has one."""
    source, episodes = resolve(task.env), max(task.episodes, _FEWEST_RANDOM_EPISODES)
    scores = {"random": mean_return(source, at_random(source), episodes)}
    if task.problem:
        scores["controller"] = mean_return(source, task.problem().controller, episodes)
    return scores
