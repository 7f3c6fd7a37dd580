"""What a game of Atari 100k costs with `--preset 100k`, beside the first release's `--preset fast`.

    python -m benchmarks.atari100k_time [--only TEXT ...] [--cpu NAME]

Times include compiling, and leave out the evaluation. Keep the machine idle.
"""

import tempfile
from pathlib import Path
from typing import Any

from benchmarks import atari_runs, report
from benchmarks.release import RELEASE, code_of

GAMES = ["Boxing", "Breakout"]  # 18 actions and four: the head's cost depends on them
PRESETS = {RELEASE: "fast", "now": "100k"}
FLAGS = [
    "--algo=c51",
    "--steps=100000",
    "--sticky-actions=0",
    "--eval-episodes=1",
    "--no-save-replay",
]
LIMIT = 2


def seconds_to_train(game: str, version: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        code, flags = code_of(version, Path(scratch)), [*FLAGS, "--preset", PRESETS[version]]
        run = atari_runs.train(flags, game, 0, Path(scratch) / "run", code, cold=True)
        return run["training_seconds"]


def publish(results: dict[str, Any]) -> None:
    rows = []
    for game in filter(results.__contains__, GAMES):
        pair = results[game]
        fast, preset = (pair[version] for version in PRESETS)
        machine = f"{pair['cores']} ({pair['cpu']})"
        rows.append([game, machine, fast, preset, f"**{preset / fast:.2f}x**", f"{LIMIT}x"])
    header = ["Game", "Cores", f"`fast` in {RELEASE}, s", "`100k`, s", "Ratio", "Limit"]
    report.publish("atari100k_time", header, rows)


def main() -> None:
    from jaxrl_book.backend.cores import cores

    games, cpu = report.runs_asked_for(__doc__, GAMES)
    for game in games:
        pair = {version: seconds_to_train(game, version) for version in PRESETS}
        machine = {"cores": cores(), "cpu": cpu}
        report.update("atari100k_time", {game: pair | machine})
    publish(report.load("atari100k_time"))


if __name__ == "__main__":
    main()
