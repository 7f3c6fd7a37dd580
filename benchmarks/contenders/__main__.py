"""Serve one contender: take a turn for each line of input, and answer with a line of JSON."""

import importlib
import importlib.metadata
import json
import os
import resource
import sys
import time

from jaxrl_book.cli import heap  # which needs only the standard library

PEERS = "rejax stable-baselines3 sbx-rl tianshou d3rlpy rltools scipy-openblas32"
LIBRARIES = f"{PEERS} torch jax gymnax gymnasium envpool"


def main(module: str, function: str, *arguments: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints stays out of the answers
    set_up = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    turn = set_up(*(int(word) if word.isdigit() else word for word in arguments))
    for number, _ in enumerate(sys.stdin):
        if number == 1 and heap.is_glibc():  # as our command does, once it has compiled
            heap.fill_gaps()
        began = time.perf_counter()
        steps, updates = turn()
        seconds = time.perf_counter() - began
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        answer = {"steps": int(steps), "updates": int(updates), "seconds": seconds}
        answer["peak_mb"] = peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        print(json.dumps(answer), file=answers)
    found = (d for name in LIBRARIES.split() for d in importlib.metadata.distributions(name=name))
    print(json.dumps({d.name: d.version for d in found}), file=answers)


main(*sys.argv[1:])
