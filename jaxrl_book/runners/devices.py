"""Where the learner runs: on one device, or data-parallel through `jax.pmap`, on one host or many.

On several devices every array gains a leading device axis. Shared state is repeated along it, and
the streams are split along it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book.core.stream import Trajectory
from jaxrl_book.errors import InputError
from jaxrl_book.xla.keys import generator
from jaxrl_book.xla.lowering import compiler_options

_HEARTBEAT_SECONDS = 20


def join_cluster(coordinator: str, num_processes: int, process_id: int) -> None:
    """Connect the processes of one run. Must come before anything else starts JAX."""
    # The preemption service would swallow SIGTERM, on which a run saves itself.
    jax.config.update("jax_enable_preemption_service", False)
    is_local = coordinator.rpartition(":")[0] in ("127.0.0.1", "localhost", "[::1]")
    jax.distributed.initialize(
        coordinator,
        num_processes,
        process_id,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator if is_local else None,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        shutdown_timeout_seconds=3 * _HEARTBEAT_SECONDS,
    )


def gather(values: list[int]) -> np.ndarray:
    """Every process's `values`, one row each. All processes must call it together."""
    if jax.process_count() == 1:
        return np.array([values])
    from jax.experimental import multihost_utils

    halves = np.array(values, np.int64).view(np.int32)
    return np.array(multihost_utils.process_allgather(halves)).view(np.int64)


def compile_here(function: Callable[..., Any], donate: tuple[int, ...] = ()) -> Any:
    """`jax.jit` for one device, with the runners' random generator and compiler options."""
    function = generator(quick=True)(function)
    return jax.jit(function, donate_argnums=donate, compiler_options=compiler_options())


@dataclass(frozen=True)
class Devices:
    """`local` devices in each process."""

    local: int = 1

    def __post_init__(self) -> None:
        if self.local > (found := jax.local_device_count()):
            raise InputError(
                f"devices is {self.local}, but JAX sees {found} {jax.default_backend()} device(s)."
                f" On a CPU, start Python with JAX_NUM_CPU_DEVICES={self.local}."
            )

    @property
    def total(self) -> int:
        return self.local * jax.process_count()

    @property
    def axis_name(self) -> str | None:
        return "devices" if self.total > 1 else None

    def compile(self, function: Callable[..., Any], donate: tuple[int, ...] = ()) -> Any:
        if self.total == 1:
            return compile_here(function, donate)
        function = generator(quick=False)(function)
        processes = range(jax.process_count())
        devices = [device for p in processes for device in jax.local_devices(p)[: self.local]]
        return jax.pmap(function, self.axis_name, devices=devices, donate_argnums=donate)

    def compile_init(self, init: Callable[..., tuple[Any, ...]]) -> Callable[..., tuple[Any, ...]]:
        """For an `init` whose last output is a large, blank memory.

        The rest is small and is computed once, so optimising its code would only cost time.
        """
        if self.total > 1:
            return self.compile(init)
        traced = jax.jit(generator(quick=True)(init))
        unoptimised = {"xla_backend_optimization_level": 0}
        rest = jax.jit(lambda *a: traced(*a)[:-1], compiler_options=unoptimised)
        memory = jax.jit(lambda *a: traced(*a)[-1])
        return lambda *inputs: (*rest(*inputs), memory(*inputs))

    def replicate(self, tree: Any) -> Any:
        if self.total == 1:
            return tree
        return jax.tree.map(lambda x: np.stack([np.asarray(x)] * self.local), tree)

    def first(self, tree: Any) -> Any:
        """One replica, on the first device."""
        if self.total == 1:
            return tree
        return _squeeze(jax.tree.map(lambda x: x.addressable_data(0), tree))

    def split(self, tree: Any, axis: int = 0) -> Any:
        """Deal the streams on `axis` out to the devices."""
        if self.total == 1:
            return tree
        return jax.tree.map(lambda x: np.stack(np.split(np.asarray(x), self.local, axis)), tree)

    def split_trajectory(self, trajectory: Trajectory) -> Trajectory:
        if self.total == 1:
            return trajectory
        rows = self.split(trajectory.replace(carry={}), axis=1)
        return rows.replace(carry=self.split(trajectory.carry))

    def join(self, tree: Any, axis: int = 0) -> Any:
        """The inverse of `split`, as NumPy arrays."""
        tree = jax.device_get(tree)
        return tree if self.total == 1 else jax.tree.map(lambda x: np.concatenate(x, axis), tree)


@jax.jit
def _squeeze(tree: Any) -> Any:
    return jax.tree.map(lambda x: jnp.squeeze(x, 0), tree)
