"""Each family of environments gets the settings that were tuned for it, and no others."""

import pytest

from jaxrl_book import presets
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.errors import InputError

PICTURES = ["grid", "image", "atari"]


def default(algo, family, name):
    return presets.lookup(algo, "default", family).get(name, getattr(ALGORITHMS[algo](), name))


@pytest.mark.parametrize(
    ("family", "noise"), [("vector", 0.2), ("grid", 0.1), ("image", 0.5), ("atari", 0.1)]
)
def test_rainbows_noise_is_lowered_only_where_that_was_tuned(family, noise):
    assert default("rainbow", family, "weight_noise") == noise


@pytest.mark.parametrize("family", PICTURES)
def test_iqn_keeps_the_papers_cosines_on_pixels(family):
    assert default("iqn", family, "num_cosines") == 64


@pytest.mark.parametrize("family", PICTURES)
def test_async_sarsa_leaves_its_tuning_for_cartpole_behind(family):
    sarsa, q = (presets.lookup(algo, "default", family) for algo in ("async_sarsa", "async_q"))
    assert sarsa == q and (sarsa["num_envs"], sarsa["actors"]) == (32, 4)


@pytest.mark.parametrize("algo", presets.TUNED)
def test_tuning_for_vectors_reaches_continuous_actions_and_no_picture(algo, monkeypatch):
    monkeypatch.setitem(presets.TUNED[algo], "vector", {"tuned": True})
    reached = [
        f for f in ("continuous", *PICTURES) if "tuned" in presets.lookup(algo, "default", f)
    ]
    assert reached == ["continuous"]


@pytest.mark.parametrize(("trace_length", "n_step"), [(8, 8), (16, 10)])
def test_r2d2s_tuned_n_step_gives_way_to_a_shorter_trace(trace_length, n_step):
    preset = {"n_step": default("r2d2", "vector", "n_step")}
    agent = ALGORITHMS["r2d2"].layered({"trace_length": trace_length}, preset=preset)
    assert agent.n_step == n_step
    with pytest.raises(InputError, match="n_step must be at most trace_length"):
        agent.replace(n_step=trace_length + 1)
