"""The loop that an accelerator gets, lowered for one and run on the CPU."""

import functools

import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from benchmarks.harness import stand_ins
from jaxrl_book.backend import platform
from jaxrl_book.backend.devices import Devices
from jaxrl_book.envs.gymnasium.env import GymnasiumEnv
from jaxrl_book.runners.base import zero_totals
from jaxrl_book.runners.host import stacks
from jaxrl_book.runners.learn_step import LearnStep
from jaxrl_book.runs.plan import make_plan
from tests import tiny_envs
from tests.helpers import DISCRETE, KEY, assert_close, random_batch, same, small
from tests.runners.test_runners import REPLAY, after, running

ON_PONG = {"network": "mlp", "motion_gain": None, "hidden_sizes": (2,)}


@pytest.fixture
def as_on_a_gpu():
    with platform.assuming("gpu"):
        yield


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "env", "preset"),
    [
        ("c51", "Pong", "default"),
        ("c51", "Pong", "gpu"),
        ("c51", "Pong", "paper"),
        ("r2d2", "Pong", "paper"),
        ("ppo", "Pong", "default"),
        ("dqn", "CartPole-v1", "default"),
        ("a3c", "CartPole-v1", "default"),
        ("sac", "Pendulum-v1", "default"),
        ("td3", "HalfCheetah-v4", "default"),
        ("rainbow", "Pong", "paper"),
        ("qr_dqn", "CartPole-v1", "default"),
        ("iqn", "CartPole-v1", "default"),
        ("pqn", "CartPole-v1", "default"),
        ("impala", "Pong", "default"),
    ],
)
def test_programs_lower_for_cuda_and_tpu_and_never_make_the_host_wait(
    as_on_a_gpu, algo, env, preset
):
    programs = stand_ins.programs_of(make_plan(algo, env, preset))
    assert set(programs) & set(stand_ins.LEARN_PROGRAMS)
    for name, program in programs.items():
        traced = jax.jit(program.function).trace(*program.inputs)
        assert stand_ins.host_waits(traced.jaxpr.jaxpr) == (name == "_chunk"), "its loop of rounds"
        for target in ("cuda", "tpu"):
            assert "callback" not in traced.lower(lowering_platforms=(target,)).as_text()


@pytest.mark.slow
@pytest.mark.parametrize("prioritized", [False, True])
def test_loops_of_fixed_length_equal_the_cpus(prioritized):
    agent = small("dqn", n_step=1, train_every=5, prioritized=prioritized, **REPLAY)
    agent, learner = agent.replace(warmup_steps=20), LearnStep(DISCRETE, 8)
    rounds = [random_batch(agent, DISCRETE, seed).trajectory for seed in range(12)]

    def run():
        state = learner.init(agent, KEY)
        start = state, learner.empty_buffer(agent, state.train), zero_totals(["loss", "q"])
        rows = jax.tree.map(lambda *xs: np.stack(xs), *(t.replace(extras={}) for t in rounds))
        return jax.lax.scan(lambda at, t: (learner.learn(agent, *at, t), None), start, rows)[0]

    on_cpu = jax.jit(functools.partial(run)).trace()
    with platform.assuming("gpu"):
        fixed = jax.jit(functools.partial(run)).trace()
    assert stand_ins.host_waits(on_cpu.jaxpr.jaxpr) > 0 == stand_ins.host_waits(fixed.jaxpr.jaxpr)
    expected = on_cpu.lower().compile()()
    assert 10 < expected[0].train.updates < 2 * len(rounds) - 4, "some turns were discarded"
    assert_close(fixed.lower().compile()(), expected)


class Endless(tiny_envs.Counting):
    def step(self, action):
        return np.ones(1, np.float32), 1.0, False, False, {}


@pytest.mark.parametrize(
    ("every", "batches", "order"), [(2, 1, "als" * 4), (8, 4, "als" * 8), (8, 1, "alsasasas")]
)
def test_the_device_has_work_whenever_the_environments_step(
    as_on_a_gpu, monkeypatch, every, batches, order
):
    events, step = [], GymnasiumEnv.advance

    def noting(letter, program):
        return lambda *inputs: (events.append(letter), program(*inputs))[1]

    class Noting(Devices):
        def compile(self, function, donate=()):
            program = super().compile(function, donate)
            learns = function.__name__ in stand_ins.LEARN_PROGRAMS
            return noting("l", program) if learns else program

        def compile_actor(self, function):
            return noting("a", super().compile_actor(function))

    monkeypatch.setattr(GymnasiumEnv, "advance", noting("s", step))
    agent = small("dqn", n_step=1, train_every=every, train_batches=batches, **REPLAY)
    plan = make_plan(agent, Endless, layers=[{"num_envs": 2}])
    with stand_ins.running(plan.layout, [plan.agent], Noting()) as runner:
        (early,) = runner.advance(2, np.inf)
        events.clear()
        (late,) = runner.advance(9, np.inf)
    assert "".join(events).startswith(order)
    assert (late.updates - early.updates) * every == (late.steps - early.steps) * batches


