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

from jaxrl_book.backend import platform
from jaxrl_book.backend.generators import unroll_small_draws
from jaxrl_book.backend.lowering import compiler_options
from jaxrl_book.core.stream import Trajectory
from jaxrl_book.errors import InputError


def compile_here(function: Callable[..., Any], donate: tuple[int, ...] = ()) -> Any:
    """`jax.jit` for one device, with the runners' compiler options."""
    unroll_small_draws()
    return jax.jit(function, donate_argnums=donate, compiler_options=compiler_options())


def fetch(tree: Any) -> Any:
    """As NumPy arrays. An accelerator sends them all at once, and a CPU has nothing to send."""
    return jax.tree.map(np.asarray, tree) if platform.is_cpu() else jax.device_get(tree)


@dataclass(frozen=True)
class Devices:
    """`local` devices in each process."""

    local: int = 1

    def __post_init__(self) -> None:
        if self.local > (found := jax.local_device_count()):
            message = f"devices is {self.local}, but JAX sees {found} {platform.name()} device(s)"
            advice = f". Start Python with JAX_NUM_CPU_DEVICES={self.local}."
            raise InputError(message + advice if platform.is_cpu() else message)

    @property
    def total(self) -> int:
        return self.local * jax.process_count()

    @property
    def axis_name(self) -> str | None:
        return "devices" if self.total > 1 else None

    def compile(self, function: Callable[..., Any], donate: tuple[int, ...] = ()) -> Any:
        if self.total == 1:
            return compile_here(function, donate)
        processes = range(jax.process_count())
        devices = [device for p in processes for device in jax.local_devices(p)[: self.local]]
        return jax.pmap(function, self.axis_name, devices=devices, donate_argnums=donate)

    def compile_actor(self, function: Callable[..., Any]) -> Any:
        """Actors use the first device alone."""
        return compile_here(function)

    def compile_init(self, init: Callable[..., tuple[Any, ...]]) -> Callable[..., tuple[Any, ...]]:
        """For an `init` whose last output is large and blank, as replay is.

        The rest is small and is computed once, so optimising its code would only cost time.
        """
        if self.total > 1:
            return self.compile(init)
        traced = jax.jit(init)
        unoptimised = {"xla_backend_optimization_level": 0}
        rest = jax.jit(lambda *a: traced(*a)[:-1], compiler_options=unoptimised)
        last = jax.jit(lambda *a: traced(*a)[-1])
        return lambda *inputs: (*rest(*inputs), last(*inputs))

    def replicate(self, tree: Any) -> Any:
        if self.total == 1:
            return tree
        return jax.tree.map(lambda x: np.stack([np.asarray(x)] * self.local), tree)

    def put(self, tree: Any) -> Any:
        """A copy on every device, for an argument that is large and is passed many times."""
        if self.total == 1 or tree is None:
            return jax.device_put(tree)
        return self.compile(lambda tree: tree)(self.replicate(tree))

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
        tree = fetch(tree)
        return tree if self.total == 1 else jax.tree.map(lambda x: np.concatenate(x, axis), tree)


@jax.jit
def _squeeze(tree: Any) -> Any:
    return jax.tree.map(lambda x: jnp.squeeze(x, 0), tree)
