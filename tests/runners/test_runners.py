"""Cadence, determinism and parallelism."""

import contextlib
import functools
import threading

import gymnasium as gym
import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.backend.devices import Devices
from jaxrl_book.runners.base import zero_totals
from jaxrl_book.runners.compiled.rounds import Rounds
from jaxrl_book.runners.episodes import Tally
from jaxrl_book.runners.select import make_rounds, make_runner
from jaxrl_book.runs.plan import make_plan
from tests import tiny_envs
from tests.helpers import (
    DISCRETE,
    KEY,
    assert_close,
    random_batch,
    random_state,
    same,
    small,
    spec_for,
)

REPLAY = {"warmup_steps": 0, "replay_capacity": 600, "batch_size": 8}


@contextlib.contextmanager
def running(agent, env="CartPole-v1", seed=0, **options):
    plan = make_plan(agent, env, layers=[{"num_envs": 2} | options])
    plan.check()
    with contextlib.closing(
        make_runner(plan.layout, [plan.agent], [seed], threading.Event())
    ) as runner:
        yield runner


def after(rounds, *arguments, **options):
    with running(*arguments, **options) as runner:
        (report,) = runner.advance(rounds, np.inf)
        return runner.snapshot(0).learner.train, report


def average(report, name):
    total, count = report.metrics[name]
    return total / count


@pytest.mark.parametrize("num_envs", [1, 3])
def test_train_every_10_and_sync_every_501_steps(num_envs):
    class Endless(tiny_envs.Counting):
        def step(self, action):
            return np.ones(1, np.float32), 1.0, False, False, {}

    agent = small("dqn", n_step=1, train_every=10, target_period=501, target_unit="steps", **REPLAY)
    with running(agent, Endless, num_envs=num_envs) as runner:
        targets, steps = set(), 0
        while steps < 5_010:
            (report,) = runner.advance(max(1, (5_010 - steps) // 2_000), np.inf)
            steps = report.steps
            targets.add(
                runner.snapshot(0).learner.train.target_params["head"]["q"]["bias"].tobytes()
            )
    assert len(targets) - 1 == 10 and report.updates == 501


@pytest.mark.parametrize("backend", ["gymnax", "envpool"])
def test_the_same_seed_gives_the_same_parameters(backend):
    states = [after(5, small("a2c_gae"), backend=backend, seed=seed)[0] for seed in (3, 3, 4)]
    assert same(states[0], states[1]) and not same(states[0].params, states[2].params)


def test_replayed_q_equals_acting_q():
    class Telling(jrl.agents.R2D2):
        def act(self, policy, carry, timestep, key, greedy=False):
            row = jax.tree.map(lambda x: x[None], (timestep, carry["action"]))
            q = self.unroll(policy.params, policy, carry["memory"], *row)[1][0]
            return *super().act(policy, carry, timestep, key)[:2], {"q": q}

    agent = Telling(**small("r2d2", replay_capacity=60, warmup_steps=10_000).given())
    plan = make_plan(agent, "CartPole-v1", layers=[{"num_envs": 2, "max_episode_steps": 2}])
    rounds = make_rounds(plan.layout, agent)
    with contextlib.closing(make_runner(plan.layout, [agent], [0], threading.Event())) as runner:
        runner.advance(25, np.inf)
        state, _, memory = runner.snapshot(0)
        replay = rounds.learner.replay(agent)
        drawn = jax.jit(lambda m: replay.sample(m, KEY, 16)[0].trajectory)(memory)
    _, q = jax.jit(agent.after_burn_in)(state.train.params, state.train, drawn)
    assert drawn.timestep.first[2:].any() and not drawn.timestep.first[0].all()
    assert_close(q[:-1], drawn.extras["q"][2:])


def split_batch(batch):
    return jrl.Batch(Devices(2).split_trajectory(batch.trajectory), Devices(2).split(batch.weight))


def unequal_batch(agent, spec=DISCRETE):
    for seed in range(99):
        batch = random_batch(agent, spec, seed)
        valid = batch.trajectory.valid
        if valid[:, :4].sum() != valid[:, 4:].sum() and valid[0, :4].sum() != valid[0, 4:].sum():
            return batch


def learn(agent, state, batch, axis_name=None):
    state, info = agent.update(state, batch, KEY, axis_name)
    return agent.observe(state, batch.trajectory, axis_name), info.metrics


def plain_gradient_descent(algo):
    """Adam would hide a gradient that is too large by the device count."""
    return small(algo, optimizer="sgd", learning_rate=0.1, max_grad_norm=None, normalize_obs=True)


SYNCHRONOUS = [
    (algo, {}) for algo, cls in ALGORITHMS.items() if not cls().experience.is_asynchronous
]


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "settings"), [*SYNCHRONOUS, ("ppo", {"lstm_size": 3})])
def test_two_devices_equal_one_on_the_same_batch(algo, settings):
    agent, spec = plain_gradient_descent(algo).replace(**settings), spec_for(algo)
    state, batch = random_state(agent, spec), unequal_batch(agent, spec)
    state = state.replace(updates=np.int32(1))  # a delayed actor's turn
    parallel = Devices(2).compile(functools.partial(learn, agent, axis_name="devices"))
    both = jax.device_get(parallel(Devices(2).replicate(state), split_batch(batch)))
    first, second = (jax.tree.map(lambda x, i=i: x[i], both) for i in (0, 1))
    assert same(first, second)
    assert_close(first, jax.jit(functools.partial(learn, agent))(state, batch))


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo", "r2d2", "td3", "impala"])
def test_update_works_inside_your_own_shard_map(algo):
    agent, spec = plain_gradient_descent(algo), spec_for(algo)
    state, batch = random_state(agent, spec), unequal_batch(agent, spec)

    @jax.jit
    @functools.partial(
        jax.shard_map,
        mesh=jax.sharding.Mesh(jax.devices()[:2], "x"),
        in_specs=(PartitionSpec(), PartitionSpec("x")),
        out_specs=PartitionSpec(),
    )
    def sharded(state, batch):
        return learn(agent, state, jax.tree.map(lambda x: x[0], batch), "x")

    expected = jax.jit(functools.partial(learn, agent))(state, batch)
    assert_close(sharded(state, split_batch(batch)), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "options"), [("double_dqn_per", {}), ("r2d2", {"backend": "envpool", "actors": 2})]
)
def test_replicas_stay_identical(algo, options):
    with running(small(algo, train_every=4, **REPLAY), devices=2, **options) as runner:
        (report,) = runner.advance(40, np.inf)
        state = runner._run.learner if not options else runner._driver.state
        assert report.updates > 20
        assert all(np.array_equal(*np.asarray(x)) for x in jax.tree.leaves(state))


