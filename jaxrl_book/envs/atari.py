"""One Atari protocol on top of two emulators, envpool and ale-py.

The emulators only skip, pool, shrink and start games. They disagree about lives, stacks and
rewards, so those are handled here, once.
"""

import abc
import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.envpool import make_pool, step_pool
from jaxrl_book.envs.host import HostEnv
from jaxrl_book.envs.images import push_frame
from jaxrl_book.envs.spaces import Codec
from jaxrl_book.errors import InputError

FRAME_SKIP, STACK, SIDE, NOOP_MAX, TIME_LIMIT = 4, 4, 84, 30, 27_000
_NAME = re.compile(r"(?:ALE/)?(\w+?)(NoFrameskip|Deterministic)?(?:-v(\d+))?", re.IGNORECASE)
# These ship with ale-py, but need two players.
_MULTIPLAYER = {"combat", "joust", "maze_craze", "warlords"}


@functools.cache
def games() -> dict[str, str]:
    """Each game's usual name, with its ROM's."""
    from ale_py import roms

    playable = sorted(set(roms.get_all_rom_ids()) - _MULTIPLAYER)
    return {rom.title().replace("_", ""): rom for rom in playable}


def envpool_name(game: str) -> str:
    return "".join(word.capitalize() for word in games()[game].split("_")) + "-v5"


def parse_name(name: str) -> tuple[str, float] | None:
    """The game and its chance of sticky actions, or None if this is not an Atari name."""
    match = _NAME.fullmatch(name)
    if not match:
        return None
    stem, variant, version = match.groups()
    game = {game.lower(): game for game in games()}.get(stem.lower().replace("_", ""))
    if game is None:
        return None
    if version is None and not variant:
        return game, 0.0
    if (version == "5" and not variant) or (version in ("0", "4") and variant):
        return game, 0.0 if version == "4" else 0.25
    return None


def refuse_lookalike(name: str) -> None:
    """For a name that no backend has."""
    match = _NAME.fullmatch(name)
    if match and (parsed := parse_name(match[1])):
        game, is_old = parsed[0], match[3] in ("0", "4")
        why = "skips a random number of frames" if is_old else "does not exist"
        raw = f"; or ale_py:{name} for gymnasium's own, with no preprocessing" if is_old else ""
        raise InputError(f"{name} {why}; use {game}, ALE/{game}-v5 or {game}NoFrameskip-v4{raw}")


@functools.cache  # loading a game takes a while
def _action_names(game: str, full_action_set: bool) -> tuple[str, ...]:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale = ale_py.ALEInterface()
    ale.loadROM(str(ale_py.roms.get_rom_path(games()[game])))
    actions = ale.getLegalActionSet() if full_action_set else ale.getMinimalActionSet()
    return tuple(action.name for action in actions)


@dataclass(frozen=True)
class Protocol:
    game: str
    sticky_actions: float
    life_loss: bool
    time_limit: int
    full_action_set: bool = False

    def __str__(self) -> str:
        return (
            f"frame skip {FRAME_SKIP}, stack {STACK} of {SIDE}x{SIDE}, up to {NOOP_MAX} no-ops, "
            f"sticky actions {self.sticky_actions:g}, a lost life "
            f"{'ends' if self.life_loss else 'does not end'} an episode for learning, "
            f"raw whole-game scores, at most {self.time_limit:,} steps"
            f"{', all 18 actions' if self.full_action_set else ''}"
        )

    def action_names(self) -> list[str]:
        return list(_action_names(self.game, self.full_action_set))

    def codec(self) -> Codec:
        observation = {"type": "Box", "shape": [STACK, SIDE, SIDE], "dtype": "uint8", "axes": "CHW"}
        sizes = [len(self.action_names())]
        action = {"type": "Discrete", "shape": [], "dtype": "int32", "sizes": sizes, "start": [0]}
        return Codec(observation, action, self.time_limit, frames=True)


