"""Record one greedy episode as a GIF or an MP4."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.state import Policy
from jaxrl_book.envs.sources import AtariSource, Source
from jaxrl_book.errors import InputError
from jaxrl_book.runners.evaluation import play

# A GIF is built in memory, so it keeps only the start of a long episode.
GIF_FRAMES = 1_000


def check_path(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise InputError(f"a video must end in .gif or .mp4, not {path.name!r}")
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist")


def record(agent: Agent, policy: Policy, source: Source, path: Path, seed: int) -> float:
    """Returns the episode's score."""
    import imageio.v2 as imageio

    check_path(path)
    fps = 15 if isinstance(source, AtariSource) else 25
    is_gif = path.suffix.lower() == ".gif"
    pace = {"duration": 1000 / fps, "loop": 0} if is_gif else {"fps": fps, "macro_block_size": 2}
    with contextlib.ExitStack() as stack:
        env = source.make(1, np.random.SeedSequence(seed), render=True)
        stack.callback(env.close)
        writers: list[Any] = []
        frames = 0

        def watch() -> None:
            nonlocal frames
            if is_gif and frames >= GIF_FRAMES:
                return
            picture = env.render()
            if not writers:  # only now, so that an environment with no picture leaves no file
                writers.append(stack.enter_context(imageio.get_writer(path, mode="I", **pace)))
            writers[0].append_data(picture)
            frames += 1

        return play(agent, policy, env, watch)[0]
