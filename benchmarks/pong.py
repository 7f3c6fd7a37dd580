"""C51's Atari default, to its end: on Pong with three seeds, and on four other games with one.

    python -m benchmarks.pong [RUN | --only TEXT ...] [--cpu NAME]

Each result is saved as it comes. The first Pong run also gives the README its curve and its GIF;
RUN is a finished default run to take those and its row from, with no training.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import atari_runs, report

RUNS = ["Pong 0", "Pong 1", "Pong 2", "Breakout 0", "Boxing 0", "Seaquest 0", "Qbert 0"]
GIF_FRAMES = 450


def train(name: str, out: Path | None = None) -> dict[str, Any]:
    game, seed = name.split()
    return atari_runs.train(["--algo", "c51"], game, int(seed), out)


def publish(folder: Path) -> None:
    """Keep a run's logs, and make the README's pictures from it."""
    import imageio.v3 as imageio

    import jaxrl_book as jrl
    from jaxrl_book.cli.entry import exit_status

    run, images = jrl.load(folder), report.ROOT / "docs" / "images"
    kept = report.RESULTS / "pong"
    kept.mkdir(exist_ok=True)
    for name in ("config.toml", "episodes.csv", "metrics.csv", "spaces.json", "summary.json"):
        shutil.copy(folder / name, kept)
    exit_status("plot", [str(kept), "--window", "16", "--out", str(images / "pong.png")])
    run.record(images / "pong.gif", beliefs=True)
    frames = imageio.imread(images / "pong.gif", index=None)[:GIF_FRAMES]
    imageio.imwrite(images / "pong.gif", frames, duration=60, loop=0)


def tabulate(results: dict[str, Any]) -> None:
    rows, curves = [], []
    for name in (name for name in results if name != "machine"):
        run, (game, seed) = results[name], name.split()
        games = run["evaluation"]
        means = f"{run['first_games']:,}", f"{run['last_games']:,}"
        evaluation = f"**{np.mean(games):,.1f}** ({min(games):,.0f} to {max(games):,.0f})"
        rows.append([game, seed, *atari_runs.cost(run), *means, evaluation])
        curves.append(atari_runs.curve(run, game, f"seed {seed}"))
    scores = ["First 16 games", "Last 16", "Evaluation (range)"]
    report.publish("pong", ["Game", "Seed", *atari_runs.COST, *scores], rows)
    atari_runs.draw(curves, "c51_default")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("run", nargs="?", type=Path, metavar="RUN")
    source.add_argument("--only", nargs="+", help=f"Some of {RUNS}.")
    report.add_cpu_name(parser)
    args = parser.parse_args()
    cpu = {"cpu": args.cpu}
    if args.run:
        import jaxrl_book as jrl

        name = "{env} {seed}".format_map(jrl.load(args.run).config)
        report.update("pong", {name: atari_runs.summarize(args.run) | cpu})
        publish(args.run)
    else:
        for name in report.chosen(parser, RUNS, args.only):
            with tempfile.TemporaryDirectory() as scratch:
                report.update("pong", {name: train(name, Path(scratch)) | cpu})
                if name == RUNS[0]:
                    publish(Path(scratch))
    tabulate(report.load("pong"))


if __name__ == "__main__":
    main()
