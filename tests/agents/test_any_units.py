"""At default settings, a task's units change nothing that an agent does."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.runners.compiled import pure
from jaxrl_book.runners.select import make_rounds
from jaxrl_book.runs.plan import make_plan
from jaxrl_book.settings import fields_of
from tests.helpers import CONTINUOUS_ONLY, KEY, OFFLINE, same

ONLINE = [algo for algo in ALGORITHMS if algo not in OFFLINE]
QUICK = ("c51",)
# Many small updates, and otherwise the preset.
SHORT = dict(hidden_sizes=(8,), warmup_steps=32, batch_size=8, train_every=4, rollout_length=4)
SHORT |= dict(minibatches=2, lstm_size=4, max_episode_length=8, replay_capacity=2_000)


class Walk(jrl.JaxEnv):
    """A walk with a cost, a rare prize that ends it, a flag and a constant."""

    observation_space, time_limit = gym.spaces.Box(-np.inf, np.inf, (3,)), 12

    def __init__(self, bound=None):
        self.bound, self.pay, self.gain = bound, 1.0, jnp.ones(3)
        self.action_space = gym.spaces.Box(-bound, bound, (1,)) if bound else gym.spaces.Discrete(3)

    def seen(self, x):
        return jnp.array([x, x > 2, 7.0]) * self.gain

    def reset(self, key):
        x = jax.random.normal(key)
        return x, self.seen(x), {}

    def step(self, x, action, key):
        x += action[0] / self.bound if self.bound else action - 1
        return x, self.seen(x), self.pay * jnp.where(x > 3, 9.0, 0.1 * x - 1), x > 3, False, {}


def trainer(algo, bound):
    """From the units of rewards and of features to a finished run. Both are traced."""
    env, fields = Walk(bound), fields_of(ALGORITHMS[algo])
    settings = {name: value for name, value in SHORT.items() if name in fields}
    if algo != "r2d2":
        settings.pop("lstm_size", None)
    plan = make_plan(algo, env, layers=[settings | {"steps": 4_000, "num_envs": 4}])
    metrics = plan.layout.abstract_shapes(plan.agent).metric_names

    def train(pay, gain):
        env.pay, env.gain = pay, gain
        jax.clear_caches()  # which hold the environment as it was
        return pure.train(make_rounds(plan.layout, plan.agent), plan.agent, KEY, 4_000, 8, metrics)

    return plan.agent.value_units, jax.jit(train)


@pytest.mark.parametrize(
    "algo", [pytest.param(a, marks=() if a in QUICK else pytest.mark.slow) for a in ONLINE]
)
def test_powers_of_two_give_the_same_weights_bit_for_bit(algo):
    units, train = trainer(algo, 1.0 if algo in CONTINUOUS_ONLY else None)
    plain = train(1.0, np.ones(3, np.float32))
    assert plain.state.updates > 100
    for pay in (2.0**-20, 2.0**20):
        other = train(pay, np.float32([pay, 1 / pay, 64]))
        assert same(other.state.params, plain.state.params)
        np.testing.assert_array_equal(other.returns, pay * plain.returns)
        assert [pay * x for x in units(plain.state)] == list(units(other.state))


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo", "sac", "td3"])
def test_the_bounds_of_actions_do_not_matter(algo):
    runs = [trainer(algo, bound)[1](1.0, np.ones(3, np.float32)) for bound in (2.0**-24, 2.0**12)]
    # A Gaussian's log-probability holds the log of the bound, which rounds differently.
    np.testing.assert_allclose(runs[0].returns, runs[1].returns, rtol=1e-3 if algo == "ppo" else 0)
