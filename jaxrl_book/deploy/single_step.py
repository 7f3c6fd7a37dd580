"""The greedy policy as a pure function of one observation. Both kinds of export trace it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jaxrl_book.agents.base import Agent
from jaxrl_book.core.state import Carry, Policy
from jaxrl_book.core.stream import TimeStep
from jaxrl_book.deploy.history import history_read
from jaxrl_book.envs.infos import MASK
from jaxrl_book.envs.spaces import Codec


class Decision(NamedTuple):
    """`action` is the environment's. `raw_action` is the agent's, before any clipping."""

    action: Any
    memory: jax.Array
    raw_action: jax.Array


class SingleStep:
    """From the environment's observation to its action, with no batch axis.

    `memory` is one float32 vector, of the entries of the carry that an action can depend on.
    """

    def __init__(self, agent: Agent, policy: Policy, codec: Codec) -> None:
        self._agent, self._codec = agent, codec
        self.history = history_read(agent, policy)
        self._fresh = agent.initial_carry(policy.spec, 1)
        self.memory_size = sum(x.size for x in self._remembered(self._fresh))
        # Otherwise there is none, or it is part of the observation.
        is_separate = codec.masks in ("info", "method")
        self.mask_size = sum(policy.spec.discrete().factors) if is_separate else 0

    def __call__(
        self,
        policy: Policy,
        obs: Any,
        reward: Any = 0.0,
        first: Any = True,
        memory: Any = 0.0,
        action_mask: Any = None,
    ) -> Decision:
        codec, carry = self._codec, self._carry(memory, first)
        obs, reward, first, mask = jax.tree.map(
            lambda x: jnp.asarray(x)[None], (obs, reward, first, action_mask)
        )
        mask = codec.encode_mask(obs[MASK], jnp) if codec.masks == "observation" else mask
        timestep = TimeStep.start(codec.encode(obs, jnp), mask).replace(reward=reward, first=first)
        key = jax.random.PRNGKey(0)
        raw, carry, _ = self._agent.act(policy, carry, timestep, key, greedy=True)
        action = jax.tree.map(lambda x: x[0], codec.decode(raw, jnp))
        memory = ravel_pytree(self._remembered(carry))[0].astype(jnp.float32)
        return Decision(action, memory, raw[0])

    def _remembered(self, carry: Carry) -> list[jax.Array]:
        leaves = jax.tree.leaves(carry)
        return [jnp.asarray(leaves[index], jnp.float32) for index in self.history.carry]

    def _carry(self, memory: Any, first: Any) -> Carry:
        """The entries that do not matter keep their first values."""
        start, unravel = ravel_pytree(self._remembered(self._fresh))
        leaves, structure = jax.tree.flatten(self._fresh)
        remembered = unravel(jnp.where(first, start, memory).astype(start.dtype))
        for index, x in zip(self.history.carry, remembered, strict=True):
            leaves[index] = x.astype(leaves[index].dtype)
        return jax.tree.unflatten(structure, leaves)
