"""An Atari run stops at its goal if it has one, and is published as it went."""

import re
import sys
from importlib import import_module

import pytest

from benchmarks import atari
from benchmarks.harness import atari_runs, publishing
from jaxrl_book import presets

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
    code, out = STAND_IN.format(scores=scores, then=then), tmp_path / "run"
    monkeypatch.setattr(atari_runs, "command", lambda *_: [sys.executable, "-c", code, out])
    monkeypatch.setattr(atari_runs, "_POLL_SECONDS", 0.01)
    return atari_runs.train_to_goal([], 0, out)


def test_a_run_is_stopped_once_sixteen_games_average_eighteen(tmp_path, monkeypatch):
    run = race(tmp_path, monkeypatch, [-21] * 4 + [21] * 20, "time.sleep(60); (out / 'on').touch()")
    assert (run["steps_to_goal"], run["seconds_to_goal"]) == (1_900, 197)
    assert not (tmp_path / "run" / "on").exists()


def test_a_run_that_ends_short_of_the_goal_has_no_time(tmp_path, monkeypatch):
    assert set(race(tmp_path, monkeypatch, [17] * 20, "")) == {"cores"}


def test_a_run_that_fails_is_not_taken_for_a_slow_one(tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match="3"):
        race(tmp_path, monkeypatch, [17] * 20, "sys.exit(3)")


@pytest.mark.parametrize(
    ("only", "table", "row"),
    [
        (
            "impala",
            "atari_defaults",
            "| `impala --actors 2` | `tiny` | 1,000,000 | 0 | 2 (Z80) | 3 | -3 | "
            "**1.5** (1 to 2) |",
        ),
        ("Box", "c51_default", "| Boxing | 1 | 2 (Z80) | 3 | -3 | **1.5** (1 to 2) |"),
        # Random play scores 1,598 there, and a human 2,665.5.
        ("Krull", "c51_unseen", "| Krull | 0 | 2 (Z80) | 3 | -3 | **1.5** (1 to 2) | -1.50 |"),
        ("fast Pong 1", "fast", "| 1 | 2 (Z80) | never | never |"),
    ],
)
def test_a_run_is_published_as_it_went(only, table, row, page, monkeypatch):
    run = {"cores": 2, "seconds": 180, "last_games": -3, "evaluation": [1, 2]}
    run["steps"] = 1_000_068
    monkeypatch.setattr(atari_runs, "train", lambda *_: run | {"curve": [[10, -21], [700, -3]]})
    monkeypatch.setattr(atari_runs, "train_to_goal", lambda *_: {"cores": 2})
    page.write_text(f"<!-- {table} --><!-- /{table} -->")
    monkeypatch.setattr("sys.argv", ["atari", "--only", only, "--cpu", "Z80"])
    atari.main()
    assert page.read_text().splitlines()[3:-1] == [row]
    assert (page.parent / "images" / f"{table}.png").exists() == (table != "fast")


def test_each_atari_default_has_been_trained_or_the_manual_says_that_it_has_not():
    results, trained = publishing.load("atari"), set()
    for case in atari.CASES:
        if case.table in ("c51_default", "atari_defaults") and case.name in results:
            steps = presets.lookup(case.algo, "default", "atari")["steps"]
            assert steps <= results[case.name]["steps"] < 1.01 * steps, case.name
            trained.add(case.algo)
    page = " ".join((publishing.ROOT / "docs" / "atari.md").read_text().split())
    (admitted,) = re.findall(r"never trained these agents on Atari: ([^.]*)", page)
    playing = {algo for algo, families in presets.TUNED.items() if "atari" in families}
    assert set(re.findall(r"`(\w+)`", admitted)) == playing - trained


@pytest.mark.parametrize("name", ["atari", "learning", "suite"])
def test_a_choice_that_matches_no_run_is_refused(name, page, monkeypatch, capsys):
    monkeypatch.setattr(
        "sys.argv", [name, "--only", "c51" if name == "learning" else "Breakout", "Pang"]
    )
    with pytest.raises(SystemExit):
        import_module(f"benchmarks.{name}").main()
    assert "--only 'Pang' is in none of" in capsys.readouterr().err
