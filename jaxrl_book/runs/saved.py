"""The settings, agent and environment that a run folder was trained with."""

from collections.abc import Callable
from typing import Any

from jaxrl_book.agents import BUILT_IN, Agent
from jaxrl_book.envs import atari
from jaxrl_book.envs.sources import Source
from jaxrl_book.errors import InputError, require
from jaxrl_book.fingerprints import fingerprint
from jaxrl_book.runs.algorithms import agent_class, built_in_parent, split
from jaxrl_book.runs.options import RunOptions, resolve_env
from jaxrl_book.runs.storage import config, migrate
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.runs.trust import require_trusted
from jaxrl_book.settings import Settings, fields_of
from jaxrl_book.settings.parsing import to_text

HEAD = ("algo", "env", "preset")
_CLASSES = {name: cls for cls, name in BUILT_IN.items()}
_OF_THE_ENVIRONMENT = ("env", "env_kwargs")


def trained_settings(folder: RunFolder) -> dict[str, Any]:
    """What the run was trained with, whatever its `config.toml` says now. Nothing is imported.

    Values are spelt as in a config. Settings that are newer than the run are filled in.
    """
    saved, origin = _whole_config(folder), folder.read_origin()
    trained = (origin.settings or saved) | origin.changes
    trained |= _newer_than(trained, RunOptions)
    if trained["algo"] in _CLASSES:
        trained |= _newer_than(trained, _CLASSES[trained["algo"]])
    return trained


def edits(folder: RunFolder) -> dict[str, Any]:
    """The values in `config.toml` that the run was not trained with."""
    trained = trained_settings(folder)
    return {
        name: value
        for name, value in folder.read_config().items()
        if value != trained.get(name) and repr(value) != repr(trained.get(name))  # NaN != NaN
    }


def describe_edit(folder: RunFolder, name: str, value: Any) -> str:
    trained = trained_settings(folder)
    then = f"with {to_text(trained[name])}" if name in trained else "without it"
    found = f"{folder.config} has {name} = {to_text(value)}"
    return f"{found}, but the run was trained {then}, so the edit is not used."


def saved_settings(
    folder: RunFolder,
    agent: Agent | None = None,
    env_kwargs: dict[str, Any] | None = None,
    trust: bool = False,
) -> tuple[Agent, RunOptions]:
    """`agent` and `env_kwargs` supply what was given in Python."""
    saved = trained_settings(folder)
    values = {name: value for name, value in saved.items() if name not in HEAD}
    unused = _OF_THE_ENVIRONMENT if agent is None else (*_OF_THE_ENVIRONMENT, "algo")
    require_trusted({n: x for n, x in saved.items() if n not in unused}, folder.path, trust)
    if agent is None:
        cls = _CLASSES.get(saved["algo"]) or agent_class(saved["algo"])
    else:
        cls = type(require("agent", agent, Agent, "an instance such as DQN(), or None"))
        _require_same_class(folder, saved, agent)
        values |= _python_fields(folder, values, agent)
    if config.is_custom(values["env_kwargs"]):
        values["env_kwargs"] = env_kwargs
    elif env_kwargs is not None and env_kwargs != values["env_kwargs"]:
        raise InputError(f"this run has env_kwargs = {values['env_kwargs']}, not {env_kwargs}")
    for_agent, for_run = split(cls, values)
    newer = {n: x for n, x in _newer_than(saved, cls).items() if n in migrate.FIRST_RELEASED_AS}
    return cls(**newer | for_agent), RunOptions(**for_run)


def saved_source(
    folder: RunFolder,
    options: RunOptions,
    env: Any,
    notify: Callable[[str], None],
    trust: bool = False,
) -> Source:
    """An environment with the run's spaces: its own, or else `env`."""
    saved = trained_settings(folder)
    if config.is_custom(saved["env_kwargs"]) and options.env_kwargs is None and env is None:
        raise InputError("this run's env_kwargs were given in Python; pass env_kwargs= again")
    if env is not None and not isinstance(env, str) and saved["env"] != config.CUSTOM:
        options = RunOptions(
            max_episode_steps=options.max_episode_steps, info_keys=options.info_keys
        )
    used = {"env": env is None, "env_kwargs": options.env_kwargs}
    require_trusted({name: saved[name] for name in used if used[name]}, folder.path, trust)
    codec = folder.read_codec()
    source = resolve_env(saved["env"] if env is None else env, options, False, notify, codec)
    now, then = source.codec.spec, codec.spec
    if (now.observation, now.action) != (then.observation, then.action):
        raise InputError(f"{source.describe()} has other spaces than {folder.path} was trained on")
    return source


