"""The ablation's design is balanced, and it finds a planted effect."""

import numpy as np
import pytest

from benchmarks import atari_ablation, atari_runs, report
from benchmarks.atari100k import TUNING_GAMES
from benchmarks.atari_ablation import GAMES, IDEAS, trials


def test_every_idea_is_balanced_against_the_games_and_the_other_ideas():
    signs = np.array([[2 * (idea in t.ideas) - 1 for idea in IDEAS] for t in trials()])
    games = np.array([[t.game == game for game in GAMES] for t in trials()])
    assert (signs.T @ signs == 24 * np.eye(len(IDEAS))).all() and not (signs.T @ games).any()
    assert set(GAMES) <= set(TUNING_GAMES) and min(t.seed for t in trials()) >= 100


def test_updates_double_for_each_idea_that_halves_their_cost():
    flags = {len(t.ideas): " ".join(t.flags) for t in trials()}
    assert flags[0].endswith("--train-batches 1") and "--reset-period" not in flags[0]
    assert flags[10].endswith("--train-batches 4") and "--reset-period 12800 " in flags[10]


def test_the_error_is_that_of_a_difference_between_two_means_of_twelve():
    rng = np.random.default_rng(0)
    fits = [atari_ablation.effects({t: rng.normal() for t in trials()}) for _ in range(300)]
    gains, errors = zip(*fits, strict=True)
    assert np.mean(np.square(errors)) == pytest.approx(2 / 12, rel=0.1)
    assert np.var(gains) == pytest.approx(2 / 12, rel=0.1)


def test_it_runs_what_is_missing_and_publishes_a_planted_effect(monkeypatch, tmp_path):
    seeds, page = [], tmp_path / "page.md"

    def train(flags, game, seed):
        seeds.append(seed)
        score = 10 * GAMES.index(game) + 4 * ("--decay" in flags)
        return {"evaluation": [score], "training_seconds": 100 + 50 * ("--shift" in flags)}

    page.write_text("<!-- atari_ablation --><!-- /atari_ablation -->")
    monkeypatch.setattr(report, "RESULTS", tmp_path)
    monkeypatch.setattr(report, "PAGE", page)
    monkeypatch.setattr(atari_runs, "train", train)
    monkeypatch.setattr("sys.argv", ["atari_ablation"])
    report.save("atari_ablation", {trials()[0].name: atari_ablation.measure(trials()[0])})
    atari_ablation.main()
    assert seeds == [*range(100, 124)]
    rows = page.read_text().splitlines()
    # Three runs on each side of a step of 4 have a deviation of 2.19.
    decay = "| Weight decay | 4 / 0 | 14 / 10 | 24 / 20 | 34 / 30 | **+1.83** ± 0.00 | 1.00x |"
    assert decay in rows and rows[3].startswith("| Random shifts") and rows[3].endswith("1.50x |")
