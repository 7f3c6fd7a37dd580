"""Stable-Baselines3 and SBX, which share an interface."""

import importlib
from typing import Any

import gymnasium as gym
from stable_baselines3.common.env_util import make_vec_env

from benchmarks import contenders as work
from benchmarks.contenders import Turn

SETTINGS = {
    "ppo": dict(
        n_steps=work.PPO_ROLLOUT,
        n_epochs=work.PPO_EPOCHS,
        batch_size=work.PPO_ENVS * work.PPO_ROLLOUT // work.PPO_MINIBATCHES,
        ent_coef=0.01,
    ),
    "dqn": dict(
        batch_size=work.DQN_BATCH,
        train_freq=work.DQN_EVERY,
        buffer_size=work.DQN_REPLAY,
        learning_starts=work.DQN_WARMUP,
        target_update_interval=work.DQN_TARGET_STEPS,
    ),
}


def gymnasium(library: str, algo: str) -> Turn:
    envs = make_vec_env("CartPole-v1", work.PPO_ENVS if algo == "ppo" else 1, seed=0)
    model = getattr(importlib.import_module(library), algo.upper())(
        "MlpPolicy", envs, 1e-3, policy_kwargs={"net_arch": [64, 64]}, seed=0, **SETTINGS[algo]
    )
    # Their PPO counts epochs as updates.
    return _turns(model, work.GYMNASIUM_STEPS, work.PPO_MINIBATCHES if algo == "ppo" else 1)


class Cheetah(gym.Env):
    """envpool's, so that both sides pay the same for a step."""

    def __init__(self) -> None:
        import envpool

        self.pool = envpool.make_gymnasium("HalfCheetah-v4", num_envs=1)
        self.observation_space = self.pool.observation_space
        self.action_space = gym.spaces.Box(-1, 1, self.pool.action_space.shape)

    def reset(self, **_: Any) -> Any:
        return self.pool.reset()[0][0], {}

    def step(self, action: Any) -> Any:
        return *(column[0] for column in self.pool.step(action[None].astype(float))[:4]), {}


def cheetah(library: str) -> Turn:
    model = importlib.import_module(library).SAC(
        "MlpPolicy",
        Cheetah(),
        buffer_size=work.SAC_REPLAY,
        learning_starts=0,
        batch_size=work.SAC_BATCH,
        policy_kwargs={"net_arch": [work.CHEETAH_WIDTH] * 2},
        seed=0,
    )
    return _turns(model, work.CHEETAH_STEPS)


def _turns(model: Any, length: int, updates_per_count: int = 1) -> Turn:
    def counts() -> tuple[int, int]:
        return model.num_timesteps, model._n_updates * updates_per_count

    def turn() -> tuple[int, int]:
        steps, updates = counts()
        model.learn(length, reset_num_timesteps=False)
        return counts()[0] - steps, counts()[1] - updates

    return turn
