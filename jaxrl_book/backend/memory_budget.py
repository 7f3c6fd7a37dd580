"""Whether a run fits in memory, and where its replay must go for that."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import jax
import psutil

from jaxrl_book.backend import hardware, platform
from jaxrl_book.errors import InputError

_SHARE_VARIABLES = ("XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION")
_JAX_SHARE, _LARGEST_SHARE = 0.75, 0.95
_RESERVE = 2**28  # bytes on an accelerator, for its libraries' own work
_REMEDIES = {
    "replay": "replay_capacity",
    "weights": "hidden_sizes",
    "experience": "num_envs or rollout_length",
    "scratch": "the batch (batch_size, or num_envs) or hidden_sizes",
}


class Footprint(NamedTuple):
    """Bytes on each device. `weights` includes the optimiser and every copy of the networks."""

    replay: int
    weights: int
    experience: int
    scratch: int

    @property
    def total(self) -> int:
        return sum(self)


def free_on_host() -> int:
    free = psutil.virtual_memory().available
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text().strip()).isdigit():
        return min(free, int(limit))
    return free


def device_statistics() -> dict[str, int]:
    return jax.local_devices()[0].memory_stats() or {}


def free_on_device(devices: int = 1) -> int:
    """On each of `devices`, which on a CPU share the host's memory."""
    if "bytes_limit" not in (statistics := device_statistics()):
        return free_on_host() // devices
    within_reach = min(statistics["bytes_limit"], _left_by_others(devices))
    return max(0, within_reach - statistics.get("bytes_in_use", 0) - _RESERVE)


def _left_by_others(devices: int) -> int:
    """JAX's own limit is a share of the whole GPU, whatever other processes hold."""
    unclaimed = hardware.unclaimed_gpu_bytes(devices) if platform.name() == "gpu" else None
    if unclaimed is None:
        return sys.maxsize
    return unclaimed + device_statistics().get("pool_bytes", 0)


def require_on_device(footprint: Footprint, devices: int) -> None:
    if footprint.total <= (free := free_on_device(devices)):
        return
    sizes = footprint._asdict()
    parts = ", ".join(f"{name} {_gigabytes(size)}" for name, size in sizes.items())
    message = (
        f"this run needs {_gigabytes(footprint.total)} of {platform.name()} memory ({parts}), and "
        f"only {_gigabytes(free)} is free; lower {_REMEDIES[max(sizes, key=sizes.__getitem__)]}"
    )
    if withheld := withheld_by_jax(footprint.total - free):
        message += f". {withheld}"
    raise InputError(message)


def require_on_host(replay: int, simulators: int) -> None:
    if replay + simulators > (free := free_on_host()):
        what, remedy = ("replay", "replay_capacity") if replay else ("emulating", "num_envs")
        raise InputError(
            f"{what} needs {_gigabytes(replay + simulators)} of host memory, and only "
            f"{_gigabytes(free)} is free; lower {remedy}"
        )


def withheld_by_jax(missing: int) -> str | None:
    """Advice, if the part of a GPU that JAX leaves alone would make up the `missing` bytes."""
    if platform.name() != "gpu" or any(name in os.environ for name in _SHARE_VARIABLES):
        return None
    limit = device_statistics().get("bytes_limit", 0)
    if not 0 < missing <= min(limit / _JAX_SHARE * _LARGEST_SHARE, _left_by_others(1)) - limit:
        return None
    return (
        f"JAX takes only {_JAX_SHARE:.0%} of the GPU; it would fit there with "
        f"{_SHARE_VARIABLES[0]}={_LARGEST_SHARE}"
    )


def _gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
