"""How quick is it beside other libraries, at equal work? Run it on an idle machine.

    python -m benchmarks.suite [--quick] [--only TEXT ...]

The first run installs the peers. A full run rewrites results/suite.json and docs/speed.md. A quick
one takes fewer turns, does not time start-up, and writes only results/suite-quick.json.
"""

import os
import statistics
import sys
from typing import Any

from benchmarks.contenders import PONG_ENVS, PONG_ROUNDS
from benchmarks.harness import publishing
from benchmarks.harness.race import (
    ENVIRONMENT,
    Contender,
    pooled,
    race,
    speeds,
    updates_per_1k_steps,
)

OURS, DEFAULT_LOOP = "jaxrl_book", "C51 on Pong, the default"
TURNS, QUICK_TURNS = 7, 2
# A process can be a few percent slower for its whole life, which would decide so close a race.
LAUNCHES = {DEFAULT_LOOP: 3}
# In each race, the first contender's speed is divided by each other's.
RACES = {
    DEFAULT_LOOP: [
        Contender(OURS, "ours pong default"),
        *(
            Contender(
                f"PyTorch, tuned, {dtype}",
                f"torch_presets pong default {PONG_ENVS * PONG_ROUNDS} small {dtype}",
            )
            for dtype in ("float32", "bfloat16")
        ),
        Contender("Its emulators and products", "parts pong_floor"),
    ],
    "C51 on Pong, Nature CNN": [
        Contender(OURS, "ours pong reference"),
        Contender("PyTorch, tuned, float32", "torch_loop pong float32"),
        Contender("PyTorch, tuned, bfloat16", "torch_loop pong bfloat16"),
        Contender("Tianshou", "tianshou_peer pong", "tianshou"),
    ],
    "One C51 update": [
        Contender(OURS, "parts update"),
        Contender("Its products and Adam", "parts floor"),
    ],
    **{
        f"{algo.upper()} on gymnax, {seeds} seed(s)": [
            Contender(OURS, f"ours gymnax {algo} {seeds}"),
            Contender("Rejax", f"rejax_peer gymnax {algo} {seeds}", "rejax"),
        ]
        for algo in ("ppo", "dqn", "sac", "pqn")
        for seeds in (1, 32)
    },
    **{
        f"{algo.upper()} offline": [
            Contender(OURS, f"ours offline {algo}"),
            Contender("d3rlpy", f"d3rlpy_peer offline {algo}", "d3rlpy"),
        ]
        for algo in ("bc", "td3_bc", "iql", "cql")
    },
    "PPO on gymnax, with the command's logging": [
        Contender(OURS, "ours as_the_command ppo"),
        Contender("Rejax", "rejax_peer gymnax ppo 1", "rejax"),
    ],
    **{
        f"{algo.upper()} on gymnasium": [
            Contender(OURS, f"ours gymnasium {algo}"),
            Contender("SB3", f"baselines_peer gymnasium stable_baselines3 {algo}", "sb3"),
            Contender("SBX", f"baselines_peer gymnasium sbx {algo}", "sbx"),
        ]
        for algo in ("ppo", "dqn")
    },
    "SAC on Pendulum, batches of 100": [
        Contender(OURS, "ours small_sac"),
        Contender("RLtools", "rltools_peer small_sac", "rltools"),
    ],
    "SAC on HalfCheetah": [
        Contender(OURS, "ours cheetah"),
        Contender("SBX", "baselines_peer cheetah sbx", "sbx"),
        Contender("Its products and Adam", "parts sac_floor"),
    ],
    "PPO on Breakout-MinAtar": [
        Contender(OURS, "ours minatar ours"),
        Contender("With `nn.Conv`", "ours minatar flax"),
    ],
    **{
        f"Replay, {kind}": [
            Contender("300k frames", f"parts replay {kind} 300000"),
            Contender("30k frames", f"parts replay {kind} 30000"),
        ]
        for kind in ("uniform", "prioritized")
    },
    **{
        f"Actors: {algo.upper()} on {env}": [
            Contender("Two actors", f"ours actors {algo} {env} 2"),
            Contender("None", f"ours actors {algo} {env} 0"),
        ]
        for algo, env in (("ppo", "BipedalWalker-v3"), ("c51", "Pong"))
    },
    **{
        f"Processes: a step that {work}": [
            Contender(f"{count} processes", f"ours processes {work} {count}"),
            Contender("None", f"ours processes {work} 0"),
            Contender(f"{count} processes that never wait", f"slow_env alone {work} {count}"),
        ]
        for work, count in (("computes", 2), ("sleeps", 8))
    },
}


