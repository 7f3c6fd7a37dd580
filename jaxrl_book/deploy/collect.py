"""Record a policy's episodes as data to learn from, in an `.npz` file or for Minari."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.spec import Continuous
from jaxrl_book.core.state import Policy
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.data import minari, spaces
from jaxrl_book.envs.host import HostEnv, stream_seeds
from jaxrl_book.envs.sources import Source
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError
from jaxrl_book.runners.evaluation import CUT_AFTER, ActionSelection, choose
from jaxrl_book.runs.storage.files import replacing
from jaxrl_book.settings.fields import Rule
from jaxrl_book.settings.parsing import convert

_MOST_AT_ONCE = 100
_COLLECTING = 2**31 + 1  # keeps these seeds apart from those of training and of evaluation
Episode = dict[str, Any]  # with the fields of Minari's


def collect(
    agent: Agent,
    policy: Policy,
    source: Source,
    path: Path | None,
    episodes: int,
    seed: int,
    selection: ActionSelection,
    noise: Any,
    in_training: int,
) -> dict[str, np.ndarray]:
    """Arrays with D4RL's keys, which are also written to any `path`."""
    noise = convert("noise", noise, float)
    Rule(at_least=0).check("noise", noise)
    if noise and not isinstance(policy.spec.action, Continuous):
        raise InputError("noise needs continuous actions; for discrete ones, give epsilon")
    if path is not None:
        _check_path(path)
    codec, at_once = spaces.as_shown(source.codec), source.most_at_once(in_training)
    at_once = at_once or _MOST_AT_ONCE
    env_seeds, own_seeds = np.random.SeedSequence([seed, _COLLECTING]).spawn(2)
    seeds, rng = stream_seeds(env_seeds, episodes), np.random.default_rng(own_seeds)
    played: list[Episode] = []
    for start in range(0, episodes, at_once):
        with contextlib.closing(source.make_seeded(seeds[start : start + at_once])) as env:
            played += _episodes(codec, *_play(agent, policy, env, selection, noise, rng))
    arrays = _with_d4rl_keys(codec, played)
    if path is not None and path.suffix.lower() == ".npz":
        with replacing(path) as file:
            np.savez(file, allow_pickle=False, **arrays)
    elif path is not None:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as aside:
            (whole := Path(aside, path.name)).mkdir()
            minari.write(whole, path.name, codec, played)
            whole.rename(path)
    return arrays


def _check_path(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists; choose another name, or delete it")
    if path.suffix.lower() in (".csv", ".tsv", ".parquet", ".hdf5", ".h5", ".npy", ".pkl"):
        raise InputError(f"collect writes an .npz file or a folder for Minari, not {path.suffix}")
    if path.suffix.lower() != ".npz":
        minari.require_installed()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {path.parent}: {error.strerror}") from error


def _play(
    agent: Agent,
    policy: Policy,
    env: HostEnv,
    selection: ActionSelection,
    noise: float,
    rng: np.random.Generator,
) -> tuple[TimeStep, np.ndarray, np.ndarray]:
    """One episode in each stream: its steps [T + 1, B], its actions [T, B], and each one's T."""
    carry, space = agent.initial_carry(policy.spec, env.streams), policy.spec.action
    key = rng.integers(2**32, size=2, dtype=np.uint32)
    timesteps, actions = [jax.tree.map(np.array, env.reset())], list[np.ndarray]()
    playing, lengths = np.ones(env.streams, bool), np.zeros(env.streams, int)
    while playing.any() and len(actions) < max(CUT_AFTER, env.codec.time_limit or 0):
        chosen, carry, key = choose(agent, policy, carry, env.timestep, key, selection)
        action = np.asarray(chosen)
        if noise and isinstance(space, Continuous):
            deviation = noise * space.centre_and_radius()[1]
            action = action + deviation * rng.standard_normal(action.shape, np.float32)
        actions.append(action)
        timesteps.append(jax.tree.map(np.array, env.step(action, playing)))
        lengths += playing
        playing &= ~env.episode_over
    return jax.tree.map(lambda *rows: np.stack(rows), *timesteps), np.stack(actions), lengths


def _episodes(
    codec: Codec, timesteps: TimeStep, actions: np.ndarray, lengths: np.ndarray
) -> Iterator[Episode]:
    """A stream of Atari has one for each life. Actions are those that the environment was given."""
    for stream, length in enumerate(lengths):
        ends = {*np.flatnonzero(timesteps.last[: length + 1, stream]).tolist(), length}
        start = 0
        for end in sorted(ends):
            if end > start:
                rows = slice(start, end + 1), stream
                step = jax.tree.map(lambda x, rows=rows: x[rows], timesteps)
                is_end = np.arange(start, end) == end - 1
                yield {
                    "observations": spaces.decode_obs(codec, step.obs),
                    "actions": codec.decode(actions[start:end, stream]),
                    "rewards": step.reward[1:],
                    "terminations": step.terminated[1:],
                    "truncations": is_end & ~step.terminated[1:],
                }
            start = end + 1


def _with_d4rl_keys(codec: Codec, played: list[Episode]) -> dict[str, np.ndarray]:
    def flat(episode: Episode) -> dict[str, np.ndarray]:
        obs = spaces.by_entry(codec.observation, episode["observations"]).items()
        actions = spaces.by_entry(codec.action, episode["actions"]).items()
        return {
            **{f"observations{entry}": x[:-1] for entry, x in obs},
            **{f"actions{entry}": x for entry, x in actions},
            "rewards": episode["rewards"],
            **{f"next_observations{entry}": x[1:] for entry, x in obs},
            "terminals": episode["terminations"],
            "timeouts": episode["truncations"],
        }

    pieces = [flat(episode) for episode in played]
    return {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}
