"""Which ideas pay in 100,000 steps? Trains C51 with many mixtures of them, on four tuning games.

    python -m benchmarks.atari_ablation

Each idea is on in half of a game's runs, and each pair of ideas meets equally often (a folded
Plackett-Burman design). So all 24 runs speak about every idea, where leaving one out at a time
would spend them on noise. Each result is saved as it comes, and the command goes on with the rest.
"""

import argparse
from itertools import compress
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
    ideas: tuple[str, ...]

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
        Trial(GAMES[2 * fold + row[-1]], 100 + 12 * fold + index, tuple(compress(IDEAS, row)))
        for fold, half in enumerate((rows, ~rows))
        for index, row in enumerate(half)
    ]


def measure(trial: Trial) -> dict[str, Any]:
    return atari_runs.train(trial.flags, trial.game, trial.seed) | {"ideas": trial.ideas}


def effects(runs: dict[Trial, float]) -> tuple[np.ndarray, float]:
    """What each idea adds to a run's value, and the standard error of that, which all share."""
    games = [[trial.game == game for game in GAMES] for trial in runs]
    ideas = [[idea in trial.ideas for idea in IDEAS] for trial in runs]
    design = np.hstack([ideas, games]).astype(float)
    fitted, (residual,), *_ = np.linalg.lstsq(design, [*runs.values()])
    variance = residual / (len(design) - len(fitted)) * np.linalg.inv(design.T @ design)[0, 0]
    return fitted[: len(IDEAS)], np.sqrt(variance)


def publish(results: dict[str, Any]) -> None:
    scores = {trial: np.mean(results[trial.name]["evaluation"]) for trial in trials()}
    by_game = {game: {t: s for t, s in scores.items() if t.game == game} for game in GAMES}
    # In each game's own spread, or the game with the widest would decide everything.
    spread = {game: np.std([*runs.values()], ddof=1) for game, runs in by_game.items()}
    gains, error = effects({trial: score / spread[trial.game] for trial, score in scores.items()})
    costs, _ = effects({t: np.log(results[t.name]["training_seconds"]) for t in scores})
    rows = []
    for idea, gain, cost in zip(IDEAS, gains, costs, strict=True):
        cells = [
            " / ".join(
                f"{np.mean([s for t, s in runs.items() if (idea in t.ideas) == is_on]):,.0f}"
                for is_on in (True, False)
            )
            for runs in by_game.values()
        ]
        rows.append([idea, *cells, f"**{gain:+.2f}** ± {error:.2f}", f"{np.exp(cost):.2f}x"])
    report.publish("atari_ablation", ["Idea", *GAMES, "Effect", "Time"], rows)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for trial in trials():
        if trial.name not in report.load("atari_ablation"):
            report.update("atari_ablation", {trial.name: measure(trial)})
    publish(report.load("atari_ablation"))


if __name__ == "__main__":
    main()
