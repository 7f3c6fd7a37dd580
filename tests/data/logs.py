"""A small log with known contents: a termination, a time limit, and a termination."""

import numpy as np
import pandas as pd


def arrays(**changes):
    """Episode e shows (e, t + 0.5) at step t. A change to None removes a key."""
    episode, step = np.repeat([0, 1, 2], [2, 3, 2]), np.array([0, 1, 0, 1, 2, 0, 1])
    obs = np.float32(np.stack([episode, step + 0.5], 1))
    found = {
        "observations": obs,
        "actions": np.float32([[-1], [0.25], [0.5], [1], [0], [-0.5], [0.75]]),
        "rewards": np.float32([1, 2, 3, 4, 5, 6, -7.5]),
        "next_observations": obs + np.float32([0, 1]),
        "terminals": np.array([0, 1, 0, 0, 0, 0, 1], bool),
        "timeouts": np.array([0, 0, 0, 0, 1, 0, 0], bool),
    }
    return {key: x for key, x in (found | changes).items() if x is not None}


def table():
    log = arrays()
    return pd.DataFrame(
        {
            "episode": [0, 0, 1, 1, 1, 2, 2],
            "step": [0, 1, 0, 1, 2, 0, 1],
            **{f"obs_{i}": log["observations"][:, i] for i in (0, 1)},
            "action": log["actions"][:, 0],
            "reward": log["rewards"],
            **{f"next_obs_{i}": log["next_observations"][:, i] for i in (0, 1)},
            "terminated": log["terminals"],
            "truncated": log["timeouts"],
        }
    )


def steps_of(data):
    """Each step that can be learnt from: observation, reward, next observation, terminated."""
    step, obs = data.timestep, data.obs[""].tolist()
    assert step.first[0] and step.last[-1] and (step.first[1:] == step.last[:-1]).all()
    return [
        (obs[row], step.reward[row + 1], obs[row + 1], step.terminated[row + 1])
        for row in np.flatnonzero(~step.last)
    ]


def steps_in(log):
    keys = "observations", "rewards", "next_observations", "terminals"
    return list(zip(*(log[key].tolist() for key in keys), strict=True))
