"""Process-wide tuning, for programs that own their process. The user's own variables are kept."""

import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING

from jaxrl_book.cli.heap import keep_freed_memory

if TYPE_CHECKING:
    from jaxrl_book.runs.plan import Plan

_LIGHT_SAMPLES, _LIGHT_WEIGHTS = 2**11, 2**14
_THREADS = "PJRT_NPROC"  # read whenever XLA's CPU backend starts
_may_restart_backend = False


def prepare() -> None:
    """Call it before JAX starts."""
    global _may_restart_backend
    _may_restart_backend = not {_THREADS, "NPROC"} & set(os.environ)
    keep_freed_memory()
    # Importing and tracing make millions of objects that live on, so looking often only costs.
    gc.set_threshold(100_000, 50)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxrl_book"
    if os.access(next(path for path in (cache, *cache.parents) if path.exists()), os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache / "xla"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # or drawing looks for a sound card
    import jax  # only now, because it reads the variables above

    # Handing a tiny CPU program to another thread takes longer than running it.
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def choose_threads(plan: "Plan") -> None:
    """Restart XLA's CPU backend with one thread if the run is light. Only after `prepare`.

    That makes PPO on CartPole a fifth quicker. Planning needs the backend, so this cannot be
    settled before it first starts.
    """
    import jax.extend.backend

    from jaxrl_book.backend.platform import is_cpu

    alone_on_cpu = is_cpu() and jax.device_count() == 1
    if _may_restart_backend and alone_on_cpu and _is_light(plan):
        os.environ[_THREADS] = "1"
        jax.extend.backend.clear_backends()


def _is_light(plan: "Plan") -> bool:
    """Whether its operations are so short that sharing them among threads only costs time."""
    import jax

    learner, needs = plan.layout.learner(plan.agent), plan.agent.experience
    if plan.options.actors or any(part.is_image for part in learner.spec.parts):
        return False
    steps, size = needs.batch_shape(learner.streams, learner.spec.time_limit)
    if needs.replay and not needs.replay.stride:
        steps = 1  # the network sees only the ends of an n-step window
    params = plan.layout.abstract_shapes(plan.agent).train.params
    largest = max((weights.size for weights in jax.tree.leaves(params)), default=0)
    return steps * size <= _LIGHT_SAMPLES and largest <= _LIGHT_WEIGHTS


def offer_cpu_devices(count: int) -> None:
    """A CPU is one device unless JAX is told otherwise before it starts."""
    import jax

    if count > 1 and jax.config.jax_num_cpu_devices < 0:  # type: ignore[attr-defined]
        try:
            jax.config.update("jax_num_cpu_devices", count)
        except RuntimeError:
            return  # JAX is running already; the plan's check explains what to do
