"""What needs real processes: signals, imports, the compile cache, and several hosts."""

import platform
import re
import signal
import socket
from types import SimpleNamespace

import psutil
import pytest

import jaxrl_book as jrl
from jaxrl_book.cli.process import _is_light
from jaxrl_book.errors import LOST_PEER
from jaxrl_book.runs.plan import make_plan
from tests.helpers import finish, rows_in, same, spawn, wait_until

pytestmark = pytest.mark.slow
TRAIN = "-m jaxrl_book.train --hidden-sizes 8 --num-envs 2 --log-every 100 --eval-episodes 1"
HOST = f"{TRAIN} --env CartPole-v1 --backend gymnasium"
ON_CPU = {"JAX_PLATFORMS": "cpu"}


def test_importing_starts_no_backend_and_changes_no_setting(tmp_path):
    script = tmp_path / "check.py"
    script.write_text(
        """
import os, sys, jax
from jax._src import xla_bridge
before = dict(jax.config.values), dict(os.environ)
import jaxrl_book
[getattr(jaxrl_book, name) for name in jaxrl_book.__all__]
jaxrl_book.agents.PPO(gamma=0.9)
assert not xla_bridge.backends_are_initialized()
assert all(jax.config.values[name] == value for name, value in before[0].items())
assert dict(os.environ) == before[1]
assert not {"torch", "gymnax", "envpool", "matplotlib", "orbax"} & set(sys.modules)
"""
    )
    status, output = finish(spawn(script))
    assert status == 0, output


@pytest.mark.parametrize(
    ("number", "flags"), [(signal.SIGINT, "--algo a3c"), (signal.SIGTERM, "--algo dqn --actors 2")]
)
def test_a_signal_saves_and_ends_every_thread(tmp_path, number, flags):
    process = spawn(HOST, flags, "--steps 1e9 --out", tmp_path)
    wait_until(lambda: rows_in(tmp_path / "metrics.csv") >= 3, process)
    process.send_signal(number)
    status, output = finish(process)
    assert status == 128 + number and "--resume" in output, output
    assert "Traceback" not in output and "\x1b" not in output
    run = jrl.load(tmp_path)
    assert int(run.state.steps) >= run.metrics["env_steps"][-1] >= 300
    assert run.summary["status"] == "interrupted"


def test_a_module_in_the_working_directory_trains_and_a_second_run_compiles_nothing(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import gymnasium\ngymnasium.register('Mine-v0', 'tests.tiny_envs:Counting')\n"
    )
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    cache["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    cache |= {
        "XLA_FLAGS": "",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "0",
        "JAX_NUM_CPU_DEVICES": "1",
    }  # the compiler and the device as users have them
    programs = []
    for _ in range(2):
        flags = "--algo a2c_gae --env mine:Mine-v0 --steps 100"
        status, output = finish(spawn(TRAIN, flags, cwd=tmp_path, env=cache))
        assert status == 0 and "Evaluation: mean return 3 " in output, output
        programs.append({path.name for path in tmp_path.glob("cache/*-cache")})
    assert programs[0] and programs[0] == programs[1]
    assert len(list(tmp_path.glob("runs/*"))) == 2


@pytest.mark.parametrize("own", [None, "2"])
def test_a_light_run_gets_one_thread_unless_the_user_chose(tmp_path, own):
    script = tmp_path / "check.py"
    script.write_text(
        """
from pathlib import Path
from jaxrl_book.cli import process
process.prepare()
import jax, psutil
from jaxrl_book.runs.plan import make_plan
def pool():
    names = {t.id: Path(f"/proc/self/task/{t.id}/comm") for t in psutil.Process().threads()}
    return {thread for thread, name in names.items() if "XLAEigen" in name.read_text()}
jax.devices()
for width in (256, 64):
    before, settings = pool(), {"backend": "gymnasium", "hidden_sizes": (width, width)}
    process.choose_threads(make_plan("ppo", "CartPole-v1", layers=[settings]))
    jax.numpy.ones(3).block_until_ready()
    print("new threads:", len(pool() - before))
"""
    )
    env = ON_CPU | {"JAX_NUM_CPU_DEVICES": "1"} | ({"PJRT_NPROC": own} if own else {})
    status, output = finish(spawn(script, env=env))
    assert status == 0 and f"new threads: 0\nnew threads: {0 if own else 1}" in output, output


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only its allocator is tuned")
@pytest.mark.parametrize("own", [{}, {"MALLOC_MMAP_MAX_": "0"}])
@pytest.mark.parametrize("size", [300, 100_000])
def test_gaps_in_the_heap_are_filled_unless_the_user_tunes_the_allocator(tmp_path, own, size):
    script = tmp_path / "check.py"
    script.write_text(
        f"""
import ctypes
from jaxrl_book.cli import heap
heap.keep_freed_memory()
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_size_t
blocks = [libc.malloc({size}) for _ in range(400)]
for address in blocks[::2]:
    libc.free(ctypes.c_size_t(address))
heap.fill_gaps_once()
print("in a gap:", len({{libc.malloc({size}) for _ in range(400)}} & set(blocks)) > 100)
"""
    )
    as_a_user = own | {"GLIBC_TUNABLES": ""}  # the workers' own setting caches every small block
    assert finish(spawn(script, env=as_a_user)) == (0, f"in a gap: {bool(own)}\n")


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def cluster(*argv):
    flags = f"--coordinator {free_address()} --num-processes 2 --process-id"
    return [spawn(*argv, flags, index, env=ON_CPU) for index in (0, 1)]


