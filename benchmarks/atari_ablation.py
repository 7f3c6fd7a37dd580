"""Which ideas pay in 100,000 steps? Trains C51 with many mixtures of them, on four tuning games.

    python -m benchmarks.atari_ablation

Each idea is on in half of a game's runs, and each pair of ideas meets equally often (a folded
Plackett-Burman design). So all 24 runs speak about every idea, where leaving one out at a time
would spend them on noise. Each result is saved as it comes, and the command goes on with the rest.
"""

import argparse
from typing import Any, NamedTuple

import numpy as np

from benchmarks import atari_runs, report

BASE = """--algo benchmarks.atari_ideas:Ideas --steps 100000 --network small --num-envs 16
--learning-rate 1e-3 --n-step 10 --train-every 6 --batch-size 32 --warmup-steps 5000
--exploration-steps 25000 --eval-episodes 16 --eval-epsilon 0.001 --no-save-replay"""
IDEAS = {
    "Random shifts": "--shift 4",
    "Twice the updates, on `tiny`": "--network tiny",
    "n and the discount anneal": "--final-n-step 3",
    "Weight decay": "--decay 0.1",
    "Partial resets": "--reset-period {fifth_of_updates}",
    "Acting with averaged weights": "--averaging 0.01",
    "Munchausen": "--munchausen 0.9",
    "Self-prediction": "--prediction 2",
    "Twice the updates, of half the batch": "--batch-size 16",
    "An earlier start": "--warmup-steps 2000 --exploration-steps 8000",
}
GAMES = ["Pong", "Breakout", "Boxing", "Qbert"]
_FIRST_ROW = np.array([sign == "+" for sign in "++-+++---+-"])
_UPDATES = 16_000  # of the base


class Trial(NamedTuple):
    game: str
    seed: int
    ideas: list[str]

    @property
    def name(self) -> str:
        return f"{self.game} {self.seed}"

    @property
    def flags(self) -> list[str]:
        batches = 2 ** sum(idea.startswith("Twice the updates") for idea in self.ideas)
        words = " ".join([BASE, *map(IDEAS.__getitem__, self.ideas), f"--train-batches {batches}"])
        return words.format(fifth_of_updates=batches * _UPDATES // 5).split()


def trials() -> list[Trial]:
    """The column after the ideas' chooses between two games, and the fold has the other two."""
    rows = np.array([*(np.roll(_FIRST_ROW, by) for by in range(11)), np.zeros(11, bool)])
    return [
        Trial(GAMES[2 * fold + row[-1]], 100 + 12 * fold + index, list(np.array([*IDEAS])[row[:-1]]))
        for fold, half in enumerate((rows, ~rows))
        for index, row in enumerate(half)
    ]


def measure(trial: Trial) -> dict[str, Any]:
    return atari_runs.train(trial.flags, trial.game, trial.seed) | {"ideas": trial.ideas}
