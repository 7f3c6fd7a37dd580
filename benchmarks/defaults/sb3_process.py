"""Stable-Baselines3 at its defaults. It runs in its own venv, so it cannot import `jaxrl_book`.

`peer.py` is at the other end of the connection, and steps the environment for it.
"""

import sys
from multiprocessing.connection import Connection
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3
import torch


class RemoteEnv(gym.Env):
    def __init__(self, connection: Connection, obs_shape: tuple[int, ...], actions: Any) -> None:
        """`actions` is how many there are, or their lower and upper bounds."""
        self.connection = connection
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, obs_shape)
        if isinstance(actions, int):
            self.action_space = gym.spaces.Discrete(actions)
        else:
            self.action_space = gym.spaces.Box(*np.array(actions, np.float32))

    def reset(self, **_: Any) -> Any:
        self.connection.send(("reset", None))
        return np.array(self.connection.recv()[0], np.float32), {}

    def step(self, action: Any) -> Any:
        self.connection.send(("step", action.tolist()))
        obs, *outcome = self.connection.recv()
        return np.array(obs, np.float32), *outcome, {}


def main(connection: Connection) -> None:
    torch.set_num_threads(1)
    algo, steps, seed, obs_shape, actions = connection.recv()
    env = RemoteEnv(connection, obs_shape, actions)
    model = getattr(stable_baselines3, algo)("MlpPolicy", env, seed=seed, device="cpu").learn(steps)
    connection.send(("trained", None))
    while obs := connection.recv():
        connection.send(model.predict(np.array(obs, np.float32), deterministic=True)[0].tolist())


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
