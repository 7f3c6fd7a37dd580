"""Stable-Baselines3 and SBX, which share an interface."""

import importlib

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

    def counts() -> tuple[int, int]:
        # Their PPO counts epochs as updates.
        return model.num_timesteps, model._n_updates * (
            work.PPO_MINIBATCHES if algo == "ppo" else 1
        )

    def turn() -> tuple[int, int]:
        steps, updates = counts()
        model.learn(work.GYMNASIUM_STEPS, reset_num_timesteps=False)
        return counts()[0] - steps, counts()[1] - updates

    return turn
