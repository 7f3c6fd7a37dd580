"""No module that a folder names is imported, unless it is the user's own or is trusted."""

import shutil
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import jaxrl_book as jrl
from jaxrl_book.runs import trust
from tests.runs.helpers import AGENT, BRIEF

SOURCE = """
import pathlib
import gymnasium, jaxrl_book
from tests.tiny_envs import Bandit

pathlib.Path("ran").touch()
gymnasium.register("Theirs-v0", Bandit)

class Theirs(jaxrl_book.agents.A2CGAE):
    pass
"""


def forget():
    """As a new process would have."""
    for name in [name for name in sys.modules if name.startswith("gift")]:
        del sys.modules[name]
    gym.registry.pop("Theirs-v0", None)
    sys.path[:] = [place for place in sys.path if not Path(place, "gift.py").exists()]
    Path("ran").unlink(missing_ok=True)


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    (desk := tmp_path / "desk").mkdir()
    (desk / "gift.py").write_text(SOURCE)
    monkeypatch.chdir(desk)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    yield desk
    forget()


def train(algo="a2c_gae", env="Bandit-v0"):
    jrl.fit(algo, env, steps=8, out="run", **AGENT.given() | BRIEF)
    forget()


@pytest.mark.parametrize("names", [{"algo": "gift:Theirs"}, {"env": "gift:Theirs-v0"}])
def test_a_strangers_folder_runs_nothing_until_it_is_trusted(command, tmp_path, names):
    train(**names)
    shutil.rmtree(tmp_path / "state")  # that was their machine
    opening = [("evaluate", "run"), ("train", "--resume run")]
    opening += [("train", "--config run/config.toml --out again")]
    opening += [("export", "run --out policy.bin")] if "algo" in names else []
    for name, flags in opening:
        status, _, err = command(name, flags)
        assert status == 2 and "'gift'" in err and "--trust" in err and not Path("ran").exists()
    for call in (lambda: jrl.load("run").evaluate(1), lambda: jrl.resume("run")):
        with pytest.raises(jrl.InputError, match="trust=True"):
            call()
    jrl.fit(AGENT, "Bandit-v0", steps=8, init_from="run", **BRIEF)
    assert command("plot", "run --out curve.svg")[0] == 0 and not Path("ran").exists()

    assert command("evaluate", "run --trust")[0] == 0 and Path("ran").exists()
    forget()
    assert jrl.resume("run", steps=16, trust=True).summary["env_steps"] >= 16
    forget()
    assert command("evaluate", "run")[0] == 2, "trust is for one call"


def test_ones_own_run_opens_anywhere_but_not_with_a_strangers_file(desk, tmp_path, monkeypatch):
    train("gift:Theirs", "gift:Theirs-v0")
    moved = shutil.move("run", tmp_path / "moved")
    (desk / "gift.py").write_text(SOURCE + "\n# edited since\n")
    assert len(jrl.load(moved).evaluate(1)) == 1
    forget()
    monkeypatch.chdir(shutil.copytree(desk, tmp_path / "download"))
    with pytest.raises(jrl.InputError, match=r"download.gift\.py"):
        jrl.load(moved)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": " gift:Theirs"},
        {"algo": ["ppo", "gift:Theirs"]},
        {"env": "gift.missing:Id-v0"},
        {"env": "gifts.inner:Id-v0"},
        {"env_kwargs": {"base": [("gift:Theirs-v0",)]}},
        {"env_kwargs": {"wrappers": {"gift:Theirs": 1}}},
        {"env_kwargs": {"plugin": "gift.Theirs"}},
        {"note": "gift:anything"},
        {"env": "this:Id-v0"},
    ],
    ids=repr,
)
def test_any_value_may_name_a_module(desk, settings):
    (desk / "gifts").mkdir()
    (desk / "gifts/inner.py").write_text(SOURCE)
    with pytest.raises(jrl.InputError, match="--trust"):
        trust.require_trusted(settings, desk)
    trust.remember_as_own(settings)
    trust.require_trusted(settings, desk)
    assert not Path("ran").exists() and "this" not in sys.modules


def test_text_that_names_no_foreign_code_needs_no_trust(desk):
    (desk / "ppo.py").write_text(SOURCE)
    kwargs = {"mode": "turtle", "at": "localhost:80", "odd": [":", ".:x", "", "a\0:b", "../x:y"]}
    settings = {"algo": "ppo", "env": "tests.tiny_envs:Bandit-v0", "env_kwargs": kwargs}
    assert trust.require_trusted(settings, desk) is None and not Path("ran").exists()


def test_a_record_that_came_with_the_folder_does_not_count(desk, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(desk / "state"))
    trust.remember_as_own(settings := {"algo": "gift:Theirs"})
    monkeypatch.setenv("XDG_STATE_HOME", "state")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(jrl.InputError, match="--trust"):
        trust.require_trusted(settings, desk)
