"""The settings of a run that are not the agent's."""

from collections.abc import Callable
from typing import Any, Literal

from jaxrl_book.data.dataset import Dataset
from jaxrl_book.data.spaces import infer_codec
from jaxrl_book.envs import resolve
from jaxrl_book.envs.sources import NO_ENV, Source
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError
from jaxrl_book.runners.evaluation import ActionSelection
from jaxrl_book.runs.display import Notify
from jaxrl_book.runs.storage import config
from jaxrl_book.settings import MAIN, Settings, groups_of, setting

HEAD = ("algo", "env", "preset")  # what a config holds besides the agent's and the run's settings
MOST_EPISODES = 10**6


class _Main(Settings, group=MAIN):
    steps: int = setting(
        500_000,
        "Agent steps, summed over all environments; offline, updates.",
        at_least=1,
        at_most=2**60,
    )
    seed: int = setting(0, "Seed of everything random.", at_least=0)
    num_envs: int = setting(
        8, "Environments, for each actor if there are actors.", at_least=1, at_most=2**20
    )


class _Environment(Settings, group="Environment"):
    backend: Literal["gymnax", "envpool", "gymnasium", "jax"] | None = setting(
        None, "Simulator. none takes the first of these that has the environment."
    )
    env_kwargs: dict[str, Any] | None = setting(None, "Arguments for the environment.")
    max_episode_steps: int | None = setting(
        None, "Time limit. none keeps the environment's own.", at_least=1
    )
    action_masks: bool | None = setting(
        None, "Take only legal actions. none does if the environment says which they are."
    )
    obs_axes: str | None = setting(
        None, "How to read an image: HWC, CHW, SCHW or flat; in a Dict, name=AXES. none guesses."
    )
    info_keys: tuple[str, ...] = setting(
        (), "Entries of info to log at the end of each episode, besides is_success."
    )
    full_action_set: bool = setting(False, "Atari: all 18 actions, and not only the game's own.")
    sticky_actions: float | None = setting(
        None, "Atari: chance that an action repeats. none follows the name.", at_least=0, at_most=1
    )
    life_loss: bool | None = setting(
        None, "Atari: a lost life ends the episode, for learning only. none is true."
    )


class _Data(Settings, group="Logged data"):
    data: str | None = setting(
        None, "Steps to learn from: .npz, .hdf5, .csv, .parquet, or a data set of Minari's."
    )
    data_columns: dict[str, Any] | None = setting(
        None,
        "A table's own names for its columns, such as observations=angle,speed actions=torque.",
        needs={"data": (...,)},
    )
    action_bounds: tuple[float, ...] | None = setting(
        None,
        "With no env: actions are real numbers from LOW,HIGH, or a pair for each. none takes "
        "whole numbers as choices, and otherwise the range of the data.",
        needs={"data": (...,)},
    )
    hold_out: float | None = setting(
        None,
        "Share of the episodes that only judge an offline agent. none is 0.1 with no env, else 0.",
        at_least=0,
        at_most=0.5,
        needs={"data": (...,)},
    )


class _Goals(Settings, group="Goals"):
    hindsight: int | None = setting(
        None,
        "For each replayed step with its real goal, so many get one reached later.",
        at_least=1,
    )
    compute_reward: str | Callable | None = setting(
        None,
        "module:function of (achieved_goal, desired_goal, info). none uses the environment's.",
        needs={"hindsight": (...,)},
    )


class _Parallelism(Settings, group="Actors and devices"):
    actors: int | None = setting(
        None, "Actor threads, or the workers of an asynchronous agent.", at_least=1, at_most=1_024
    )
    env_processes: int = setting(
        0,
        "Subprocesses that share the gymnasium environments, for each actor. 0 steps them here.",
        at_least=0,
        at_most=1_024,
    )
    lockstep: bool = setting(
        False, "Actor threads take turns in a fixed order, so that the run is deterministic."
    )
    max_lag: int = setting(
        1,
        "Rounds by which an actor thread may run ahead of the learner; also its queue's bound.",
        at_least=1,
        at_most=1_000,
        needs={"lockstep": (False,), "actors": (...,)},
    )
    devices: int = setting(
        1, "Devices that share each update, in each process.", at_least=1, at_most=256
    )
    replay_on: Literal["auto", "device", "host"] = setting(
        "auto", "Where replay lives. auto is the device if it fits there, and else host memory."
    )


