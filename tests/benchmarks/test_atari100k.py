"""The Atari 100k benchmark keeps its protocol and its results."""

import csv
import re

import pytest

from benchmarks import atari100k
from benchmarks.harness import atari_runs, published_100k, publishing
from jaxrl_book.envs import atari


@pytest.fixture
def trained(monkeypatch):
    """The runs asked for. Each scores as a human does, but the third is stopped."""
    asked = []

    def train(flags, game, seed):
        asked.append((game, seed, " ".join(flags)))
        if len(asked) == 3:
            raise SystemExit(130)
        return {"steps": 100_000, "evaluation": [{"Pong": 14.6, "Freeway": 29.6}[game]] * 2}

    monkeypatch.setattr(atari_runs, "train", train)
    return asked


def test_the_games_are_26_that_we_can_play():
    assert len(set(atari100k.GAMES) & set(atari.games())) == 26
    assert set(atari100k.TUNING_GAMES) < set(atari100k.GAMES) and len(atari100k.TUNING_GAMES) == 10


def test_a_stopped_benchmark_goes_on_with_the_runs_that_are_missing(trained, tmp_path, capsys):
    argv = ["--algo", "my:Agent", "--n-step", "3", "--games", "Pong", "Freeway", "--out", tmp_path]
    with pytest.raises(SystemExit):
        atari100k.main(argv := list(map(str, argv)))
    atari100k.main(argv)
    runs = [f"{game} {seed}" for game, seed, _ in trained]
    assert runs == ["Pong 0", "Freeway 0", "Pong 1", "Pong 1", "Freeway 1"]
    assert trained[0][2].startswith("--algo my:Agent --n-step 3 --steps 100000 --sticky-actions 0")
    assert " --eval-episodes 100 " in trained[0][2]
    for name, games in (("all", {"Pong", "Freeway"}), ("untouched", {"Freeway"})):
        rows = list(csv.DictReader((tmp_path / name / "scores.csv").read_text().splitlines()))
        assert {row["task"] for row in rows} == games
        assert [float(row["normalized"]) for row in rows] == pytest.approx([1.0] * 2 * len(games))
    assert "2 of 26 games" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--steps 5", "sets --steps itself"),
        ("--eval_epsilon=0.1", "sets --eval-epsilon itself"),
        ("--seeds 0", "at least 1"),
        ("--eval-episodes 0", "at least 1"),
        ("--games Pang", "invalid choice: 'Pang'"),
        ("--publish --eval-episodes 32", "the manual's tables are of"),
        ("--algo ppo", "holds runs of --algo dqn"),
    ],
)
def test_the_benchmark_refuses(flags, message, trained, tmp_path, capsys):
    publishing.save("scores", {"recipe": "--algo dqn"}, tmp_path)
    with pytest.raises(SystemExit):
        atari100k.main([*flags.split(), "--out", str(tmp_path)])
    assert message in capsys.readouterr().err and not trained


def test_the_preset_is_summed_up_over_whole_groups_of_games_only(page, tmp_path, monkeypatch):
    argv = ["--out", str(tmp_path), "--publish"]
    asked, untouched = set(), atari100k.UNTOUCHED_GAMES

    def train(flags, game, seed):
        asked.add(" ".join(flags))
        return {"steps": 100_000, "evaluation": [published_100k.MEANS["SPR"][game]]}

    monkeypatch.setattr(atari_runs, "train", train)
    monkeypatch.setattr(atari100k, "summarize", lambda *_: None)
    tables = "atari100k", "atari100k_games", "atari100k_computation"
    page.write_text("".join(f"<!-- {n} --><!-- /{n} -->" for n in tables))
    atari100k.main([*argv, "--games", "Pong", *untouched])
    (flags,), text = asked, page.read_text()
    assert flags.startswith("--algo c51 --preset 100k --steps 100000")
    assert flags.count("--eval-episodes") == 1
    assert "| Pong (tuning) | -5.4; -5.4 | **0.43** | 0.33 | 0.43 |" in text
    assert "| Never tuned on (16) | `100k` | 32 | " in text
    assert "| All" not in text and "Computation" not in text
    atari100k.main([*argv, "--seeds", "1"])
    # The median and the mean that Agarwal et al. give for SPR.
    found = re.search(r"All .26. . SPR . Means . [\d.]+ . ([\d.]+) . ([\d.]+) ", page.read_text())
    assert [round(float(number), 3) for number in found.groups()] == [0.396, 0.616]
    assert "| SPR | **0.337** | 64 | 9.3M | 25x |" in page.read_text()


def test_fewer_evaluation_games_are_asked_for_once(trained, tmp_path):
    atari100k.main(["--out", str(tmp_path), "--eval-episodes", "32", "--games", "Pong"])
    assert re.findall(r"--eval-episodes (\d+)", trained[0][2]) == ["32"]


def test_the_nature_cnn_takes_so_many_multiply_adds():
    layers = 20 * 20 * 32 * 256, 9 * 9 * 64 * 512, 7 * 7 * 64 * 576, 3136 * 512
    assert published_100k.multiply_adds("nature") == sum(layers)
