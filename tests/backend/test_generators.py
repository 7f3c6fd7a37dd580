"""A seed gives the same random numbers whatever the process has traced before."""

import jax
import numpy as np

import jaxrl_book as jrl
from jaxrl_book.backend.generators import generator
from tests.helpers import KEY, finish, same, spawn


def test_a_jitted_function_draws_from_the_generator_of_its_caller():
    def draw(key):
        return jax.random.bits(key, (2,))

    helper, drawn = jax.jit(draw), []
    for quick in (True, False, True):
        with generator(quick):
            drawn.append(draw(KEY))
            assert same(jax.jit(lambda key: helper(key))(KEY), drawn[-1])
    assert same(helper(KEY), drawn[1]) and not same(drawn[0], drawn[1])


def test_the_command_and_python_play_the_same_episodes(tmp_path):
    """The command restarts JAX for a light run, which forgets every trace."""
    settings = {"steps": 40, "num_envs": 2, "hidden_sizes": 4, "max_episode_steps": 10}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    command = "-m tests.rolled_philox --algo a2c_gae --env Pendulum-v1 --out", tmp_path, *flags
    status, output = finish(spawn(*command, env={"JAX_NUM_CPU_DEVICES": "1"}))
    assert status == 0, output
    run, here = jrl.load(tmp_path), jrl.fit("a2c_gae", "Pendulum-v1", quiet=True, **settings)
    np.testing.assert_allclose(run.episodes["return"], here.episodes["return"], rtol=1e-5)
    np.testing.assert_allclose(run.summary["evaluation"]["returns"], run.evaluate(), rtol=1e-5)


def test_an_agent_may_use_any_sampler_where_the_run_has_the_default_generator():
    class Counting(jrl.agents.SARSA):
        def loss(self, params, state, batch, key, axis_name=None):
            loss, info = super().loss(params, state, batch, key, axis_name)
            return loss * jax.random.poisson(key, 1.0), info

    def train(key):  # with two devices in sight, it keeps to JAX's default
        return jrl.train_compiled(Counting(hidden_sizes=(4,)), "CartPole-v1", key, steps=64)

    assert jax.jit(train)(KEY).state.updates > 0
