"""Array maths against values worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book import exploration, losses, masked, returns
from jaxrl_book.core.counter import Counter
from jaxrl_book.core.moments import Moments
from jaxrl_book.core.spec import Continuous, Discrete
from tests.helpers import KEY, assert_close

RETURNS = {
    "one step": lambda s: returns.n_step_returns(s, 1),
    "two steps": lambda s: returns.n_step_returns(s, 2),
    "lambda": lambda s: returns.lambda_returns(s, 0.9),
    "gae": lambda s: returns.gae(s, 0.9) + jax.lax.stop_gradient(s.value[:-1]),
}


def across_an_ending(terminated, truncated, value):
    """A step to the final observation, the reset, and a step of the next episode."""
    second = np.array([[False], [True], [False], [False]])
    reward = np.float32([[0], [1], [0], [50]])
    timestep = jrl.TimeStep(
        None, reward, np.roll(second, 1), second & terminated, second & truncated
    )
    t = jrl.Trajectory(timestep, None)
    assert t.valid[:, 0].tolist() == [True, False, True]
    return returns.Segment(reward[1:], t.discounts(0.9), t.continues, value)


@pytest.mark.parametrize("name", RETURNS)
@pytest.mark.parametrize(
    ("terminated", "truncated", "target"), [(False, True, 10), (True, False, 1), (True, True, 1)]
)
def test_a_time_limit_bootstraps_and_a_termination_does_not(name, terminated, truncated, target):
    segment = across_an_ending(terminated, truncated, jnp.array([[0.0], [10], [100], [7]]))
    assert RETURNS[name](segment)[0, 0] == pytest.approx(target)


@pytest.mark.parametrize("name", RETURNS)
def test_no_gradient_flows_through_a_return(name):
    gradient = jax.grad(lambda v: RETURNS[name](across_an_ending(False, True, v)).sum())
    assert not gradient(jnp.ones((4, 1))).any()


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        (0, 1, [0.2, 0.3, 0.5]),
        (1, 1, [0, 0.2, 0.8]),
        (0, 0, [0, 1, 0]),
        (0.25, 0, [0, 0.75, 0.25]),
        (-9, 1, [1, 0, 0]),
    ],
)
def test_projection_keeps_all_the_mass(reward, discount, expected):
    atoms = jnp.array([-1.0, 0, 1])
    projected = losses.project(reward + discount * atoms, jnp.array([0.2, 0.3, 0.5]), atoms)
    assert_close(projected, np.array(expected))


@pytest.mark.parametrize("eps", [0.0, 1e-3])
def test_rescaling_and_its_inverse(eps):
    x = jnp.array([-1e4, -3, 0, 1e-4, 8])
    assert losses.rescale(x, eps)[-1] == pytest.approx(2 + 8 * eps)
    np.testing.assert_allclose(losses.unrescale(losses.rescale(x, eps), eps), x, rtol=1e-5)


def test_the_step_counter_passes_int32_and_epsilon_stays_at_its_floor():
    steps = jax.jit(lambda counter: counter + 4)(Counter.of(2**31 - 2))
    assert int(steps) == 2_147_483_650
    assert steps.since(Counter.of(2**31 - 2)) == 4
    assert steps.reached(Counter.of(2**31 + 2)) and not steps.reached(Counter.of(2**31 + 3))
    agent = jrl.agents.DQN(epsilon_end=0.05)
    assert jrl.agents.parts.exploration.epsilon(agent, steps.as_float()) == np.float32(0.05)


def test_a_linear_schedule_is_half_way_at_half_time():
    assert_close(
        exploration.linear(5.0, 1.0, 10, jnp.array([0, 5, 10, 99])), np.array([5, 3, 1, 1])
    )


def test_every_environment_tosses_its_own_coin():
    q = jnp.tile(jnp.array([0.0, 0, 0, 1]), (20_000, 1))
    shares = np.bincount(exploration.epsilon_greedy(KEY, q, 0.4)) / len(q)
    assert_close(shares, np.array([0.1, 0.1, 0.1, 0.7]), 0.01)
    shares = np.bincount(exploration.boltzmann(KEY, q * 2 * np.log(7), 2.0)) / len(q)
    assert_close(shares, np.array([0.1, 0.1, 0.1, 0.7]), 0.01)


def test_standardizing_one_item_leaves_it_as_it_is():
    assert masked.standardize(jnp.array([3.0, 9.0]), jnp.array([True, False]))[0] == 3


def test_running_moments_leave_out_masked_rows():
    rng = np.random.default_rng(0)
    x, mask = np.float32(rng.normal(5, 3, (3, 10, 2))), rng.random((3, 10)) < 0.7
    moments = Moments.empty((2,))
    for rows, keep in zip(x, mask, strict=True):
        moments = moments.update(np.where(keep[:, None], rows, np.nan), keep)
    assert_close((moments.mean, moments.variance), (x[mask].mean(0), x[mask].var(0)))


def test_joint_actions_round_trip():
    space = Discrete((2, 3))
    assert space.from_index(jnp.arange(6)).tolist() == [[i, j] for i in (0, 1) for j in (0, 1, 2)]
    assert space.to_index(space.from_index(jnp.arange(6))).tolist() == list(range(6))


def test_open_bounds_get_a_finite_centre():
    centre, radius = Continuous((0, -np.inf, 3), (5, np.inf, np.inf)).centre_and_radius()
    assert (centre.tolist(), radius.tolist()) == ([2.5, 0, 4], [2.5, 1, 1])


@pytest.mark.parametrize("n", [32, 33, 1_500])
def test_a_long_look_ahead_sums_a_geometric_series_up_to_the_ending(n):
    time, ending, gamma = 2_000, 1_600, 0.999
    rows = np.arange(time)
    ahead = returns.n_step(np.ones(time), gamma, rows != ending, n)
    steps = np.minimum(n, np.where(rows <= ending, ending + 1, time) - rows)
    assert ahead.index.tolist() == (rows + steps).tolist()
    np.testing.assert_allclose(ahead.discount, gamma**steps, rtol=1e-4)
    np.testing.assert_allclose(ahead.reward, (1 - gamma**steps) / (1 - gamma), rtol=1e-4)


def test_n_step_may_span_a_long_episode():
    for agent in (jrl.agents.DQN, jrl.agents.SAC):
        assert agent(n_step=1_500).n_step == 1_500
    assert jrl.agents.R2D2(n_step=1_500, trace_length=1_500).n_step == 1_500
