"""An actor refuses what would silently change its actions."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.deploy.actor import Actor
from jaxrl_book.runners.evaluation import ActionSelection
from tests.deploy.test_deploying import NESTED, trained
from tests.helpers import small

OBS = np.zeros(3)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_number_that_is_not_finite_is_named(bad):
    actor = Actor(*trained(small("dqn")))
    for obs in ([0, bad, 0], [OBS, [0, bad, 0]]):
        with pytest.raises(jrl.InputError, match=f"obs is not finite: it holds {bad}"):
            actor(np.array(obs))
    with pytest.raises(jrl.InputError, match="reward is not finite"):
        actor(OBS, bad)
    with pytest.raises(jrl.InputError, match=r"obs\['rest'\]\[1\] is not finite"):
        Actor(*trained(small("dqn"), NESTED))(NESTED.sample() | {"rest": (0, [bad, 0])})


def test_an_agent_that_trained_with_masks_needs_one():
    agent, state, codec = trained(small("dqn"))
    actor = Actor(agent, state, dataclasses.replace(codec, masks="info"))
    with pytest.raises(jrl.InputError, match="pass action_mask="):
        actor(OBS)
    with pytest.raises(jrl.InputError, match="needs 3 entries"):
        actor(OBS, action_mask=[True, False])
    with pytest.raises(jrl.InputError, match="has 3 rows, and obs has 2"):
        actor(np.zeros((2, 3)), action_mask=np.eye(3))
    assert [actor(OBS, action_mask=mask) for mask in np.eye(3)] == [5, 6, 7]


class Grudging(jrl.agents.SARSA):
    """Acts on the reward of the step before, and only while it explores."""

    def initial_carry(self, spec, streams):
        return {"reward": jnp.zeros(streams)}

    def act(self, policy, carry, timestep, key, greedy=False):
        jax.debug.callback(lambda obs: None, timestep.obs)  # as a debug print would
        action = jnp.zeros(len(timestep.first)) if greedy else carry["reward"] < 0
        return action.astype(jnp.int32), {"reward": timestep.reward}, {}


@pytest.mark.parametrize(
    ("agent", "sample", "reads"),
    [
        (small("r2d2"), False, True),
        (small("r2d2", feed_back=False), False, False),
        (Grudging(), True, True),
        (Grudging(), False, False),
    ],
)
def test_the_reward_is_needed_after_the_first_step_if_the_agent_reads_it(agent, sample, reads):
    actor = Actor(*trained(agent), ActionSelection(sample))
    actor(OBS)
    given = actor(OBS, 0.0)
    if reads:
        with pytest.raises(jrl.InputError, match=r"call actor\(obs, reward\)"):
            actor(OBS)
    else:
        actor.reset()
        assert [actor(OBS), actor(OBS)][1] == given
