"""C51's `initial_spread`."""

import flax.linen as nn
import numpy as np
import pytest

from jaxrl_book import InputError
from jaxrl_book.agents import C51
from tests.helpers import DISCRETE, KEY, same, small


@pytest.mark.parametrize("dueling", [False, True])
@pytest.mark.parametrize(
    ("v_min", "logits"), [(-8.0, [-10, -8, 0, -8, -10]), (1.0, [0, -3.5, -7, -10, -10])]
)
def test_every_action_starts_with_the_peak_at_the_atom_nearest_zero(dueling, v_min, logits):
    flat = small("c51", num_atoms=5, v_min=v_min, v_max=8.0, dueling=dueling)
    outputs = []
    for agent in (flat, flat.replace(initial_spread=0.5)):
        state = agent.init(KEY, DISCRETE)
        assert same(state.params, state.target_params)
        outputs.append(agent.forward(state.params, state, DISCRETE.zero_obs(1))[0])
    assert np.array(outputs[1] - outputs[0]) == pytest.approx(np.tile(logits, (3, 1)), abs=1e-5)


def test_a_network_without_our_head_is_refused():
    class Headless(C51):
        def model(self, spec):
            return nn.Dense(3 * 51)

    with pytest.raises(InputError, match="initial_spread needs `model`"):
        Headless(initial_spread=0.5).init(KEY, DISCRETE)
