"""Members in processes of their own."""

import os
import signal

import gymnasium as gym
import psutil
import pytest

import jaxrl_book as jrl
from jaxrl_book.backend import memory_budget, platform
from jaxrl_book.runs.storage.folder import locked
from jaxrl_book.sweeps import processes
from jaxrl_book.sweeps.grid import Sweep, members_of
from tests import tiny_envs
from tests.helpers import finish, rows_in, same, spawn, wait_until
from tests.sweeps.test_fit_many import TINY

HUNG = """
import ctypes, os, signal, sys, time
import jaxrl_book as jrl
from jaxrl_book.sweeps import processes
from tests import tiny_envs

parent = os.getpid()

class Hung(tiny_envs.Bandit):
    def step(self, action):
        if os.getpid() == parent:  # which only looks at it
            return super().step(action)
        if os.fork() == 0:  # a simulator's helper, which inherits the lock
            time.sleep(600)
        print("hanging", flush=True)
        while True:
            ctypes.PyDLL(None).sleep(600)  # without releasing the interpreter

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
processes.PATIENCE = 1
jrl.fit_many("a2c_nstep", Hung, seeds=1, jobs=2, hidden_sizes=(4,), num_envs=1, out=sys.argv[1])
"""


@pytest.mark.slow
def test_members_in_processes_equal_a_run_here_even_for_a_class_with_no_name(tmp_path):
    class Local(jrl.agents.A2CNStep):
        bonus: float = jrl.setting(1.0, "Added to each reward.")

        def rewards(self, timestep):
            return timestep.reward + self.bonus

    def env():
        (tmp_path / f"made-by-{os.getpid()}").touch()
        return tiny_envs.Bandit()

    options = {"seeds": 1, "grid": {"bonus": [0, 2]}, "out": tmp_path / "sweep", "steps": 40} | TINY
    runs = jrl.fit_many(Local(), env, jobs=2, **options)
    assert len(list(tmp_path.glob("made-by-*"))) == 3
    assert same(runs[1].state, jrl.fit(Local(bonus=2), env, steps=40, **TINY).state)
    assert not same(runs[0].state, runs[1].state)
    assert [run.summary for run in jrl.fit_many(Local(), env, **options)] == [
        r.summary for r in runs
    ]


@pytest.mark.slow
def test_when_a_sweep_is_killed_its_member_saves_and_ends(tmp_path):
    flags = "--algo a2c_nstep --env tests.tiny_envs:Bandit-v0 --hidden-sizes 4 --rollout-length 4"
    flags += " --num-envs 2 --seeds 1 --jobs 2 --steps 1e9 --log-every 8 --out"
    sweep = spawn("-m jaxrl_book.sweep", flags, tmp_path)
    wait_until(lambda: rows_in(tmp_path / "seed=0/metrics.csv") > 0, sweep)
    assert len(psutil.Process(sweep.pid).children()) == 2, "the member and its watchdog"
    sweep.send_signal(signal.SIGKILL)
    finish(sweep)  # the member shares its output, so this waits for both
    run = jrl.load(tmp_path / "seed=0")
    assert run.summary["status"] == "interrupted" and int(run.state.steps) > 0


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_hung_member_does_not_outlive_its_sweep(tmp_path, number):
    (script := tmp_path / "hung.py").write_text(HUNG)
    sweep = spawn(script, tmp_path / "out")
    assert "hanging\n" in iter(sweep.stdout.readline, "")
    family = psutil.Process(sweep.pid).children(recursive=True)
    sweep.send_signal(number)
    try:
        finish(sweep, 60)  # they all share its output, so this waits for them
    except BaseException:
        for process in filter(psutil.Process.is_running, family):
            process.kill()
        raise
    with locked(tmp_path / "out"), locked(tmp_path / "out/seed=0"):
        assert len(family) == 3


@pytest.mark.parametrize(
    ("is_cpu", "replay_on", "host", "held", "message"),
    [
        (True, "host", 0.1, {}, "host memory"),
        (True, "device", 0.1, {}, "host memory"),
        (False, "host", 0.1, {"bytes_limit": 10**10}, "host memory"),
        (False, "device", 9, {"bytes_limit": 4 * 10**8, "pool_bytes": 4 * 10**8}, "PREALLOCATE"),
    ],
)
def test_memory_is_needed_for_every_job(
    tmp_path, monkeypatch, is_cpu, replay_on, host, held, message
):
    def env():
        space = gym.spaces.Box(0, 1, (1_000,))
        return tiny_envs.Strict(space, gym.spaces.Discrete(2), [])

    fixed = {"algo": "dqn", "env": env, "preset": "default", "hidden_sizes": (4,)}
    fixed |= {"replay_capacity": 10_000, "replay_on": replay_on}  # 40 MB
    members = members_of(Sweep.from_python({}, fixed, None, 4), tmp_path)
    monkeypatch.setattr(platform, "is_cpu", lambda: is_cpu)
    monkeypatch.setattr(memory_budget, "free_on_host", lambda: host * 1e9)
    monkeypatch.setattr(memory_budget, "device_statistics", lambda: held)
    processes.check(members, 2)
    with pytest.raises(jrl.InputError, match=f"4 jobs need .*{message}"):
        processes.check(members, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        "jrl.fit_many('dqn', 'CartPole-v1', jobs=2)",
        "exit_status('sweep', '--algo dqn --env CartPole-v1 --jobs 2 --out unused'.split())",
    ],
)
def test_the_idle_parent_starts_jax_without_reserving_the_gpu(tmp_path, call):
    (script := tmp_path / "parent.py").write_text(f"""
import os, jax.extend.backend, jaxrl_book as jrl
from jaxrl_book.cli.entry import exit_status

def start():
    print("preallocate:", os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"), flush=True)
    os._exit(0)

jax.extend.backend.register_backend_factory("mock", start)
{call}
""")
    output = finish(spawn(script, env={"JAX_PLATFORMS": "mock"}, cwd=tmp_path))[1]
    assert "preallocate: false" in output