def test_two_processes_equal_one_device_on_the_same_batch(tmp_path):
    script = tmp_path / "update.py"
    script.write_text(
        """
import functools, sys, jax
from jaxrl_book.backend.cluster import join_cluster
from jaxrl_book.backend.devices import Devices
index = int(sys.argv[-1])
join_cluster(sys.argv[2], 2, index)
from tests.helpers import DISCRETE, assert_close, random_state
from tests.runners.test_runners import learn, plain_gradient_descent, split_batch, unequal_batch

agent, devices = plain_gradient_descent("r2d2"), Devices(1)
state, batch = random_state(agent, DISCRETE), unequal_batch(agent)
mine = jax.tree.map(lambda x: x[index : index + 1], split_batch(batch))
parallel = devices.compile(functools.partial(learn, agent, axis_name=devices.axis_name))
together = devices.first(parallel(devices.replicate(state), mine))
assert_close(together, jax.jit(functools.partial(learn, agent))(state, batch))
"""
    )
    for status, output in [finish(process) for process in cluster(script)]:
        assert status == 0, output


def assert_says_that_its_peer_is_lost(process):
    """Either we notice first, or JAX's own runtime does and ends the process."""
    status, output = finish(process)
    assert status == 1 and re.search(f"error: {LOST_PEER}|another task died", output), output
    assert "Traceback" not in output, output


def test_losing_the_coordinator_ends_the_other_process(tmp_path):
    first, second = cluster(HOST, "--algo a2c_gae --steps 1e9 --out", tmp_path)
    try:
        wait_until(lambda: rows_in(tmp_path / "metrics.csv") >= 1, second)
        sockets = psutil.Process(first.pid).net_connections()
    finally:
        first.kill()
        finish(first)
    assert_says_that_its_peer_is_lost(second)
    addresses = {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN}
    assert {address.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}


def test_a_lost_host_ends_the_other_and_the_run_resumes(tmp_path):
    flags = "--algo double_dqn_per --actors 2 --warmup-steps 50 --replay-capacity 800"
    first, second = cluster(HOST, flags, "--checkpoint-every 1000 --steps 1e9 --out", tmp_path)
    try:
        wait_until(lambda: rows_in(tmp_path / "metrics.csv") >= 13, first)
    finally:
        second.kill()
        finish(second)
    assert_says_that_its_peer_is_lost(first)

    saved = int(jrl.load(tmp_path).state.steps)
    resumed = cluster(f"-m jaxrl_book.train --steps {saved + 300} --resume", tmp_path)
    endings = [finish(process) for process in resumed]
    assert all(status == 0 and "Resuming from step" in out for status, out in endings), endings
    here, there = jrl.load(tmp_path), jrl.load(tmp_path / "process-1")
    assert int(here.state.steps) >= saved + 300 > 1_000 and same(here.state, there.state)
    assert here.episodes["return"][:9].tolist() != there.episodes["return"][:9].tolist()


def test_a_users_objects_are_finalised_when_a_command_ends(tmp_path):
    script = tmp_path / "check.py"
    script.write_text(
        """
import gc, os
from jaxrl_book.cli import entry
class Log:
    def __del__(self, write=os.write):
        write(1, b"flushed")
def command(*_):
    gc.collect()
    log = Log()
    log.cycle = log
    return 0
entry.exit_status = command
entry.run_command("train")
"""
    )
    assert finish(spawn(script)) == (0, "flushed")


def test_an_agent_with_no_weights_is_light(monkeypatch):
    plan = make_plan("ppo", "CartPole-v1")
    shapes = SimpleNamespace(train=SimpleNamespace(params={}))
    monkeypatch.setattr(type(plan.layout), "abstract_shapes", lambda *_: shapes)
    assert _is_light(plan)
