"""From a run folder to an ONNX file, and that file where there is no JAX."""

import importlib.metadata
import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest
from packaging.requirements import Requirement

import jaxrl_book as jrl
from jaxrl_book.deploy.onnx.file import write_onnx
from tests.deploy.policies import VECTOR, untrained
from tests.helpers import small
from tests.runs.helpers import RELEASED

RUNS = sorted(path.parent for path in RELEASED.rglob("spaces.json") if "sweep" not in path.parts)


def metadata_of(path):
    return onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map


def test_the_command_says_what_it_wrote_and_the_file_what_it_is(command, tmp_path):
    status, out, _ = command("export", RELEASED / "sarsa", "--out", path := tmp_path / "a.ONNX")
    assert status == 0 and "obs: float32[batch, 4]" in out and "action: int" in out
    assert "on 96 observations, the largest difference from the actor is 0 in an action" in out
    onnx.checker.check_model(path.read_bytes(), full_check=True)
    said, summary = metadata_of(path), jrl.load(RELEASED / "sarsa").summary
    assert (said["algorithm"], said["steps"]) == ("sarsa", "200")
    assert said["environment"] == summary["environment"]
    assert float(said["score"]) == summary["evaluation"]["mean_return"]
    assert said["score_is"] == "mean return of 3 greedy episode(s)"
    assert json.loads(said["observation_space"])["shape"] == [4]
    assert json.loads(said["action_space"])["sizes"] == [2] and "atari_protocol" not in said


def test_only_a_policy_that_was_exported_is_replaced(tmp_path, capsys):
    run, path = jrl.load(RELEASED / "sarsa"), tmp_path / "policy.onnx"
    run.export(path, quiet=True)
    run.export(path, quiet=True)
    assert not capsys.readouterr().out
    (theirs := onnx.load(path)).producer_name = "pytorch"
    for content in (theirs.SerializeToString(), b"my notes"):
        path.write_bytes(content)
        with pytest.raises(jrl.InputError, match="exists and is not a policy exported as ONNX"):
            run.export(path)
        assert path.read_bytes() == content
    with pytest.raises(jrl.InputError, match="does not exist"):
        run.export(tmp_path / "nowhere/policy.onnx")


def test_without_the_extra_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "jaxrl_book.deploy.onnx.file")
    with pytest.raises(jrl.InputError, match=r"pip install 'jaxrl-book\[onnx\]'"):
        jrl.load(RELEASED / "sarsa").export(tmp_path / "policy.onnx")


def test_an_open_bound_is_still_json(tmp_path):
    policy = untrained(small("reinforce"), VECTOR, gym.spaces.Box(0, np.inf, (1,)))
    write_onnx(tmp_path / "policy.onnx", *policy, {})
    space = json.loads(metadata_of(tmp_path / "policy.onnx")["action_space"])
    assert (space["low"], space["high"]) == ([0], [None])


@pytest.mark.slow
@pytest.mark.parametrize("folder", RUNS, ids=lambda path: str(path.relative_to(RELEASED)))
def test_every_released_run_exports(folder, tmp_path):
    (run := jrl.load(folder)).export(tmp_path / "policy.onnx")
    said = metadata_of(tmp_path / "policy.onnx")
    assert float(said["score"]) == pytest.approx(run.summary["evaluation"]["mean_return"])
    assert ("atari_protocol" in said) == ("Pong" in said["environment"])
    if "atari_protocol" in said:
        protocol = json.loads(said["atari_protocol"])
        assert (protocol["game"], protocol["frame_skip"], protocol["stack"]) == ("Pong", 4, 4)
        assert protocol["actions"][:2] == ["NOOP", "FIRE"]


@pytest.mark.slow
def test_the_score_is_that_of_the_exported_checkpoint(tmp_path):
    options = {"steps": 120, "num_envs": 2, "eval_episodes": 2, "keep_checkpoints": 9}
    run = jrl.fit(small("sarsa"), "CartPole-v1", out=tmp_path / "run", eval_every=40, **options)
    steps, returns = run.evaluations["env_steps"], run.evaluations["return"]
    assert steps[0] < int(run.state.steps)
    jrl.load(run.path, checkpoint=int(steps[0])).export(path := tmp_path / "policy.onnx")
    assert int(metadata_of(path)["steps"]) == steps[0]
    assert float(metadata_of(path)["score"]) == returns[:2].mean()

    unscored = shutil.copytree(RELEASED / "sarsa", tmp_path / "unscored")
    (unscored / "summary.json").unlink()
    jrl.load(unscored).export(path)
    assert metadata_of(path)["score"] == "null"
    assert metadata_of(path)["environment"] == "CartPole-v1"


def bare_venv(folder, *names):
    """Its Python. It has only links to these installed packages, and to what they require."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    wanted = list(names)
    while wanted:
        found = importlib.metadata.distribution(wanted.pop())
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(found.locate_file(top))
        requirements = map(Requirement, found.requires or ())
        wanted += [x.name for x in requirements if not x.marker or x.marker.evaluate({"extra": ""})]
    return folder / "bin/python"


PLAY = """
import importlib.util, json
import gymnasium, onnxruntime

assert not any(map(importlib.util.find_spec, ["jax", "flax", "jaxrl_book", "onnx"]))
session, env = onnxruntime.InferenceSession("policy.onnx"), gymnasium.make("Pendulum-v1")
scores = []
for seed in range(5):
    (obs, _), score, is_over = env.reset(seed=seed), 0.0, False
    while not is_over:
        (action,) = session.run(None, {"obs": obs[None]})[0]
        assert action in env.action_space
        obs, reward, _, is_over, _ = env.step(action)
        score += float(reward)
    scores.append(score)
print(json.dumps(scores))
"""


@pytest.mark.slow
def test_pendulum_is_played_to_the_same_score_where_there_is_no_jax(tmp_path):
    run = jrl.fit("sac", "Pendulum-v1", steps=8_000, hidden_sizes=(64, 64), eval_episodes=0)
    run.export(tmp_path / "policy.onnx")
    python = bare_venv(tmp_path / "venv", "onnxruntime", "numpy", "gymnasium")
    played = subprocess.run([python, "-I", "-c", PLAY], cwd=tmp_path, capture_output=True)
    assert played.returncode == 0, played.stderr.decode()

    actor, env, scores = run.actor(), gym.make("Pendulum-v1"), np.zeros(5)
    for seed in range(5):
        obs, _ = env.reset(seed=seed)
        for _ in range(200):
            obs, reward, *_ = env.step(actor(obs))
            scores[seed] += reward
    assert scores.mean() > -400, "it swings up, where a random policy scores about -1,200"
    np.testing.assert_allclose(json.loads(played.stdout), scores, atol=0.1)
