"""Sweeps from Python."""

import gc

import pytest

import jaxrl_book as jrl
from tests import tiny_envs

TINY = {"hidden_sizes": (4,), "rollout_length": 4, "num_envs": 2, "eval_episodes": 2}


@pytest.mark.slow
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
