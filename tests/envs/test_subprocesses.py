"""`env_processes`: the same steps, and no process left behind."""

import contextlib
import functools
import multiprocessing
import os
import signal
import sys
import time
import types

import gymnasium as gym
import numpy as np
import psutil
import pytest

import jaxrl_book as jrl
from jaxrl_book.envs import resolve
from jaxrl_book.envs.gymnasium.env import Stopwatch
from jaxrl_book.errors import FROM_THE_ENVIRONMENT, has_note
from tests import tiny_envs
from tests.helpers import finish, same, small, spawn, wait_until


def opened(env, processes, streams=3):
    source = resolve.resolve(env, resolve.EnvOptions("gymnasium", env_processes=processes))
    return contextlib.closing(source.make(streams, np.random.SeedSequence(0)))


def workers():
    return [p for p in psutil.Process().children() if "serve()" in " ".join(p.cmdline())]


@pytest.mark.slow
def test_processes_give_the_very_same_steps():
    def played(processes):
        with opened("CartPole-v1", processes) as env:
            assert len(workers()) == processes
            some = np.array([False, True, True])
            return env.reset(), [env.step(np.ones(3, int), some | (t > 3)) for t in range(30)]

    assert same(apart := played(2), played(0)) and any(row.first.any() for row in apart[1])
    assert workers() == []


@pytest.mark.slow
def test_an_error_keeps_its_type_and_its_traceback():
    broken = functools.partial(tiny_envs.Counting, "FileNotFoundError", 2)
    with opened(broken, 1) as env, pytest.raises(FileNotFoundError) as caught:
        env.reset()
        for _ in range(2):
            env.step(np.zeros(3, int))
    assert "tiny_envs.py" in str(caught.value.__cause__)
    assert has_note(caught.value, FROM_THE_ENVIRONMENT) and not workers()


@pytest.mark.slow
def test_a_dead_worker_is_named_and_the_others_end():
    with opened(tiny_envs.Counting, 2) as env:
        env.reset()
        os.kill(workers()[0].pid, signal.SIGKILL)
        with pytest.raises(jrl.TrainingError, match="killed by SIGKILL"):
            env.step(np.zeros(3, int))
        assert workers() == []


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_no_worker_outlives_it(tmp_path):
    (script := tmp_path / "script.py").write_text(f"""
import os, pathlib, time
import numpy as np
from jaxrl_book.envs import resolve
from tests.tiny_envs import Counting

class Stuck(Counting):
    def step(self, action):
        if os.getpid() != script:
            pathlib.Path({str(tmp_path / "stuck")!r}).touch()
            time.sleep(600)
        return super().step(action)

script = os.getpid()
env = resolve.resolve(Stuck, resolve.EnvOptions(env_processes=1)).make_seeded([0])
env.reset()
env.step(np.zeros(1, int))
""")
    process = spawn(script)
    wait_until((tmp_path / "stuck").exists, process)
    children, deadline = psutil.Process(process.pid).children(), time.monotonic() + 60
    process.kill()
    finish(process, 60)  # which waits for all who share its output
    while time.monotonic() < deadline and any(map(is_alive, children)):
        time.sleep(0.05)
    assert children and not any(map(is_alive, children))


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.slow
def test_a_run_trains_and_evaluates_in_processes():
    run = jrl.fit(
        small("sarsa"), "Counting-v0", steps=60, num_envs=2, env_processes=1, eval_episodes=2
    )
    assert run.summary["evaluation"]["returns"] == [3, 3] and set(run.episodes["length"]) == {3}
    assert workers() == []


@pytest.mark.slow
def test_with_mujoco_loaded_a_crash_in_drawing_spares_this_process(monkeypatch):
    class NoOpenGL(tiny_envs.Bandit):
        def render(self):
            print("what it prints is no answer")
            os._exit(3)

    monkeypatch.setitem(sys.modules, "mujoco", types.ModuleType("mujoco"))
    source = resolve.resolve(lambda: NoOpenGL("rgb_array"))
    with pytest.raises(jrl.TrainingError, match="exited with status 3"):
        source.make(1, np.random.SeedSequence(0), render=True).render()


def test_a_slow_environment_suggests_the_flag():
    source = resolve.resolve(tiny_envs.Counting)
    source._watch = Stopwatch(seconds=3.0, steps=1_000)
    assert "3.0 ms a step" in (advice := source.advice(4.0, 8)) and "--env-processes" in advice
    assert source.advice(40.0, 8) is None and source.advice(4.0, 1) is None


@pytest.mark.parametrize(
    ("env", "settings", "named"),
    [
        ("CartPole-v1", {"backend": "envpool"}, "no effect on envpool"),
        ("Pong", {}, "no effect on Atari"),
        ("CartPole-v1", {"num_envs": 1}, "at most num_envs"),
        (lambda lock=multiprocessing.Lock(): gym.make("Counting-v0"), {}, "pickled"),  # noqa: B008
    ],
)
def test_what_cannot_use_processes_is_refused(env, settings, named):
    with pytest.raises(jrl.InputError, match=named):
        jrl.fit("ppo", env, env_processes=2, **settings)
