"""Random shifts and self-prediction. The latter's maths is checked in `parity`."""

import flax.linen as nn
import jax
import numpy as np
import pytest

from jaxrl_book import InputError, Spec
from jaxrl_book.agents import DQN
from jaxrl_book.agents.parts import random_shifts
from jaxrl_book.core.spec import Discrete, Observation
from tests.helpers import DISCRETE, KEY, assert_close, random_batch, random_state, same, small

FRAMES = Observation((2, 5, 7), "uint8", "frames")
IMAGES = Spec(FRAMES, Discrete(3))


def shifted(batch, spec, most):
    return jax.device_get(jax.jit(lambda: random_shifts.shifted(batch, spec, most, KEY))())


@pytest.mark.parametrize("image", [FRAMES, Observation((5, 7, 2), "float32", "channels_last")])
def test_each_image_moves_whole_by_any_offset_and_no_vector_does(image):
    agent, spec = small("dqn", random_shift=1), Spec((image, Observation((3,))), Discrete(3))
    batch = random_batch(agent, spec, size=900)
    old, new = (b.trajectory.timestep.obs for b in (batch, shifted(batch, spec, 1)))
    assert same(old[1], new[1]) and same(old[0][1:], new[0][1:])
    channels = -1 if image.layout == "channels_last" else 1
    before, after = (np.moveaxis(obs[0][0], channels, 1) for obs in (old, new))
    matches = np.array(
        [
            (after == before[:, :, (np.arange(5) + down).clip(0, 4)][..., columns]).all((1, 2, 3))
            for down in (-1, 0, 1)
            for columns in ((np.arange(7) + right).clip(0, 6) for right in (-1, 0, 1))
        ]
    )
    assert (matches.sum(0) == 1).all()
    assert matches.sum(1) == pytest.approx([100] * 9, abs=35)


@pytest.mark.parametrize(
    ("algo", "settings"), [("rainbow", {}), ("iqn", {}), ("dqn", {"self_prediction": 1.0})]
)
def test_an_update_shifts_what_predicts_and_not_what_the_target_is_made_from(algo, settings):
    agent, plain = small(algo, **settings, random_shift=2), small(algo, **settings)
    state, batch = random_state(plain, IMAGES), random_batch(plain, IMAGES)
    ours, unshifted = jax.jit(agent.update)(state, batch, KEY), jax.jit(plain.update)
    assert not np.allclose(ours[1].priorities, unshifted(state, batch, KEY)[1].priorities)
    assert_close(ours, unshifted(state, shifted(batch, IMAGES, 2), KEY))


def test_two_devices_shift_and_predict_as_one_does():
    agent = small("c51", random_shift=2, self_prediction=1.0, optimizer="sgd", learning_rate=1.0)
    state, batch = random_state(agent, IMAGES), random_batch(agent, IMAGES)
    halves = batch.replace(
        trajectory=jax.tree.map(lambda x: np.stack(np.split(x, 2, 1)), batch.trajectory),
        weight=batch.weight.reshape(2, -1),
    )
    update = jax.vmap(lambda half: agent.update(state, half, KEY, "d")[0].params, axis_name="d")
    first = jax.tree.map(lambda x: x[0], jax.jit(update)(halves))
    assert_close(first, jax.jit(agent.update)(state, batch, KEY)[0].params)


def test_a_batch_of_single_steps_trains_the_predictor_of_a_longer_window():
    agent = small("dqn", self_prediction=1.0, n_step=3)
    state, batch = random_state(agent, DISCRETE), random_batch(agent.replace(n_step=1), DISCRETE)
    learnt = jax.jit(agent.update)(state, batch, KEY)[0]
    old, new = (s.params["predictor"]["layers_0"]["kernel"] for s in (state, learnt))
    assert (old != new).any(1)[8:].tolist() == [True] * 3 + [False] * 6


class Headless(DQN):
    def model(self, spec):
        return nn.Dense(3)


@pytest.mark.parametrize(
    ("agent", "spec", "message"),
    [
        (DQN(random_shift=1), DISCRETE, "random_shift is for images"),
        (DQN(random_shift=5), IMAGES, r"less than the image's side \(5\)"),
        (Headless(self_prediction=1.0), DISCRETE, "needs `model` to be a QNetwork"),
    ],
)
def test_what_cannot_work_is_refused(agent, spec, message):
    with pytest.raises(InputError, match=message):
        agent.init(KEY, spec)
