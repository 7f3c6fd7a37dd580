"""The sweep command."""

import signal

import pytest

import jaxrl_book as jrl
from jaxrl_book.analysis import curves, experiments
from jaxrl_book.runners.compiled import grouped
from jaxrl_book.runs.recorder import Recorder
from tests.helpers import assert_close, same

SWEEP = "--algo dqn --env CartPole-v1 --seeds 2 --learning-rate 1e-3,2e-2 --hidden-sizes 8"
SWEEP += " --replay-capacity 2000 --warmup-steps 200 --batch-size 8 --train-every 20"
SWEEP += " --steps 1500 --log-every 500 --num-envs 2 --eval-episodes 2 --out"


@pytest.mark.slow
def test_a_sweep_resumes_and_its_members_are_ordinary_runs(command, tmp_path, monkeypatch):
    def add_then_interrupt(self, *report):
        add(self, *report)
        if self.steps > 500 and not interrupted:
            interrupted.append(self)
            signal.raise_signal(signal.SIGINT)

    add, interrupted = Recorder.add, []
    monkeypatch.setattr(grouped, "cores", lambda: 2)  # two groups of two, each with its replay
    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "add", add_then_interrupt)
        assert command("sweep", SWEEP, tmp_path / "a")[0] == 130
    status, out, _ = command("sweep", "--resume", tmp_path / "a")
    assert status == 0 and "3 more together" in out and "Resuming from" in out
    assert "interquartile mean" in out and "learning_rate=2e-2" in out
    assert "4 finished" in command("sweep", SWEEP, tmp_path / "a")[1]
    assert "another sweep" in command("sweep", "--gamma 0.5", SWEEP, tmp_path / "a")[2]

    member = jrl.load(tmp_path / "a/learning_rate=2e-2_seed=1")
    assert (
        command("train", "--config", member.path / "config.toml", "--out", tmp_path / "b")[0] == 0
    )
    alone = jrl.load(tmp_path / "b")
    assert same(alone.episodes, member.episodes)
    assert_close(alone.state.params, member.state.params, 1e-3)

    drawn = curves.learning_curves(experiments.find_runs([tmp_path / "a"]), False, 5, print)
    assert [(c.label, c.runs) for c in drawn] == [(f"learning_rate={x}", 2) for x in (1e-3, 2e-2)]
    assert (drawn[0].low <= drawn[0].y).all() and (drawn[0].high > drawn[0].low).any()
    for name, start in (("a.png", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.svg", b"<?xml")):
        assert command("plot", tmp_path / "a", "--x time --out", tmp_path / name)[0] == 0
        assert (tmp_path / name).read_bytes().startswith(start)
    assert "95% bootstrap confidence band" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("members", "cores", "size"), [(1, 2, 1), (5, 2, 1), (12, 2, 6), (32, 2, 8), (32, 16, 2)]
)
def test_members_share_the_cores_in_equal_groups(members, cores, size):
    assert grouped.group_size(members, cores) == size


@pytest.mark.slow
def test_a_sweep_takes_static_settings_in_turn_and_checks_them_all_first(command, tmp_path):
    flags = "--algo a2c_gae --env Bandit-v0 --seeds 1 --steps 50 --eval-episodes 0 --out"
    assert command("sweep", "--gamma 0.9,9.9", flags, tmp_path / "a")[0] == 2
    assert not (tmp_path / "a").exists()
    assert command("sweep", "--hidden-sizes 4,4 8", flags, tmp_path)[0] == 0
    sizes = {jrl.load(path.parent).agent.hidden_sizes for path in tmp_path.glob("*/config.toml")}
    assert sizes == {(4, 4), (8,)}
