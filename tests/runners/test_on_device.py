"""One short run for each runner, and a resume, on whichever device JAX finds."""

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import jaxrl_book as jrl
from jaxrl_book.backend import platform
from tests.helpers import KEY, random_batch, random_state, same, small, spec_for
from tests.runners.test_runners import REPLAY

pytestmark = pytest.mark.accelerator
BRIEF = {"num_envs": 2, "eval_episodes": 1, "max_episode_steps": 20}


@pytest.mark.slow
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
    has_updates = np.diff(run.metrics["updates"], prepend=0) > 0
    assert has_updates.any() and same(np.isfinite(run.metrics["loss"]), has_updates)
    assert run.summary["devices"] == [jax.devices()[0].device_kind]


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["c51", "ppo", "sac"])
def test_tf32_keeps_the_gradient_of_float32(algo):
    """Training on a GPU multiplies in TF32, whereas the other tests ask for float32.

    A CPU has no TF32, so there the operands are rounded to its ten bits of mantissa.
    """
    agent, spec = small(algo, hidden_sizes=(64, 64)), spec_for(algo)
    state, batch = random_state(agent, spec), random_batch(agent, spec)

    def gradient(precision, params, batch):
        with jax.default_matmul_precision(precision):
            grads = jax.jit(jax.grad(lambda p: agent.loss(p, state, batch, KEY)[0]))(params)
        return ravel_pytree(grads)[0]

    def rounded(x):
        return jax.lax.reduce_precision(x, 8, 10) if x.dtype == np.float32 else x

    inputs = state.params, batch
    exact = gradient("highest", *inputs)
    rough = gradient("default", *(jax.tree.map(rounded, inputs) if platform.is_cpu() else inputs))
    assert np.linalg.norm(rough - exact) < 0.02 * np.linalg.norm(exact)
