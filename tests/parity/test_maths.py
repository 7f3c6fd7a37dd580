"""The building blocks, each against PyTorch by itself."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from jaxrl_book import distributions, exploration, losses, masked, returns
from tests.helpers import DISCRETE, KEY, assert_close, random_batch, small
from tests.parity import torch_policies
from tests.parity import torch_reference as reference
from tests.parity.test_losses import streams
from tests.parity.torch_continuous import squashed
from tests.parity.torch_quantiles import pinball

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
        expected = [torch_policies.advantage(agent, rows, values, step).item() for step in steps]
        assert_close(np.array(actual)[steps, b], np.array(expected))


def test_vtrace_equals_the_papers_sum():
    batch = random_batch(small("ppo"), DISCRETE, size=32)
    t, value, log_ratio = batch.trajectory, normal(7, 32), normal(6, 32)
    segment = returns.Segment(t.timestep.reward[1:], t.discounts(0.9), t.continues, value)
    actual = np.array(returns.vtrace(segment, log_ratio, 1.5, 0.8))
    agent = small("impala", gamma=0.9, max_rho=1.5, max_c=0.8)
    for b, (rows, _, _) in enumerate(streams(batch)):
        columns, steps = (value[:, b], np.exp(log_ratio[:, b])), reference.steps(rows)
        expected = [
            torch_policies.vtrace(agent, rows, *map(torch.tensor, columns), s) for s in steps
        ]
        assert_close(actual[steps, b], np.array(expected))


def test_the_squashed_gaussian():
    mean, std = normal(9, 4) / 2, np.float32(RNG.uniform(0.1, 0.5, (9, 4)))
    ours = distributions.SquashedGaussian(mean, std)
    action, log_prob = ours.sample_and_log_prob(KEY)
    expected = squashed(*map(torch.tensor, (mean, std))).log_prob(torch.tensor(np.array(action)))
    assert_close((log_prob, ours.log_prob(action)), (expected.numpy(),) * 2)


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


def normal(*shape):
    return np.float32(RNG.normal(size=shape))


ATOMS = np.linspace(-2, 2, 5, dtype=np.float32)


def torch_projection(positions, probs):
    position = positions.clamp(-2, 2) + 2
    below = position.floor().clamp(max=3)
    lower = torch.zeros(len(probs), 5).scatter_add(1, below.long(), probs * (below + 1 - position))
    return lower.scatter_add(1, below.long() + 1, probs * (position - below))


def torch_categorical(reward, discount, probs):
    atoms = torch.tensor(ATOMS)
    best = probs[torch.arange(len(probs)), (probs @ atoms).argmax(-1)]
    return torch_projection(reward[:, None] + discount[:, None] * atoms, best)


def taken(q, action):
    return q.gather(1, action[:, None].long())[:, 0]


R, D, Q, X, A = normal(9), np.float32(RNG.random(9)), normal(9, 3), normal(9), RNG.integers(0, 3, 9)
P = np.float32(RNG.dirichlet(np.ones(5), (9, 3)))
LOSSES = {
    "td_target": (losses.td_target, lambda r, d, v: r + d * v, R, D, X),
    "q_learning_target": (losses.q_learning_target, lambda r, d, q: r + d * q.amax(1), R, D, Q),
    "double_q_target": (
        losses.double_q_target,
        lambda r, d, q, c: r + d * taken(q, c.argmax(1)),
        *(R, D, Q, normal(9, 3)),
    ),
    "sarsa_target": (losses.sarsa_target, lambda r, d, q, a: r + d * taken(q, a), R, D, Q, A),
    "td_loss": (losses.td_loss, lambda x, y: F.mse_loss(x, y, reduction="none"), X, R),
    "td_loss, Huber": (
        lambda x, y: losses.td_loss(x, y, 0.7),
        lambda x, y: F.huber_loss(x, y, "none", 0.7),
        *(X, R),
    ),
    "categorical_target": (
        lambda *a: losses.categorical_target(*a, ATOMS),
        torch_categorical,
        R,
        D,
        P,
    ),
    "project": (lambda *a: losses.project(*a, ATOMS), torch_projection, 2 * normal(9, 5), P[:, 0]),
    "cross_entropy": (
        losses.cross_entropy,
        lambda x, p: F.cross_entropy(x, p, reduction="none"),
        *(normal(9, 5), P[:, 0]),
    ),
    "quantile_target": (
        losses.quantile_target,
        lambda r, d, z, c: r[:, None] + d[:, None] * z[torch.arange(9), c.mean(2).argmax(1)],
        *(R, D, normal(9, 3, 5), normal(9, 3, 2)),
    ),
    "quantile_loss": (
        lambda *a: losses.quantile_loss(*a, 0.7),
        lambda *a: torch.stack([pinball(*row, 0.7) for row in zip(*a, strict=True)]),
        *(normal(9, 5), P[:, 0], normal(9, 4)),
    ),
    "policy_gradient": (losses.policy_gradient, lambda log_prob, a: -log_prob * a, X, R),
    "clipped_surrogate": (
        lambda x, a: losses.clipped_surrogate(x, a, 0.3),
        lambda x, a: -torch.min(x.exp() * a, x.exp().clamp(0.7, 1.3) * a),
        *(X, R),
    ),
    "pick": (losses.pick, taken, Q, A),
    "rescale": (
        lambda x: losses.rescale(x, 0.1),
        lambda x: x.sign() * ((x.abs() + 1).sqrt() - 1) + 0.1 * x,
        X,
    ),
    "unrescale": (
        lambda x: losses.unrescale(x, 0.1),
        lambda x: x.sign() * ((((1 + 0.4 * (x.abs() + 1.1)).sqrt() - 1) / 0.2) ** 2 - 1),
        X,
    ),
}


@pytest.mark.parametrize("name", LOSSES)
def test_losses_with_a_batch_axis_and_without(name):
    ours, theirs, *inputs = LOSSES[name]
    first, *others = map(torch.tensor, inputs)
    expected = theirs(first.requires_grad_(), *others)
    (gradient,) = torch.autograd.grad((expected**2).sum(), first)

    @jax.jit
    def all_ways(*inputs):
        slope = jax.grad(lambda x: (ours(x, *inputs[1:]) ** 2).sum())(inputs[0])
        return ours(*inputs), jax.vmap(ours)(*inputs), slope

    value = expected.detach().numpy()
    assert_close(all_ways(*inputs), (value, value, gradient.numpy() * ("target" not in name)))


def test_every_public_loss_has_a_case():
    assert set(losses.__all__) <= set(LOSSES)


def test_exploration_draws_from_the_distributions_that_torch_gives():
    q, keys = torch.tensor([0.5, 2.0, -1.0]), jax.random.split(KEY, 40_000)

    @jax.jit
    @jax.vmap
    def draws(key):
        choices = (
            exploration.epsilon_greedy(key, q.numpy(), 0.3),
            exploration.boltzmann(key, q.numpy(), 2),
        )
        return *choices, exploration.gaussian(key, q.numpy(), [1, 2, 4], clip=3)

    by_epsilon, by_temperature, noisy = draws(keys)
    greedy = F.one_hot(q.argmax(), 3)
    assert_close(np.bincount(by_epsilon) / len(keys), (0.7 * greedy + 0.1).numpy(), 0.007)
    assert_close(np.bincount(by_temperature) / len(keys), (q / 2).softmax(0).numpy(), 0.007)
    beyond = 2 * torch.distributions.Normal(0, torch.tensor([1.0, 2, 4])).cdf(torch.tensor(-3.0))
    assert_close(np.isclose(abs(noisy - q.numpy()), 3).mean(0), beyond.numpy(), 0.007)
    steps = torch.tensor([-1.0, 3, 12])
    expected = torch.lerp(torch.tensor(5.0), torch.tensor(1.0), (steps / 10).clamp(0, 1))
    assert_close(exploration.linear(5, 1, 10, steps.numpy()), expected.numpy())


def test_standardizing_uses_the_sample_deviation():
    x, mask = np.float32(RNG.normal(size=7)), np.arange(7) != 3
    kept = torch.tensor(x[mask])
    assert_close(masked.standardize(x, mask)[mask], ((kept - kept.mean()) / kept.std()).numpy())
