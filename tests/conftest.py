import gc
import importlib.metadata
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

# Set before JAX starts, and inherited by the commands that tests run.
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # tiny programs: compiling is the cost
_flags = "--xla_cpu_parallel_codegen_split_count=1"  # every core has a worker already
if importlib.metadata.version("jaxlib").startswith("0.10."):  # later ones refuse the flag
    _flags += " --xla_cpu_use_fusion_emitters=false"  # halves compiling
os.environ.setdefault("XLA_FLAGS", _flags)
# For the workers: the compiler spends a fifth of its time in malloc.
_malloc = {"tcache_count": 60_000, "mxfast": 0, "top_pad": 2**26, "mmap_threshold": 2**25}
os.environ.setdefault(
    "GLIBC_TUNABLES", ":".join(f"glibc.malloc.{k}={v}" for k, v in _malloc.items())
)
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"
os.environ["MPLBACKEND"] = "Agg"
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or onnxruntime would use the network
gc.set_threshold(100_000, 100)  # JAX's caches keep most objects alive, so looking again only costs

pytest_plugins = ["tests.tiny_envs"]  # registers them

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--accelerator", action="store_true", help="Run the marked tests on it.")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--accelerator"):
        import jax

        if jax.default_backend() == "cpu":
            raise pytest.UsageError("--accelerator was given, but JAX sees only the CPU")
        items[:] = [item for item in items if item.get_closest_marker("accelerator")]


def pytest_configure(config):
    assert "jax" not in sys.modules, "JAX reads these variables as it is imported"
    if config.getoption("--accelerator"):
        del os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"]
        os.environ["XLA_FLAGS"] = "--xla_gpu_deterministic_ops=true"
    else:
        os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.rootpath / ".pytest_cache/xla"))


@pytest.fixture(scope="session", autouse=True)
def state_directory(tmp_path_factory):
    """Training notes the user's own modules there."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def command(capsys):
    """Run a command line in this process. Returns its status, stdout and stderr."""
    from jaxrl_book.cli.entry import exit_status

    def run(name, *argv):
        words = [w for arg in argv for w in (arg.split() if isinstance(arg, str) else [str(arg)])]
        capsys.readouterr()
        return exit_status(name, words), *capsys.readouterr()

    return run
