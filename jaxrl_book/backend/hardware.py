"""What to tell a person about the device that their run will use."""

import os
import subprocess

import jax

from jaxrl_book.backend import platform

_REPEATABLE = "--xla_gpu_deterministic_ops=true"


def describe(devices: int) -> str:
    kind = jax.local_devices()[0].device_kind
    return f"{devices} {platform.name()} device(s)" + f" ({kind})" * (kind != platform.name())


def unused_card() -> str | None:
    if not platform.is_cpu() or not (cards := nvidia_cards()):
        return None
    found = f"This machine has an NVIDIA card ({cards[0]}) that JAX cannot use, so the CPU trains."
    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        if name in os.environ:
            return f"{found} {name} is set to {os.environ[name]!r}, which may be why."
    return f"{found} Install the cuda extra, or cuda13 for a driver from 580 on."


def nvidia_cards() -> list[str]:
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return []
    lines = (line for line in listing.stdout.splitlines() if line.startswith("GPU"))
    return [line.partition(": ")[2].partition(" (UUID")[0] for line in lines]


def unrepeatable_kernels() -> str | None:
    if platform.name() != "gpu" or _REPEATABLE.split("=")[0] in os.environ.get("XLA_FLAGS", ""):
        return None
    return f"On a GPU, results repeat bit for bit only with XLA_FLAGS={_REPEATABLE}."