class _Files(Settings, group="Logs and checkpoints"):
    log_every: int | None = setting(
        None, "Steps between rows of metrics.csv. none is a hundredth of the run.", at_least=1
    )
    checkpoint_every: int | None = setting(
        None, "Steps between checkpoints, besides those by the clock.", at_least=1
    )
    checkpoint_seconds: float = setting(300.0, "Seconds between checkpoints.", above=0)
    keep_checkpoints: int = setting(2, "Newest checkpoints kept, besides the best.", at_least=1)
    save_replay: bool = setting(True, "Put replay in checkpoints; without it a resume refills it.")
    init_from: str | None = setting(None, "Start from this run folder's weights and normalisers.")
    init_checkpoint: str = setting(
        "last", "Which of its checkpoints: best, last or a step.", needs={"init_from": (...,)}
    )
    tensorboard: bool = setting(False, "Also log to TensorBoard, in the run folder.")


class _Evaluation(Settings, group="Evaluation"):
    eval_episodes: int = setting(
        10, "Episodes in each evaluation. One ends the run.", at_least=0, at_most=MOST_EPISODES
    )
    eval_every: int | None = setting(
        None, "Steps between evaluations, each of which saves its policy.", at_least=1
    )
    eval_sample: bool = setting(False, "Evaluate by acting as in training, and not greedily.")
    eval_epsilon: float = setting(
        0.0, "Chance of a uniformly random action in an evaluation.", at_least=0, at_most=1
    )
    stop_at_return: float | None = setting(
        None,
        "Stop once an evaluation's mean reaches this; without eval_every, once the mean of the "
        "last 20 training episodes does.",
    )


class RunOptions(_Main, _Environment, _Data, _Goals, _Parallelism, _Files, _Evaluation):
    def validate(self) -> None:
        if taken := {"env_steps", "return", "length"} & set(self.info_keys):
            raise InputError(f"episodes.csv has its own {min(taken)!r}; rename it in info")
        for name in ("eval_every", "eval_sample", "eval_epsilon"):
            if getattr(self, name) and not self.eval_episodes:
                raise InputError(f"{name} has no effect when eval_episodes is 0")

    @property
    def streams(self) -> int:
        return self.num_envs * (self.actors or 1)

    @property
    def eval_selection(self) -> ActionSelection:
        return ActionSelection(self.eval_sample, self.eval_epsilon)


# What may differ when a run is resumed, besides the agent's horizon.
RESUMABLE = (
    "steps",
    "data",  # its place, and not its contents
    "devices",
    "replay_on",
    "env_processes",
    "log_every",
    "checkpoint_every",
    "checkpoint_seconds",
    "save_replay",
    "keep_checkpoints",
    "eval_episodes",
    "eval_every",
    "stop_at_return",
    "tensorboard",
)


def setting_groups(agent_class: type | None) -> dict[str, list[str]]:
    """The headings of `--help` and `config.toml`, with the names of the settings under each."""
    groups = groups_of(agent_class) if agent_class else {}
    for title, names in groups_of(RunOptions).items():
        groups[title] = names + groups.get(title, [])
    return dict(sorted(groups.items(), key=lambda group: group[0] != MAIN))


def resolve_env(
    env: Any,
    options: RunOptions,
    threaded: bool = False,
    notify: Notify = lambda _: None,
    saved: Codec | None = None,
    data: Dataset | None = None,
) -> Source:
    """A `saved` run reads its observations as it always did. `data` can stand in for an `env`."""
    if config.is_custom(env):
        raise InputError("this run's environment was given in Python; pass it again as env=")
    chosen = {name: getattr(options, name) for name in resolve.SETTINGS}
    env_options = resolve.EnvOptions(**chosen, threaded=threaded, saved=saved)
    if not (env is None or (isinstance(env, str) and env == NO_ENV)):
        return resolve.resolve(env, env_options, notify)
    if saved is not None:
        return resolve.without_environment(saved, env_options)
    if data is None:
        raise InputError("env must be given, unless an offline agent has data to learn from")
    return resolve.without_environment(infer_codec(data, options.action_bounds), env_options)
