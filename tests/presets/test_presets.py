"""Each family of environments gets the settings that were tuned for it, and no others."""

import numpy as np
import pytest

from jaxrl_book import presets
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.agents.parts import optimizer

IMAGES = ["grid", "image", "atari"]


def default(algo, family, name):
    return presets.lookup(algo, "default", family).get(name, getattr(ALGORITHMS[algo](), name))


@pytest.mark.parametrize(
    ("family", "noise"), [("vector", 0.1), ("grid", 0.1), ("image", 0.5), ("atari", 0.1)]
)
def test_rainbows_noise_is_lowered_only_where_that_was_tuned(family, noise):
    assert default("rainbow", family, "weight_noise") == noise


@pytest.mark.parametrize("family", IMAGES)
def test_iqn_keeps_the_papers_cosines_on_pixels(family):
    assert default("iqn", family, "num_cosines") == 64


@pytest.mark.parametrize("family", IMAGES)
def test_async_sarsa_leaves_its_tuning_for_cartpole_behind(family):
    sarsa, q = (presets.lookup(algo, "default", family) for algo in ("async_sarsa", "async_q"))
    assert sarsa == q and (sarsa["num_envs"], sarsa["actors"]) == (32, 4)


@pytest.mark.parametrize("algo", presets.TUNED)
def test_tuning_for_vectors_reaches_continuous_actions_and_no_image(algo, monkeypatch):
    monkeypatch.setitem(presets.TUNED[algo], "vector", {"tuned": True})
    reached = [f for f in ("continuous", *IMAGES) if "tuned" in presets.lookup(algo, "default", f)]
    assert reached == ["continuous"]


@pytest.mark.parametrize(
    ("algo", "chosen", "expected"),
    [
        ("r2d2", {"trace_length": 8}, {"n_step": 8}),
        ("r2d2", {"trace_length": 16}, {}),
        ("r2d2", {"trace_length": 8, "n_step": 9}, {}),
        ("pqn", {"rollout_length": 12}, {"minibatches": 4}),
        ("pqn", {}, {}),
    ],
)
def test_a_preset_derives_a_value_from_the_users_and_never_replaces_one(algo, chosen, expected):
    derived = presets.derived(presets.lookup(algo, "default", "vector"), chosen, 8)
    assert {name: value for name, (value, _) in derived.items()} == expected


@pytest.mark.parametrize(
    ("algo", "published"),
    [
        ("td3", {"hidden_sizes": (400, 300), "learning_rate": 1e-3, "batch_size": 100}),
        ("td3", {"warmup_steps": 10_000}),
        ("qr_dqn", {"num_quantiles": 200, "max_grad_norm": None}),
        ("iqn", {"num_samples": 64, "policy_samples": 32, "warmup_steps": 50_000}),
        ("rainbow", {"optimizer_eps": 1.5e-4, "max_grad_norm": None, "warmup_steps": 20_000}),
    ],
)
def test_paper_has_the_published_values(algo, published):
    preset = presets.lookup(algo, "paper", "atari")
    assert {name: preset[name] for name in published} == published


def test_impalas_rmsprop_has_epsilon_inside_the_root():
    preset = presets.lookup("impala", "paper", "atari")
    agent = ALGORITHMS["impala"](**{name: preset[name] for name in ("optimizer", "optimizer_eps")})
    rmsprop, gradient = optimizer.transformation(agent), np.float32([0.01, 2.0])
    step, _ = rmsprop.update(gradient, rmsprop.init(gradient))
    np.testing.assert_allclose(step, gradient / np.sqrt(0.01 * gradient**2 + 0.01), rtol=1e-5)
