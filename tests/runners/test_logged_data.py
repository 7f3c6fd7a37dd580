"""What a runner gives an agent from logged data, alone or beside replay."""

import contextlib
import threading

import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.data.reading import read
from jaxrl_book.data.spaces import infer_codec
from jaxrl_book.data.split import training_steps
from jaxrl_book.replay import logged
from jaxrl_book.runners.select import make_runner
from jaxrl_book.runs.plan import make_plan
from tests import tiny_envs
from tests.data.logs import arrays
from tests.helpers import KEY, SMALL, same


def after(rounds, agent, env=None, **settings):
    plan = make_plan(agent, env, layers=[{"hidden_sizes": (16,), "batch_size": 16} | settings])
    plan.check()
    with contextlib.closing(make_runner(plan.layout, [plan.agent], [0], threading.Event())) as r:
        (report,) = r.advance(rounds, np.inf)
        return plan.agent, jax.tree.map(np.array, r.snapshot(0)), report


def numbered(episodes, length=3):
    """Each observation is the number of its episode."""
    obs = np.repeat(np.arange(episodes, dtype=np.float32), length)
    ends = np.arange(len(obs)) % length == length - 1
    return dict(observations=obs, actions=ends * 1, rewards=obs, terminals=ends)


def test_every_step_is_sampled_alike_and_no_held_out_one_is():
    data = read(numbered(20))
    steps = jax.device_put(training_steps(data, infer_codec(data, None), 0.1))
    windows = steps.sample(KEY, 2, 18_000)
    counts = np.bincount(np.int32(windows.timestep.obs[0, :, 0]), minlength=20)
    assert windows.valid[0].all() and counts[9] == counts[19] == 0
    np.testing.assert_allclose(np.delete(counts, [9, 19]), 1_000, rtol=0.12)
    assert (windows.timestep.obs[1] == windows.timestep.obs[0]).all()


def test_the_normalisers_see_each_training_step_once_before_the_first_update(monkeypatch):
    monkeypatch.setattr(logged, "_PIECE", 7)
    monkeypatch.setattr(logged, "_VALUES_AT_ONCE", 100)
    settings = {"unit_free": False, "normalize_rewards": False}
    _, run, report = after(3, "cql", data=numbered(20), **settings)
    seen, kept = run.learner.train.obs_moments, np.delete(np.arange(20), [9, 19])
    assert seen.count == 54 and report.steps == report.updates == 3
    np.testing.assert_allclose([seen.mean[0], seen.variance[0]], [kept.mean(), kept.var()], 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["cql", "iql", "td3_bc"])
@pytest.mark.parametrize("has_next", [True, False])
def test_a_time_limit_bootstraps_and_a_termination_does_not(algo, has_next):
    """Episodes of 1s are cut after two steps, and are worth 1 / (1 - gamma). The others end."""
    obs = np.float32([1, 1, -1] * 20)
    log = dict(observations=obs, actions=0 * obs, rewards=np.where(obs > 0, 1, 0.5))
    log |= dict(terminals=obs < 0, timeouts=np.arange(60) % 3 == 1)
    log |= dict(next_observations=obs) if has_next else {}
    own = {"target_period": 10} if algo == "cql" else {"action_bounds": (-1, 1), "polyak": 0.1}
    own |= {"value_weight": 0, "target_noise": 0} if algo == "td3_bc" else {}
    agent, run, _ = after(600, algo, data=log, gamma=0.5, steps=600, learning_rate=0.01, **own)
    values = jax.jit(agent.beliefs)(run.learner.train, {}, jrl.TimeStep.start(obs[1:3, None])).value
    np.testing.assert_allclose(values, [2, 0.5], atol=0.08)


@pytest.mark.slow
def test_two_devices_stay_alike_offline():
    agent = ALGORITHMS["td3_bc"](hidden_sizes=(8,), batch_size=16)
    plan = make_plan(agent, None, layers=[{"data": arrays(), "devices": 2}])
    with contextlib.closing(make_runner(plan.layout, [plan.agent], [0], threading.Event())) as r:
        assert r.advance(4, np.inf)[0].steps == 4
        params = jax.device_get(r._run.learner.train.params)
    assert same(*(jax.tree.map(lambda x, i=i: x[i], params) for i in (0, 1)))


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        ("double_dqn_per", tiny_envs.Counting, {}),
        pytest.param("dqn", tiny_envs.Counting, {"replay_on": "host"}, marks=pytest.mark.slow),
        pytest.param("dqn", "gymnax", {"devices": 2}, marks=pytest.mark.slow),
        pytest.param("cql", "gymnax", {"online": True}, marks=pytest.mark.slow),
        pytest.param("r2d2", tiny_envs.Counting, SMALL["r2d2"], marks=pytest.mark.slow),
    ],
)
def test_half_of_each_batch_from_replay_is_logged_data(algo, env, settings):
    class Telling(ALGORITHMS[algo]):
        def loss(self, params, state, batch, key, axis_name=None):
            loss, info = super().loss(params, state, batch, key, axis_name)
            is_logged = batch.trajectory.timestep.obs[0, :, 0] < 0
            return loss, info.replace(metrics={"logged": is_logged.mean()})

    log = numbered(5) | {"observations": -1 - numbered(5)["observations"]}
    env = tiny_envs.gymnax_counting() if env == "gymnax" else env
    sizes = {"warmup_steps": 16, "replay_capacity": 400, "num_envs": 4, "train_every": 4}
    *_, report = after(20, Telling(), env, data=log, **sizes, **settings)
    total, count = report.metrics["logged"]
    assert count > 5 and total / count == 0.5
