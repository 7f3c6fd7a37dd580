"""A run that has ended keeps what it ended with, and reports it truly."""

import json
import sys

import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.runners import evaluation
from jaxrl_book.runs import session
from jaxrl_book.runs.display import Display
from tests import tiny_envs
from tests.helpers import same
from tests.runs.helpers import AGENT, BRIEF, kept


def enough(row):
    raise jrl.StopTraining("enough")


@pytest.mark.slow
def test_a_run_that_stopped_stays_stopped_until_it_is_asked_for_more(command, tmp_path):
    first = jrl.fit(AGENT, "Bandit-v0", steps=400, stop_at_return=-1, out=tmp_path, **BRIEF)
    for flags in ("", "--stop-at-return -2", "--checkpoint-every 8"):
        status, out, _ = command("train", flags, "--resume", tmp_path)
        assert status == 0 and "stays stopped" in out
        assert same(jrl.load(tmp_path).state, first.state)
    further = jrl.resume(tmp_path, steps=400, quiet=True)
    assert first.summary["env_steps"] < further.summary["env_steps"] < 400
    assert jrl.resume(tmp_path, stop_at_return=None, quiet=True).summary["env_steps"] == 400


def test_even_if_it_was_killed_before_its_summary(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(session.Session, "_evaluate", lambda _: sys.exit())
        patch.setattr(session.Session, "_conclude", lambda *_: None)
        jrl.fit(AGENT, "Bandit-v0", steps=400, callback=enough, out=tmp_path, **BRIEF)
    assert "stopped_by" not in jrl.load(tmp_path).summary
    summary = jrl.resume(tmp_path, quiet=True).summary
    assert (summary["status"], summary["stopped_by"]) == ("finished", "enough")
    assert summary["env_steps"] == 20


def test_and_so_does_a_member_of_a_sweep(tmp_path):
    options = {"seeds": 1, "steps": 400, "stop_at_return": -1, "out": tmp_path} | BRIEF
    (first,) = jrl.fit_many(AGENT, "Bandit-v0", **options)
    (first.path / "summary.json").write_text(json.dumps({"format_version": 1}))
    (again,) = jrl.fit_many(AGENT, "Bandit-v0", **options)
    assert same(again.state, first.state) and again.summary["status"] == "finished"


class Paying(tiny_envs.Bandit):
    pay = 0.0

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.pay, *rest


def test_the_earlier_final_policy_is_a_candidate_for_best(tmp_path, monkeypatch):
    first = jrl.fit(AGENT, Paying, steps=40, keep_checkpoints=1, out=tmp_path, **BRIEF)
    worsen = {"callback": lambda row: monkeypatch.setattr(Paying, "pay", -1.0), "quiet": True}
    run = jrl.resume(tmp_path, env=Paying, steps=100, eval_every=70, eval_episodes=1, **worsen)
    assert run.summary["best_evaluation"] == {"env_steps": 40, "mean_return": 0.0}
    assert kept(tmp_path) == [40, 100] and run.evaluations["env_steps"][0] == 40
    assert same(jrl.load(tmp_path, checkpoint="best").state, first.state)


def test_a_nan_in_the_final_evaluation_is_an_error(tmp_path, monkeypatch):
    def spoil(row):
        monkeypatch.setattr(Paying, "pay", np.nan)

    options = BRIEF | {"steps": 20, "eval_episodes": 1}
    with pytest.raises(jrl.TrainingError, match="non-finite reward"):
        jrl.fit(AGENT, Paying, callback=spoil, out=tmp_path / "run", **options)
    summary = jrl.load(tmp_path / "run").summary
    assert summary["status"] == "failed" and summary["diverged"] and "evaluation" not in summary


class Endless(tiny_envs.Bandit):
    def step(self, action):
        return np.ones(1, np.float32), 0.002, False, False, {}


def test_cut_episodes_and_small_returns_are_recorded_and_printed(capsys, monkeypatch):
    monkeypatch.setattr(evaluation, "CUT_AFTER", 3)
    options = BRIEF | {"eval_every": 8, "eval_episodes": 2, "quiet": False}
    run = jrl.fit(AGENT, Endless, steps=16, **options)
    out, err = capsys.readouterr()
    assert out.count("mean return 0.006") == 2 and "from 0.006 to 0.006" in out
    assert err.count("were cut") == 2 and run.summary["evaluation"]["cut"] == 2
    assert run.evaluations["episode_cut"].tolist() == [1] * 4
    assert run.play(1)["cut"] == 1 and "were cut" in capsys.readouterr().err


def test_the_progress_line_has_significant_digits(capsys):
    display = Display()
    for steps in (1, 2):
        display.show(steps, 2, 0.00612345)
    assert "return 0.006123 " in capsys.readouterr().out
