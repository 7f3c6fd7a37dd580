"""One module per library. Each function sets up one piece of work and returns its `Turn`.

A peer's module runs in the peer's own venv, so this package must import without JAX.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# Does a fixed amount of work, and returns the steps and optimiser updates that it made.
Turn = Callable[[], tuple[int, int]]

PPO_ENVS, PPO_ROLLOUT, PPO_EPOCHS, PPO_MINIBATCHES = 4, 128, 4, 4
DQN_BATCH, DQN_EVERY, DQN_REPLAY, DQN_WARMUP, DQN_TARGET_STEPS = 128, 10, 10_000, 200, 500
SAC_BATCH, SAC_REPLAY, CHEETAH_WIDTH, CHEETAH_STEPS = 256, 10_000, 256, 100
PQN_ENVS, PQN_ROLLOUT, PQN_EPOCHS, PQN_MINIBATCHES = 32, 64, 4, 16
OFFLINE_WIDTH, OFFLINE_BATCH, OFFLINE_UPDATES = 256, 256, 50
SMALL_SAC_BATCH, SMALL_SAC_STEPS = 100, 2_000
GYMNASIUM_STEPS = 2_560
PONG_ENVS, PONG_ROUNDS, PONG_WARMUP_ROUNDS = 16, 40, 70


class AtariPreset(NamedTuple):
    """The work in one of C51's Atari presets. A step is one of all the environments."""

    envs: int
    batch: int
    updates_per_step: int
    target_period: int


_GYMNAX_STEPS = {"ppo": 204_800, "dqn": 102_400, "sac": 500, "pqn": 102_400}
ATARI_PRESETS = {"default": AtariPreset(16, 32, 2, 125), "gpu": AtariPreset(64, 128, 2, 64)}
ATARI_REPLAY = 100_000  # the default's; two contenders can share a GPU


def gymnax_steps(algo: str, seeds: int) -> int:
    """Steps of each seed in one turn."""
    return _GYMNAX_STEPS[algo] // (1 if seeds == 1 else 10)


def gymnax_env(algo: str) -> str:
    return "Pendulum-v1" if algo == "sac" else "CartPole-v1"


def offline_data(algo: str) -> dict[str, np.ndarray]:
    """Random steps of Hopper's sizes, in episodes of 100. For `cql`, there are four actions."""
    rng, steps = np.random.default_rng(0), 100_000
    actions = rng.integers(4, size=steps) if algo == "cql" else rng.uniform(-1, 1, (steps, 3))
    return {
        "observations": rng.standard_normal((steps, 11), np.float32),
        "actions": actions if algo == "cql" else np.float32(actions),
        "rewards": rng.standard_normal(steps, np.float32),
        "terminals": np.arange(steps) % 100 == 99,
    }
