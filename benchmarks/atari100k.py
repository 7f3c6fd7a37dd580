"""The Atari 100k benchmark: 26 games, each learnt for 100,000 steps and then scored on 100 games.

    python -m benchmarks.atari100k --out DIR [--algo NAME] [any other flag of `train`]

Each result is saved as it comes, and the same command goes on with the runs that are missing. A run
that was stopped starts again, so that none is scored after a break in its replay.
"""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import atari_runs, publishing
from benchmarks.harness.published_100k import AGENTS, GAMES, MEANS, ScoreAndCost, multiply_adds

TUNING_GAMES = """Assault BattleZone Boxing Breakout CrazyClimber Kangaroo KungFuMaster Pong Qbert
Seaquest""".split()  # noqa: SIM905
UNTOUCHED_GAMES = [game for game in GAMES if game not in TUNING_GAMES]
PROTOCOL = {"--steps": "100000", "--sticky-actions": "0", "--eval-epsilon": "0.001"}
_PAPERS_EPISODES = 100
_PUBLISHED = "--algo c51 --preset 100k"
_FIXED = [*PROTOCOL, "--env", "--resume", "--stop-at-return", "--max-episode-steps"]
_GROUPS = {"Never tuned on": UNTOUCHED_GAMES, "All": GAMES}


def with_protocol(flags: Sequence[str]) -> list[str]:
    fixed = PROTOCOL | ({} if "--eval-episodes" in flags else {"--eval-episodes": _PAPERS_EPISODES})
    return [*flags, *(str(word) for pair in fixed.items() for word in pair), "--no-save-replay"]


def scores_of(results: dict[str, Any]) -> list[Any]:
    from jaxrl_book.analysis.scores import Score

    return [
        Score(results["recipe"], game, int(name.split()[1]), run["steps"], run["score"])
        for name, run in sorted(results.items())
        if (game := name.split()[0]) in GAMES
    ]


def summarize(results: dict[str, Any], out: Path) -> None:
    """The files of `jaxrl_book.report`, for all the games and for those that we never tuned on."""
    from jaxrl_book.analysis.report import write_report
    from jaxrl_book.analysis.scores import scales_for

    scores = scores_of(results)
    untouched = [score for score in scores if score.task not in TUNING_GAMES]
    for name, chosen, whole in (
        ("all", scores, len(GAMES)),
        ("untouched", untouched, len(UNTOUCHED_GAMES)),
    ):
        if games := {score.task: score.task for score in chosen}:
            print(f"\n{len(games)} of {whole} games, in {out / name}:\n")
            print(write_report(chosen, scales_for(chosen, games, {}, print), out / name, print))


def publish(results: dict[str, Any]) -> None:
    from jaxrl_book.analysis.scores import scales_for

    scores = scores_of(results)
    raw = {game: np.array([s.score for s in scores if s.task == game]) for game in GAMES}
    raw = {game: runs for game, runs in raw.items() if len(runs)}
    scales = scales_for(scores, {game: game for game in raw}, {}, print)
    ours = {game: scales[game](runs) for game, runs in raw.items()}
    theirs = {
        name: {game: scales[game](np.array([means[game]])) for game in raw}
        for name, means in MEANS.items()
    }

    rows = [
        [
            f"{game} (tuning)" if game in TUNING_GAMES else game,
            "; ".join(map(_written, runs)),
            f"**{ours[game].mean():z.2f}**",
            *(f"{scaled[game].mean():z.2f}" for scaled in theirs.values()),
        ]
        for game, runs in raw.items()
    ]
    publishing.publish("atari100k_games", ["Game", "Each run", "Human-normalised", *theirs], rows)

    rows = []
    for name, games in _GROUPS.items():
        if set(games) <= set(raw):  # a part of a group would not compare with anyone's figure
            for agent, scaled in ({"`100k`": ours} | theirs).items():
                runs = "Means" if agent in theirs else sum(len(raw[game]) for game in games)
                totals = _totals([scaled[game] for game in games])
                rows.append([f"{name} ({len(games)})", agent, runs, *totals])
    header = ["Games", "Agent", "Runs", "Interquartile mean", "Median", "Mean"]
    publishing.publish("atari100k", header, rows)
    if len(raw) == len(GAMES):
        _publish_computation(list(ours.values()))


