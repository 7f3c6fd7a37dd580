"""Compile the main programs in full for an H100 that is not there: `make compile-check`.

Its name keeps it out of `make test`, because it needs JAX's CUDA plugin.
"""

import re

import jax
import pytest
from jax.experimental import topologies

from benchmarks.harness import stand_ins
from jaxrl_book.backend import platform
from jaxrl_book.backend.footprint import size_of
from jaxrl_book.runners.memory import footprint
from jaxrl_book.runs.plan import make_plan
from tests.helpers import ROOT

CASES = {
    "c51": ("c51", "Pong", "default", {}),
    "c51 gpu": ("c51", "Pong", "gpu", {"bfloat16": True}),
    "c51 gpu on two": ("c51", "Pong", "gpu", {"devices": 2}),
    "c51 paper from the host": ("c51", "Pong", "paper", {"replay_on": "host"}),
    "r2d2 paper": ("r2d2", "Pong", "paper", {}),
    "ppo": ("ppo", "Pong", "default", {}),
    "sac": ("sac", "HalfCheetah-v4", "paper", {}),
    "td3 on two": ("td3", "HalfCheetah-v4", "paper", {"devices": 2, "num_envs": 2}),
    **{
        f"{algo} paper": (algo, "Pong", "paper", {})
        for algo in ("rainbow", "qr_dqn", "iqn", "pqn", "impala")
    },
    "c51 100k": ("c51", "Pong", "100k", {}),
    "ppo with an LSTM": ("ppo", "CartPole-v1", "default", {"lstm_size": 64}),
    "dqn on gymnax": ("dqn", "CartPole-v1", "default", {}),
    "ppo on MinAtar, 128 seeds": ("ppo", "Breakout-MinAtar", "default", {}),
}


def compiled(program, count):
    text = (ROOT / "tests/h100.txtpb").read_text()
    gpus = topologies.get_topology_desc(
        platform="cuda", target_config=text, topology=f"1x1x{count}"
    ).devices
    if count > 1:
        spread = jax.pmap(program.function, "devices", devices=gpus, donate_argnums=program.donate)
        return spread.lower(*program.inputs).compile()
    home = jax.sharding.SingleDeviceSharding(gpus[0])
    inputs = jax.tree.map(lambda x: x.update(sharding=home), program.inputs)
    return jax.jit(program.function, donate_argnums=program.donate).lower(*inputs).compile()


@pytest.mark.parametrize("case", CASES)
def test_loops_and_memory(case):
    algo, env, preset, settings = CASES[case]
    members, peak = 128 if "128 seeds" in case else 1, 0
    with platform.assuming("gpu"):
        plan = make_plan(algo, env, preset, [settings])
        programs = stand_ins.programs_of(plan, members)
        assert set(programs) & set(stand_ins.LEARN_PROGRAMS)
        on_host = settings.get("replay_on") == "host"
        expected = footprint(plan.layout, plan.agent, on_host)
        for name, program in programs.items():
            result = compiled(program, 1 if name == "act" else plan.options.devices)
            text, memory = result.as_text(), result.memory_analysis()
            loops = [line for line in text.splitlines() if re.search(r"\bwhile\(", line)]
            unknown = [line for line in loops if "known_trip_count" not in line]
            assert len(unknown) == (name == "_chunk"), "only the loop over rounds"
            assert not re.search(r"\bconditional\(", text)
            if name != "act":
                assert memory.alias_size_in_bytes >= members * expected.replay, "in place"
            new_outputs = memory.output_size_in_bytes - memory.alias_size_in_bytes
            inputs = size_of(program.inputs) // plan.options.devices
            peak = max(peak, inputs + new_outputs + memory.temp_size_in_bytes)
    print(f"\n{case}: {peak / 1e9:.2f} GB, estimated as {members * expected.total / 1e9:.2f}")
    assert 0.9 * peak <= members * expected.total <= 1.5 * peak + 1e8
    assert not on_host or peak < 1e9
