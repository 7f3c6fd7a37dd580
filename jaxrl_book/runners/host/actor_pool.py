"""Open the environments of one process, each batch with its collector."""

import threading
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend.devices import Devices
from jaxrl_book.core.state import Policy
from jaxrl_book.envs.sources import Source
from jaxrl_book.runners.host.collector import Collector, acting_program
from jaxrl_book.runners.host.ragged import RaggedCollector


@dataclass(frozen=True)
class ActorPool:
    """The `actors` collectors of one process, each with `num_envs` environments."""

    source: Source
    num_envs: int
    actors: int
    seed: int
    stop: threading.Event
    devices: Devices

    def start(
        self, agent: Agent, policy: Policy, length: int, steps: int, closing: threading.Event
    ) -> Any:
        """`steps` joins the seed, so that a resumed run does not replay its first episodes."""
        act = self.devices.compile_actor(acting_program(agent, policy))

        def stop() -> bool:
            return self.stop.is_set() or closing.is_set()

        everyone = self.actors * jax.process_count()
        spec = self.source.codec.spec
        carries = jax.device_get(agent.initial_carry(spec, everyone * self.num_envs))
        whole_episodes = agent.experience.whole_episodes
        collectors: list[Collector] = []
        for actor in range(self.actors):
            index = jax.process_index() * self.actors + actor
            own = slice(index * self.num_envs, (index + 1) * self.num_envs)
            env_seed, act_seed = np.random.SeedSequence([self.seed, index, steps]).spawn(2)
            env = self.source.make(self.num_envs, env_seed, self.actors)
            carry = jax.device_put(jax.tree.map(lambda x, own=own: x[own], carries))
            key = act_seed.generate_state(2)
            arguments = env, act, carry, key, length, whole_episodes, stop, self.source.logged
            if env.resets_apart and not whole_episodes:
                collectors.append(
                    RaggedCollector(*arguments, goes_on=agent.experience.spans_rounds)
                )
            else:
                collectors.append(Collector(*arguments))
        return collectors
