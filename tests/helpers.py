import functools
import os
import subprocess
import sys
import time
from pathlib import Path

import chex
import jax
import numpy as np

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.core.spec import Discrete

ROOT = Path(__file__).parent.parent
KEY = np.array([0, 7], np.uint32)
DISCRETE = jrl.Spec.vector(3, num_actions=3)
SMALL = {
    "ppo": dict(rollout_length=6, minibatches=2, epochs=2),
    "c51": dict(num_atoms=11, v_min=-3.0, v_max=4.0),
    "r2d2": dict(lstm_size=5, burn_in=2, trace_length=4, sequence_period=2, n_step=2),
    "rainbow": dict(num_atoms=11, v_min=-3.0, v_max=4.0),
    "qr_dqn": dict(num_quantiles=5),
    "iqn": dict(num_samples=2, target_samples=4, policy_samples=5, num_cosines=6, head_sizes=(7,)),
    "pqn": dict(rollout_length=6, minibatches=2, epochs=2),
}
OFFLINE = ("bc", "td3_bc", "iql", "cql")
ONLINE_CONTINUOUS = ("sac", "td3")
CONTINUOUS_ONLY = (*ONLINE_CONTINUOUS, "td3_bc", "iql")


def spec_for(algo):
    return jrl.Spec.vector(3, action_size=2) if algo in CONTINUOUS_ONLY else DISCRETE


def small(algo, **settings):
    return ALGORITHMS[algo].layered({"hidden_sizes": (8,)} | SMALL.get(algo, {}), settings)


def noisy(tree, seed, scale=0.3):
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda x: np.float32(x + scale * rng.normal(size=x.shape)), tree)


@functools.cache
def _fresh_state(agent, spec):
    return jax.device_get(jax.jit(lambda: agent.init(KEY, spec))())


def random_state(agent, spec, scale=0.3):
    """No weight is zero, and the target network differs from the online one."""
    state = jax.tree.map(np.copy, _fresh_state(agent, spec))
    params, target = noisy(state.params, 1, scale), noisy(state.target_params, 2, scale)
    return state.replace(params=params, target_params=target)


def random_batch(agent, spec, seed=0, size=8):
    """Episodes end both ways, so streams have unequal numbers of valid rows."""
    rng = np.random.default_rng(seed)
    needs = agent.experience
    length = needs.length if needs.replay else 6
    shape = (length + 1, size)
    first, terminated, truncated = np.zeros((3, *shape), bool)
    for t in range(length + 1):
        first[t] = (terminated[t - 1] | truncated[t - 1]) if t else rng.random(size) < 0.2
        roll = np.where(first[t], 1, rng.random(size)) * np.linspace(0.6, 1.6, size)
        terminated[t], truncated[t] = roll < 0.14, (roll > 0.11) & (roll < 0.26)

    def obs_for(part):
        if part.dtype == "uint8":
            return rng.integers(0, 256, shape + part.shape, np.uint8)
        return rng.normal(size=shape + part.shape).astype(np.float32)

    reward = np.float32(rng.normal(size=shape) * ~first)
    if isinstance(spec.action, Discrete):
        action = rng.integers(0, spec.action.sizes, (length, size, *spec.action.shape), np.int32)
    else:
        action = np.float32(rng.normal(size=(length, size, *spec.action.shape)))
    carry = jax.tree.map(
        lambda x: rng.integers(0, 2, x.shape, np.int32) if x.dtype == np.int32 else noisy(x, seed),
        jax.device_get(agent.initial_carry(spec, size)),
    )
    extras = {"log_prob": np.float32(-1.1 + 0.3 * rng.normal(size=(length, size)))}
    timestep = jrl.TimeStep(
        jax.tree.map(obs_for, spec.observation), reward, first, terminated, truncated
    )
    weight = np.float32(rng.uniform(0.2, 1, size))
    return jrl.Batch(jrl.Trajectory(timestep, action, extras, carry), weight)


def assert_close(actual, expected, tolerance=1e-5):
    chex.assert_trees_all_close(actual, expected, rtol=tolerance, atol=tolerance)


def same(a, b):
    pairs = zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)
    return all(np.array_equal(x, y) for x, y in pairs)


def spawn(*argv, env=None, **options):
    """Start Python, able to import the tests' environments."""
    words = [w for arg in argv for w in (arg.split() if isinstance(arg, str) else [str(arg)])]
    return subprocess.Popen(
        [sys.executable, *words],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def finish(process, seconds=240):
    """The exit status and all the output."""
    try:
        output = process.communicate(timeout=seconds)[0]
    finally:
        process.kill()
    return process.returncode, output


def wait_until(condition, process, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            raise AssertionError(process.communicate()[0])
        time.sleep(0.01)


def rows_in(path):
    return path.read_text().count("\n") - 1 if path.exists() else 0
