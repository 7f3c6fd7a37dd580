"""How well does it play Atari, and how soon? Trains each case, and redraws tables and curves.

    python -m benchmarks.atari [--only TEXT ...] [--cpu NAME]

Each result is saved as it comes. The first run also gives the README its curve and its GIF.
"""

import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import atari_runs, publishing

GIF_FRAMES = 450
UNSEEN_GAMES = ("BankHeist", "Frostbite", "Krull", "UpNDown")  # never tune on these


class Case(NamedTuple):
    """Tuning has seeds from 100, and a case whose result led to more of it has moved on."""

    table: str
    agent: str
    game: str = "Pong"
    seed: int = 0
    stops_at_goal: bool = False

    @property
    def algo(self) -> str:
        return self.agent.split()[0]

    @property
    def name(self) -> str:
        return f"{self.agent} {self.game} {self.seed}"


CASES = [
    *(Case("c51_default", "c51", seed=seed) for seed in range(3)),
    Case("c51_default", "c51", "Boxing", seed=1),
    *(Case("c51_default", "c51", game) for game in ("Qbert", "Breakout", "Seaquest")),
    *(Case("c51_unseen", "c51", game) for game in UNSEEN_GAMES),
    Case("c51_long", "c51 --steps 2000000", "Breakout"),
    *(Case("fast", "c51 --preset fast", seed=seed, stops_at_goal=True) for seed in range(3)),
    *(
        Case("presets", "c51 --preset fast --steps 120000", game, seed)
        for game in ("Breakout", "Qbert")
        for seed in range(2)
    ),
    Case("presets", "c51 --preset gpu --steps 400000 --horizon 10000000"),
    Case("atari_defaults", "dqn", seed=1),
    Case("atari_defaults", "rainbow", seed=2),
    Case("atari_defaults", "qr_dqn"),
    Case("atari_defaults", "iqn"),
    Case("atari_defaults", "r2d2 --actors 2"),
    Case("atari_defaults", "ppo"),
    Case("atari_defaults", "pqn", seed=3),
    Case("atari_defaults", "impala --actors 2"),
    Case("atari_defaults", "a3c"),
]
_SCORES = ["Seed", "Cores", "Minutes", "Last 16 games", "Evaluation (range)"]
COLUMNS = {
    "c51_default": ["Game", *_SCORES],
    "c51_unseen": ["Game", *_SCORES, "Human-normalised"],
    "c51_long": ["Game", "Steps", *_SCORES],
    "fast": ["Seed", "Cores", "Steps to +18", "Minutes to +18"],
    "presets": ["Agent", "Game", "Seed", "Evaluation (range)"],
    "atari_defaults": ["Agent", "Network", "Steps", *_SCORES],
}
LEGENDS = dict.fromkeys(["c51_default", "c51_unseen", "c51_long"], "seed {seed}")
LEGENDS["atari_defaults"] = "{algo}"


def measure(case: Case) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        flags, out = ["--algo", *case.agent.split()], Path(scratch)
        if case.stops_at_goal:
            return atari_runs.train_to_goal([*flags, "--no-save-replay"], case.seed, out)
        run = atari_runs.train(flags, case.game, case.seed, out)
        if case == CASES[0]:
            illustrate(out)
        return run


def illustrate(folder: Path) -> None:
    """Keep a run's logs, and make the README's images from it."""
    import imageio.v3 as imageio

    import jaxrl_book as jrl
    from jaxrl_book.cli.entry import exit_status

    shutil.rmtree(logs := publishing.RESULTS / "pong")
    shutil.copytree(folder, logs, ignore=shutil.ignore_patterns("checkpoints", ".*"))
    exit_status("plot", [str(logs), "--window", "16", "--out", str(publishing.image("pong"))])
    jrl.load(folder).record(gif := publishing.image("pong").with_suffix(".gif"), beliefs=True)
    imageio.imwrite(gif, imageio.imread(gif, index=None)[:GIF_FRAMES], duration=60, loop=0)


def human_normalized(game: str, score: float) -> float:
    from jaxrl_book.analysis.scores import Score, scales_for

    scales = scales_for([Score("", game, 0, 0, score)], {game: game}, {}, print)
    return float(scales[game](np.array(score)))


def cell(column: str, case: Case, run: dict[str, Any]) -> str:
    from jaxrl_book import presets

    games = run.get("evaluation")
    return {
        "Agent": lambda: f"`{case.agent}`",
        "Game": lambda: case.game,
        "Network": lambda: f"`{presets.lookup(case.algo, 'default', 'atari')['network']}`",
        "Steps": lambda: f"{round(run['steps'], -4):,}",
        "Seed": lambda: str(case.seed),
        "Cores": lambda: f"{run['cores']} ({run['cpu']})",
        "Minutes": lambda: f"{run['seconds'] / 60:.0f}",
        "Last 16 games": lambda: f"{run['last_games']:,}",
        "Evaluation (range)": lambda: (
            f"**{np.mean(games):,.1f}** ({min(games):,.0f} to {max(games):,.0f})"
        ),
        "Human-normalised": lambda: f"{human_normalized(case.game, np.mean(games)):.2f}",
        "Steps to +18": lambda: f"{run['steps_to_goal']:,}" if "steps_to_goal" in run else "never",
        "Minutes to +18": lambda: (
            f"{run['seconds_to_goal'] / 60:.1f}" if "seconds_to_goal" in run else "never"
        ),
    }[column]()


def publish(results: dict[str, Any]) -> None:
    from jaxrl_book.analysis.curves import Curve

    for table, columns in COLUMNS.items():
        runs = [(c, results[c.name]) for c in CASES if c.table == table and c.name in results]
        if not runs:
            continue
        publishing.publish(table, columns, [[cell(c, *run) for c in columns] for run in runs])
        if table in LEGENDS:
            curves = []
            for case, run in runs:
                label = LEGENDS[table].format(seed=case.seed, algo=case.algo)
                steps, returns = np.array(run["curve"]).T
                curves.append(Curve(case.game, label, 1, steps, returns, returns, returns))
            publishing.draw(table, curves, "Training return")


def main() -> None:
    parser = publishing.parser(__doc__)
    args = parser.parse_args()
    wanted = publishing.chosen(parser, [case.name for case in CASES], args.only)
    for case in (case for case in CASES if case.name in wanted):
        publishing.update("atari", {case.name: measure(case) | {"cpu": args.cpu}})
    publish(publishing.load("atari"))


if __name__ == "__main__":
    main()
