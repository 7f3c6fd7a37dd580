"""The whole C51 loop on Pong at the `reference` preset, beside a tuned PyTorch loop.

    python -m benchmarks.c51_speed [--turns N]

Both live in this process, with the same allocator settings, and take short turns, so that a
machine whose speed drifts slows both alike. Compiling and replay's warm-up are not timed.
"""

import argparse
import statistics
import threading
import time

from benchmarks import report
from jaxrl_book.cli import process

ROUNDS_PER_TURN, WARMUP_ROUNDS = 40, 70


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=15, help="Turns for each side.")
    turns = parser.parse_args().turns
    process.prepare()
    from benchmarks.torch_c51 import TorchC51
    from jaxrl_book.runs.plan import make_plan

    plan = make_plan("c51", "Pong", "reference")
    runner, peer = plan.layout.runner([plan.agent], [0], threading.Event()), TorchC51()

    def ours(rounds: int) -> tuple[int, int]:
        return runner.advance(rounds, float("inf"))[0][:2]

    def theirs(rounds: int) -> tuple[int, int]:
        peer.advance(rounds)
        return peer.row * 16, peer.updates

    sides = {"jaxrl_book": ours, "PyTorch, tuned, float32": theirs}
    starts = {name: advance(WARMUP_ROUNDS) for name, advance in sides.items()}
    counts, speeds = dict(starts), {name: [] for name in sides}
    for _ in range(turns):
        for name, advance in sides.items():
            time.sleep(0.3)  # lets the other side's threads stop spinning
            before, began = counts[name][0], time.perf_counter()
            counts[name] = advance(ROUNDS_PER_TURN)
            speeds[name].append(round((counts[name][0] - before) / (time.perf_counter() - began)))
    runner.close()

    rows = []
    for name, own in speeds.items():
        ratios = [a / b for a, b in zip(speeds["jaxrl_book"], own, strict=True)]
        low, middle, high = statistics.quantiles(ratios, n=4)
        ratio = "" if name == "jaxrl_book" else f"**{middle:.2f}x** ({low:.2f} to {high:.2f})"
        steps, updates = (now - then for now, then in zip(counts[name], starts[name], strict=True))
        rows.append([name, f"{steps:,}", updates, f"{statistics.median(own):.0f}", ratio])
    report.save("c51_speed", {"machine": report.machine("torch", "envpool"), **speeds})
    header = ["Loop", "Steps", "Updates", "Steps/s, median", "Ours over it: median (quartiles)"]
    report.publish("c51_speed", header, rows)


if __name__ == "__main__":
    main()