def variants(work: str, contender: Contender) -> list[Contender]:
    """A peer runs with its own thread settings and with ours. On Pong we change none."""
    is_ours = contender.peer is None or "Pong" in work
    return [contender] if is_ours else [contender, contender.on_one_thread()]


def at_its_best(work: str, contender: Contender, results: dict[str, Any]) -> Contender:
    def speed(variant: Contender) -> float:
        result = results[variant.name]
        return 0.0 if "left_out" in result else statistics.median(speeds(result))

    return max(variants(work, contender), key=speed)


def row(
    contender: Contender, result: dict[str, Any], first: dict[str, Any], quick: bool
) -> list[Any]:
    if "left_out" in result:
        return [contender.name, f"left out: {result['left_out']}", *[""] * 4]
    own, ratio = speeds(result), ""
    if result is not first and "left_out" not in first:
        ratios = [a / b for a, b in zip(speeds(first), own, strict=True)]
        median = statistics.median(ratios)
        ratio = f"**{median:.2f}x** ({min(ratios):.2f} to {max(ratios):.2f})"
    starting = result["cold_seconds"] - statistics.median(result["seconds"])
    return [
        contender.name,
        f"{statistics.median(own):,.0f}",
        ratio,
        f"{updates_per_1k_steps(result):.0f}",
        "" if quick else f"{starting:.1f}",
        f"{result['peak_mb']:,}",
    ]


def publish(results: dict[str, Any], quick: bool) -> None:
    rows, versions, on_page = [], {}, not quick
    cpus = {work: results[work]["cpu"] for work in RACES if work in results}
    for work, cpu in cpus.items():
        title = work if len(set(cpus.values())) == 1 else f"{work} ({cpu})"
        first = results[work][RACES[work][0].name]
        for index, entrant in enumerate(RACES[work]):
            contender = at_its_best(work, entrant, results[work])
            result = results[work][contender.name]
            rows.append(
                [
                    "" if index else title,
                    *row(contender, result, first, quick),
                ]
            )
            versions[contender.peer or OURS] = result.get("versions", {})
    header = ["Work", "Contender", "Steps/s", "First over this", "Updates per 1k steps"]
    publishing.publish("speed", [*header, "Start-up, s", "Peak MB"], rows, on_page)
    about = {"machine": results["machine"]} | versions
    described = [[name, ", ".join(f"{k} {v}" for k, v in of.items())] for name, of in about.items()]
    publishing.publish("versions", ["Of", "Hardware and versions"], described, on_page)


def main() -> None:
    parser = publishing.parser(__doc__)
    parser.add_argument("--quick", action="store_true", help="Takes about ten minutes.")
    args = parser.parse_args()
    wanted = publishing.chosen(parser, list(RACES), args.only)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = ENVIRONMENT["XLA_PYTHON_CLIENT_PREALLOCATE"]
    name, turns = ("suite-quick", QUICK_TURNS) if args.quick else ("suite", TURNS)
    if args.quick:
        publishing.save(name, {})
    for work in wanted:
        print(work, file=sys.stderr, flush=True)
        launches = 1 if args.quick else LAUNCHES.get(work, 1)
        contenders = [v for each in RACES[work] for v in variants(work, each)]
        result = pooled([race(contenders, turns, args.quick) for _ in range(launches)])
        publishing.update(name, {work: result | {"cpu": args.cpu}})
    publish(publishing.load(name), args.quick)


if __name__ == "__main__":
    main()
