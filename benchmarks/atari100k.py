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

from benchmarks import atari_runs, report

GAMES = """Alien Amidar Assault Asterix BankHeist BattleZone Boxing Breakout ChopperCommand
CrazyClimber DemonAttack Freeway Frostbite Gopher Hero Jamesbond Kangaroo Krull KungFuMaster
MsPacman Pong PrivateEye Qbert RoadRunner Seaquest UpNDown""".split()  # noqa: SIM905
TUNING_GAMES = ["Assault", "Boxing", "Breakout", "Pong", "Qbert", "Seaquest"]
UNTOUCHED_GAMES = [game for game in GAMES if game not in TUNING_GAMES]
PROTOCOL = {"--steps": "100000", "--sticky-actions": "0", "--eval-epsilon": "0.001"}
_PAPERS_EPISODES = 100
_FIXED = [*PROTOCOL, "--env", "--resume", "--stop-at-return", "--max-episode-steps"]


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


def add_choice_of_runs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--games", nargs="+", default=GAMES, choices=GAMES, metavar="GAME")
    parser.add_argument("--seeds", type=int, default=2, help="Runs of each game. [2]")
    parser.add_argument("--seed", type=int, default=0, help="The first run's seed. [0]")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--out", type=Path, required=True, help="Folder for scores and reports.")
    parser.add_argument("--algo", help="Ours, or your own module:Class. [c51 --preset 100k]")
    add_choice_of_runs(parser)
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
        preset = ["--preset", "100k"] * (not args.algo and "--preset" not in named)
        flags = ["--algo", args.algo or "c51", *preset, *flags]
    if args.eval_episodes != _PAPERS_EPISODES:
        flags = [*flags, "--eval-episodes", str(args.eval_episodes)]
    out, recipe = args.out.expanduser(), shlex.join(flags)
    if not (nearest := next(path for path in (out, *out.parents) if path.exists())).is_dir():
        parser.error(f"--out must be a folder, and {nearest} is a file")
    if (saved := report.load("scores", out).get("recipe", recipe)) != recipe:
        parser.error(f"{out} holds runs of {saved}; give the same flags, or another folder")

    for seed in range(args.seed, args.seed + args.seeds):
        for game in args.games:
            if (name := f"{game} {seed}") not in report.load("scores", out):
                run = atari_runs.train(with_protocol(flags), game, seed)
                run["score"] = sum(run["evaluation"]) / len(run["evaluation"])
                report.update("scores", {"recipe": recipe, name: run}, out)
    summarize(report.load("scores", out), out)


if __name__ == "__main__":
    main()
