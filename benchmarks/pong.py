"""The default Pong run, to its end: its curve's data, its evaluation, its figure and its GIF.

    python -m benchmarks.pong [RUN]

Without RUN, this first trains `--algo c51 --env Pong`.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import report

GIF_FRAMES = 450


def publish(folder: Path) -> None:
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

    evaluation = run.summary["evaluation"]
    row = [
        run.config["seed"],
        f"{run.summary['env_steps']:,}",
        f"{run.summary['wall_seconds'] / 60:.0f}",
        f"{run.episodes['return'][-16:].mean():+.1f}",
        ", ".join(f"{score:.0f}" for score in evaluation["returns"]),
        f"**{evaluation['mean_return']:+.1f}**",
    ]
    scores = ["Last 16 training games", "Evaluation games", "Evaluation mean"]
    report.publish("pong", ["Seed", "Steps", "Minutes", *scores], [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", type=Path, help="A finished default run.")
    with tempfile.TemporaryDirectory() as scratch:
        if (folder := parser.parse_args().run) is None:
            train = [sys.executable, "-m", "jaxrl_book.train", "--algo", "c51", "--env", "Pong"]
            subprocess.run([*train, "--out", folder := Path(scratch)], check=True)
        publish(folder)


if __name__ == "__main__":
    main()
