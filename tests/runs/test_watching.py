"""Evaluating while training, the checkpoints that it keeps, hooks, and stopping early."""

import json
import logging
import shutil

import gymnasium as gym
import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.runs.storage import large_arrays
from jaxrl_book.runs.storage.checkpoints import Checkpoints
from tests import tiny_envs
from tests.helpers import assert_close, same, small
from tests.runs.helpers import FLAGS, SETTINGS, kept

RUN = SETTINGS | {"checkpoint_every": None, "steps": 1_500}


def means(run):
    steps, returns = run.evaluations["env_steps"], run.evaluations["return"]
    return {int(at): returns[steps == at].mean() for at in np.unique(steps)}


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    seen, out = [], tmp_path_factory.mktemp("watched")
    options = {"eval_every": 300, "keep_checkpoints": 4, "hook": seen.append, "out": out}
    return jrl.fit("double_dqn_per", "CartPole-v1", **RUN | options), seen


def test_every_episode_is_logged_and_the_final_policy_is_the_one_reported(watched):
    run, seen = watched
    assert [step // 300 for step in means(run)] == [1, 2, 3, 4, 5]
    assert same(run.evaluations["return"], run.evaluations["length"])
    assert run.summary["evaluation"]["returns"] == run.evaluations["return"][-2:].tolist()
    told = [score for progress in seen for score in progress.evaluation or ()]
    assert told == run.evaluations["return"].tolist()
    assert [p.row["env_steps"] for p in seen if p.row] == run.metrics["env_steps"].tolist()
    assert all(int(p.state.steps) == p.env_steps for p in seen) and same(seen[-1].state, run.state)


def test_a_kept_checkpoint_is_the_state_that_was_evaluated(watched, command):
    run, seen = watched
    best = max(reversed(means(run)), key=means(run).get)
    assert set(kept(run.path)) == {0, *list(means(run))[-4:], best}, "0 is to resume from"
    assert run.summary["best_evaluation"] == {"env_steps": best, "mean_return": means(run)[best]}
    for which, step in (("best", best), (kept(run.path)[-2],) * 2):
        state = next(p.state for p in seen if p.env_steps == step)
        assert same(jrl.load(run.path, checkpoint=which).state, state)
    _, out, _ = command("evaluate", run.path, "--checkpoint best --episodes 2 --json")
    assert json.loads(out)["mean_return"] == means(run)[best]
    for which, message in (("7", "no checkpoint at step 7; it has"), ("first", "best, last or a")):
        status, _, error = command("evaluate", run.path, "--checkpoint", which)
        assert status == 2 and message in error


def test_only_checkpoints_to_resume_from_hold_replay(watched, tmp_path, monkeypatch, capsys):
    def die(progress):
        if progress.env_steps >= 1_300:
            raise SystemExit  # which, like a kill, saves nothing

    written, save = [], large_arrays.save
    monkeypatch.setattr(large_arrays, "save", lambda *a: (written.append(a[1].name), save(*a)))
    options = {"eval_every": 300, "checkpoint_every": 900, "keep_checkpoints": 1, "out": tmp_path}
    with pytest.raises(SystemExit):
        jrl.fit("double_dqn_per", "CartPole-v1", hook=die, **RUN | options)
    assert written.count(written[0]) == 1, "of four evaluations, one fell on a checkpoint"
    assert (last := int(jrl.load(tmp_path).state.steps)) // 300 == 4
    run = jrl.resume(tmp_path)
    assert f"checkpoints/{last}.unused" in capsys.readouterr().err, "it may have been the best"
    assert same(run.state, watched[0].state) and same(run.episodes, watched[0].episodes)
    assert same(run.evaluations, watched[0].evaluations)
    assert run.summary["best_evaluation"] == watched[0].summary["best_evaluation"]


def test_the_best_that_a_resume_would_find_is_kept(tmp_path):
    for step, (score, resumable) in enumerate([(9.0, False), (1.0, True), (10.0, False)], 1):
        (tmp_path / str(step)).mkdir()
        record = {"evaluation": score, "resumable": resumable}
        (tmp_path / f"{step}/manifest.json").write_text(json.dumps(record))
        Checkpoints(tmp_path).keep_only(1)
    assert Checkpoints(tmp_path).steps() == [3, 2, 1]


def test_the_best_outlives_newer_checkpoints(tmp_path):
    for step, score in {1: 176.0, 2: 500.0, 3: 216.0, 4: None, 5: 20.0}.items():
        (tmp_path / str(step)).mkdir()
        (tmp_path / f"{step}/manifest.json").write_text(json.dumps({"evaluation": score}))
        Checkpoints(tmp_path).keep_only(1)
    assert Checkpoints(tmp_path).steps() == [5, 2]


@pytest.mark.slow
def test_stopping_saves_and_a_resume_ends_where_a_run_without_evaluations_does(watched, tmp_path):
    def stop(row):
        if row["env_steps"] >= 400:
            raise jrl.StopTraining("enough")

    run = jrl.fit("double_dqn_per", "CartPole-v1", out=tmp_path, callback=stop, **RUN)
    assert (run.summary["status"], run.summary["stopped_by"]) == ("finished", "enough")
    assert 400 <= int(run.state.steps) < 410 and run.summary["evaluation"] and not run.evaluations
    with pytest.raises(jrl.InputError, match=r"no best checkpoint.*eval_every"):
        jrl.load(tmp_path, checkpoint="best")
    with pytest.raises(ZeroDivisionError):
        jrl.resume(tmp_path, steps=1_500, hook=lambda progress: 1 / 0)
    assert kept(tmp_path)[-1] // 100 == 5, "the training before a hook's error is saved"
    run = jrl.resume(tmp_path)
    assert same(run.state, watched[0].state) and same(run.episodes, watched[0].episodes)
    assert "stopped_by" not in run.summary


def test_a_resume_cuts_the_evaluations_back_and_compiles_for_only_the_first(
    watched, tmp_path, caplog
):
    path, compiled = shutil.copytree(watched[0].path, tmp_path / "copy"), []
    shutil.rmtree(path / f"checkpoints/{kept(path)[-1]}")

    def note(progress):
        if progress.evaluation:
            compiled.append(caplog.text.count("Compiling "))

    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        run = jrl.resume(path, hook=note)
    assert same(run.evaluations, watched[0].evaluations)
    assert (
        same(run.state, watched[0].state) and len(compiled) == 5 and compiled[0] == compiled[-1] > 0
    )


@pytest.mark.parametrize(("flags", "first"), [("--eval-every 300", 300), ("", 100)])
def test_stop_at_return(command, tmp_path, flags, first):
    flags = f"--algo double_dqn_per --env CartPole-v1 {FLAGS} --stop-at-return 8 {flags}"
    status, out, _ = command("train", flags, "--out", tmp_path)
    run = jrl.load(tmp_path)
    assert status == 0 and "Stopped by a mean return of at least 8" in out
    due = first if run.evaluations else run.episodes["env_steps"][19]
    assert due <= int(run.state.steps) < due + 110


class Gusty(tiny_envs.Bandit):
    """It draws from NumPy's shared generator."""

    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward + np.random.rand(), *rest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "options"), [(Gusty, {}), (tiny_envs.Bandit, {"actors": 2, "lockstep": True})]
)
def test_evaluating_leaves_a_host_run_bit_for_bit_as_it_was(env, options):
    def train(**more):
        np.random.seed(0)
        agent = jrl.agents.A2CNStep(hidden_sizes=(4,), rollout_length=4)
        return jrl.fit(agent, env, steps=40, num_envs=2, eval_episodes=2, **options | more)

    plain, evaluated = train(), train(eval_every=20, eval_sample=True, eval_epsilon=0.5)
    assert same(plain.state, evaluated.state) and len(means(evaluated)) == 2