def test_samples_per_insert_are_exact_with_paced_actors_and_resets(as_on_a_gpu):
    agent = small("dqn", n_step=1, train_every=12, train_batches=5, **REPLAY)
    _, report = after(40, agent, tiny_envs.Counting, actors=2)
    assert report.steps < 40 * 12 and report.updates == report.steps // 12 * 5


def test_stacks_built_on_the_device_are_the_emulators():
    source = make_plan("c51", "Pong", layers=[{"max_episode_steps": 5}]).source
    env = source.make(2, np.random.SeedSequence(0))
    steps = [env.reset(), *(env.step(np.array([2, 3])) for _ in range(15))]
    whole = jax.tree.map(lambda *xs: np.stack(xs), *steps)
    newest = whole.replace(obs=whole.obs[:, :, -1])
    assert whole.first[1:].any() and not same(whole.obs[4, :, 0], whole.obs[4, :, 3])
    pushed = jax.lax.scan(stacks.push, whole.obs[9], newest)[1]
    assert same(pushed, whole)
    stack, unfold = whole.obs[0], jax.jit(stacks.unfold)
    for start in range(0, 15, 3):
        piece = jrl.Trajectory(newest, None).window(start, start + 3)
        stack, unfolded = unfold(stack, stacks.to_upload(source.codec.spec, piece))
        assert same(unfolded.timestep.obs, whole.obs[start : start + 4])


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["default", "gpu"])
def test_a_frame_is_uploaded_twice(preset):
    settings = {"replay_capacity": 2_048, "num_envs": 4, "batch_size": 2, "n_step": 1}
    settings |= {"train_every": 4} if preset == "default" else {"train_every": 32}
    assert 2 <= stand_ins.frames_uploaded_per_step("c51", preset, 2, **settings) < 2.02


def test_extras_and_carries_stay_on_the_device(as_on_a_gpu):
    with running(small("ppo"), backend="gymnasium", actors=2, lockstep=True) as runner:
        seen, begin = [], runner._driver.begin
        runner._driver.begin = lambda trajectory: (seen.append(trajectory), begin(trajectory))
        runner.advance(1, np.inf)
    buffer_state = jax.tree.leaves((seen[0].extras, seen[0].carry))
    assert [x.shape for x in buffer_state] == [(6, 4), *[(4,)] * 4] and all(
        isinstance(x, jax.Array) for x in buffer_state
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "env", "settings", "options"),
    [
        ("c51", "Pong", ON_PONG | {"train_every": 2, "prioritized": True}, {}),
        ("dqn", "CartPole-v1", {"train_every": 8, "train_batches": 3}, {"devices": 2}),
        ("r2d2", "CartPole-v1", {"train_every": 4}, {}),
    ],
)
def test_replay_in_host_memory_gives_the_same_batches(as_on_a_gpu, algo, env, settings, options):
    agent = small(algo, **REPLAY | {"replay_capacity": 48} | settings)
    options = options | {"backend": "envpool", "max_episode_steps": 7}
    there, here = (after(40, agent, env, replay_on=on, **options)[0] for on in ("device", "host"))
    assert here.updates > 20
    assert_close(here, there)


@pytest.mark.slow
def test_either_placement_opens_the_others_checkpoint(tmp_path):
    agent = small("dqn", **REPLAY | {"replay_capacity": 100, "train_every": 4})
    options = {"backend": "envpool", "num_envs": 2, "steps": 60, "eval_episodes": 0}
    runs = []
    for first, then in (("device", "host"), ("host", "device")):
        jrl.fit(agent, "CartPole-v1", out=tmp_path / first, replay_on=first, **options)
        runs.append(jrl.resume(tmp_path / first, steps=160, replay_on=then))
    assert_close(runs[0].state, runs[1].state)
    files = [
        {p.name: p.read_bytes() for p in r.path.glob("checkpoints/16*/replay/*")} for r in runs
    ]
    assert files[0] == files[1] and any(files[0]["memory-ring-rows-timestep-obs.bin"])
