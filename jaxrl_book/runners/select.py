"""Pick the runner for an agent's experience and an environment's backend."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend.devices import Devices
from jaxrl_book.data.split import training_steps
from jaxrl_book.envs.sources import CompiledSource
from jaxrl_book.errors import InputError
from jaxrl_book.runners import memory
from jaxrl_book.runners.base import Runner
from jaxrl_book.runners.compiled.grouped import compiled_runner
from jaxrl_book.runners.compiled.offline import OfflineRounds
from jaxrl_book.runners.compiled.rounds import Rounds, StaleRounds
from jaxrl_book.runners.host.actor_learner import ActorLearnerRunner
from jaxrl_book.runners.host.actor_pool import ActorPool
from jaxrl_book.runners.host.asynchronous import AsynchronousRunner
from jaxrl_book.runners.host.runner import HostRunner
from jaxrl_book.runners.layout import Layout
from jaxrl_book.runners.learn_step import LearnStep


def make_rounds(layout: Layout, agent: Agent) -> Rounds:
    if not isinstance(layout.source, CompiledSource):
        raise InputError(f"only environments in JAX compile; this is {layout.source.describe()}")
    if agent.experience.is_asynchronous:
        return StaleRounds(layout.source.env, layout.learner(agent), layout.actors or 1)
    return Rounds(layout.source.env, _learner_with_data(layout, agent))


def make_runner(
    layout: Layout,
    agents: Sequence[Agent],
    seeds: Sequence[int],
    stop: threading.Event,
    devices: Devices | None = None,
) -> Runner:
    """Only a compiled layout takes more than one agent and seed."""
    agent, devices = agents[0], devices or Devices(layout.devices)
    metrics = layout.abstract_shapes(agent).metric_names
    if layout.is_offline:
        rounds = OfflineRounds(_learner_with_data(layout, agent))
        return compiled_runner(rounds, agents, seeds, devices, metrics)
    if layout.is_compiled:
        return compiled_runner(make_rounds(layout, agent), agents, seeds, devices, metrics)
    actor_pool = ActorPool(
        layout.source, layout.num_envs, layout.actors or 1, seeds[0], stop, devices
    )
    obs_on_host = memory.replay_bytes_on_host(layout, agent) > 0
    learner = replace(_learner_with_data(layout, agent), obs_on_host=obs_on_host)
    if agent.experience.is_asynchronous:
        return AsynchronousRunner(agent, learner, actor_pool, devices, metrics, layout.max_lag == 0)
    if layout.actors:
        return ActorLearnerRunner(agent, learner, actor_pool, devices, metrics, layout.max_lag)
    return HostRunner(agent, learner, actor_pool, devices, metrics)


def _learner_with_data(layout: Layout, agent: Agent) -> LearnStep:
    if layout.data is None:
        return layout.learner(agent)
    steps = training_steps(layout.data, layout.source.codec, layout.held_out)
    return layout.learner(agent).with_data(steps)
