"""Do the defaults learn tasks that nobody tuned them for? Rewrites docs/defaults.md's tables.

    python -m benchmarks.defaults [--tuning | --held-out] [--only TEXT ...] [--algos NAME ...]

Runs that have a result are skipped, so repeat the command to go on. Several processes may run it
at once: each passes over the cases that another is working on.
"""

import argparse
from collections.abc import Sequence

from jaxrl_book.cli import process

if __name__ == "__main__":
    process.prepare()  # before the problems import JAX

import filelock

from benchmarks.defaults import peer, playing, results, tables, training
from benchmarks.defaults.results import Result
from benchmarks.defaults.tasks import ALGOS, HELD_OUT, TASKS, TUNING, Task
from benchmarks.harness import publishing
from jaxrl_book.errors import TrainingError
from jaxrl_book.formatting import significant


def _parser() -> argparse.ArgumentParser:
    parser = publishing.parser(__doc__, has_timings=False)
    split = parser.add_mutually_exclusive_group()
    split.add_argument("--tuning", action="store_true", help="Only the 16 tuning tasks.")
    split.add_argument("--held-out", action="store_true", help="Only the 8 held-out tasks.")
    parser.add_argument("--algos", nargs="+", choices=ALGOS, default=ALGOS, metavar="NAME")
    parser.add_argument("--seeds", type=int, default=3, help="How many. 0 only publishes. [3]")
    parser.add_argument("--seed", type=int, default=0, help="The first seed. [0]")
    parser.add_argument("--again", action="store_true", help="Replace results that there are.")
    parser.add_argument("--peer", action="store_true", help="Run Stable-Baselines3 in our place.")
    return parser


def chosen_cases(
    parser: argparse.ArgumentParser, args: argparse.Namespace
) -> list[tuple[str, Task]]:
    tasks = TUNING + HELD_OUT
    if args.held_out:
        tasks = HELD_OUT
    elif args.tuning or args.only:  # or `--only Pendulum` would spend a held-out task unawares
        tasks = TUNING
    algos = [algo for algo in args.algos if not args.peer or algo in peer.COUNTERPARTS]
    cases = {f"{a} {task.name}": (a, task) for task in tasks for a in task.algos if a in algos}
    if not cases:
        parser.error(f"Stable-Baselines3 has nothing like {args.algos[0]}")
    return [cases[name] for name in publishing.chosen(parser, list(cases), args.only)]


def run_ours(algo: str, task: Task, seeds: Sequence[int], again: bool) -> None:
    done = [] if again else [run[:3] for run in results.load(results.OURS)]
    if missing := [seed for seed in seeds if (algo, task.name, seed) not in done]:
        folder = publishing.ROOT / "runs" / "defaults" / f"{algo}-{task.name}"
        for result in training.train(algo, task, missing, folder):
            _record(results.OURS, result)


def run_peer(algo: str, task: Task, seeds: Sequence[int], again: bool) -> None:
    done = [] if again else [run[:4] for run in results.load(results.PEER)]
    for seed in seeds:
        steps = training.plan_of(algo, task).options.steps
        if (case := (algo, task.name, seed, steps)) not in done:
            _record(results.PEER, Result(*case, peer.measure(algo, task, seed, steps)))


def _record(name: str, result: Result) -> None:
    results.save(name, result)
    score = "diverged" if result.score is None else significant(result.score)
    line = f"{result.algo} {result.task} seed {result.seed}: {score}"
    print(f"{line} ({tables.normalised([result])[0]:.2f})", result.diagnosis or "", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    args = (parser := _parser()).parse_args(argv)
    if min(args.seed, args.seeds) < 0:
        parser.error("--seed and --seeds cannot be negative")
    cases, home = chosen_cases(parser, args), publishing.ROOT / "runs" / "defaults"
    home.mkdir(parents=True, exist_ok=True)
    for task in TASKS.values():
        if task.name not in publishing.load(results.BASELINES):
            publishing.update(results.BASELINES, {task.name: playing.baselines(task)})
    who, run = ("sb3", run_peer) if args.peer else ("ours", run_ours)
    failures = []
    for algo, task in cases:
        lock = filelock.FileLock(home / f"{who}-{algo}-{task.name}.lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            print(f"{algo} {task.name} is left to another process.", flush=True)
            continue
        try:
            run(algo, task, range(args.seed, args.seed + args.seeds), args.again)
        except TrainingError as error:  # the other cases need not wait for its cure
            failures.append(str(error))
        finally:
            lock.release()
    tables.publish()
    if not args.only and args.algos == ALGOS:  # drawing is too slow to follow every small run
        with filelock.FileLock(home / "reports.lock"):
            tables.write_reports(home / "reports")
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
