"""Memory, and what a run says about the machine."""

import os
import subprocess
import sys
import tomllib

import jax
import pytest
from packaging.specifiers import SpecifierSet

import jaxrl_book as jrl
from jaxrl_book.backend import cluster, hardware, memory_budget, platform
from jaxrl_book.cli import heap
from jaxrl_book.runners.memory import footprint
from jaxrl_book.runs import launch
from jaxrl_book.runs.plan import make_plan
from tests.helpers import ROOT


@pytest.fixture
def gpu(monkeypatch):
    def of(gigabytes, host=64):
        monkeypatch.setattr(
            memory_budget, "device_statistics", lambda: {"bytes_limit": gigabytes * 0.75e9}
        )
        monkeypatch.setattr(hardware, "nvidia_smi", lambda _: [])
        monkeypatch.setattr(memory_budget, "free_on_host", lambda: host * 1e9)

    with platform.assuming("gpu"):
        yield of


def test_replay_goes_where_it_fits_and_the_run_says_where(gpu):
    plan = make_plan("c51", "Pong", "paper")
    for gigabytes, words in ((24, "is on the device"), (8, "so it is in host memory")):
        gpu(gigabytes)
        plan.check()
        assert words in plan.notices()[0]
    gpu(8, host=4)
    with pytest.raises(jrl.InputError, match=r"7\.1 GB of host memory"):
        plan.check()


def test_the_check_counts_more_than_replay_and_blames_jaxs_share_only_when_it_is_the_cause(gpu):
    plan = make_plan("r2d2", "Pong", "paper", [{"replay_on": "device"}])
    needed = footprint(plan.layout, plan.agent)
    assert needed.replay < 7.3e9 and 9e9 < needed.total < 10.5e9
    for gigabytes, is_cause in ((12, True), (8, False)):
        gpu(gigabytes)
        with pytest.raises(jrl.InputError, match="scratch") as refusal:
            plan.check()
        assert ("75%" in str(refusal.value)) == is_cause


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """Answers queries about GPUs that have these properties, each a dictionary."""

    def install(*gpus):
        usual = {"name": "NVIDIA GeForce RTX 4090", "driver_version": "580.65.06"}
        gpus = [usual | {"index": i, "uuid": f"GPU-{i}abc"} | gpu for i, gpu in enumerate(gpus)]
        script = tmp_path / "nvidia-smi"
        script.write_text(
            f"#!{sys.executable} -S\nimport sys\nfor gpu in {gpus}:\n"
            "    print(*(gpu[name] for name in sys.argv[1].split('=')[1].split(',')), sep=', ')"
        )
        script.chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


def test_a_gpu_that_jax_cannot_use_is_named(nvidia_smi, monkeypatch):
    nvidia_smi({})
    assert "JAX_PLATFORMS" in hardware.unused_gpu()
    monkeypatch.delenv("JAX_PLATFORMS")
    assert "(NVIDIA GeForce RTX 4090) that JAX cannot use" in hardware.unused_gpu()
    with platform.assuming("gpu"):
        assert hardware.unused_gpu() is None


@pytest.mark.parametrize(
    ("visible", "devices", "free"), [("", 1, 18), ("", 2, 3), ("1,0", 1, 3), ("GPU-1a", 1, 3)]
)
def test_memory_that_other_processes_hold_is_not_free(
    nvidia_smi, monkeypatch, visible, devices, free
):
    nvidia_smi({"memory.free": 23 * 1024}, {"memory.free": 2 * 1024})
    ours = {"bytes_limit": 18 * 2**30, "pool_bytes": 2**30, "bytes_in_use": 2**28}
    monkeypatch.setattr(memory_budget, "device_statistics", lambda: ours)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with platform.assuming("gpu"):
        assert memory_budget.free_on_device(devices) == (free - 0.5) * 2**30
        assert (memory_budget.withheld_by_jax(2**30) is None) == bool(visible)


@pytest.mark.parametrize(
    ("driver", "capabilities", "extra"),
    [
        ("575.1", [8.9], "cuda"),
        ("580.65.06", [7.5, 12.0], "cuda13"),
        ("580.65.06", [6.1], "cuda"),
        ("580.65.06", [8.9, 7.0], "cuda"),
    ],
)
def test_make_takes_a_cuda_that_every_gpu_runs_and_keeps_torch_out_of_training(
    nvidia_smi, tmp_path, driver, capabilities, extra
):
    nvidia_smi(*({"driver_version": driver, "compute_cap": number} for number in capabilities))

    def commands(target):
        words = ["make", "-n", target, f"VENV={tmp_path}/v"]
        return subprocess.check_output(words, cwd=ROOT, text=True, env={"PATH": os.environ["PATH"]})

    assert f"{tmp_path}/v/bin/python -m pip install -e '.[{extra}]'" in commands("train")
    test = commands("test")
    assert f"{tmp_path}/v/" not in test and f"'.[test,{extra}]'" in test and "--accelerator" in test


def test_lockstep_on_a_gpu_says_what_it_needs(monkeypatch):
    plan = make_plan("a2c_gae", "Bandit-v0", layers=[{"actors": 1, "lockstep": True}])
    assert plan.notices() == []
    with platform.assuming("gpu"):
        assert "xla_gpu_deterministic_ops" in plan.notices()[0]
        monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_deterministic_ops=true")
        assert plan.notices() == []


def test_the_process_id_picks_the_folder_whatever_index_jax_gives(monkeypatch, tmp_path):
    monkeypatch.setattr(cluster, "_joined_as", 2)
    monkeypatch.setattr(jax, "process_index", lambda: 0)
    before_joining = launch.own_folder(tmp_path, 2)
    assert launch.own_folder(tmp_path).path == before_joining.path == tmp_path / "process-2"


@pytest.mark.parametrize(("cores", "is_forced"), [(2, True), (16, False)])
def test_only_a_small_host_gets_a_single_arena(monkeypatch, cores, is_forced):
    monkeypatch.setattr(heap, "cores", lambda: cores)
    assert ("MALLOC_ARENA_MAX" in heap.allocator_settings()) == is_forced


def test_the_coordinator_listens_only_on_the_address_that_it_was_given(monkeypatch):
    asked = {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **options: asked.update(options))
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.setattr(cluster, "_joined_as", None)
    cluster.join_cluster("node-0.invalid:1234", 2, 0)
    assert asked["coordinator_bind_address"] == "node-0.invalid:1234"


def test_make_passes_over_a_python_that_the_package_refuses(tmp_path):
    accepted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    for name, minor in (("python3", 15), ("python3.14", 14)):
        assert SpecifierSet(accepted).contains(f"3.{minor}.0") == (minor == 14)
        code = f"import sys\nsys.version_info = 3, {minor}, 0\nexec(sys.argv[2])"
        (tmp_path / name).write_text(f"#!{sys.executable} -S\n{code}")
        (tmp_path / name).chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    words = ["make", "-n", "train", f"VENV={tmp_path}/v"]
    assert "python3.14 -m venv" in subprocess.check_output(
        words, cwd=ROOT, text=True, env={"PATH": path}
    )
