"""How well do the offline agents learn from logged data? It makes the data from our own runs.

    python -m benchmarks.offline [--only TEXT ...]

Without --only, it runs the cases that have no result yet. Each scores the last checkpoint of three
seeds at the default settings, which were tuned on seeds from 100 up.
"""

import statistics
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import publishing
from jaxrl_book.cli import process
from jaxrl_book.formatting import significant

HOME = Path(__file__).parent / ".data"
SEEDS, EVALUATION_EPISODES, CHECKPOINTS = range(3), 50, 20
ONLINE_STEPS = {"cql": 40_000, "iql": 10_000, "td3": 10_000}  # about 10,000 updates


class Task(NamedTuple):
    """The run that makes the data, and how many episodes it gives. `good` is a mediocre return."""

    teacher: str
    steps: int
    episodes: int
    good: float
    settings: Mapping[str, Any] = {}


TASKS = {
    "CartPole-v1": Task("dqn", 100_000, 200, 150),
    "Pendulum-v1": Task("sac", 20_000, 200, -700, {"gamma": 0.995}),
    "LunarLander-v3": Task("dqn", 300_000, 300, 100),
    # Standing still earns 1,000, so a higher return is needed for the data to hold any hopping.
    "Hopper-v4": Task(
        "ppo", 1_000_000, 500, 1_500, {"preset": "paper", "num_envs": 8, "rollout_length": 256}
    ),
}


class Case(NamedTuple):
    """With `then`, that agent goes on in the environment from each offline run."""

    env: str
    data: str
    algo: str
    then: str | None = None

    @property
    def name(self) -> str:
        return " ".join([*self[:3], *(["then", self.then] if self.then else [])])


CASES = [
    *(Case(env, "expert", "bc") for env in ("CartPole-v1", "Pendulum-v1")),
    *(Case(e, "mixed", algo) for e in ("CartPole-v1", "LunarLander-v3") for algo in ("bc", "cql")),
    *(Case(e, "mixed", a) for e in ("Pendulum-v1", "Hopper-v4") for a in ("bc", "td3_bc", "iql")),
    Case("Pendulum-v1", "mixed", "iql", then="iql"),
    Case("Pendulum-v1", "mixed", "td3_bc", then="td3"),
    *(Case(env, "mixed", "cql", then="cql") for env in ("CartPole-v1", "LunarLander-v3")),
]


def teacher_of(env: str, kind: str) -> Any:
    """For `mixed` data it need only train until it is mediocre."""
    import jaxrl_book as jrl

    task, folder = TASKS[env], HOME / env
    goal = task.good if kind == "mixed" else None
    if (folder / "config.toml").exists():
        return jrl.resume(folder, stop_at_return=goal, quiet=True)
    saving = {"eval_every": task.steps // CHECKPOINTS, "keep_checkpoints": 2 * CHECKPOINTS}
    settings = {"steps": task.steps, "stop_at_return": goal, "eval_sample": True} | saving
    return jrl.fit(task.teacher, env, out=folder, quiet=True, **settings, **task.settings)


def data_for(env: str, kind: str) -> Path:
    """`expert` is the final policy's, played greedily. `mixed` has equally many episodes from each
    checkpoint up to the first that is mediocre, played as in training."""
    import jaxrl_book as jrl

    if (path := HOME / f"{env}-{kind}.npz").exists():
        return path
    task, teacher = TASKS[env], teacher_of(env, kind)
    if kind == "expert":
        teacher.collect(task.episodes // 2, out=path)
        return path
    means = evaluations_of(teacher)
    last = next((step for step, mean in means.items() if mean >= task.good), max(means))
    steps = [step for step in means if step <= last]
    logs = [
        jrl.load(teacher.path, checkpoint=step).collect(task.episodes // len(steps), i, sample=True)
        for i, step in enumerate(steps)
    ]
    np.savez(path, **{key: np.concatenate([log[key] for log in logs]) for key in logs[0]})
    return path


def evaluations_of(run: Any) -> dict[int, float]:
    steps, returns = run.evaluations["env_steps"], run.evaluations["return"]
    return {int(step): float(returns[steps == step].mean()) for step in np.unique(steps)}


def measure(case: Case, folder: Path) -> dict[str, Any]:
    import jaxrl_book as jrl

    shared = {"data": data_for(case.env, case.data), "eval_episodes": EVALUATION_EPISODES}
    runs = jrl.fit_many(
        case.algo, case.env, seeds=SEEDS, eval_every=None, out=folder, quiet=True, **shared
    )
    result = {
        "data": runs[0].summary["data"],
        "updates": runs[0].config["steps"],
        "scores": [round(run.summary["evaluation"]["mean_return"], 2) for run in runs],
    }
    if case.data == "expert":  # starts differ more than the policies do, so compare on the same
        expert = jrl.load(HOME / case.env)
        returns = [expert.evaluate(EVALUATION_EPISODES, seed) for seed in SEEDS]
        result["expert"] = np.mean(returns, 1).round(2).tolist()
    if case.then is None:
        return result
    steps = ONLINE_STEPS[case.then]
    online = {"steps": steps, "eval_every": steps // 20, "quiet": True} | shared
    online |= {"online": True} if case.then == case.algo else {}
    later = (
        jrl.fit(case.then, case.env, init_from=x, seed=x.config["seed"], **online) for x in runs
    )
    return result | {"online": [np.round([*evaluations_of(x).values()], 2).tolist() for x in later]}


def publish(results: dict[str, Any]) -> None:
    def each(scores: Any) -> str:
        return ", ".join(map(significant, scores))

    offline, online = [], []
    for case in (case for case in CASES if case.name in results):
        scores, data = results[case.name]["scores"], results[case.name]["data"]
        if curves := results[case.name].get("online"):
            agents = (
                f"`{case.algo}`, then `{case.then}{' --online' if case.then == case.algo else ''}`"
            )
            first = each(statistics.mean(curve[:5]) for curve in curves)
            ends = first, each(map(min, curves)), each(curve[-1] for curve in curves)
            online.append([case.env, agents, each(scores), *ends])
        else:
            of_data = f"{case.data}, {data['steps']:,} steps", significant(data["mean_return"])
            mean = f"**{significant(statistics.mean(scores))}**"
            offline.append([case.env, *of_data, f"`{case.algo}`", each(scores), mean])
            if expert := results[case.name].get("expert"):
                mean = significant(statistics.mean(expert))
                offline.append(["", "", "", "The expert, from the same starts", each(expert), mean])
    header = ["Environment", "Data", "Its return", "Agent", "Each seed", "Mean"]
    publishing.publish("offline", header, offline)
    header = ["Environment", "Agents", "Offline", "Mean of the first five", "Lowest", "Last"]
    publishing.publish("going on", header, online)


def main() -> None:
    parser = publishing.parser(__doc__, has_timings=False)
    only = parser.parse_args().only
    wanted = set(publishing.chosen(parser, [case.name for case in CASES], only))
    wanted -= set() if only else publishing.load("offline").keys()
    process.prepare()
    with tempfile.TemporaryDirectory() as folder:  # where cases share their offline runs
        for case in (case for case in CASES if case.name in wanted):
            result = measure(case, Path(folder, *case[:3]))
            print(case.name, result["scores"], flush=True)
            publishing.update("offline", {case.name: result})
    publish(publishing.load("offline"))


if __name__ == "__main__":
    main()
