"""Agents in someone's own loop: with no `observe`, from trained weights, and in 64-bit mode."""

import chex
import jax
import numpy as np
import optax
import pytest

import jaxrl_book as jrl
from jaxrl_book import presets
from jaxrl_book.agents import ALGORITHMS, DQN, PPO, R2D2
from jaxrl_book.agents.parts import exploration
from jaxrl_book.core.counter import Counter
from tests.agents.test_data_efficiency import IMAGES
from tests.helpers import (
    DISCRETE,
    KEY,
    ONLINE_CONTINUOUS,
    assert_close,
    random_batch,
    random_state,
    same,
    small,
    spec_for,
)


def after_updates(agent, state, batch, count):
    def update(_, state):
        return agent.update(state, batch, KEY)[0]

    return jax.lax.fori_loop(0, count, update, state)


@pytest.mark.slow
def test_td3s_default_learns_from_large_observations_with_no_observe():
    agent = jrl.make_agent("td3", "Pendulum-v1", hidden_sizes=(16,), learning_rate=1e-2)
    obs = np.random.default_rng(0).normal(500, 100, (64, 3))
    reward = (obs[:, 0] - 500) / 100
    batch = jrl.Batch.from_transitions(obs, np.zeros((64, 1)), reward, obs, np.ones(64, bool))
    spec = jrl.Spec.vector(3, action_size=1)
    state = after_updates(agent, random_state(agent, spec, 0.0), batch, 300)
    assert_close(state.obs_moments.mean, obs.mean(0), 1e-4)
    q = jax.jit(agent.values)(state.params, state, obs, np.zeros((64, 1)))
    offset, scale = agent.value_units(state)
    assert np.abs(offset + scale * q[:, 0] - reward).mean() < 0.2


def test_with_no_observe_each_update_counts_as_the_steps_that_earn_one():
    agent = small("dqn", train_every=8, target_unit="steps", target_period=24, horizon=48)
    start, batch = random_state(agent, DISCRETE), random_batch(agent, DISCRETE)
    update, states = jax.jit(agent.update), [start]
    for _ in range(4):
        states.append(jax.device_get(update(states[-1], batch, KEY)[0]))
    assert [int(state.policy.steps) for state in states] == [0, 0, 8, 16, 24]
    assert agent.progress(states[4]) == 0.5
    assert same(states[3].target_params, start.target_params)
    assert same(states[4].target_params, states[4].params)

    observed = jax.device_get(agent.observe(states[4], batch.trajectory))
    assert int(observed.steps) == 24 + batch.trajectory.valid.sum()
    assert int(update(observed, batch, KEY)[0].steps) == int(observed.steps), "observe took over"


def test_with_no_observe_rewards_are_normalised_all_the_same():
    agent = small("impala")
    state, batch = random_state(agent, DISCRETE), random_batch(agent, DISCRETE)
    observed, alone = agent.observe(state, batch.trajectory), after_updates(agent, state, batch, 2)
    assert_close(alone.return_moments, observed.return_moments)
    assert int(alone.steps) == int(observed.steps) > 0


def fine_tuning(agent, chosen=()):
    return agent.replace(**agent.for_trained_weights(chosen))


@pytest.mark.parametrize(
    ("agent", "chosen"),
    [
        (DQN(), ()),
        (DQN(exploration_steps=10**6), ("exploration_steps",)),
        (DQN(epsilon_floor=0.001), ()),
        (R2D2(epsilon_start_spread=0.0), ()),
    ],
)
def test_trained_weights_explore_as_at_the_end_of_the_schedule(agent, chosen):
    ranks = np.float32([0, 1])
    tuned, end = fine_tuning(agent, chosen), exploration.epsilon(agent, np.float32(1e9), ranks)
    assert_close(exploration.epsilon(tuned, np.float32(1), ranks), end)
    assert exploration.epsilon(tuned, np.float32(0)) <= agent.epsilon_end + 1e-6
    assert chosen == () or tuned.exploration_steps == agent.exploration_steps


