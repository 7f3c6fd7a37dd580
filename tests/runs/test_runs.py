"""Run folders: what they hold, and that nothing in them is lost."""

import json
import pickle
import shutil
import signal

import gymnasium as gym
import numpy as np
import optax
import pytest

import jaxrl_book as jrl
from jaxrl_book.runs.storage import large_arrays
from jaxrl_book.runs.storage.folder import locked
from tests import tiny_envs
from tests.helpers import finish, rows_in, same, small, spawn, wait_until
from tests.runs.helpers import FLAGS, SETTINGS


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return jrl.fit("double_dqn_per", "CartPole-v1", out=tmp_path_factory.mktemp("run"), **SETTINGS)


@pytest.fixture
def moved(unbroken, tmp_path):
    return shutil.copytree(unbroken.path, tmp_path / "moved")


def newest(path):
    return path / "checkpoints" / str(max(int(p.name) for p in path.glob("checkpoints/*[0-9]")))


def assert_equals_unbroken(path, unbroken):
    run = jrl.load(path)
    assert same(run.state, unbroken.state)
    assert (path / "episodes.csv").read_bytes() == (unbroken.path / "episodes.csv").read_bytes()
    assert same(run.metrics["env_steps"], unbroken.metrics["env_steps"])
    for file in (newest(unbroken.path) / "replay").iterdir():
        assert (newest(path) / "replay" / file.name).read_bytes() == file.read_bytes()


def test_what_a_run_folder_holds(unbroken):
    summary = json.loads((unbroken.path / "summary.json").read_text())
    assert summary["format_version"] == 1 and summary["status"] == "finished"
    assert 1_500 <= summary["env_steps"] == int(unbroken.state.steps) < 1_508
    assert summary["updates"] == unbroken.state.updates > 100
    assert 0 < summary["compile_seconds"] < summary["wall_seconds"]
    assert summary["steps_per_second"] > 0 and summary["devices"] and summary["versions"]["jax"]
    assert summary["evaluation"]["returns"] == unbroken.evaluate(2)
    assert list(unbroken.episodes) == ["env_steps", "return", "length"]
    assert len(unbroken.metrics["loss"]) == 15 and np.isfinite(unbroken.metrics["loss"]).all()
    assert len(list(unbroken.path.glob("checkpoints/*"))) == 2


def test_the_saved_config_repeats_the_run(unbroken, command, tmp_path):
    assert command("train", "--config", unbroken.path / "config.toml", "--out", tmp_path)[0] == 0
    assert_equals_unbroken(tmp_path, unbroken)


def test_a_loaded_run_acts_without_pickle_and_keeps_its_normaliser(unbroken, moved, monkeypatch):
    for name in ("load", "loads"):
        monkeypatch.setattr(pickle, name, None)
    run = jrl.load(moved)
    actor, env = run.actor(), gym.make("CartPole-v1")
    obs = env.reset(seed=0)[0]
    assert actor(obs) == run.agent.action_values(run.state.policy, obs[None]).argmax()
    run.evaluate(2)
    assert same(run.state, unbroken.state) and run.state.obs_moments.count >= 1_500
    assert run.agent == unbroken.agent
    with pytest.raises(jrl.InputError, match="shape"):
        actor(np.zeros(5))


@pytest.mark.parametrize("at_step", [100, 1_200])
def test_an_interrupted_run_resumes_bit_for_bit(unbroken, tmp_path, at_step):
    def interrupt(row):
        if at_step <= row["env_steps"] < at_step + 100:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        jrl.fit("double_dqn_per", "CartPole-v1", out=tmp_path, callback=interrupt, **SETTINGS)
    assert at_step <= int(jrl.load(tmp_path).state.steps) < at_step + 100
    jrl.resume(tmp_path)
    assert_equals_unbroken(tmp_path, unbroken)


@pytest.mark.slow
def test_a_kill_during_a_save_loses_nothing(unbroken, tmp_path):
    train = f"-m jaxrl_book.train --algo double_dqn_per --env CartPole-v1 {FLAGS} --out"
    process = spawn(train, tmp_path)
    metrics, partial = tmp_path / "metrics.csv", tmp_path / "checkpoints/partial"
    wait_until(lambda: rows_in(metrics) >= 7 and partial.exists(), process)
    process.kill()
    finish(process)
    with (tmp_path / "episodes.csv").open("a") as file:
        file.write("99999,1")  # a torn row
    jrl.resume(tmp_path)
    assert_equals_unbroken(tmp_path, unbroken)