def test_an_evaluation_may_sample_or_stray():
    agent = jrl.agents.A2CNStep(hidden_sizes=(4,), rollout_length=4, learning_rate=1e-9)
    run = jrl.fit(agent, tiny_envs.Bandit, steps=1, num_envs=2, eval_episodes=0)
    (greedy,) = set(run.evaluate(100))
    assert 0.35 < np.mean(run.evaluate(100, sample=True)) < 0.65
    assert 0.1 < abs(np.mean(run.evaluate(100, epsilon=0.4)) - greedy) < 0.3
    assert run.evaluate(100, sample=True) != run.evaluate(100, seed=1, sample=True)


def test_what_cannot_be_evaluated_is_refused_at_the_start(tmp_path):
    only = gym.make("CartPole-v1")
    for env, options, message in (
        (lambda: only, {"eval_every": 9, "num_envs": 1}, "a new environment on each call"),
        (tiny_envs.Bandit, {"eval_every": 9, "eval_episodes": 0}, "no effect"),
        (tiny_envs.Bandit, {"hook": 3}, "hook must be a function"),
    ):
        with pytest.raises(jrl.InputError, match=message):
            jrl.fit("ppo", env, out=tmp_path / "run", **options)
    assert not list(tmp_path.iterdir())


def test_tensorboard_and_the_callback_get_the_metrics(tmp_path):
    rows, settings = [], {"steps": 200, "log_every": 50, "num_envs": 2, "tensorboard": True}
    run = jrl.fit(small("a2c_gae"), "Bandit-v0", out=tmp_path, callback=rows.append, **settings)
    assert_close(np.array([row["loss"] for row in rows]), run.metrics["loss"])
    assert (
        len(rows) == 4 and next(tmp_path.glob("tensorboard/*")).read_bytes().count(b"entropy") == 4
    )
