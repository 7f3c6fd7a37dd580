"""Exploration that keeps its random numbers."""

import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.core.counter import Counter
from tests.helpers import KEY, random_state, small, spec_for

STREAMS = 256


def actions(agent, spec, at_step=0, greedy=False):
    """[200, STREAMS, ...], all at one observation."""
    policy = random_state(agent, spec).policy.replace(steps=Counter.of(at_step))

    def step(carry, key):
        action, carry, _ = agent.act(policy, carry, jrl.TimeStep.blank(spec, STREAMS), key, greedy)
        return carry, action

    start = agent.initial_carry(spec, STREAMS)
    return np.asarray(jax.lax.scan(step, start, jax.random.split(KEY, 200))[1])


@pytest.mark.parametrize("algo", ["dqn", "ppo", "sac"])
def test_actions_repeat_more_but_are_as_likely_as_ever(algo):
    plain, lasting = (actions(small(algo, persistence=n), spec_for(algo)) for n in (None, 50))
    assert (lasting[1:] == lasting[:-1]).mean() > 0.75 > (plain[1:] == plain[:-1]).mean()
    assert abs(lasting.mean() - plain.mean()) < 0.04 and abs(lasting.std() - plain.std()) < 0.04
    assert len(np.unique(lasting[0], axis=0)) > 1, "each environment has its own"


def test_a_draw_lasts_n_steps_with_chance_one_over_n_and_then_fades():
    agent, spec = small("td3", persistence=20, persistence_fade=0.5, horizon=2000), spec_for("td3")
    chosen = actions(agent, spec)[..., 0].T
    lengths = np.concatenate([np.diff(np.flatnonzero(np.diff(row))) for row in chosen])
    for n in (2, 5, 20):
        assert (lengths >= n).mean() == pytest.approx(1 / n, rel=0.2)
    assert lengths.max() == 20
    late = actions(agent, spec, at_step=1000)
    assert (late[1:] == late[:-1]).mean() < 0.05


def test_it_is_refused_where_there_is_no_noise_to_keep():
    with pytest.raises(jrl.InputError, match="persistence has no effect when exploration is"):
        small("dqn", persistence=10, exploration="greedy")