def require_same_environment(folder: RunFolder, source: Source, backend: str | None) -> None:
    """A run goes on where it began. Only evaluation may use another environment."""
    name, identity = trained_settings(folder)["env"], folder.read_origin().environment
    facts = {
        "environment": (identity or source.identity, source.identity),
        "backend": (backend, source.backend),
        "time limit": (folder.read_codec().time_limit, source.codec.time_limit),
    }
    if source.name is not None and not config.is_custom(name) and not _same_game(name, source):
        facts = {"env": (name, source.name)} | facts
    for fact, (then, now) in facts.items():
        if then != now:
            raise InputError(f"this run's {fact} is {then}, so it cannot go on with {now}")


def changed_objects(folder: RunFolder, objects: dict[str, Any]) -> list[str]:
    """A sentence for each Python object that is not as it was when the run began."""
    return [
        f"The code or values of {name} ({then.name}) are not those that this run began with."
        for name, then in folder.read_origin().objects.items()
        if name in objects and not migrate.is_same_object(then, fingerprint(objects[name]))
    ]


def _same_game(name: str, source: Source) -> bool:
    """A game has several names, and the config holds its protocol."""
    return (atari.parse_name(name) or [None])[0] == source.identity


def _whole_config(folder: RunFolder) -> dict[str, Any]:
    saved, started = folder.read_config(), folder.read_origin().settings
    expected = list(started) or _expected_of(saved, str(saved.get("algo")))
    damaged = f"{folder.config} is damaged"
    if missing := [name for name in (*HEAD, *expected) if name not in saved]:
        raise InputError(f"{damaged}: it is empty or cut short, and lacks {missing[0]}")
    if wrong := [name for name in HEAD if not isinstance((saved | started)[name], str)]:
        raise InputError(f"{damaged}: {wrong[0]} must be text")
    last = list(saved)[-1]
    could_be_cut = folder.config.read_bytes()[-1:].isdigit()
    if could_be_cut and saved[last] != started.get(last):
        raise InputError(f"{damaged}: it may stop inside {last}. If it is whole, end the line")
    return saved


def _expected_of(saved: dict[str, Any], algo: str) -> list[str]:
    in_effect = RunOptions.switched_on_in(saved) + _CLASSES.get(algo, Agent).switched_on_in(saved)
    return migrate.written_without_origin(algo, in_effect)


def _newer_than(saved: dict[str, Any], cls: type[Settings]) -> dict[str, Any]:
    """The settings of `cls` that a run lacks, with the values that leave it as it was."""
    fields = fields_of(cls)
    frozen = {name: x for name, x in migrate.FIRST_RELEASED_AS.items() if name in fields}
    # max_lag is left out where it has no effect.
    lacking = [n for n in cls.switched_on_in(frozen | saved) if n not in (*saved, "max_lag")]
    defaults = {n: config.savable(n, fields[n].default, fields[n].annotation) for n in lacking}
    return {name: frozen.get(name, default) for name, default in defaults.items()}


def _require_same_class(folder: RunFolder, saved: dict[str, Any], agent: Agent) -> None:
    cls, algo, then = type(agent), saved["algo"], folder.read_origin().objects.get("algo")
    if then is not None:
        is_same, algo = cls not in BUILT_IN and cls.__name__ == then.name, then.name
    elif algo in _CLASSES:
        is_same = BUILT_IN.get(cls) == algo
    else:  # the class has no saved name, but its fields say something
        parent = BUILT_IN.get(built_in_parent(cls) or Agent, "")
        is_same = cls not in BUILT_IN and set(_expected_of(saved, parent)) <= set(saved)
        algo = "of another class" if config.is_custom(algo) else algo
    if not is_same:
        raise InputError(f"this run is {algo}, not {cls.__name__}")


def _python_fields(folder: RunFolder, saved: dict[str, Any], agent: Agent) -> dict[str, Any]:
    """The agent's values for the fields that the config could not hold. The rest must agree."""
    origin, fields, supplied = folder.read_origin(), fields_of(type(agent)), {}
    for name, value in agent.given().items():
        now = config.savable(name, value, fields[name].annotation)
        then = saved.get(name, "none" if value is None else None)
        if config.is_custom(then) and config.is_custom(now):
            if name in origin.objects and fingerprint(value).name != origin.objects[name].name:
                found = fingerprint(value).name
                raise InputError(f"this run has {name} = {origin.objects[name].name}, not {found}")
            supplied[name] = value
        elif then is None and (value is fields[name].default or value == fields[name].default):
            continue
        elif now != then and now != origin.settings.get(name):
            raise InputError(f"this run has {name} = {to_text(then)}, not {to_text(value)}")
    return supplied
