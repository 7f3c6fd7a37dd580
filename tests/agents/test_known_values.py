"""Every agent, through the real runners, on problems whose answers are known."""

import contextlib
import itertools
import threading

import gymnasium as gym
import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.agents.parts import actor_critic, critics
from jaxrl_book.losses import unrescale
from jaxrl_book.runners.select import make_runner
from jaxrl_book.runs.plan import make_plan
from jaxrl_book.settings import fields_of
from tests import tiny_envs
from tests.helpers import KEY, OFFLINE, ONLINE_CONTINUOUS

QUICK = {
    "gamma": 0.5,
    "hidden_sizes": (16,),
    "learning_rate": 0.02,
    "final_rate_fraction": 0.01,
    "layer_norm": False,
    "warmup_steps": 100,
    "replay_capacity": 2_000,
    "batch_size": 16,
    "train_every": 8,
    "target_period": 20,
    "exploration_steps": 500,
    "rollout_length": 4,
    "normalize_rewards": False,
    "persistence": None,
    "v_min": 0.0,
    "v_max": 4.0,
    "lstm_size": 8,
    "burn_in": 1,
    "trace_length": 5,
    "sequence_period": 2,
}


def train(algo, env, steps=4_000, **options):
    """The runner alone, with no folder."""
    settings = {k: v for k, v in QUICK.items() if k in fields_of(ALGORITHMS[algo])}
    if algo != "r2d2":
        settings.pop("lstm_size", None)
    if algo == "sac":
        settings |= {"temperature": 1e-3, "learn_temperature": False}
    switches = {"rainbow": {"exploration": "greedy"}, "pqn": {"minibatches": 4}}.get(algo, {})
    if algo in ONLINE_CONTINUOUS:
        switches = {"target_update": "polyak", "polyak": 0.05}
    plan = make_plan(
        algo, env, layers=[settings, switches, {"steps": steps, "num_envs": 4} | options]
    )
    episodes, done = [], 0
    with contextlib.closing(
        make_runner(plan.layout, [plan.agent], [0], threading.Event())
    ) as runner:
        while done < steps:
            (report,) = runner.advance(-(-(steps - done) // runner.steps_per_round), np.inf)
            episodes, done = episodes + report.episodes, report.steps
        return plan.agent, runner.snapshot(0).learner.train, episodes


def values(agent, state, obs):
    """V, or the best Q, along one episode."""
    obs = np.float32(obs)[:, None]
    first = np.arange(len(obs))[:, None] == 0
    timestep = jrl.TimeStep(obs, np.float32(~first), first, first & False, first & False)
    carry = agent.initial_carry(state.spec, 1)

    def compute():
        if isinstance(agent, actor_critic.PolicyAgent):
            return agent.forward(state.params, state, carry, timestep)[1]
        if isinstance(agent, critics.CriticAgent):
            return agent.values(state.params, state, obs, np.zeros_like(obs[..., :1])).mean(-1)
        if "memory" in carry:
            actions = np.zeros(first.shape, int)
            q = agent.unroll(state.params, state, carry["memory"], timestep, actions)[1]
            return unrescale(q.max(-1), agent.rescale_eps)
        if getattr(agent, "noisy_layers", False):  # it learns the mean over its noise

            def shaken(key):
                return agent.action_values(agent.noisy_policy(state.policy, key), obs)

            return jax.vmap(shaken)(jax.random.split(KEY, 200)).mean(0).max(-1)
        return agent.action_values(state.policy, obs).max(-1)

    return np.ravel(jax.jit(compute)())


CRITICS = sorted(set(ALGORITHMS) - {"reinforce", *ONLINE_CONTINUOUS, *OFFLINE})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "backend"),
    [*zip(CRITICS, itertools.cycle(["gymnasium", "gymnax"]))],
)
def test_values_on_an_episode_that_terminates(algo, backend):
    env = tiny_envs.gymnax_counting() if backend == "gymnax" else tiny_envs.Counting
    agent, state, episodes = train(algo, env)
    np.testing.assert_allclose(values(agent, state, [[0], [1], [2]]), [1.75, 1.5, 1], atol=0.08)
    assert {(episode.score, episode.length) for episode in episodes} == {(3, 3)}
    assert 0 <= int(state.steps) - 3 * len(episodes) <= 2 * 16, "reset steps are not counted"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "backend"),
    [(algo, "envpool") for algo in ("dqn", "sarsa", "a2c_nstep", "async_nstep_q", "r2d2")]
    + [("c51", "gymnax"), ("ppo", "gymnasium")],
)
def test_a_time_limit_is_not_the_end_of_the_world(algo, backend):
    """No pole falls in three steps, so every state is worth 1 / (1 - gamma), not 1.75 or less."""
    agent, state, _ = train(algo, "CartPole-v1", backend=backend, max_episode_steps=3)
    assert 1.88 < values(agent, state, np.zeros((1, 4)))[0] < 2.3  # the best of noisy Qs runs high


@pytest.mark.slow
@pytest.mark.parametrize("algo", ONLINE_CONTINUOUS)
def test_continuous_critics_bootstrap_through_a_time_limit(algo):
    """Cut short, the count never gets to its end, and always shows 0."""

    def env():
        counting = tiny_envs.Counting(continuous=True)
        return gym.wrappers.TransformObservation(counting, np.zeros_like, None)

    agent, state, _ = train(algo, env, 3_000, max_episode_steps=2)
    assert values(agent, state, [[0]])[0] == pytest.approx(2, abs=0.08)


@pytest.mark.parametrize("algo", ["reinforce", "a2c_nstep", "ppo", "sarsa", "double_dqn_per"])
def test_the_better_arm_is_found(algo):
    *_, episodes = train(algo, tiny_envs.Bandit, steps=1_500, max_episode_steps=2)
    assert np.mean([episode.score for episode in episodes[-200:]]) > 0.9


@pytest.mark.parametrize("backend", ["gymnax", "envpool", "gymnasium"])
def test_reinforce_gets_one_whole_episode_from_each_environment(backend):
    _, state, episodes = train("reinforce", "CartPole-v1", steps=600, backend=backend)
    assert len(episodes) == 4 * state.updates
    assert sum(episode.length for episode in episodes) == int(state.steps)
    assert len({episode.length for episode in episodes}) > 3
    assert all(episode.score == episode.length for episode in episodes)