def test_trained_weights_skip_the_hot_start_of_other_schedules_unless_it_was_asked_for():
    assert fine_tuning(DQN(exploration="boltzmann")).temperature_start == 0.5
    assert fine_tuning(PPO(entropy_steps=100)).entropy_weight == 0
    assert fine_tuning(PPO()).entropy_weight == PPO().entropy_weight
    assert DQN().for_trained_weights(["epsilon_start", "fine_tune"]) == {}


@pytest.mark.parametrize("algo", presets.DEFAULTS)
def test_the_changes_for_trained_weights_suit_every_preset(algo):
    cls = ALGORITHMS[algo]
    for name in presets.names(algo):
        for family in ("vector", "continuous", "grid", "image", "atari"):
            values = presets.lookup(algo, name, family)
            agent = cls.layered(preset={n: x for n, x in values.items() if hasattr(cls, n)})
            assert fine_tuning(agent).fine_tune


@pytest.mark.parametrize("algo", ONLINE_CONTINUOUS)
def test_trained_weights_act_through_the_warm_up(algo):
    agent, timestep = small(algo), jrl.TimeStep.start(np.ones((4, 3), np.float32))
    policy = random_state(agent, spec_for(algo)).policy
    later = policy.replace(steps=Counter.of(agent.warmup_steps))
    pairs = (fine_tuning(agent), policy), (agent, later)
    assert_close(*jax.jit(lambda: [a.act(p, {}, timestep, KEY)[0] for a, p in pairs])())


def test_trained_weights_take_small_steps_at_first():
    agent = fine_tuning(small("dqn", optimizer="sgd", learning_rate=1))
    state = random_state(agent, DISCRETE)
    apply, ones = jax.jit(agent.apply), optax.tree.ones_like(state.params)
    for updates, size in ((0, 0.002), (249, 0.5), (5_000, 1)):
        moved = apply(state.replace(updates=updates), ones).params
        assert_close(moved, jax.tree.map(lambda x, size=size: x - size, state.params))


OPTIONS = {"random_shift": 1, "self_prediction": 1.0, "layer_norm": True, "hidden_sizes": (64,)}


@pytest.mark.parametrize(
    ("algo", "spec", "settings"),
    [
        *((algo, spec_for(algo), {}) for algo in ALGORITHMS),
        *((algo, IMAGES, OPTIONS) for algo in ("rainbow", "iqn")),
        ("ppo", jrl.Spec.vector(3, action_size=2), {"lstm_size": 4}),
        ("sarsa", DISCRETE, {"exploration": "boltzmann"}),
    ],
)
def test_64_bit_mode_changes_no_type_of_a_state_an_action_or_a_carry(algo, spec, settings):
    agent = small(algo, normalize_obs=True, horizon=10, max_grad_norm=1.0, **settings)
    batch = random_batch(agent, spec)

    def one_round(agent, batch):
        state, t = agent.init(KEY, spec), batch.trajectory
        timestep = jax.tree.map(lambda x: x[0], t.timestep)
        carry = agent.initial_carry(spec, 8)
        acted = [agent.act(state.policy, carry, timestep, KEY, greedy) for greedy in (False, True)]
        new, info = agent.update(state, batch, KEY)
        return state, agent.observe(new, t), carry, acted, info.priorities

    doubles = jax.tree.map(lambda x: np.float64(x) if x.dtype == np.float32 else x, batch)
    with jax.enable_x64():
        start, end, *_ = shapes = jax.eval_shape(one_round, agent, doubles)
    chex.assert_trees_all_equal_shapes_and_dtypes(start, end)
    named = {jax.tree_util.keystr(p): x.dtype.name for p, x in jax.tree.leaves_with_path(shapes)}
    assert {name: kind for name, kind in named.items() if kind not in ("float32", "int32")} == {}