def _publish_computation(scaled: list[np.ndarray]) -> None:
    from jaxrl_book.analysis import statistics
    from jaxrl_book.presets.quick import ATARI_100K_C51 as PRESET

    score = float(statistics.interquartile_mean(scaled))
    ours = ScoreAndCost(score, PRESET["batch_size"] // PRESET["train_every"], PRESET["network"])
    unit, rows = ours.samples_per_step * multiply_adds(ours.network), []
    for name, agent in ({"`100k`": ours} | AGENTS).items():
        samples, each = agent.samples_per_step, multiply_adds(agent.network)
        cost = [samples, f"{each / 1e6:.1f}M", f"{samples * each / unit:.0f}x"]
        rows.append([name, f"**{agent.interquartile_mean:.3f}**", *cost])
    header = ["Agent", "Interquartile mean", "Samples per step", "Multiply-adds", "Computation"]
    publishing.publish("atari100k_computation", header, rows)


def _written(score: float) -> str:
    return f"{score:,.{0 if abs(score) >= 100 else 1}f}"


def _totals(scaled: list[np.ndarray]) -> list[str]:
    from jaxrl_book.analysis import statistics, typesetting

    chosen = statistics.interquartile_mean, statistics.median, statistics.mean
    return typesetting.with_intervals([statistics.estimate(each, scaled) for each in chosen])


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--out", type=Path, required=True, help="Folder for scores and reports.")
    parser.add_argument("--algo", help="Ours, or your own module:Class. [c51 --preset 100k]")
    parser.add_argument("--games", nargs="+", default=GAMES, choices=GAMES, metavar="GAME")
    parser.add_argument("--seeds", type=int, default=2, help="Runs of each game. [2]")
    parser.add_argument("--seed", type=int, default=0, help="The first run's seed. [0]")
    parser.add_argument("--publish", action="store_true", help="Rewrite the manual's tables.")
    parser.add_argument(
        "--eval-episodes",
        "--eval_episodes",
        type=int,
        default=_PAPERS_EPISODES,
        help=f"Games that score a run. [{_PAPERS_EPISODES}]",
    )
    args, flags = parser.parse_known_args(argv)
    named = {word.split("=")[0].replace("_", "-") for word in flags}
    if fixed := named & set(_FIXED):
        parser.error(f"the benchmark sets {min(fixed)} itself")
    if min(args.seeds, args.eval_episodes) < 1:
        parser.error("--seeds and --eval-episodes must be at least 1")
    if args.algo or "--config" not in named:
        preset = [] if args.algo or "--preset" in named else ["--preset", "100k"]
        flags = ["--algo", args.algo or "c51", *preset, *flags]
    if args.eval_episodes != _PAPERS_EPISODES:
        flags = [*flags, "--eval-episodes", str(args.eval_episodes)]
    out, recipe = args.out.expanduser(), shlex.join(flags)
    if not (nearest := next(path for path in (out, *out.parents) if path.exists())).is_dir():
        parser.error(f"--out must be a folder, and {nearest} is a file")
    if args.publish and recipe != _PUBLISHED:
        parser.error(f"the manual's tables are of {_PUBLISHED}")
    if (saved := publishing.load("scores", out).get("recipe", recipe)) != recipe:
        parser.error(f"{out} holds runs of {saved}; give the same flags, or another folder")

    for seed in range(args.seed, args.seed + args.seeds):
        for game in args.games:
            if (name := f"{game} {seed}") not in publishing.load("scores", out):
                run = atari_runs.train(with_protocol(flags), game, seed)
                run["score"] = sum(run["evaluation"]) / len(run["evaluation"])
                publishing.update("scores", {"recipe": recipe, name: run}, out)
    summarize(results := publishing.load("scores", out), out)
    if args.publish:
        publish(results)


if __name__ == "__main__":
    main()
