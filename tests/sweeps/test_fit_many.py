"""Sweeps from Python, and members in processes of their own."""

import gc
import os
import signal

import psutil
import pytest

import jaxrl_book as jrl
from tests import tiny_envs
from tests.helpers import finish, rows_in, same, spawn, wait_until

TINY = {"hidden_sizes": (4,), "rollout_length": 4, "num_envs": 2, "eval_episodes": 2}


def test_it_returns_the_runs_and_its_folder_goes_with_the_last():
    grid, env = {"learning_rate": (1e-3, 1e-2)}, tiny_envs.gymnax_counting()
    runs = jrl.fit_many("a2c_nstep", env, seeds=[3, 7], grid=grid, steps=40, eval_every=20, **TINY)
    found = [(run.agent.learning_rate, run.config["seed"]) for run in runs]
    assert found == [(1e-3, 3), (1e-3, 7), (1e-2, 3), (1e-2, 7)]
    assert all(run.evaluations["return"].tolist() == [3] * 4 for run in runs)
    path, last = runs[0].path.parent, runs[-1]
    del runs
    gc.collect()
    assert (path / "results.csv").exists() and last.evaluate(1) == [3]
    del last
    gc.collect()
    assert not path.exists()


def test_members_in_processes_equal_a_run_here_even_for_a_class_with_no_name(tmp_path):
    class Local(jrl.agents.A2CNStep):
        bonus: float = jrl.setting(1.0, "Added to each reward.")

        def rewards(self, timestep):
            return timestep.reward + self.bonus

    def env():
        (tmp_path / f"made-by-{os.getpid()}").touch()
        return tiny_envs.Bandit()

    options = {"seeds": 1, "grid": {"bonus": [0, 2]}, "out": tmp_path / "sweep", "steps": 40} | TINY
    runs = jrl.fit_many(Local(), env, jobs=2, **options)
    assert len(list(tmp_path.glob("made-by-*"))) == 3
    assert same(runs[1].state, jrl.fit(Local(bonus=2), env, steps=40, **TINY).state)
    assert not same(runs[0].state, runs[1].state)
    assert [run.summary for run in jrl.fit_many(Local(), env, **options)] == [
        r.summary for r in runs
    ]


def test_when_a_sweep_is_killed_its_member_saves_and_ends(tmp_path):
    flags = "--algo a2c_nstep --env tests.tiny_envs:Bandit-v0 --hidden-sizes 4 --rollout-length 4"
    flags += " --num-envs 2 --seeds 1 --jobs 2 --steps 1e9 --log-every 8 --out"
    sweep = spawn("-m jaxrl_book.sweep", flags, tmp_path)
    wait_until(lambda: rows_in(tmp_path / "seed=0/metrics.csv") > 0, sweep)
    assert len(psutil.Process(sweep.pid).children()) == 1
    sweep.send_signal(signal.SIGKILL)
    finish(sweep)  # the member shares its output, so this waits for both
    run = jrl.load(tmp_path / "seed=0")
    assert run.summary["status"] == "interrupted" and int(run.state.steps) > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"gamma": 0.9}}, "must be a list of values"),
        ({"grid": {"gamma": [0.9]}, "gamma": 0.5}, "grid cannot hold gamma"),
        ({"grid": {"gama": [0.9]}}, "Did you mean 'gamma'"),
        ({"seeds": []}, "seeds must be a list"),
        ({"target_fn": print}, "Give Python objects to the agent"),
        ({"jobs": 2}, "jobs has no effect on gymnax"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, arguments, message):
    with pytest.raises(jrl.InputError, match=message):
        jrl.fit_many("a2c_nstep", "CartPole-v1", out=tmp_path / "sweep", **arguments)
    assert not list(tmp_path.iterdir())
