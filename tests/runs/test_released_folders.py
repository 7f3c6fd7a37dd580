"""These folders stand for every one that a release has written. Never regenerate them."""

import json
import shutil

import pytest

import jaxrl_book as jrl
from tests.helpers import ROOT, same

FOLDERS = ROOT / "tests/fixtures/format_1"
FIRST_RELEASE = ["r2d2", "ppo", "sarsa", "async_q", "a3c", "sweep/learning_rate=1e-2_seed=1"]


def opened_and_replayed(path):
    run, expected = jrl.load(path), json.loads((path / "summary.json").read_text())
    assert int(run.state.steps) == expected["env_steps"]
    assert run.state.updates == expected["updates"] > 0
    returns = expected["evaluation"]["returns"]
    assert run.evaluate(len(returns), run.config["seed"]) == pytest.approx(returns, rel=1e-2)
    return run


@pytest.mark.parametrize("name", [*FIRST_RELEASE, "0.2.0/sac"])
def test_format_1_folders_open_whole(name, tmp_path):
    path = shutil.copytree(FOLDERS / name, tmp_path / "run")
    run = opened_and_replayed(path)
    returns, steps = run.episodes["return"], run.summary["env_steps"]
    assert len(returns) == run.summary["episodes"]
    resumed = jrl.resume(path, steps=steps + 100, eval_episodes=0, eval_every=None)
    assert resumed.state.updates > run.state.updates
    assert same(resumed.episodes["return"][: len(returns)], returns)


@pytest.mark.parametrize("name", ["c51", "impala", "iqn", "ppo", "pqn", "qr_dqn", "rainbow", "td3"])
def test_the_networks_that_came_with_release_0_2_0_open(name):
    opened_and_replayed(FOLDERS / "0.2.0" / name)
