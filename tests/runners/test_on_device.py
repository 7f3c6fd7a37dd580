"""One short run for each runner, and a resume, on whichever device JAX finds."""

import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from tests.helpers import same, small
from tests.runners.test_runners import REPLAY

pytestmark = pytest.mark.accelerator
BRIEF = {"num_envs": 2, "eval_episodes": 1, "max_episode_steps": 20}


@pytest.mark.parametrize(
    ("algo", "env", "options"),
    [
        ("dqn", "CartPole-v1", {"backend": "envpool", "replay_on": "host", **REPLAY}),
        ("c51", "Pong", {"network": "small", **REPLAY}),
        ("r2d2", "CartPole-v1", {"actors": 2, "train_every": 4, **REPLAY}),
        ("a3c", "CartPole-v1", {"backend": "envpool", "actors": 2}),
    ],
    ids=["replay on the host", "host", "actors", "asynchronous"],
)
def test_a_short_run_learns_from_finite_losses(algo, env, options):
    run = jrl.fit(small(algo), env, steps=100, **BRIEF | options)
    assert run.state.updates > 0 and np.isfinite(run.metrics["loss"][-5:]).any()
    assert run.summary["devices"] == [jax.devices()[0].device_kind]


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        ("rainbow", "CartPole-v1", REPLAY),
        ("td3", "Pendulum-v1", REPLAY),
        ("ppo", "CartPole-v1", {"lstm_size": 3}),
    ],
)
def test_a_compiled_run_resumes_exactly(tmp_path, algo, env, settings):
    agent = small(algo, horizon=300, **settings)
    jrl.fit(agent, env, steps=150, out=tmp_path, **BRIEF)
    whole = jrl.fit(agent, env, steps=300, **BRIEF)
    assert same(jrl.resume(tmp_path, steps=300).state, whole.state)
