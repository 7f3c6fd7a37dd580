"""Does it learn? Trains every case at its default settings, and redraws the tables and curves.

    python -m benchmarks.learning [--only TEXT ...]

Defaults are tuned on seeds from 100 up. Where a result here has led to more tuning, its case has
moved on to fresh seeds. What `benchmarks.defaults` trains is not repeated here.
"""

import statistics
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import publishing
from jaxrl_book.cli import process

TEXTBOOK = "reinforce sarsa dqn double_dqn double_dqn_per a2c_nstep a2c_gae ppo c51".split()  # noqa: SIM905
PARALLEL = ["a3c", "async_q", "async_nstep_q", "r2d2"]
NEWER_VALUES = ["qr_dqn", "iqn"]
THREADS = {"backend": "envpool", "actors": 4}
EVALUATION_EPISODES = 20
CURVE_POINTS = 40


class Case(NamedTuple):
    group: str
    algo: str
    env: str
    flags: dict[str, Any] | None = None
    seeds: range = range(5)
    in_turn: bool = False  # a vmap of CNNs overflows the CPU's cache, and is slower

    @property
    def options(self) -> str:
        return " ".join(
            f"--{name.replace('_', '-')} {value}" for name, value in (self.flags or {}).items()
        )

    @property
    def name(self) -> str:
        return f"{self.group} {self.algo} {self.env} {self.options}".strip()

    @property
    def presets(self) -> int:
        """A checksum of the agent's default presets, to tell a result of other ones."""
        from jaxrl_book.presets.tuned import ANY_UNITS, TUNED

        return zlib.crc32(repr((ANY_UNITS, TUNED[self.algo])).encode())


CASES = [
    *(
        Case("textbook", algo, "CartPole-v1", None, range(5, 10) if "a2c" in algo else range(5))
        for algo in TEXTBOOK
        if algo != "ppo"
    ),
    *(Case("textbook", algo, "Acrobot-v1") for algo in ("dqn", "c51")),
    *(Case("reference", algo, "CartPole-v0", {"preset": "reference"}) for algo in TEXTBOOK[:-1]),
    *(Case("parallel", algo, "CartPole-v1", THREADS) for algo in PARALLEL),
    Case("parallel", "async_sarsa", "CartPole-v1", THREADS, range(10, 15)),
    Case("parallel", "ppo", "Pendulum-v1", {"actors": 4, "steps": 300_000}),
    Case("parallel", "ppo", "BipedalWalker-v3", {"actors": 4, "steps": 2_000_000}, range(1, 2)),
    Case("memory", "r2d2", "MemoryChain-bsuite", {"steps": 50_000}),
    Case("memory", "dqn", "MemoryChain-bsuite", {"steps": 50_000}),
    Case("memory", "r2d2", "CartPoleNoVelocity-v1"),
    Case("memory", "dqn", "CartPoleNoVelocity-v1"),
    Case("memory", "ppo", "CartPoleNoVelocity-v1", {"lstm_size": 64}),
    Case("parallel", "impala", "CartPole-v1", THREADS),
    Case("steady", "a2c_nstep", "CartPole-v1", None, range(20, 30)),
    Case("steady", "r2d2", "CartPole-v1", THREADS, range(30, 40)),
    *(Case("values", algo, "CartPole-v1") for algo in NEWER_VALUES),
    *(
        Case("values", algo, "Acrobot-v1", None, range(5, 10) if algo == "iqn" else range(5))
        for algo in NEWER_VALUES
    ),
    *(
        Case("suites", "ppo", env, flags, range(first, first + 3), True)
        for env, flags, first in (
            ("pgx/2048", {"steps": 600_000, "entropy_weight": 0.005, "gamma": 0.95}, 10),
            ("xminigrid/MiniGrid-EmptyRandom-6x6", {"steps": 300_000}, 0),
            ("jumanji/Snake-v1", {"steps": 1_000_000, "max_episode_steps": 500}, 0),
        )
    ),
]


def measure(case: Case, folder: Path) -> dict[str, Any]:
    from jaxrl_book.analysis import curves, experiments
    from jaxrl_book.runs.display import Display
    from jaxrl_book.sweeps.grid import Sweep
    from jaxrl_book.sweeps.training import run_sweep

    head = {"algo": case.algo, "env": case.env, "preset": "default"}
    settings = head | {"eval_episodes": EVALUATION_EPISODES, "save_replay": False}
    for seeds in [[seed] for seed in case.seeds] if case.in_turn else [list(case.seeds)]:
        sweep = Sweep({}, settings | (case.flags or {}), {}, seeds)
        run_sweep(sweep, folder / str(seeds[0]), Display(quiet=True))
    runs = experiments.find_runs([folder])
    (curve,) = curves.learning_curves(runs, False, 20, print)
    kept = np.linspace(0, len(curve.x) - 1, CURVE_POINTS).astype(int)
    columns = {name: np.nan_to_num(getattr(curve, name), nan=curve.y) for name in curve._fields[3:]}
    return {
        "presets": case.presets,
        "steps": runs[0].read_config()["steps"],
        "scores": [round(run.read_summary()["evaluation"]["mean_return"], 2) for run in runs],
        "curve": {name: column[kept].round(2).tolist() for name, column in columns.items()},
    }


def publish(results: dict[str, Any]) -> None:
    from jaxrl_book.analysis.curves import Curve

    for group in dict.fromkeys(case.group for case in CASES):
        rows, drawn = [], []
        for case in (case for case in CASES if case.group == group and case.name in results):
            result = results[case.name]
            median = statistics.median(scores := result["scores"])
            agent = f"`{case.algo} {case.options}".strip() + "`"
            if "preset" not in (case.flags or {}) and result.get("presets") != case.presets:
                agent += " †"
            every_seed = ", ".join(f"{score:.4g}" for score in scores)
            steps = f"{result['steps']:,}"
            every_seed += f" (seeds from {case.seeds[0]})" if case.seeds[0] else ""
            rows.append([agent, case.env, steps, every_seed, f"**{median:.4g}**"])
            columns = {name: np.array(column) for name, column in result["curve"].items()}
            drawn.append(Curve(case.env, case.algo, len(scores), **columns))
        if rows:
            header = ["Agent", "Environment", "Steps", "Each seed", "Median"]
            publishing.publish(group, header, rows)
            publishing.draw(group, drawn, "Training return (mean of 20)")


def main() -> None:
    parser = publishing.parser(__doc__, has_timings=False)
    wanted = publishing.chosen(parser, [case.name for case in CASES], parser.parse_args().only)
    process.prepare()
    for case in (case for case in CASES if case.name in wanted):
        with tempfile.TemporaryDirectory() as folder:
            result = measure(case, Path(folder))
        print(case.name, result["scores"], flush=True)
        publishing.update("learning", {case.name: result})
    publish(publishing.load("learning"))


if __name__ == "__main__":
    main()
