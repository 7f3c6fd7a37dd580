"""How much memory a run needs, and where its replay must live for that."""

import jax

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend import memory_budget, platform
from jaxrl_book.backend.footprint import size_of
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.envs.sources import CompiledSource
from jaxrl_book.errors import InputError
from jaxrl_book.replay import frames
from jaxrl_book.runners.compiled.runner import LOG_BYTES
from jaxrl_book.runners.host.host_replay import SLICES_AHEAD
from jaxrl_book.runners.layout import Layout


def require_enough(layout: Layout, agent: Agent) -> None:
    on_host = replay_bytes_on_host(layout, agent)
    memory_budget.require_on_host(
        on_host * layout.devices, layout.streams * layout.source.host_bytes_per_stream
    )
    memory_budget.require_on_device(footprint(layout, agent, bool(on_host)), layout.devices)
    if layout.data is not None:
        row = jax.eval_shape(lambda: TimeStep.blank(layout.source.codec.spec, 1))
        size = size_of(row) * len(layout.data.places) + size_of(layout.data.action)
        free = memory_budget.free_on_device(layout.devices)
        if size > (left := free - footprint(layout, agent, bool(on_host)).total):
            raise InputError(
                f"the data needs {size / 1e9:,.3g} GB of {platform.name()} memory, and the run "
                f"leaves only {left / 1e9:,.3g} GB; use a part of it"
            )


def footprint(layout: Layout, agent: Agent, obs_on_host: bool = False) -> memory_budget.Footprint:
    train, buffer_state, trajectory, scratch, _ = layout.abstract_shapes(agent)
    learner, replay, actors = layout.learner(agent), size_of(buffer_state), layout.actors or 0
    # A trajectory is there as it is collected, and again as the learner is given it.
    weights, experience = size_of(train), 2 * size_of(trajectory)
    if isinstance(layout.source, CompiledSource):
        experience += LOG_BYTES + 2 * learner.local_streams * layout.source.env.bytes_per_stream
    if agent.experience.is_asynchronous:
        return memory_budget.Footprint(
            replay, *(x * (1 + actors) for x in (weights, experience, scratch))
        )
    if obs_on_host:
        needs, stored = learner.replay(agent).needs, buffer_state.ring.rows["timestep"].obs
        replay -= size_of(stored)
        rows = (needs.length + 1 + frames.history(learner.spec)) * needs.batch_size
        batch = size_of(stored) * rows // needs.capacity
        slices = min(learner.round_length(agent), learner.max_updates(agent))
        scratch += batch * -(-learner.max_updates(agent) // slices) * (1 + SLICES_AHEAD)
    weights += size_of(train.policy) * min(actors, 1) * (2 + layout.max_lag)
    return memory_budget.Footprint(replay, weights, experience, scratch)


def replay_bytes_on_host(layout: Layout, agent: Agent) -> int:
    """For each device: nothing, or replay's observations if they are to be in host memory."""
    if not agent.experience.replay or layout.is_compiled or layout.hindsight:
        return 0
    fits = platform.is_cpu() or footprint(layout, agent).total <= memory_budget.free_on_device(
        layout.devices
    )
    if layout.replay_on == "device" or (layout.replay_on == "auto" and fits):
        return 0
    return size_of(layout.abstract_shapes(agent).buffer_state.ring.rows["timestep"].obs)


def describe_replay(layout: Layout, agent: Agent) -> str | None:
    """Where replay lives, if there was a choice to make."""
    needed = footprint(layout, agent)
    size = f"Replay ({needed.replay * layout.devices / 1e9:,.1f} GB)"
    if not replay_bytes_on_host(layout, agent):
        is_choice = agent.experience.replay and not platform.is_cpu()
        return f"{size} is on the device." if is_choice else None
    if layout.replay_on == "host":
        return f"{size} is in host memory."
    advice = memory_budget.withheld_by_jax(
        needed.total - memory_budget.free_on_device(layout.devices)
    )
    placed = f"{size} does not fit on the device, so it is in host memory."
    return f"{placed} {advice}." if advice else placed
