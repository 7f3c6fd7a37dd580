"""The statistics that take away a task's units, and put them back for people."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.agents import C51, DQN, PPO
from jaxrl_book.core.spec import Discrete, Observation
from jaxrl_book.runs.plan import make_plan
from tests.helpers import DISCRETE, KEY, assert_close, random_batch, random_state, small

UNIT_FREE = dict(normalize_obs=True, normalize_rewards=True, unit_free=True)
AGENT = DQN(hidden_sizes=(4,), gamma=0.9, **UNIT_FREE)
RNG = np.random.default_rng(0)


def stream(obs=None, reward=None, terminated=None):
    """One environment's steps, from arrays of T + 1 rows."""
    rows = len(reward if obs is None else obs)
    no = np.zeros(rows, bool)
    terminated = no if terminated is None else terminated
    obs = np.zeros((rows, 3), np.float32) if obs is None else obs
    reward = np.zeros(rows) if reward is None else reward
    steps = jrl.TimeStep(obs, np.float32(reward), np.roll(terminated, 1), terminated, no)
    return jrl.Trajectory(jax.tree.map(lambda x: x[:, None], steps), np.zeros((rows - 1, 1), int))


def after(trajectory, agent=AGENT, spec=DISCRETE):
    return jax.jit(lambda t: agent.observe(agent.init(KEY, spec), t))(trajectory)


def test_sensors_are_standardised_and_rare_flags_are_not_blown_up():
    obs = np.float32(np.stack([RNG.normal(size=2000), np.arange(2000) == 5, [0.3] * 2000], -1))
    inputs = AGENT.inputs(after(stream(obs)), obs)
    assert_close(inputs.std(0)[0], 1, 1e-2)
    assert_close(inputs[5, 1], 2, 1e-2)
    assert not inputs[:, 2].any()

    moved = np.float32(obs * [1e-6, 3e5, 7] + [2e-5, -1e6, 1e4])
    assert_close(AGENT.inputs(after(stream(moved)), moved), inputs, 1e-3)


@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
def test_each_channel_of_an_image_may_have_its_own_units(layout):
    spec = jrl.Spec(Observation((4, 4, 4), "float32", layout), Discrete(2))
    images, units = np.float32(RNG.random((50, 4, 4, 4)) < 0.1), np.float32([1e-4, 1, 255, 1e5])
    units = units if layout == "channels_last" else units[:, None, None]
    plain, moved = (
        AGENT.inputs(after(stream(x), spec=spec), x) for x in (images, units * (images + 3))
    )
    assert_close(moved, plain, 1e-3)
    assert 0.5 < plain.std() < 1


def test_empty_places_stay_zero_for_convolutions_that_are_normalised():
    spec = jrl.Spec(Observation((4, 4, 2), "float32", "channels_last"), Discrete(2))
    images = np.float32(RNG.random((50, 4, 4, 2)) < 0.1)
    moved = np.float32([1e-4, 255]) * (images + 3)
    agent = jrl.agents.PQN(normalize_obs=True, unit_free=True)
    assert_close(agent.inputs(after(stream(moved), agent, spec), moved), images, 1e-5)


def test_values_in_the_networks_units_are_the_users_values():
    terminated = np.arange(13) == 12
    trajectory = stream(reward=RNG.normal(40, 3, 13), terminated=terminated)
    agent = AGENT.replace(value_scale=3.0)
    state = after(trajectory, agent)
    offset, scale = agent.value_units(state)
    discounts = 0.9 ** np.arange(12)
    learnt = discounts @ agent.normalized(state, trajectory.timestep).reward[1:, 0]
    assert_close(offset + scale * learnt, discounts @ trajectory.timestep.reward[1:, 0])
    assert offset > 100 and abs(learnt) < 15


def test_large_costs_that_differ_little_are_told_apart():
    differences = RNG.integers(0, 2, 500)
    near, far = (stream(reward=differences - cost) for cost in (0, 10_000))
    seen = [AGENT.normalized(after(t), t.timestep).reward for t in (near, far)]
    assert_close(*seen, 1e-2)
    assert np.ptp(seen[1]) > 0.3


def test_a_constant_reward_is_nothing_and_the_first_other_one_is_much():
    state = after(stream(reward=[-0.1] * 100))
    rewards = AGENT.normalized(state, stream(reward=[-0.1, -0.0999, -7]).timestep).reward
    assert rewards[:, 0].tolist() == [0, 5, -5]