class Emulator(abc.ABC):
    """Whole games as single frames."""

    @abc.abstractmethod
    def reset(self) -> tuple[np.ndarray, np.ndarray]:
        """`frame, lives`."""

    @abc.abstractmethod
    def step(self, action: np.ndarray, ids: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """`frame, reward, terminated, truncated, lives`."""

    def render(self) -> np.ndarray | None:
        return None

    @abc.abstractmethod
    def close(self) -> None: ...


class EnvpoolEmulator(Emulator):
    def __init__(self, protocol: Protocol, seeds: list[int], threads: int, render: bool) -> None:
        self._pool = make_pool(
            envpool_name(protocol.game),
            seeds,
            threads,
            render,
            stack_num=1,
            frame_skip=FRAME_SKIP,
            noop_max=NOOP_MAX,
            repeat_action_probability=protocol.sticky_actions,
            max_episode_steps=protocol.time_limit,
            full_action_space=protocol.full_action_set,
        )

    def reset(self) -> tuple[np.ndarray, np.ndarray]:
        frame, info = self._pool.reset()
        return frame, info["lives"]

    def step(self, action: np.ndarray, ids: np.ndarray | None) -> tuple[np.ndarray, ...]:
        frame, reward, _, truncated, info = step_pool(self._pool, action, ids)
        # envpool's own flag hides a game that ends on the very step of the time limit.
        return frame, reward, info["terminated"].astype(bool), truncated, info["lives"]

    def render(self) -> np.ndarray:
        return np.array(self._pool.render()[0])

    def close(self) -> None:
        self._pool.close()


class AleEmulator(Emulator):
    """One ale-py environment per stream: its pools cannot step only some of their members."""

    def __init__(self, protocol: Protocol, seeds: list[int]) -> None:
        from ale_py.vector_env import AtariVectorEnv

        self._seeds = seeds
        self._envs: list[Any] = [
            AtariVectorEnv(
                games()[protocol.game],
                num_envs=1,
                num_threads=1,
                stack_num=1,
                frameskip=FRAME_SKIP,
                noop_max=NOOP_MAX,
                repeat_action_probability=protocol.sticky_actions,
                max_num_frames_per_episode=protocol.time_limit * FRAME_SKIP,
                reward_clipping=False,
                full_action_space=protocol.full_action_set,
            )
            for _ in seeds
        ]

    def reset(self) -> tuple[np.ndarray, np.ndarray]:
        starts = [env.reset(seed=seed) for env, seed in zip(self._envs, self._seeds, strict=True)]
        frames, lives = zip(*((frame, info["lives"]) for frame, info in starts), strict=True)
        return np.concatenate(frames), np.concatenate(lives)

    def step(self, action: np.ndarray, ids: np.ndarray | None) -> tuple[np.ndarray, ...]:
        envs = self._envs if ids is None else [self._envs[i] for i in ids]
        for env, own in zip(envs, action, strict=True):
            env.send(own[None])  # all run at once, each in its own thread
        rows = [(*row[:4], row[4]["lives"]) for row in (env.recv() for env in envs)]
        return tuple(np.concatenate(column) for column in zip(*rows, strict=True))

    def close(self) -> None:
        self._envs.clear()


class AtariEnv(HostEnv):
    """With `life_loss`, a lost life is a termination, and the step after it is its reset.

    That step presses FIRE, which some games wait for, and refills the stack. The game goes on,
    so any reward on it still counts in the score.
    """

    releases_interpreter = True

    def __init__(self, emulator: Emulator, protocol: Protocol, codec: Codec, streams: int) -> None:
        self.streams, self.codec = streams, codec
        self._emulator, self._life_loss = emulator, protocol.life_loss
        names = protocol.action_names()
        self._serve = names.index("FIRE") if "FIRE" in names else 0

    def reset(self) -> TimeStep:
        frame, lives = self._emulator.reset()
        self._lives = lives.copy()
        self.timestep = TimeStep.start(np.repeat(frame, STACK, axis=1))
        return self.timestep

    def advance(self, action: np.ndarray, ids: np.ndarray | None) -> TimeStep:
        rows = slice(None) if ids is None else ids
        first = self.timestep.last[rows]
        # One emulator accepts a wrong action silently and the other hangs.
        if action.min() < 0 or action.max() >= self.codec.action["sizes"][0]:
            raise InputError(f"action out of range: {action}")
        action = np.where(first, self._serve, action).astype(np.int32)
        frame, reward, terminated, truncated, lives = self._emulator.step(action, ids)
        self.mark_over(terminated | truncated, ids)
        if self._life_loss:
            terminated = terminated | (~first & (lives > 0) & (lives < self._lives[rows]))
        self._lives[rows] = lives
        stack = push_frame(self.timestep.obs[rows], frame, first)
        return TimeStep(stack, reward.astype(np.float32), first, terminated, truncated)

    def render(self) -> np.ndarray:
        image = self._emulator.render()
        if image is not None:
            return image
        # ale-py's vector environment has no screen to show but the agent's own.
        return np.kron(self.timestep.obs[0, -1, :, :, None], np.ones((3, 3, 3), np.uint8))

    def close(self) -> None:
        self._emulator.close()
