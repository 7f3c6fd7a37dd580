"""The agent, options and environment that a run folder describes, checked against what was run."""

from typing import Any

from jaxrl_book.agents import BUILT_IN, Agent
from jaxrl_book.envs import atari
from jaxrl_book.envs.sources import Source
from jaxrl_book.errors import InputError, require
from jaxrl_book.fingerprints import fingerprint
from jaxrl_book.runs.algorithms import agent_class, built_in_parent, split
from jaxrl_book.runs.options import RESUMABLE, RunOptions
from jaxrl_book.runs.plan import Notify, resolve_env
from jaxrl_book.runs.storage import config
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.settings import fields_of
from jaxrl_book.settings.parsing import to_text

HEAD = ("algo", "env", "preset")
# What an older config means by lacking each of these. Every new setting belongs here.
LATER_SETTINGS = {
    **dict.fromkeys(
        ("entropy_steps", "lstm_size", "eval_every", "stop_at_return", "init_from"), "none"
    ),
    **{"action_masks": "none", "obs_axes": "none", "info_keys": [], "env_processes": 0},
    **dict.fromkeys(("noisy_layers", "eval_sample", "obs_by_name", "full_action_set"), False),
    **{"max_lag": 1, "replay_on": "auto", "keep_checkpoints": 2, "eval_epsilon": 0.0},
    **{"initial_std": 1.0, "random_shift": 0, "self_prediction": "none"},
}


def read_settings(folder: RunFolder) -> dict[str, Any]:
    """A run's `config.toml`, which must be whole."""
    saved, started = folder.read_config(), folder.read_origin().settings
    expected = started or _settings_of_release_one(saved)
    damaged = f"{folder.config} is damaged"
    if missing := [name for name in (*HEAD, *expected) if name not in saved]:
        raise InputError(f"{damaged}: it is empty or cut short, and lacks {missing[0]}")
    if wrong := [name for name in HEAD if not isinstance(saved[name], str)]:
        raise InputError(f"{damaged}: {wrong[0]} must be text")
    last = list(saved)[-1]
    could_be_cut = folder.config.read_bytes()[-1:].isdigit()
    if could_be_cut and saved[last] != started.get(last):
        raise InputError(f"{damaged}: it may stop inside {last}. If it is whole, end the line")
    return saved


def saved_settings(
    folder: RunFolder, agent: Agent | None = None, env_kwargs: dict[str, Any] | None = None
) -> tuple[Agent, RunOptions]:
    """`agent` and `env_kwargs` supply what was given in Python."""
    saved = read_settings(folder)
    values = {name: value for name, value in saved.items() if name not in HEAD}
    if agent is None:
        cls = {name: cls for cls, name in BUILT_IN.items()}.get(saved["algo"])
        cls = cls or agent_class(saved["algo"])
    else:
        cls = type(require("agent", agent, Agent, "an instance such as DQN(), or None"))
        _require_same_class(folder, saved, agent)
        values |= _python_fields(folder, values, agent)
    if config.is_custom(values.get("env_kwargs")):
        values["env_kwargs"] = env_kwargs
    elif env_kwargs is not None and env_kwargs != values.get("env_kwargs"):
        raise InputError(f"this run has env_kwargs = {values.get('env_kwargs')}, not {env_kwargs}")
    for_agent, for_run = split(cls, values)
    return cls(**for_agent), RunOptions(**for_run)


def saved_source(folder: RunFolder, options: RunOptions, env: Any, notify: Notify) -> Source:
    """An environment with the run's spaces: its own, or else `env`."""
    saved = folder.read_config()
    if config.is_custom(saved["env_kwargs"]) and options.env_kwargs is None and env is None:
        raise InputError("this run's env_kwargs were given in Python; pass env_kwargs= again")
    if env is not None and not isinstance(env, str) and saved["env"] != config.CUSTOM:
        options = RunOptions(
            max_episode_steps=options.max_episode_steps, info_keys=options.info_keys
        )
    codec = folder.read_codec()
    source = resolve_env(saved["env"] if env is None else env, options, False, notify, codec)
    now, then = source.codec.spec, codec.spec
    if (now.observation, now.action) != (then.observation, then.action):
        raise InputError(f"{source.describe()} has other spaces than {folder.path} was trained on")
    return source


def require_same_environment(folder: RunFolder, source: Source, backend: str | None) -> None:
    """A run goes on where it began. Only evaluation may use another environment."""
    name, identity = folder.read_config()["env"], folder.read_origin().environment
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


def _same_game(name: str, source: Source) -> bool:
    """A game has several names, and the config holds its protocol."""
    return (atari.parse_name(name) or [None])[0] == source.identity


def differences(folder: RunFolder, objects: dict[str, Any]) -> list[str]:
    """What is not as it was when the run began, although it may be meant to be the same."""
    origin, saved = folder.read_origin(), folder.read_config()
    notes = [
        f"The code or values of {name} ({then.name}) are not those that this run began with."
        for name, then in origin.objects.items()
        if name in objects and fingerprint(objects[name]) != then
    ]
    return notes + [
        f"config.toml has {name} = {to_text(saved[name])}, but this run began with {to_text(then)}."
        for name, then in origin.settings.items()
        if name not in (*RESUMABLE, "horizon") and repr(saved[name]) != repr(then)
    ]


def _settings_of_release_one(saved: dict[str, Any]) -> list[str]:
    """Its folders do not list their settings, so they are worked out from the switches."""
    cls = next((cls for cls, name in BUILT_IN.items() if name == saved.get("algo")), Agent)
    names = [*RunOptions.switched_on_in(saved), *cls.switched_on_in(saved)]
    return [name for name in names if name not in LATER_SETTINGS]


def _require_same_class(folder: RunFolder, saved: dict[str, Any], agent: Agent) -> None:
    cls, algo, then = type(agent), saved["algo"], folder.read_origin().objects.get("algo")
    if then is not None:
        is_same, algo = cls not in BUILT_IN and cls.__name__ == then.name, then.name
    elif algo in BUILT_IN.values():
        is_same = BUILT_IN.get(cls) == algo
    else:  # release 0.1.0 saved no name, but its fields say something
        inherited = (built_in_parent(cls) or Agent).switched_on_in(saved)
        is_same = cls not in BUILT_IN and set(inherited) - set(LATER_SETTINGS) <= set(saved)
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
        elif then is None and value is fields[name].default:
            continue
        elif now != then and now != origin.settings.get(name):
            raise InputError(f"this run has {name} = {to_text(then)}, not {to_text(value)}")
    return supplied
