"""Replay against a plain list of everything that was ever added."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl_book as jrl
from jaxrl_book.core.experience import Priorities, Replayed
from jaxrl_book.core.spec import Discrete, Observation, Spec
from jaxrl_book.replay import sum_tree
from jaxrl_book.replay.buffer import Replay, Slots
from jaxrl_book.runners.base import zero_totals
from jaxrl_book.runners.memory import footprint
from jaxrl_book.runs.plan import make_plan
from tests.helpers import KEY, assert_close, same, small

STREAMS, ROWS = 2, 12
PRIORITIES = Priorities(1.0, 0.0, 0.5, 1.0)


@functools.cache
def make_replay(stack, length, per_add, stride=None, priorities=None):
    spec = Spec(Observation((stack, 1, 1), "int32", "frames"), Discrete(2))
    needs = Replayed(length, STREAMS * ROWS, 1, 0, 1, stride=stride, priorities=priorities)
    replay = Replay.sized(needs, spec, STREAMS, per_add)
    return replay, jax.jit(replay.add), jax.jit(functools.partial(replay.sample, size=600))


def naive_stream(episodes, stack, offset):
    """Rows with whole stacks. Every frame is a different number."""
    rows = []
    for length, ending in episodes:
        for t in range(length + 1):
            frame = offset + len(rows)
            frames = [frame] * stack if t == 0 else [*rows[-1].obs.ravel()[1:], frame]
            flags = (
                t == 0,
                t == length and ending == "terminated",
                t == length and ending == "limit",
            )
            obs = np.int32(frames).reshape(stack, 1, 1)
            rows.append(jrl.TimeStep(obs, np.float32(frame), *map(np.bool_, flags)))
    return rows


def stacked(rows, axis=0):
    return jax.tree.map(lambda *xs: np.stack(xs, axis), *rows)


def trajectory_of(lists, start, count):
    timestep = stacked([stacked(rows[start : start + count + 1]) for rows in lists], axis=1)
    frame = np.int32(timestep.reward)
    return jrl.Trajectory(timestep, frame[:-1], {"extra": -frame[:-1]}, {"state": frame[0]})


episodes = st.lists(
    st.tuples(st.integers(1, 9), st.sampled_from(["terminated", "limit", "cut"])),
    min_size=22,
    max_size=22,
)


@pytest.mark.parametrize(
    "shape",
    [(1, 1, 1), (4, 3, 2), (4, 1, 1, None, PRIORITIES), (2, 2, 3, None, PRIORITIES)]
    + [(3, 4, 2, 2, priorities) for priorities in (None, PRIORITIES)],
)
@settings(max_examples=12)
@given(first=episodes, second=episodes, added=st.integers(6, 40))
def test_samples_are_exactly_the_windows_of_a_naive_list(shape, first, second, added):
    replay, add, sample = make_replay(*shape)
    stack, length, per_add = shape[:3]
    stride = replay.needs.stride
    lists = [naive_stream(first, stack, 0), naive_stream(second, stack, 1000)]
    state, added = replay.empty(trajectory_of(lists, 0, per_add)), added // per_add * per_add
    for start in range(0, added, per_add):
        state = add(state, trajectory_of(lists, start, per_add))

    expected = {
        1000 * stream + t
        for stream, rows in enumerate(lists)
        for t in range(max(0, added - ROWS + stack - 1), added - length)
        if (t % stride == 0 if stride else not rows[t].last and not rows[t + 1].first)
    }
    drawn = jax.device_get(sample(state, KEY)[0].trajectory)
    starts, columns = np.unique(drawn.action[0], return_index=True)
    if not expected:
        return
    assert set(starts.tolist()) == expected
    for start, column in zip(starts, columns, strict=True):
        window = jax.tree.map(lambda x, c=column: x[:, c], drawn.replace(carry={}))
        rows = lists[start // 1000][start % 1000 :][: length + 1]
        assert same(window.timestep, stacked(rows))
        assert window.action.tolist() == list(range(start, start + length))
        assert same(window.extras["extra"], -window.action)
        assert not stride or drawn.carry["state"][column] == start


def filled(episodes, shape, rows):
    replay, add, sample = make_replay(*shape)
    lists = [naive_stream(episodes, shape[0], offset) for offset in (1, 1001)]
    state = replay.empty(trajectory_of(lists, 0, 1))
    for start in range(rows):
        state = add(state, trajectory_of(lists, start, 1))
    return replay, state, sample, lambda s: add(s, trajectory_of(lists, rows, 1))


def test_two_short_episodes_are_never_mixed():
    _, state, sample, _ = filled([(1, "limit"), (1, "terminated"), (1, "limit")], (2, 1, 1), 4)
    obs = np.array(sample(state, KEY)[0].trajectory.timestep.obs)[..., 0, 0] % 1000
    assert {tuple(pair.ravel()) for pair in obs.swapaxes(0, 1)} == {(1, 1, 1, 2), (3, 3, 3, 4)}


def test_priorities_weights_and_the_running_maximum():
    replay, state, sample, add_next = filled([(9, "limit")], (4, 1, 1, None, PRIORITIES), 3)
    slots = Slots(jnp.array([0, 0, 1, 1]), jnp.array([0, 1, 0, 1]))
    state = replay.reprioritize(state, slots, jnp.array([1.0, 4.0, np.nan, 9.0]))
    for progress, beta in ((0.0, 0.5), (1.0, 1.0)):
        batch, drawn = sample(state, KEY, progress=progress)
        which = np.array(2 * drawn.stream + drawn.slot)
        assert_close(np.bincount(which) / 600, np.array([1, 4, 1, 9]) / 15, 0.01)
        assert_close(batch.weight, np.array([1.0, 4, 1, 9])[which] ** -beta)
    assert add_next(state).tree[0][:, 2].tolist() == [9, 9]


def test_the_sum_tree_does_not_drift():
    def update(tree, key):
        index = jax.random.randint(key, (50,), 0, 300)  # with repeats
        priority = jnp.exp(4 * jax.random.normal(key, (50,)))
        return sum_tree.assign(tree, index % 2, index, priority.at[0].set(jnp.nan)), None

    tree, _ = jax.lax.scan(update, sum_tree.empty(2, 300), jax.random.split(KEY, 2_000))
    assert sum_tree.total(tree) == pytest.approx(np.float64(tree[0]).sum(), rel=1e-5)


def test_the_sum_tree_never_yields_an_empty_leaf():
    tree = sum_tree.assign(sum_tree.empty(1, 4), 0, jnp.arange(4), jnp.array([1.0, 0, 3, 0]))
    counts = np.bincount(sum_tree.sample(tree, KEY, 4_000)[1], minlength=4)
    assert counts[1] == counts[3] == 0 and abs(counts[0] - 1_000) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["c51", "r2d2"])
def test_a_million_frames_fit_and_are_never_copied(algo):
    plan = make_plan(algo, "Pong", layers=[{"replay_capacity": 1_000_000, "batch_size": 4}])
    agent, learner = plan.agent, plan.layout.learner(plan.agent)
    size = footprint(plan.layout, agent).replay
    assert 84 * 84 * 1e6 < size <= 7.5e9

    def inputs():
        state = learner.init(agent, KEY)
        trajectory = learner.blank_trajectory(agent, state.train, learner.round_length(agent))
        totals = zero_totals(plan.layout.abstract_shapes(agent).metric_names)
        return state, learner.empty_buffer(agent, state.train), totals, trajectory

    learn = jax.jit(functools.partial(learner.learn, agent), donate_argnums=(0, 1, 2))
    memory = learn.lower(*jax.eval_shape(inputs)).compile().memory_analysis()
    assert memory.alias_size_in_bytes >= size
    assert memory.temp_size_in_bytes < 0.03 * size


def test_an_n_step_update_does_not_gather_the_frames_in_between():
    agent = small("dqn", n_step=100, batch_size=8, network="mlp", motion_gain=None)
    plan = make_plan(agent, "Pong", layers=[{"num_envs": 1}])
    agent, learner = plan.agent, plan.layout.learner(plan.agent)
    replay = Replay.sized(agent.experience, learner.spec, 1, 1)

    def inputs():
        train = agent.init(KEY, learner.spec)
        return train, learner.empty_buffer(agent, train)

    def loss(train, memory):
        return agent.loss(train.params, train, replay.sample(memory, KEY, 8)[0], KEY)[0]

    memory = jax.jit(loss).lower(*jax.eval_shape(inputs)).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 0.25 * (100 * 8 * 4 * 84 * 84)
