"""The public maths, networks and replay, as someone's own code calls them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book import distributions, exploration, losses, masked, networks, replay, returns
from jaxrl_book.agents import DQN
from tests.helpers import DISCRETE, KEY, assert_close, same

LONE = returns.Segment([1, 2, 4], [0.5, 0.5, 0.5], [1.0, 0.0, 0.0], [0, 8, 16, 32])
ONES = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda s: returns.n_step_returns(s, 1), [5, 10, 20]),
        (lambda s: returns.n_step_returns(s, 2), [6, 10, 20]),
        (lambda s: returns.lambda_returns(s, 0.5), [5.5, 10, 20]),
        (lambda s: returns.gae(s, 0.5), [5.5, 2, 4]),
        (lambda s: returns.vtrace(s, 0 * jnp.array(s.reward)), [6, 10, 20]),
        (lambda s: returns.vtrace_advantages(s, 0 * jnp.array(s.reward), s.reward), [2, 2, 4]),
    ],
)
def test_returns_take_any_batch_axes_and_either_kind_of_mask(function, expected):
    assert function(LONE).tolist() == expected
    many = returns.Segment(*(np.tile(np.array(x)[:, None, None], (1, 2, 4)) for x in LONE))
    many = many._replace(continues=many.continues > 0)
    for compute in (function, jax.vmap(function, 1, 1)):
        assert jax.jit(compute)(many)[:, 1, 3].tolist() == expected


def test_masks_may_be_floats_and_a_choice_may_be_ruled_out():
    assert masked.mean([1, np.nan, 5], [1.0, 0.0, 1.0]) == 3
    assert distributions.Categorical([0, -np.inf, 0]).entropy() == pytest.approx(np.log(2))
    assert distributions.Gaussian(ONES, 1.0).entropy().shape == (2,)


def transitions(start, count):
    number = start + np.arange(count, dtype=float)
    obs = np.tile(number[:, None], 3)
    return jrl.Batch.from_transitions(obs, np.zeros(count, int), number, obs + 0.5, number % 2 > 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: returns.gae(LONE._replace(value=[0, 1, 2]), 0.9), r"value has shape \(3,\)"),
        (lambda: returns.gae(tuple(LONE), 0.9), "must be a Segment"),
        (lambda: returns.n_step_returns(LONE, 0), "n must be at least 1"),
        (lambda: returns.vtrace(LONE, [0, 0]), "log_ratio has shape"),
        (lambda: returns.q_lambda_returns(LONE, 0.5), "an axis for time and actions"),
        (lambda: losses.quantile_loss(ONES, [0.2, 0.8], ONES), "taus has shape"),
        (lambda: losses.quantile_loss(ONES, ONES, ONES.T), "targets has shape"),
        (lambda: losses.quantile_target([1, 1], 0.9, ONES), "reward has shape"),
        (lambda: losses.td_loss(ONES[:, 0], ONES[:, :1]), r"target has shape \(2, 1\)"),
        (lambda: losses.q_learning_target(ONES[0], 0.9, ONES), "reward has shape"),
        (lambda: losses.sarsa_target([1, 1], 0.9, ONES, [0, 3]), "holds 3"),
        (lambda: losses.cross_entropy("text", ONES), "logits must be an array"),
        (lambda: masked.mean(ONES, [1, 1, 0]), "mask has shape"),
        (lambda: exploration.epsilon_greedy(KEY, ONES, ONES[0]), "epsilon has shape"),
        (lambda: exploration.boltzmann(0, ONES, 1.0), "key must be"),
        (lambda: distributions.Gaussian(ONES, ONES).log_prob(ONES[0]), "action has shape"),
        (lambda: distributions.Categorical(ONES).log_prob([0.0, 1.0]), "integers"),
        (lambda: networks.Conv(4, 3).init(KEY, ONES), r"expected \[N, H, W, channels\]"),
        (lambda: networks.Torso(DISCRETE).init(KEY, ONES.T), "obs has shape"),
        (lambda: networks.LSTM(2).init(KEY, None, ONES, ONES), "time, batch, inputs"),
        (lambda: replay.StreamReplay(DISCRETE, 9).init(transitions(0, 1)), "TransitionReplay"),
        (lambda: replay.TransitionReplay(DISCRETE, 0), "capacity must be at least 1"),
        (lambda: replay.Priorities(exponent=-1), "exponent must be at least 0"),
        (lambda: jrl.fit(DQN, "Bandit-v0"), "an instance such as DQN"),
        (lambda: jrl.fit("dqn", None), "env must be"),
        (lambda: jrl.fit("dqn", "Bandit-v0", preset=None), "preset must be"),
        (lambda: jrl.fit("dqn", "Bandit-v0", out=3), "out must be a path"),
        (lambda: jrl.fit("dqn", "Bandit-v0", callback=[]), "callback must be"),
        (lambda: jrl.fit("dqn", "Bandit-v0", quiet="no"), "quiet must be"),
        (lambda: jrl.load(None), "path must be a path"),
        (lambda: jrl.resume(3), "path must be a path"),
        (lambda: jrl.make_agent(3, "Bandit-v0"), "agent must be a name"),
        (lambda: jrl.train_compiled("dqn", "CartPole-v1", KEY, steps=1), "an instance"),
        (lambda: jrl.train_compiled(DQN(), "CartPole-v1", 0, steps=1), "key must be"),
        (lambda: jrl.train_compiled(DQN(), "CartPole-v1", KEY, steps=1, points=0.5), "points"),
        (lambda: jrl.Spec.vector(0, num_actions=2), "obs_size must be at least 1"),
        (lambda: jrl.Batch.of(ONES), "must be a Trajectory"),
        (lambda: jrl.save_state("x", "state"), "pytree of arrays"),
        (lambda: jrl.setting(1, "Help.", minimum=0), "unknown argument"),
        (lambda: DQN(0.9), "name=value"),
        (lambda: DQN().init(KEY, "CartPole-v1"), "spec must be a Spec"),
        (lambda: DQN().init(0, DISCRETE), "key must be"),
        (lambda: DQN().update(None, transitions(0, 1), KEY), "state must be"),
    ],
)
def test_a_wrong_argument_says_what_was_expected(call, message):
    with pytest.raises(jrl.InputError, match=message):
        call()


@pytest.mark.parametrize("priorities", [None, replay.Priorities(1.0, 0.0, 1.0, 1.0)])
def test_separate_transitions_come_back_whole(priorities):
    buffer = replay.TransitionReplay(DISCRETE, 6, priorities)
    empty = buffer.init(transitions(0, 1))
    with pytest.raises(jrl.InputError, match="nothing to sample"):
        buffer.sample(empty, KEY, 1)

    @jax.jit
    def fill_and_sample(batches):
        state = jax.lax.scan(lambda s, b: (buffer.add(s, b.trajectory), None), empty, batches)[0]
        batch, slots = buffer.sample(state, KEY, 600)
        state = buffer.reprioritize(state, slots, batch.trajectory.timestep.reward[1])
        return buffer.sample(state, KEY, 2_700)[0]

    batch = fill_and_sample(
        jax.tree.map(lambda *x: np.stack(x), transitions(0, 4), transitions(4, 4))
    )
    step = batch.trajectory.timestep
    number = np.asarray(step.reward[1])
    assert same(step.obs[..., 0], np.stack([number, number + 0.5]))
    assert same(step.terminated[1], number % 2 > 0) and batch.trajectory.valid.all()
    shares = np.arange(2, 8) / 27 if priorities else np.full(6, 1 / 6)
    assert_close(np.bincount(np.int32(number)) / 2_700, np.r_[0, 0, shares], 0.02)
    assert_close(batch.weight, 2 / number if priorities else np.ones(2_700))


def test_a_stream_gives_windows_across_what_was_added_apart():
    def piece(start):
        number, no = start + jnp.arange(3.0)[:, None], jnp.zeros((3, 1), bool)
        timestep = jrl.TimeStep(jnp.tile(number[..., None], 3), number, no, no, no)
        return jrl.Trajectory(timestep, jnp.zeros((2, 1), int))

    buffer = replay.StreamReplay(DISCRETE, 8, length=3, priorities=replay.Priorities())

    @jax.jit
    def fill_and_sample():
        state = buffer.init(piece(0))
        state = jax.lax.fori_loop(0, 6, lambda i, s: buffer.add(s, piece(2 * i)), state)
        return buffer.ready(state), buffer.sample(state, KEY, 50)[0].trajectory.timestep.reward

    ready, rewards = fill_and_sample()
    assert ready and set(map(tuple, rewards.T.tolist())) == {
        tuple(range(n, n + 4)) for n in range(4, 9)
    }


def test_the_public_layers_have_flaxs_parameters_and_values():
    import flax.linen as nn

    x = np.float32(np.random.default_rng(0).normal(size=(2, 7, 7, 3)))
    pairs = (
        (networks.Conv(4, 3, 2), nn.Conv(4, (3, 3), 2, "VALID")),
        (networks.Dense(4), nn.Dense(4)),
    )

    def outputs():
        return [[m.apply(theirs.init(KEY, x), x) for m in (ours, theirs)] for ours, theirs in pairs]

    for ours, theirs in jax.jit(outputs)():
        assert_close(ours, theirs)


@pytest.mark.parametrize("layer", [networks.Dense, networks.Conv])
def test_a_subclass_of_a_layer_declares_parameters_in_any_of_flaxs_ways(layer):
    import flax.linen as nn

    class Scaled(layer):
        size: int = 1

        @nn.compact
        def __call__(self, x):
            x = x * self.param("bare", lambda key: jnp.float32(2))
            x = x * self.param("number", lambda key, n: jnp.full(n, 3.0), 3)
            return x * self.param("named", nn.initializers.constant(5), shape=(3,))

    assert_close(Scaled(3).apply(Scaled(3).init(KEY, ONES), ONES), 30 * ONES)