def test_one_actor_in_lockstep_equals_the_host_runner():
    agent = small("double_dqn_per", **REPLAY)
    threaded, report = after(30, agent, backend="gymnasium", actors=1, lockstep=True)
    assert same(threaded, after(30, agent, backend="gymnasium")[0])
    assert average(report, "policy_lag") == 0


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "devices"), [("ppo", (1, 1)), ("async_sarsa", (1, 2))])
def test_lockstep_is_deterministic_wherever_the_workers_are(algo, devices):
    options = {"backend": "envpool", "actors": 3, "lockstep": True}
    assert same(*(after(12, small(algo), devices=count, **options)[0] for count in devices))


def test_free_actors_keep_the_ratio_and_the_bound_on_lag():
    agent = small("dqn", train_every=6, n_step=1, **REPLAY)
    _, report = after(200, agent, backend="envpool", actors=3, max_lag=2)
    assert 0 <= report.steps // 6 - report.updates <= 1  # the first round completes no window
    assert 0 < average(report, "policy_lag") <= 2
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("actor")]


@pytest.mark.slow
def test_one_stale_worker_equals_the_synchronous_agent():
    plan = make_plan(small("a3c"), "CartPole-v1", layers=[{"actors": 1, "num_envs": 2}])
    stale, metrics = (
        make_rounds(plan.layout, plan.agent),
        plan.layout.abstract_shapes(plan.agent).metric_names,
    )

    def final_state(rounds):
        run = rounds.init(plan.agent, KEY)
        totals = zero_totals(metrics[: None if rounds is stale else -1])
        run = jax.lax.fori_loop(0, 9, lambda _, r: rounds.round(plan.agent, r, totals)[0], run)
        return run.learner.train

    synchronous = Rounds(stale.env, stale.learner)
    assert_close(*(jax.jit(lambda r=r: final_state(r))() for r in (stale, synchronous)))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["gymnax", "gymnasium"])