@pytest.mark.parametrize("size", [1e-6, 900.0])
def test_c51_fits_its_support_to_the_returns(size):
    agent = C51(hidden_sizes=(4,), **UNIT_FREE)
    trajectory = stream(reward=size * (np.arange(400) > 350), terminated=np.arange(400) % 99 == 98)
    returns = agent.beliefs(after(trajectory, agent), {}, jrl.TimeStep.blank(DISCRETE, 1)).returns
    best = size * (1 - 0.99**45) / (1 - 0.99)
    assert returns.min() < 0 and best < returns.max() < 4 * best


def test_a_support_that_is_given_is_in_the_users_units():
    agent = jrl.make_agent("c51", "CartPole-v1", v_min=0, v_max=3000)
    state = after(stream(reward=RNG.normal(20, 5, 50)), agent)
    returns = agent.beliefs(state, {}, jrl.TimeStep.blank(DISCRETE, 1)).returns
    assert (returns.min(), returns.max()) == (0, 3000)


@pytest.mark.parametrize("algo", ["dqn", "c51", "qr_dqn", "iqn", "pqn", "r2d2", "sac", "ppo"])
def test_people_see_their_own_units(algo):
    agent = small(algo, **UNIT_FREE, **({"v_min": None, "v_max": None} if algo == "c51" else {}))
    spec = jrl.Spec.vector(3, action_size=2) if algo == "sac" else DISCRETE
    batch, fresh = random_batch(agent, spec), random_state(agent, spec)
    batch = batch.replace(trajectory=batch.trajectory.replace(carry={}))

    @jax.jit
    def seen(factor):
        t = batch.trajectory
        t = t.replace(timestep=t.timestep.replace(reward=factor * (t.timestep.reward + 5)))
        state = agent.observe(fresh, t)
        info = agent.loss(state.params, state, batch.replace(trajectory=t), KEY)[1]
        beliefs = agent.beliefs(state, agent.initial_carry(spec, 1), jrl.TimeStep.blank(spec, 1))
        return (
            beliefs.replace(probabilities=None, masses=None),
            info.metrics.get("q"),
            info.td_errors,
        )

    assert seen(1.0)[0].value > 5
    assert_close(jax.tree.map(lambda x: x / 1024, seen(1024.0)), seen(1.0))


def test_a_subclass_gets_each_reward_once_and_in_the_networks_units():
    class Shaped(DQN):
        def rewards(self, timestep):
            return super().rewards(timestep) + 100

        def loss(self, params, state, batch, key, axis_name=None):
            loss, info = super().loss(params, state, batch, key, axis_name)
            return loss, info.replace(aux=self.rewards(batch.trajectory.timestep))

    batch = random_batch(AGENT, DISCRETE)
    t = batch.trajectory
    raised = t.replace(timestep=t.timestep.replace(reward=t.timestep.reward + 100))
    state = after(raised)
    theirs = Shaped(**AGENT.given()).loss(state.params, state, batch, KEY)[1]
    ours = AGENT.loss(state.params, state, batch.replace(trajectory=raised), KEY)[1]
    assert_close(theirs.metrics, ours.metrics)
    assert_close(theirs.aux, AGENT.normalized(state, raised.timestep).reward)


def test_devices_share_the_statistics():
    t = random_batch(AGENT, DISCRETE).trajectory.replace(carry={})
    halves = jax.tree.map(lambda x: jnp.stack(jnp.split(x, 2, axis=1)), t)
    both = jax.pmap(lambda t: AGENT.observe(AGENT.init(KEY, DISCRETE), t, "d"), "d")(halves)
    for device in (0, 1):
        assert_close(jax.tree.map(lambda x, i=device: x[i], both), after(t))


def test_the_published_way_is_as_it_was():
    agent, reward = PPO(hidden_sizes=(4,), gamma=0.5), np.float32([0, 4, 2, 0, 6, 900])
    trajectory = stream(reward=reward, terminated=np.arange(6) == 2)
    state = after(trajectory.window(0, 4), agent)
    expected = np.minimum(reward / np.std([4, 4, 6]), 10)
    assert_close(agent.normalized(state, trajectory.timestep).reward[:, 0], expected)


def test_a_reward_scale_is_never_undone_in_silence():
    plan = make_plan("dqn", "CartPole-v1", layers=[{"reward_scale": 0.01}])
    assert not plan.agent.normalize_rewards and "reward_scale" in plan.notes[0]
    with pytest.raises(jrl.InputError, match="would undo reward_scale"):
        AGENT.replace(reward_scale=0.01).init(KEY, DISCRETE)
