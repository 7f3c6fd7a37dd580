"""Q(lambda), V-trace and recurrent PPO avoid the mistakes that public code has made."""

import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book import returns
from jaxrl_book.agents import PPO
from jaxrl_book.runners.base import zero_totals
from jaxrl_book.runners.select import make_rounds
from jaxrl_book.runs.plan import make_plan
from tests.helpers import DISCRETE, KEY, assert_close, random_batch, random_state, same, small


def test_q_lambda_bootstraps_from_the_state_that_each_step_led_to():
    q = [[0, 1], [10, 0], [0, 100], [1_000, 0]]
    segment = returns.Segment([1, 2, 3], 0.5, [True, True, False], q)
    assert returns.q_lambda_returns(segment, 0.0).tolist() == [6, 52, 503]
    last = 2 + 0.5 * (50 + 503 / 2)
    assert returns.q_lambda_returns(segment, 0.5).tolist() == [1 + 0.5 * (5 + last / 2), last, 503]


def test_exploring_does_not_cut_pqns_trace():
    agent = small("pqn")
    state, batch = random_state(agent, DISCRETE), random_batch(agent, DISCRETE)
    other = batch.replace(trajectory=batch.trajectory.replace(action=0 * batch.trajectory.action))
    target = jax.jit(lambda batch: agent.with_targets(state, batch).trajectory.extras["target"])
    assert same(target(batch), target(other))


def test_pqn_normalises_its_convolutions_and_keeps_no_target_network():
    plan = make_plan("pqn", "Breakout-MinAtar")
    state = jax.eval_shape(lambda: plan.agent.init(KEY, plan.source.codec.spec))
    assert {"conv_norm_0", "dense_norm_0"} <= set(state.params["torso"])
    assert state.target_params is None


def test_on_policy_vtrace_is_the_n_step_return():
    t = random_batch(small("impala"), DISCRETE, size=32).trajectory
    value = np.random.default_rng(0).normal(size=(7, 32))
    segment = returns.Segment(t.timestep.reward[1:], t.discounts(0.9), t.continues, value)
    expected = returns.n_step_returns(segment, 6)
    assert_close(returns.vtrace(segment, np.zeros((6, 32))), expected)
    advantages = returns.vtrace_advantages(segment, np.zeros((6, 32)), expected)
    assert_close(advantages, expected - value[:-1])


def test_the_advantage_bootstraps_from_the_vtrace_target():
    segment, log_ratio = returns.Segment([1, 2], 0.5, [1, 0], [0, 4, 8]), np.log([3, 0.5])
    targets = returns.vtrace(segment, log_ratio)
    assert_close(targets, np.array([3.5, 5]))
    assert_close(returns.vtrace_advantages(segment, log_ratio, targets), np.array([3.5, 1]))


def test_impalas_loss_is_a_sum_over_environments():
    agent = small("impala")
    state, batch = random_state(agent, DISCRETE), random_batch(agent, DISCRETE)
    batch = jrl.Batch.of(batch.trajectory.replace(carry={}))
    twice = jrl.Batch.of(jax.tree.map(lambda x: np.concatenate([x, x], 1), batch.trajectory))
    one, two = jax.jit(
        lambda: [agent.loss(state.params, state, b, KEY)[0] for b in (batch, twice)]
    )()
    assert_close(two, 2 * one)


def test_recurrent_ppo_replays_what_it_acted_on_across_episodes_and_rollouts():
    class Telling(PPO):
        def loss(self, params, state, batch, key, axis_name=None):
            t = batch.trajectory
            assert t.action.shape == (6, 2), "whole sequences"
            pi = self.read(params, state, t)[0]
            drift = abs(pi.log_prob(t.action) - t.extras["log_prob"]).max()
            facts = {"drift": drift, "starts": t.timestep.first[1:].mean()}
            facts["remembers"] = abs(t.carry["memory"][0][1]).max()
            return 0 * pi.entropy().sum(), jrl.Info(facts)

    agent = Telling(**small("ppo", lstm_size=4, weight_init="torch").given())
    plan = make_plan(agent, "CartPole-v1", layers=[{"num_envs": 4, "max_episode_steps": 4}])
    rounds, names = (
        make_rounds(plan.layout, plan.agent),
        plan.layout.abstract_shapes(plan.agent).metric_names,
    )

    def one_round(loop, _):
        return rounds.round(plan.agent, *loop)[:2], None

    start = jax.jit(lambda: (rounds.init(plan.agent, KEY), zero_totals(names)))
    sums = jax.lax.scan(one_round, start(), length=4)[0][1].sums
    assert sums["drift"] < 1e-5 and sums["starts"] > 0.4 and sums["remembers"] > 0.01


def test_minibatches_of_sequences_must_divide_the_environments():
    with pytest.raises(jrl.InputError, match=r"minibatches \(4\) must divide the 6 environment"):
        make_plan(PPO(lstm_size=4, minibatches=4), "CartPole-v1", layers=[{"num_envs": 6}]).check()
    for env in ("CartPole-v1", "Pendulum-v1"):  # a preset's number gives way
        assert make_plan(PPO(lstm_size=4), env, layers=[{"num_envs": 6}]).agent.minibatches == 2
