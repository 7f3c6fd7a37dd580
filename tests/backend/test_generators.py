"""A seed gives the same random numbers, whatever is drawn and however many devices there are."""

import json

import jax
import numpy as np
import pytest
from jax.extend.random import threefry2x32_p

import jaxrl_book as jrl
from jaxrl_book.backend import generators
from tests.helpers import KEY, finish, spawn


@pytest.mark.parametrize("count", [1, 40], ids=["written out", "as a loop"])
def test_threefry_gives_its_published_answer(count, monkeypatch):
    """A key, a counter and the result, from Random123's known-answer tests."""
    words = [np.full(count, x, np.uint32) for x in (0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3)]
    generators.unroll_small_draws()
    monkeypatch.setattr(jax.config, "read", lambda _: False)  # optimising, as users do
    for function in (generators.threefry, threefry2x32_p.bind):
        assert np.unique(jax.jit(function)(*words), axis=1).tolist() == [[0xC4923A9C], [0x483DF7A0]]


@pytest.mark.parametrize("backend", ["gymnax", "gymnasium"])
def test_an_agent_may_use_any_of_jaxs_samplers(backend):
    class Counting(jrl.agents.SARSA):
        def loss(self, params, state, batch, key, axis_name=None):
            loss, info = super().loss(params, state, batch, key, axis_name)
            return loss * jax.random.poisson(key, 1.0), info

    settings = {"backend": backend, "steps": 64, "num_envs": 2, "eval_episodes": 0}
    run = jrl.fit(Counting(hidden_sizes=(4,)), "CartPole-v1", quiet=True, **settings)
    assert run.state.updates > 0


@pytest.mark.slow
def test_the_command_and_python_play_the_same_episodes(tmp_path):
    settings = {"steps": 40, "num_envs": 2, "hidden_sizes": 4, "max_episode_steps": 10}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    command = "-m jaxrl_book.train --algo a2c_gae --env Pendulum-v1 --out", tmp_path, *flags
    status, output = finish(spawn(*command, env={"JAX_NUM_CPU_DEVICES": "1"}))
    assert status == 0, output
    run, here = jrl.load(tmp_path), jrl.fit("a2c_gae", "Pendulum-v1", quiet=True, **settings)
    np.testing.assert_allclose(run.episodes["return"], here.episodes["return"], rtol=1e-5)
    np.testing.assert_allclose(run.summary["evaluation"]["returns"], run.evaluate(), rtol=1e-5)


def test_train_compiled_gets_the_quick_draws_that_the_runners_do():
    generators.unroll_small_draws.cache_clear()
    agent = jrl.agents.SARSA(hidden_sizes=(4,))
    jax.eval_shape(lambda key: jrl.train_compiled(agent, "CartPole-v1", key, steps=64), KEY)
    assert generators.unroll_small_draws.cache_info().misses == 1


def weights_after_training():
    agent = jrl.agents.SARSA(hidden_sizes=(4,))
    state = jax.jit(lambda key: jrl.train_compiled(agent, "CartPole-v1", key, steps=64))(KEY).state
    return np.concatenate([np.ravel(x) for x in jax.tree.leaves(state.params)]).tolist()


@pytest.mark.slow
def test_the_devices_in_sight_do_not_change_a_seed(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(f"import {__name__} as tests\nprint(tests.weights_after_training())")
    status, output = finish(spawn(script, env={"JAX_NUM_CPU_DEVICES": "1"}))
    assert status == 0 and jax.device_count() == 2, output
    np.testing.assert_allclose(json.loads(output.splitlines()[-1]), weights_after_training(), 1e-5)
