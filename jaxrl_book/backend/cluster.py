"""The processes of a run that spans several machines."""

import re

import jax
import numpy as np

_HEARTBEAT_SECONDS = 20
_NETWORK_WORDS = re.compile(r"Gloo|NCCL|^(UNAVAILABLE|DEADLINE_EXCEEDED|ABORTED):")
_joined_as: int | None = None


def join_cluster(coordinator: str, num_processes: int, process_id: int) -> None:
    """Connect the processes of one run. Must come before anything else starts JAX."""
    global _joined_as
    # The preemption service would swallow SIGTERM, on which a run saves itself.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        coordinator,
        num_processes,
        process_id,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,  # or it listens on every interface
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        shutdown_timeout_seconds=3 * _HEARTBEAT_SECONDS,
    )
    _joined_as = process_id


def process_number() -> int:
    """The `--process-id`, which picks a process's folder. A TPU pod numbers its own way."""
    return jax.process_index() if _joined_as is None else _joined_as


def is_lost_peer(error: BaseException) -> bool:
    """Whether this is how a collective operation fails when someone is missing from it."""
    is_native = type(error) in (jax.errors.JaxRuntimeError, ValueError)
    return is_native and jax.process_count() > 1 and bool(_NETWORK_WORDS.search(str(error)))


def gather(values: list[int]) -> np.ndarray:
    """Every process's `values`, one row each. All processes must call it together."""
    if jax.process_count() == 1:
        return np.array([values])
    from jax.experimental import multihost_utils

    halves = np.array(values, np.int64).view(np.int32)
    return np.array(multihost_utils.process_allgather(halves)).view(np.int64)
