"""How long does one action take, from `run.actor()` and from the exported ONNX file?

    python -m benchmarks.latency

It takes under a minute, and needs the extra `onnx` and an idle machine. The networks are those of
the default presets, untrained, since the time does not depend on the weights.
"""

import os
import tempfile
import timeit
from pathlib import Path

import jax
import numpy as np

import jaxrl_book as jrl
from benchmarks.harness import publishing
from jaxrl_book.deploy.actor import Actor
from jaxrl_book.deploy.onnx.file import write_onnx
from jaxrl_book.envs.resolve import resolve
from jaxrl_book.formatting import significant

CASES = {
    "PPO, CartPole": ("ppo", "CartPole-v1"),
    "SAC, Pendulum": ("sac", "Pendulum-v1"),
    "C51, Pong": ("c51", "Pong"),
}
ROUNDS, CALLS = 15, 200


def measure(algo: str, env: str, folder: Path) -> dict[str, float]:
    """Median microseconds a call. The two take turns, so that any slow spell falls on both."""
    import onnxruntime  # after the exporter, which turns its telemetry off

    agent, codec = jrl.make_agent(algo, env), resolve(env).codec
    state = jax.jit(lambda key: agent.init(key, codec.spec))(jax.random.PRNGKey(0))
    write_onnx(path := folder / f"{algo}.onnx", agent, state, codec, {})
    actor, session = Actor(agent, state, codec), onnxruntime.InferenceSession(path)
    space = codec.observation
    obs = np.random.default_rng(0).uniform(0, 9, space["shape"]).astype(space["dtype"])
    calls = {"actor": lambda: actor(obs), "onnx": lambda: session.run(None, {"obs": obs[None]})}
    rounds = [[timeit.timeit(call, number=CALLS) for call in calls.values()] for _ in range(ROUNDS)]
    microseconds = dict(zip(calls, (1e6 * np.median(rounds, 0) / CALLS).tolist(), strict=True))
    return microseconds | {"bytes": path.stat().st_size}


def main() -> None:
    parser = publishing.parser(__doc__)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in publishing.chosen(parser, list(CASES), args.only):
            publishing.update("latency", {name: measure(*CASES[name], Path(folder))})
    results = publishing.load("latency")
    rows = [
        [
            name,
            f"{found['bytes'] / 1e3:,.0f} kB",
            *(f"{significant(found[way], 3)} µs" for way in ("actor", "onnx")),
            f"{found['actor'] / found['onnx']:.1f}",
        ]
        for name in CASES
        if (found := results.get(name))
    ]
    machine = f"{args.cpu}, {os.cpu_count()} cores"
    header = [machine, "File", "`run.actor()`", "onnxruntime", "Times as quick"]
    publishing.publish("latency", header, rows)


if __name__ == "__main__":
    main()
