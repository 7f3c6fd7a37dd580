"""The race to +18 on Pong runs the code that it names, stops at the goal, and ranks a miss last."""

import pytest

from benchmarks import pong_fast, report

# A game ends every 100 steps, and a step takes a tenth of a second.
STAND_IN = """
import pathlib, sys, time
out = pathlib.Path(sys.argv[-1])
out.mkdir()
(out / "metrics.csv").write_text("env_steps,updates,wall_seconds\\n0,0,7\\n9000,0,907\\n")
games = "".join(f"{{100 * n}},{{score}},100\\n" for n, score in enumerate({scores}, 1))
(out / "next").write_text("env_steps,return,length\\n" + games)
(out / "next").rename(out / "episodes.csv")
{then}
"""


def race(tmp_path, monkeypatch, scores, then):
    (package := tmp_path / "jaxrl_book").mkdir()
    (package / "__init__.py").touch()
    (package / "train.py").write_text(STAND_IN.format(scores=scores, then=then))
    monkeypatch.setattr(pong_fast, "_POLL_SECONDS", 0.01)
    return pong_fast.race_to_goal([], 0, tmp_path, tmp_path / "run")


def test_a_run_is_stopped_once_sixteen_games_average_eighteen(tmp_path, monkeypatch):
    run = race(tmp_path, monkeypatch, [-21] * 4 + [21] * 20, "time.sleep(60); (out / 'on').touch()")
    assert (run["steps_to_goal"], run["seconds_to_goal"]) == (1_900, 197)
    assert not (tmp_path / "run" / "on").exists()


def test_a_run_that_ends_short_of_the_goal_has_no_time(tmp_path, monkeypatch):
    assert set(race(tmp_path, monkeypatch, [17] * 20, "")) == {"cores"}


def test_a_run_that_fails_is_not_taken_for_a_slow_one(tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match="3"):
        race(tmp_path, monkeypatch, [17] * 20, "sys.exit(3)")


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "PAGE", tmp_path / "page.md")
    report.PAGE.write_text("<!-- fast --><!-- /fast -->")
    runs = {}
    for version, times in zip(pong_fast.VERSIONS, ([40, 90, 50], [10, 0, 30]), strict=True):
        for run, time in zip(pong_fast.PONG, times, strict=True):
            goal = {"steps_to_goal": 100 * time, "seconds_to_goal": time} if time else {}
            runs[f"{run} {version}"] = {"cores": 2, "cpu": "Z80"} | goal
    return runs


def test_a_miss_counts_as_the_slowest_run(results):
    pong_fast.publish_pong(results)
    row = "| now | 2 (Z80) | 1,000; never; 3,000 | 10; never; 30 | **30** (0.60 of the release's) |"
    assert row in report.PAGE.read_text()


@pytest.mark.parametrize(("moved", "rows"), [(1, 1), (3, 2)])
def test_times_from_different_machines_are_not_compared(moved, rows, results):
    for run in pong_fast.PONG[:moved]:
        results[f"{run} now"]["cpu"] = "6502"
    pong_fast.publish_pong(results)
    text = report.PAGE.read_text()
    assert text.count("| **") == rows and "of the release's" not in text
