"""RLtools' SAC on its own Pendulum, all in C++. It needs a compiler and Python's headers."""

import os
import tempfile
from pathlib import Path

import rltools
from rltools.src import training

from benchmarks import contenders as work
from benchmarks.contenders import Turn

ENVIRONMENT_HEADER = """
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>
namespace envs = rl_tools::rl::environments;
template <typename T, typename TI>
using ENVIRONMENT_FACTORY = envs::Pendulum<envs::pendulum::Specification<T, TI>>;
"""


def blas_flags() -> list[str]:
    """By itself RLtools takes the system's BLAS, which may be a slow one."""
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and "avx512f" in cpuinfo.read_text():
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"  # on a CPU new to it, OpenBLAS takes AVX2
    import scipy_openblas32 as blas  # which reads that variable

    headers, library = blas.get_include_dir(), blas.get_lib_dir()
    return [
        "-DRL_TOOLS_BACKEND_ENABLE_OPENBLAS -DRL_TOOLS_DISABLE_UNALIGNED_MEMORY_ALLOCATIONS",
        *(f"-Dcblas_{name}=scipy_cblas_{name}" for name in ("sgemm", "dgemm")),
        f'-I"{headers}" -L"{library}" -Wl,-rpath,"{library}" -l{blas.get_library()}',
    ]


def small_sac() -> Turn:
    training.acceleration_flags = lambda _: blas_flags()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "environment.h").write_text(ENVIRONMENT_HEADER)
        state = rltools.SAC(
            {"path": folder, "action_dim": 1, "observation_dim": 3},
            enable_evaluation=False,
            force_blas=True,
            ACTOR_BATCH_SIZE=work.SMALL_SAC_BATCH,
            CRITIC_BATCH_SIZE=work.SMALL_SAC_BATCH,
            REPLAY_BUFFER_CAP=work.SAC_REPLAY,
            STEP_LIMIT=10**9,
        ).State(0)
    for _ in range(work.SMALL_SAC_BATCH):  # its warm-up, after which every step has one update
        state.step()

    def turn() -> tuple[int, int]:
        for _ in range(work.SMALL_SAC_STEPS):
            state.step()
        return work.SMALL_SAC_STEPS, work.SMALL_SAC_STEPS

    return turn