def test_gradients_are_really_stale_and_statistics_can_be_per_worker(backend):
    options = {"backend": backend, "actors": 3, "lockstep": backend != "gymnax"}
    per_round = 3 if backend == "gymnax" else 1
    with running(small("async_q", shared_optimizer=False), **options) as runner:
        runner.advance(3 // per_round, np.inf)
        (report,) = runner.advance(9 // per_round, np.inf)
        assert runner.snapshot(0).learner.train.opt_state.count == 4
    assert report.updates == 12 and average(report, "staleness") == 2


@pytest.mark.parametrize("algo", ["a2c_gae", "a3c"])
def test_an_exception_in_an_actor_ends_the_run_with_its_cause(algo, tmp_path):
    def make():
        return gym.make("Counting-v0", fault="exception", at=30)

    with pytest.raises(jrl.TrainingError, match=r"actor \d failed.*caught fire"):
        jrl.fit(small(algo), make, actors=2, num_envs=1, steps=10**9, out=tmp_path)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("actor")]
    assert jrl.load(tmp_path).summary["status"] == "failed"


def test_the_compiled_loop_compiles_once_and_moves_no_data_between_reports():
    with running(small("double_dqn_per", **REPLAY)) as runner:
        runner.advance(1, np.inf)
        stale_ring = runner.snapshot(0).buffer_state.ring.rows["action"]
        agent, count = jax.device_put((runner._agents, np.int32(7)))
        compiled = runner._compiled_chunk._cache_size()
        runner.advance(5, np.inf)
        assert runner._compiled_chunk._cache_size() == compiled == 1
        assert stale_ring.is_deleted(), "replay is donated"
        with jax.transfer_guard("disallow"):
            runner._compiled_chunk(agent, runner._run, count, None)


def test_the_host_loop_compiles_once_donates_and_uploads_only_new_experience():
    with running(small("c51", **REPLAY), backend="gymnasium") as runner:
        runner.advance(1, np.inf)
        collector, driver = runner._collectors[0], runner._driver
        act, learn = collector._act, driver._learn
        before = driver.state.train.params, driver.buffer_state.ring.rows
        for rounds in (5, 9):
            runner.advance(rounds, np.inf)
        assert learn._cache_size() == act._cache_size() == 1
        assert all(x.is_deleted() for x in jax.tree.leaves(before))

        collector._act = lambda *inputs: act(*inputs[:-2], jax.device_put(inputs[-2]), inputs[-1])
        driver._learn = lambda *inputs: learn(*inputs[:-2], jax.device_put(inputs[-2]), inputs[-1])
        with jax.transfer_guard_host_to_device("disallow"):
            runner._round()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "options"),
    [
        ("c51", {"actors": 2, "devices": 2, "backend": "gymnasium", **REPLAY}),
        ("r2d2", REPLAY | {"batch_size": 2, "train_every": 4}),
        ("a3c", {"actors": 2, "rollout_length": 3, "lstm_size": 4}),
    ],
)
def test_atari_gives_finite_losses(algo, options):
    _, report = after(24, small(algo, network="small"), "Pong", **options)
    assert report.updates > 0 and np.isfinite(average(report, "loss")) and report.fault is None


@pytest.mark.parametrize("length", [1, 7])
def test_tallies_of_whole_trajectories_equal_those_of_single_steps(length):
    rng = np.random.default_rng(0)
    first, terminated, truncated = rng.random((3, 4 * length + 1, 5)) < 0.3
    steps = jrl.TimeStep(None, rng.normal(size=first.shape), first, terminated, truncated)
    over = steps.last[1:] & (rng.random((4 * length, 5)) < 0.7)  # some endings are lost lives
    one, many = Tally.zero(5), Tally.zero(1, 5)

    def rows(index):
        return jax.tree.map(lambda x: x[index], steps)

    for start in range(0, len(over), length):
        many = many.followed_by(rows(slice(start, start + length + 1)), over[start:][:length])
        for t in range(start, start + length):
            one = one.after(rows(t), rows(t + 1), over[t])
            row = [column[t - start] for column in jax.tree.leaves(many)]
            np.testing.assert_allclose(row, jax.tree.leaves(one), atol=1e-12)
