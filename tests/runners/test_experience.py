"""A new kind of experience is one class, which every runner serves."""

import dataclasses

import numpy as np
import pytest

import jaxrl_book as jrl
from tests.helpers import small
from tests.runners.test_runners import REPLAY, after, average


@pytest.mark.parametrize(
    ("algo", "settings", "backend"),
    [("dqn", REPLAY, "gymnax"), ("sarsa", {}, "gymnasium"), ("async_q", {}, "gymnax")],
)
def test_update_gets_the_batch_that_the_experience_prepared(algo, settings, backend):
    plain = small(algo, normalize_rewards=False, **settings)

    class Relabelled(type(plain.experience)):
        def prepare(self, batch, key):
            timestep = batch.trajectory.timestep
            timestep = timestep.replace(reward=np.float32(7) + 0 * timestep.reward)
            return batch.replace(trajectory=batch.trajectory.replace(timestep=timestep))

    class Telling(type(plain)):
        @property
        def experience(self):
            return Relabelled(**dataclasses.asdict(super().experience))

        def loss(self, params, state, batch, key, axis_name=None):
            loss, _ = super().loss(params, state, batch, key, axis_name)
            return loss, jrl.Info({"reward": batch.trajectory.timestep.reward.mean()})

    _, report = after(8, Telling(**plain.given()), backend=backend)
    assert average(report, "reward") == pytest.approx(7)
