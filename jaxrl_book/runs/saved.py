"""The agent, options and environment that a run folder describes."""

from typing import Any

from jaxrl_book.agents.base import Agent
from jaxrl_book.envs.sources import Source
from jaxrl_book.errors import InputError
from jaxrl_book.runs.planning.algorithms import agent_class, split
from jaxrl_book.runs.planning.options import RunOptions
from jaxrl_book.runs.planning.plan import Notify, resolve_env
from jaxrl_book.runs.storage import config
from jaxrl_book.runs.storage.folder import RunFolder


def saved_settings(
    saved: dict[str, Any], agent: Agent | None, env_kwargs: dict[str, Any] | None = None
) -> tuple[Agent, RunOptions]:
    """The agent and options in a saved config. `agent` supplies what was given in Python."""
    cls = agent_class(saved["algo"]) if agent is None else type(agent)
    values = {k: v for k, v in saved.items() if k not in ("algo", "env", "preset")}
    if agent is not None:
        if saved["algo"] != config.CUSTOM and agent_class(saved["algo"]) is not cls:
            raise InputError(f"this run is {saved['algo']}, not {cls.__name__}")
        for name, value in agent.given().items():
            if (then := values.get(name, "none")) not in (config.CUSTOM, config.to_toml(value)):
                raise InputError(f"this run has {name} = {then}, not {value}")
        custom = [name for name in agent.given() if values.get(name) == config.CUSTOM]
        values |= {name: getattr(agent, name) for name in custom}
    if values.get("env_kwargs") == config.CUSTOM:
        values["env_kwargs"] = env_kwargs
    for_agent, for_run = split(cls, values)
    return cls(**for_agent), RunOptions(**for_run)


def saved_source(folder: RunFolder, options: RunOptions, env: Any, notify: Notify) -> Source:
    """The environment that a run was trained on. `env` stands in for one given in Python."""
    saved = folder.read_config()
    if saved.get("env_kwargs") == config.CUSTOM and options.env_kwargs is None and env is None:
        raise InputError("this run's env_kwargs were given in Python; pass a factory as env=")
    if env is not None and not isinstance(env, str) and saved["env"] != config.CUSTOM:
        options = RunOptions()
    source = resolve_env(saved["env"] if env is None else env, options, False, notify)
    now, then = source.codec.spec, folder.read_codec().spec
    if (now.observation, now.action) != (then.observation, then.action):
        raise InputError(f"{source.describe()} has other spaces than {folder.path} was trained on")
    return source
