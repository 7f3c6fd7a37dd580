"""The evaluate command."""

import json

import imageio.v3 as imageio
import numpy as np
import pytest

import jaxrl_book as jrl
from tests.helpers import same, small


@pytest.mark.parametrize(
    ("env", "video", "size"),
    [
        pytest.param("Pong", "a.mp4", (210, 160), marks=pytest.mark.slow),
        ("CartPole-v1", "a.gif", (400, 600)),
        ("Breakout-MinAtar", "a.gif", (240, 240)),
        ("Bandit-v0", "a.gif", (16, 16)),
    ],
)
def test_evaluate_prints_json_and_records_a_video(command, tmp_path, env, video, size):
    agent = small("sarsa", network="mlp", motion_gain=None)
    jrl.fit(agent, env, steps=4, num_envs=2, max_episode_steps=8, eval_episodes=0, out=tmp_path)
    status, out, _ = command("evaluate", tmp_path, "--episodes 3 --json --video", tmp_path / video)
    result = json.loads(out)
    assert status == 0 and len(result["returns"]) == 3
    assert result["mean_return"] == pytest.approx(np.mean(result["returns"]))
    frames = imageio.imread(tmp_path / video, index=None)
    assert frames.shape[1:3] == size and len(frames) > 1 and not same(frames[0], frames[-1])
    assert command("evaluate", tmp_path, "--video a.avi")[0] == 2
    assert command("evaluate", tmp_path, "--episodes 0")[0] == 2
