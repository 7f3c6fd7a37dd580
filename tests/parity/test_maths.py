"""The building blocks, each against PyTorch by itself."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from jaxrl_book.core import distributions, masked, returns
from tests.helpers import DISCRETE, assert_close, random_batch, small
from tests.parity import torch_reference as reference
from tests.parity.test_losses import streams

pytestmark = pytest.mark.parity
RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("ours", "settings"),
    [
        (lambda s: returns.lambda_returns(s, 1.0) - s.value[:-1], {}),
        (lambda s: returns.n_step_returns(s, 1) - s.value[:-1], {"n_step": 1}),
        (lambda s: returns.n_step_returns(s, 4) - s.value[:-1], {"n_step": 4}),
        (lambda s: returns.gae(s, 0.8), {"gae_lambda": 0.8}),
    ],
)
def test_returns_and_advantages(ours, settings):
    batch = random_batch(small("ppo"), DISCRETE, size=32)
    t, value = batch.trajectory, np.float32(RNG.normal(size=(7, 32)))
    actual = ours(returns.Segment(t.timestep.reward[1:], t.discounts(0.9), t.continues, value))
    agent = SimpleNamespace(
        gamma=0.9, clip_rewards=False, reward_scale=1, reward_shift=0, **settings
    )
    for b, (rows, _, _) in enumerate(streams(batch)):
        values, steps = torch.tensor(value[:, b]), reference.steps(rows)
        expected = [reference.advantage(agent, rows, values, step).item() for step in steps]
        assert_close(np.array(actual)[steps, b], np.array(expected))


def test_log_probabilities_and_entropies():
    logits, mean, std = np.float32(RNG.uniform(0.1, 3, (3, 9, 4)))
    choices, vectors = RNG.integers(0, 2, (9, 2)), np.float32(RNG.normal(size=(9, 4)))
    halves = distributions.Categorical(logits[:, :2]), distributions.Categorical(logits[:, 2:])
    theirs, tensor = torch.distributions, torch.tensor
    for ours, expected, action in (
        (
            distributions.Categorical(logits),
            theirs.Categorical(logits=tensor(logits)),
            choices[:, 0],
        ),
        (
            distributions.MultiCategorical(halves),
            theirs.Independent(theirs.Categorical(logits=tensor(logits).reshape(9, 2, 2)), 1),
            choices,
        ),
        (
            distributions.Gaussian(mean, std),
            theirs.Independent(theirs.Normal(tensor(mean), tensor(std)), 1),
            vectors,
        ),
    ):
        assert_close(ours.log_prob(action), expected.log_prob(tensor(action)).numpy())
        assert_close(ours.entropy(), expected.entropy().numpy())


def test_standardizing_uses_the_sample_deviation():
    x, mask = np.float32(RNG.normal(size=7)), np.arange(7) != 3
    kept = torch.tensor(x[mask])
    assert_close(masked.standardize(x, mask)[mask], ((kept - kept.mean()) / kept.std()).numpy())
