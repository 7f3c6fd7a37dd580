"""Record one episode as a GIF or an MP4."""

import contextlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.state import Carry, TrainState
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.deploy.actor import beliefs_of
from jaxrl_book.envs.sources import AtariSource, Source
from jaxrl_book.errors import InputError
from jaxrl_book.runners.evaluation import ActionSelection, cut_notice, play
from jaxrl_book.runs.display import warn
from jaxrl_book.runs.storage.files import require_place_for

# A GIF is built in memory, so it keeps only the start of a long episode.
GIF_FRAMES = 1_000


def check_path(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise InputError(f"a video must end in .gif or .mp4, not {path.name!r}")
    require_place_for(path)


def record(
    agent: Agent,
    state: TrainState,
    source: Source,
    path: Path,
    seed: int,
    selection: ActionSelection,
    with_beliefs: bool,
    longest: int = 0,
) -> float:
    """Returns the episode's score. `longest` is as for `evaluate`."""
    import imageio.v2 as imageio

    check_path(path)
    fps = 15 if isinstance(source, AtariSource) else 25
    is_gif = path.suffix.lower() == ".gif"
    pace = {"duration": 1000 / fps, "loop": 0} if is_gif else {"fps": fps, "macro_block_size": 2}
    with contextlib.ExitStack() as stack:
        panel = _panel(agent, state, source) if with_beliefs else None
        env = source.make(1, seeds := np.random.SeedSequence(seed), render=True)
        stack.callback(env.close)
        writers: list[Any] = []
        frames = 0

        def watch(carry: Carry, action: jax.Array) -> None:
            nonlocal frames
            if is_gif and frames >= GIF_FRAMES:
                return
            image = env.render()
            if panel:
                seen = beliefs_of(agent, state, carry, env.timestep), action
                image = panel.beside(image, *jax.tree.map(lambda x: np.asarray(x)[0], seen))
            if not writers:  # only now, so that an environment with no image leaves no file
                writers.append(stack.enter_context(imageio.get_writer(path, mode="I", **pace)))
            writers[0].append_data(image)
            frames += 1

        played = play(agent, state.policy, env, seeds, selection, watch, longest)
    if notice := cut_notice(played.summary()):
        warn(notice)
    return played.returns[0]


def _panel(agent: Agent, state: TrainState, source: Source) -> Any:
    from jaxrl_book.deploy.belief_panel import BeliefPanel  # late: matplotlib is slow to load

    inputs = agent.initial_carry(state.spec, 1), TimeStep.start(state.spec.zero_obs(1))
    names = source.protocol.action_names() if isinstance(source, AtariSource) else None
    return BeliefPanel(jax.eval_shape(beliefs_of, agent, state, *inputs), state.spec.action, names)
