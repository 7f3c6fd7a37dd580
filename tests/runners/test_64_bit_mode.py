"""JAX's 64-bit mode changes the types that arrays get by default, and nothing that a run keeps."""

import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from tests.helpers import KEY, small
from tests.runners.test_runners import REPLAY

BRIEF = {"steps": 40, "num_envs": 2, "eval_episodes": 1, "max_episode_steps": 10, "quiet": True}


@pytest.fixture(autouse=True)
def in_64_bit_mode():
    jax.config.update("jax_enable_x64", True)  # a context would not reach the actors' threads
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "env", "options"),
    [
        ("rainbow", "FrozenLake-v1", REPLAY),
        ("sac", "Pendulum-v1", REPLAY),
        ("r2d2", "CartPole-v1", REPLAY | {"backend": "gymnasium", "actors": 2, "train_every": 4}),
        ("dqn", "CartPole-v1", REPLAY | {"backend": "envpool", "replay_on": "host"}),
        ("reinforce", "Acrobot-v1", {"devices": 2}),
        ("a3c", "CartPole-v1", {"actors": 2}),
        ("c51", "Pong", REPLAY | {"network": "tiny"}),
    ],
)
def test_a_run_trains_acts_and_resumes_without_it(tmp_path, algo, env, options):
    run = jrl.fit(small(algo), env, out=tmp_path, **BRIEF | options)
    assert run.state.updates > 0 and {x.dtype.itemsize for x in jax.tree.leaves(run.state)} == {4}
    run.export(tmp_path / "policy.jax")
    jax.config.update("jax_enable_x64", False)
    assert jrl.resume(tmp_path, steps=80, quiet=True).state.updates > run.state.updates


def test_train_compiled():
    agent = small("double_dqn_per", **REPLAY)
    trained = jrl.train_compiled(agent, "CartPole-v1", KEY, steps=400, points=1)
    assert trained.state.updates > 0 and np.isfinite(trained.returns).all()
