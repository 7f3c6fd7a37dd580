"""What to tell a person about the device that their run will use."""

import os
import subprocess

import jax

from jaxrl_book.backend import platform

_REPEATABLE = "--xla_gpu_deterministic_ops=true"


def describe(devices: int) -> str:
    kind = jax.local_devices()[0].device_kind
    words = f"{devices} {platform.name()} device(s)"
    return words if kind == platform.name() else f"{words} ({kind})"


def unused_gpu() -> str | None:
    if not platform.is_cpu() or not (gpus := nvidia_smi("name")):
        return None
    found = f"This machine has an NVIDIA GPU ({gpus[0]}) that JAX cannot use, so the CPU trains."
    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        if name in os.environ:
            return f"{found} {name} is set to {os.environ[name]!r}, which may be why."
    return f"{found} Install the cuda extra; cuda13 needs driver 580 and compute capability 7.5."


def nvidia_smi(field: str) -> list[str]:
    """A property of each NVIDIA GPU, in the driver's order. Empty if there is none."""
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    try:
        return subprocess.check_output(query, text=True, timeout=10).splitlines()
    except (OSError, subprocess.SubprocessError):
        return []


def unclaimed_gpu_bytes(devices: int) -> int | None:
    """The least that no process holds, on the first `devices` GPUs that JAX sees."""
    rows = [line.split(", ") for line in nvidia_smi("index,uuid,memory.free")]
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        names = [name.strip() for name in visible.split(",")]
        rows = [row for n in names for row in rows if row[0] == n or row[1].startswith(n)]
    return min((int(free) * 2**20 for *_, free in rows[:devices] if free.isdigit()), default=None)


def unrepeatable_kernels() -> str | None:
    if platform.name() != "gpu" or _REPEATABLE.split("=")[0] in os.environ.get("XLA_FLAGS", ""):
        return None
    return f"On a GPU, results repeat bit for bit only with XLA_FLAGS={_REPEATABLE}."
