"""Find an algorithm, its presets and its settings by name."""

from collections.abc import Callable, Mapping
from typing import Any

from jaxrl_book import presets
from jaxrl_book.agents import ALGORITHMS, Agent
from jaxrl_book.errors import InputError, unknown
from jaxrl_book.runs.planning.options import RunOptions
from jaxrl_book.runs.storage import config
from jaxrl_book.settings import fields_of
from jaxrl_book.settings.parsing import canonical

Layer = Mapping[str, Any]


def algo_name(cls: type[Agent]) -> str | None:
    return next((name for name, known in ALGORITHMS.items() if known is cls), None)


def agent_class(algo: str) -> type[Agent]:
    if algo == config.CUSTOM:
        raise InputError("this run's agent was given in Python; pass it again as agent=")
    by_letters = {name.replace("_", ""): cls for name, cls in ALGORITHMS.items()}
    if (letters := canonical(str(algo)).replace("_", "")) not in by_letters:
        raise unknown("algorithm", str(algo), ALGORITHMS)
    return by_letters[letters]


def split(cls: type[Agent], layer: Layer) -> tuple[dict[str, Any], dict[str, Any]]:
    """A layer's agent settings and its run options."""
    for_agent, for_run = fields_of(cls), fields_of(RunOptions)
    for name, value in layer.items():
        if name not in for_agent and name not in for_run:
            owners = [algo for algo, other in ALGORITHMS.items() if name in fields_of(other)]
            if owners:
                own = algo_name(cls) or cls.__name__
                raise InputError(f"{own} has no setting {name!r}; it is for {', '.join(owners)}")
            raise unknown("setting", name, [*for_agent, *for_run, "algo", "env", "preset"])
        if isinstance(value, str) and value == config.CUSTOM:
            raise InputError(f"this run's {name} was given in Python; pass it again from Python")
    return (
        {name: value for name, value in layer.items() if name in for_agent},
        {name: value for name, value in layer.items() if name not in for_agent},
    )


def preset_lookup(cls: type[Agent], preset: str) -> Callable[[str], dict[str, Any]]:
    """An agent class of the user's own keeps its defaults on every environment."""
    algo = algo_name(cls)
    if canonical(preset) not in (known := presets.names(algo or "")):
        raise unknown(f"{algo or cls.__name__} preset", preset, known)
    return lambda family: presets.lookup(algo, preset, family) if algo else {}