@pytest.mark.parametrize("part", ["replay/*.bin", "state/d/*", "manifest.json"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(unbroken, moved, command, part):
    damaged = newest(moved)
    file = max(damaged.glob(part), key=lambda path: path.stat().st_size)
    file.write_bytes(b"\xff" + file.read_bytes()[1:-1] + b"\xff")
    status, out, err = command("train", "--resume", moved)
    assert status == 0 and f"{damaged} is damaged" in err and "Resuming from step 1,0" in out
    assert_equals_unbroken(moved, unbroken)


@pytest.mark.slow
def test_a_full_disk_keeps_the_last_checkpoint(moved, command, monkeypatch):
    def full(array, path, filled):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    before = newest(moved)
    with monkeypatch.context() as patch:
        patch.setattr(large_arrays, "save", full)
        status, _, err = command("train", "--steps 2100 --resume", moved)
    assert status == 1 and "No space left" in err and newest(moved) == before
    run = jrl.resume(moved)
    assert (np.diff(run.metrics["env_steps"]) > 0).all() and len(run.metrics["env_steps"]) == 21
    assert run.agent.horizon == 1_500


@pytest.mark.slow
def test_a_checkpoint_opens_on_another_device_count(unbroken, moved):
    on_two = jrl.resume(moved, steps=1_520, devices=2, eval_episodes=0)
    assert on_two.summary["devices"] == ["cpu", "cpu"]
    name = "replay/memory-ring-rows-timestep-obs.bin"
    old, new = (np.fromfile(newest(path) / name, np.float32) for path in (unbroken.path, moved))
    assert 0.85 < (old == new).mean() < 1
    back = jrl.resume(moved, steps=1_600, devices=1)
    assert back.state.updates > on_two.state.updates > unbroken.state.updates


@pytest.mark.slow
@pytest.mark.parametrize("save_replay", [True, False])
def test_a_host_run_resumes_with_its_episodes_cut(tmp_path, capsys, save_replay):
    settings = SETTINGS | {
        "steps": 100,
        "num_envs": 1,
        "train_every": 1,
        "save_replay": save_replay,
    }
    first = jrl.fit("dqn", tiny_envs.Counting, out=tmp_path, **settings)
    with pytest.raises(jrl.InputError, match="env="):
        jrl.resume(tmp_path, steps=200)
    run = jrl.resume(tmp_path, env=tiny_envs.Counting, steps=200)
    out = capsys.readouterr().out
    assert "episodes that were in progress are cut" in out
    assert ("replay starts empty" in out) != save_replay
    assert set(run.episodes["length"]) == {3} and len(run.episodes["length"]) == 33 + 33
    assert run.state.updates - first.state.updates == (100 if save_replay else 97)


def test_python_objects_are_asked_for_again(tmp_path):
    agent = small("a2c_gae", optimizer=optax.adam(1e-2))
    run = jrl.fit(agent, "Bandit-v0", steps=64, num_envs=2, out=tmp_path, eval_episodes=0)
    with pytest.raises(jrl.InputError, match="optimizer was given in Python"):
        jrl.load(tmp_path)
    assert same(jrl.load(tmp_path, agent=agent).state, run.state)
    with pytest.raises(jrl.InputError, match="gamma"):
        jrl.load(tmp_path, agent=agent.replace(gamma=0.5))


@pytest.mark.parametrize(("fault", "actors"), [("observation", ""), ("reward", "--actors 1")])
def test_a_non_finite_number_stops_the_run_and_names_the_step(command, tmp_path, fault, actors):
    status, _, err = command(
        "train",
        f"--algo dqn --env tests.tiny_envs:Counting-v0 {FLAGS} --num-envs 1 {actors}",
        f"--env-kwargs fault={fault} at=701 --out",
        tmp_path,
    )
    assert status == 1 and f"non-finite {fault} (NaN or infinity) at step 701" in err
    assert 500 <= int(jrl.load(tmp_path).state.steps) < 510 and "Traceback" not in err


def test_a_non_finite_loss_stops_the_run(tmp_path):
    with pytest.raises(jrl.TrainingError, match=r"(?m)non-finite loss .* at step \d\d$"):
        jrl.fit("double_dqn_per", "CartPole-v1", out=tmp_path, learning_rate=1e30, **SETTINGS)
    assert int(jrl.load(tmp_path).state.steps) == 0


def test_a_folder_is_never_overwritten_or_shared(moved, command):
    before = {path: path.read_bytes() for path in moved.rglob("*") if path.is_file()}
    for flags, message in (
        ("--algo ppo --env CartPole-v1 --out", "already holds a run"),
        ("--gamma 0.5 --resume", "gamma cannot change"),
        ("--seed 5 --resume", "seed cannot change"),
        ("--steps 10 --resume", "already taken"),
    ):
        status, _, err = command("train", flags, moved)
        assert status == 2 and message in err
    with locked(moved):
        assert "another process" in command("train", "--resume", moved)[2]
    assert before == {path: path.read_bytes() for path in moved.rglob("*") if path.is_file()}


def test_a_newer_format_is_refused(moved, command):
    (moved / "summary.json").write_text('{"format_version": 2}')
    for status, _, err in (command("evaluate", moved), command("train", "--resume", moved)):
        assert status == 2 and "format_version 2" in err and "upgrade" in err
