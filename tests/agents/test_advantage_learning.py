"""What advantage learning converges to. Its loss is checked in `parity`."""

import jax
import numpy as np
import pytest

from jaxrl_book import Batch, InputError, Spec
from jaxrl_book.agents import C51
from tests.helpers import KEY

SPEC, OBS = Spec.vector(1, num_actions=3), np.ones((3, 1), np.float32)


def learnt_values(alpha, legal=None):
    """Of a bandit whose arms pay 2, 1.8 and 0."""
    agent = C51(v_min=-10.0, v_max=10.0, n_step=1, learning_rate=0.01, advantage_learning=alpha)
    batch = Batch.from_transitions(OBS, [0, 1, 2], [2.0, 1.8, 0.0], OBS, [True] * 3)
    if legal:
        timestep = batch.trajectory.timestep.replace(action_mask=np.tile(legal, (2, 3, 1)))
        batch = batch.replace(trajectory=batch.trajectory.replace(timestep=timestep))
    start = agent.init(KEY, SPEC)
    state = jax.lax.fori_loop(0, 1000, lambda _, s: agent.update(s, batch, KEY)[0], start)
    return np.array(agent.action_values(state.policy, OBS)[0])


@pytest.mark.parametrize(("alpha", "values"), [(None, [2, 1.8, 0]), (0.5, [2, 1.6, -0.5])])
def test_a_narrow_gap_doubles_and_a_wide_one_meets_the_limit(alpha, values):
    assert learnt_values(alpha) == pytest.approx(values, abs=0.02)


def test_the_gap_is_to_the_best_legal_action():
    assert learnt_values(0.5, legal=[False, True, True]) == pytest.approx([2, 1.8, -0.5], abs=0.02)


def test_a_target_fn_would_ignore_it_so_the_two_are_refused():
    with pytest.raises(InputError, match="advantage_learning"):
        C51(advantage_learning=0.5, target_fn=lambda t, z: t.q_target[:, 0])
