"""A data set as an agent sees it: the steps to learn from, and those that are held out."""

import numpy as np

from jaxrl_book.data import spaces
from jaxrl_book.data.dataset import Dataset
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.replay.logged import LoggedSteps


def held_out_rows(data: Dataset, share: float) -> np.ndarray:
    """Whole episodes, evenly spread: neighbouring steps are too alike to test each other.

    They do not depend on the seed, so every run on the data is judged on the same ones.
    """
    step = data.timestep
    episode = np.cumsum(step.first & ~step.last)  # from 1
    return np.floor(episode * share + 1e-9) > np.floor(np.maximum(episode - 1, 0) * share + 1e-9)


def training_steps(data: Dataset, codec: Codec, held_out: float) -> LoggedSteps:
    """Every row that is held out counts as an ending, so neither a loss nor a statistic sees it."""
    timestep = data.timestep.replace(
        obs=spaces.encode_obs(data, codec),
        truncated=data.timestep.truncated | held_out_rows(data, held_out),
        action_mask=spaces.encode_masks(data, codec),
    )
    starts = np.flatnonzero(~timestep.last).astype(np.int32)
    return LoggedSteps(timestep, spaces.encode_actions(data, codec), starts)  # type: ignore[arg-type]
