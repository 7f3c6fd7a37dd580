"""Deep reinforcement learning as pure JAX functions.

Names load on first use, so importing the package starts nothing and changes no setting.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxrl_book import (
        agents,
        distributions,
        exploration,
        losses,
        masked,
        networks,
        replay,
        returns,
    )
    from jaxrl_book.api import (
        check_agent,
        env_spec,
        fit,
        fit_many,
        load,
        make_agent,
        resume,
        train_compiled,
    )
    from jaxrl_book.backend.lowering import compiler_options
    from jaxrl_book.core.experience import (
        Episodes,
        Experience,
        Logged,
        Replayed,
        Rollouts,
        StaleRollouts,
    )
    from jaxrl_book.core.spec import Spec
    from jaxrl_book.core.state import Beliefs, Info, Policy, TrainState
    from jaxrl_book.core.stream import Batch, TimeStep, Trajectory
    from jaxrl_book.deploy.run import Run
    from jaxrl_book.envs.jax.protocol import JaxEnv
    from jaxrl_book.errors import InputError, StopTraining, TrainingError
    from jaxrl_book.losses import Transition
    from jaxrl_book.returns import Segment
    from jaxrl_book.runs.storage.state_files import load_state, save_state
    from jaxrl_book.runs.watching import Progress
    from jaxrl_book.settings import setting

__version__ = "0.2.0"
__all__ = [
    "Batch",
    "Beliefs",
    "Episodes",
    "Experience",
    "Info",
    "InputError",
    "JaxEnv",
    "Logged",
    "Policy",
    "Progress",
    "Replayed",
    "Rollouts",
    "Run",
    "Segment",
    "Spec",
    "StaleRollouts",
    "StopTraining",
    "TimeStep",
    "TrainState",
    "TrainingError",
    "Trajectory",
    "Transition",
    "agents",
    "check_agent",
    "compiler_options",
    "distributions",
    "env_spec",
    "exploration",
    "fit",
    "fit_many",
    "load",
    "load_state",
    "losses",
    "make_agent",
    "masked",
    "networks",
    "replay",
    "resume",
    "returns",
    "save_state",
    "setting",
    "train_compiled",
]
_MODULES = (
    "agents",
    "distributions",
    "exploration",
    "losses",
    "masked",
    "networks",
    "replay",
    "returns",
)
_HOMES = (
    "errors",
    "settings",
    "core.experience",
    "core.spec",
    "core.state",
    "core.stream",
    "returns",
    "losses",
    "backend.lowering",
    "runs.storage.state_files",
    "envs.jax.protocol",
    "runs.watching",
    "api",
)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in __all__:
        modules = (importlib.import_module(f"{__name__}.{home}") for home in _HOMES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
