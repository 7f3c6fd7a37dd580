"""`c51 --preset 100k` on the Atari 100k benchmark, beside SPR, for the manual.

    python -m benchmarks.atari100k_preset [--games GAME ...] [--seeds N] [--seed FIRST]

It makes the runs that benchmarks/results/atari100k/scores.json lacks, and rewrites the tables.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks import atari100k, report
from benchmarks.atari100k import GAMES, TUNING_GAMES, UNTOUCHED_GAMES

# The means of 100 runs a game, in the order of GAMES, by Agarwal et al. (2021).
_SPR = """841.9 179.7 565.6 962.5 345.4 14834.1 35.7 19.6 946.3 36700.5 517.6 19.3 1170.7 660.6
5858.6 366.5 3617.4 3681.6 14783.2 1318.4 -5.4 86.0 866.3 12213.1 558.1 10859.2"""
SPR = dict(zip(GAMES, map(float, _SPR.split()), strict=True))
_GROUPS = {"Never tuned on": UNTOUCHED_GAMES, "All": GAMES}


def publish(results: dict[str, Any]) -> None:
    from jaxrl_book.analysis.scores import scales_for

    scores = atari100k.scores_of(results)
    raw = {game: np.array([s.score for s in scores if s.task == game]) for game in GAMES}
    raw = {game: runs for game, runs in raw.items() if len(runs)}
    scales = scales_for(scores, {game: game for game in raw}, {}, print)
    ours = {game: scales[game](runs) for game, runs in raw.items()}
    spr = {game: scales[game](np.array([SPR[game]])) for game in raw}

    rows = [
        [
            game + " (tuning)" * (game in TUNING_GAMES),
            "; ".join(map(_written, runs)),
            _written(SPR[game]),
            f"**{ours[game].mean():.2f}**",
            f"{spr[game].mean():.2f}",
        ]
        for game, runs in raw.items()
    ]
    header = ["Game", "Each run", "SPR", "Human-normalised", "SPR's"]
    report.publish("atari100k_games", header, rows)

    rows = []
    for name, games in _GROUPS.items():
        if set(games) <= set(raw):  # a part of a group would not compare with anyone's figure
            runs = sum(len(raw[game]) for game in games)
            for agent, scaled, count in (("`100k`", ours, runs), ("SPR", spr, "Means")):
                totals = _totals([scaled[game] for game in games])
                rows.append([f"{name} ({len(games)})", agent, count, *totals])
    header = ["Games", "Agent", "Runs", "Interquartile mean", "Median", "Mean"]
    report.publish("atari100k", header, rows)


def _written(score: float) -> str:
    return f"{score:,.{0 if abs(score) >= 100 else 1}f}"


def _totals(scaled: list[np.ndarray]) -> list[str]:
    from jaxrl_book.analysis import aggregates
    from jaxrl_book.analysis.report import with_interval

    statistics = aggregates.interquartile_mean, aggregates.median, aggregates.mean
    return [with_interval(aggregates.estimate(statistic, scaled)) for statistic in statistics]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    atari100k.add_choice_of_runs(parser)
    args, out = parser.parse_args(argv), report.RESULTS / "atari100k"
    choice = ["--games", *args.games, "--seeds", str(args.seeds), "--seed", str(args.seed)]
    atari100k.main(["--out", str(out), "--eval-episodes", "32", *choice])
    publish(report.load("scores", out))


if __name__ == "__main__":
    main()
