"""These folders stand for every one that a release has written. Never regenerate them."""

import json
import re
import shutil

import pytest

import jaxrl_book as jrl
from jaxrl_book.runs import saved
from jaxrl_book.runs.storage.folder import RunFolder
from tests.helpers import same
from tests.runs.helpers import RELEASED, edit, kept

FIRST_RELEASE = ["r2d2", "ppo", "sarsa", "async_q", "a3c", "sweep/learning_rate=1e-2_seed=1"]


def opened_and_replayed(path):
    run, expected = jrl.load(path), json.loads((path / "summary.json").read_text())
    assert int(run.state.steps) == expected["env_steps"]
    assert run.state.updates == expected["updates"] > 0
    returns = expected["evaluation"]["returns"]
    assert run.evaluate(len(returns), run.config["seed"]) == pytest.approx(returns, rel=1e-2)
    return run


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FIRST_RELEASE, "0.2.0/sac"])
def test_format_1_folders_open_whole(name, tmp_path):
    path = shutil.copytree(RELEASED / name, tmp_path / "run")
    run = opened_and_replayed(path)
    returns, steps = run.episodes["return"], run.summary["env_steps"]
    assert len(returns) == run.summary["episodes"]
    resumed = jrl.resume(path, steps=steps + 100, eval_episodes=0, eval_every=None)
    assert resumed.state.updates > run.state.updates
    assert same(resumed.episodes["return"][: len(returns)], returns)


@pytest.mark.parametrize("name", ["c51", "impala", "iqn", "ppo", "pqn", "qr_dqn", "rainbow", "td3"])
def test_the_networks_that_came_with_release_0_2_0_open(name):
    opened_and_replayed(RELEASED / "0.2.0" / name)


@pytest.mark.parametrize("name", ["ppo", "0.2.0/ppo"])
def test_a_default_can_change_and_a_setting_can_be_added(name, monkeypatch):
    class Later(jrl.agents.PPO):
        initial_std = 0.3
        lstm_size = 4
        gamma = 0.5
        novelty: float = jrl.setting(0.0, "A setting that no release had.")

    folder = RunFolder(RELEASED / name)
    before = saved.SavedRun(folder).agent_and_options()[0].in_effect()
    monkeypatch.setitem(saved._CLASSES, "ppo", Later)
    assert saved.SavedRun(folder).agent_and_options()[0].in_effect() == before | {"novelty": 0.0}
    assert saved.SavedRun(folder).settings["novelty"] == 0


def test_any_line_that_an_old_config_has_lost_is_missed(tmp_path):
    shutil.copy(RELEASED / "ppo/spaces.json", tmp_path)
    for name in FIRST_RELEASE:
        folder, text = RunFolder(tmp_path), (RELEASED / name / "config.toml").read_text()
        for line in re.findall(r"(?m)^\w+ = [^\[]*?\n", text):
            folder.config.write_text(text.replace(f"\n{line}", "\n").removeprefix(line))
            if not line.startswith(("entropy_steps", "max_lag")):
                with pytest.raises(jrl.InputError, match=r"config\.toml .*damaged"):
                    saved.SavedRun(folder)


def test_images_are_read_as_they_were_before_their_axes_were_saved(tmp_path):
    spaces = json.loads((RELEASED / "sarsa/spaces.json").read_text())
    spaces["observation"] = {"type": "Box", "shape": [2, 3, 48, 48], "dtype": "uint8"}
    (tmp_path / "spaces.json").write_text(json.dumps(spaces))
    observation = RunFolder(tmp_path).read_codec().spec.observation
    assert (observation.shape, observation.scale) == ((3, 48, 96), None)


def test_an_old_run_stays_stopped_and_its_final_policy_is_a_candidate(tmp_path):
    path = shutil.copytree(RELEASED / "sarsa", tmp_path / "run")
    edit(path / "summary.json", lambda text: text.replace("{", '{"stopped_by": "enough",', 1))
    edit(path / "config.toml", lambda text: text.replace("\nsteps = 200", "\nsteps = 300"))
    final = jrl.load(path).summary["evaluation"]["mean_return"]
    for _ in range(2):
        run = jrl.resume(path, eval_every=1_000, quiet=True)
        assert (kept(path)[-1], run.summary["stopped_by"]) == (200, "enough")
        assert run.summary["best_evaluation"] == {"env_steps": 200, "mean_return": final}
        assert len(run.evaluations["return"]) == run.config["eval_episodes"]
