"""The functions that `import jaxrl_book` offers."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import jax

from jaxrl_book.agents.base import Agent
from jaxrl_book.analysis.run import Run
from jaxrl_book.core.spec import Spec
from jaxrl_book.errors import InputError
from jaxrl_book.runners import pure
from jaxrl_book.runners.choose import Layout
from jaxrl_book.runs.display import Display
from jaxrl_book.runs.planning.options import RunOptions
from jaxrl_book.runs.planning.plan import make_plan, resolve_env
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.training import launch
from jaxrl_book.training.recorder import Callback
from jaxrl_book.xla.keys import generator


def fit(
    agent: Agent | str,
    env: Any,
    *,
    preset: str = "default",
    out: str | Path | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train, as `python -m jaxrl_book.train` does. `settings` are its flags: `steps`, `seed`, ...

    Fields that `agent` was not given take the preset's values for this kind of environment.
    `env` is a name, a function that makes a gymnasium environment, a gymnax environment, or the
    pair that `gymnax.make` returns. `callback` gets each row of `metrics.csv` as a dictionary.
    Without `out`, the folder is temporary: it goes when the `Run` does, unless training stopped.
    """
    display = Display(quiet)
    plan = make_plan(agent, env, preset, [{"save_replay": bool(out)}, settings], display.warn)
    if not out:
        plan.check()  # before a temporary folder is made
    folder = launch.own_folder(path := out or tempfile.mkdtemp(prefix="jaxrl_book-"))
    launch.start(plan, path, display, callback)
    run = Run(folder, plan.agent, source=plan.source)
    if not out:
        weakref.finalize(run, shutil.rmtree, path, ignore_errors=True)
    return run


def resume(
    path: str | Path,
    *,
    agent: Agent | None = None,
    env: Any = None,
    callback: Callback | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Go on from a run's last good checkpoint. `steps` is the new total.

    Pass `agent` and `env` only if they held Python objects, which a run folder never stores.
    """
    plan = launch.resume(path, settings, Display(quiet), callback, agent, env)
    return Run(launch.own_folder(path), plan.agent, source=plan.source)


def load(path: str | Path, *, agent: Agent | None = None, env: Any = None) -> Run:
    """Open a run folder. `agent` and `env` are as for `resume`."""
    return Run(RunFolder(path), agent, env)


def make_agent(algo: str, env: Any, *, preset: str = "default", **settings: Any) -> Agent:
    """The agent that `fit` would train with these arguments."""
    return make_plan(algo, env, preset, [settings]).agent


def env_spec(env: Any, *, backend: str | None = None) -> Spec:
    """What `agent.init` needs to know of an environment."""
    return resolve_env(env, RunOptions(backend=backend), False, lambda _: None).codec.spec  # type: ignore[arg-type]


def train_compiled(
    agent: Agent,
    env: Any,
    key: jax.Array,
    *,
    steps: int,
    num_envs: int = 8,
    actors: int | None = None,
    points: int = 100,
) -> pure.Trained:
    """Train on a gymnax environment as a pure function, to `jit` or `vmap` as you like.

    It uses `agent` as it is, writes nothing, and returns a learning curve of `points` points.
    """
    options = RunOptions(backend="gymnax", steps=steps, num_envs=num_envs, actors=actors)
    if points < 1:
        raise InputError(f"points must be at least 1, not {points}")
    with jax.ensure_compile_time_eval():
        source = resolve_env(env, options, False, lambda _: None)
    layout = Layout(source, options.num_envs, options.actors)
    if agent.horizon is None:
        agent = agent.replace(horizon=options.steps)
    layout.check(agent)
    raw_key = jax.random.bits(key, (2,), "uint32")
    with generator(quick=jax.device_count() == 1):  # the caller may be spreading this over devices
        return pure.train(
            layout.rounds(agent),
            agent,
            raw_key,
            options.steps,
            points,
            layout.outline(agent).metric_names,
        )
