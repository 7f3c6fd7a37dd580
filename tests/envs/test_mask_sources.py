"""A mask is used, or it is an error, on every backend."""

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import jaxrl_book as jrl
from tests.envs.playing import play, resolved
from tests.envs.test_refusals import InJax
from tests.tiny_envs import Counting, gymnax_counting

TWO, THREE = np.array([0, 1]), np.array([0, 0, 1])
PAIR = spaces.MultiDiscrete([2, 3])
NAMED = spaces.Dict(wind=spaces.Discrete(2), tide=spaces.Discrete(3))


def masked(*masks, action=Counting.action_space):
    """An environment whose reset and steps give these masks in turn, and then the last."""

    class Masked(Counting):
        action_space = action

        def reset(self, **_):
            return super().reset()[0], self.info()

        def step(self, action):
            return *super().step(action)[:4], self.info()

        def info(self):
            mask = masks[min(self.count, len(masks) - 1)]
            return {} if mask is None else {"action_mask": mask}

    return Masked


def on_each(factory):
    return [factory, SyncVectorEnv([factory])]


@pytest.mark.parametrize("env", on_each(masked(None, None, None, TWO)))
def test_a_mask_that_first_comes_late_is_an_error_unless_masks_are_off(env):
    source = resolved(env)
    for later in (source, source.read_as(source.codec)):
        with pytest.raises(jrl.InputError, match=r"later step.*--no-action-masks"):
            play(later, 3)
    assert play(resolved(env, action_masks=False), 3).action_mask is None


def test_a_mask_that_only_step_gives_is_an_error_in_jax():
    class Hinting(type(gymnax_counting())):
        def step_env(self, *arguments):
            return *super().step_env(*arguments)[:4], {"action_mask": jnp.array(TWO)}

    for env in (Hinting(), InJax(info={"action_mask": TWO})):
        with pytest.raises(jrl.InputError, match="later step"):
            jrl.fit("sarsa", env)
        assert resolved(env, action_masks=False).env.logged == []


def test_a_step_with_no_mask_allows_everything():
    rows = play(resolved(masked(None, TWO, None)), 2)
    assert rows.action_mask[:, 0].tolist() == [[1, 1], [0, 1], [1, 1]]


def test_a_method_that_gives_no_mask_at_first_is_still_asked():
    class Asked(Counting):
        def action_masks(self):
            return TWO if self.count == 2 else None

    assert play(resolved(Asked), 2).action_mask[:, 0].tolist() == [[1, 1], [1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("action", "mask", "named"),
    [
        (spaces.Discrete(2), THREE, r"needs 2 entries, but has shape \(3,\)"),
        (PAIR, np.ones((3, 2)), r"needs 2 \+ 3 entries"),
        (PAIR, (THREE, TWO), r"has shape \(3,\) and \(2,\)"),
        (spaces.MultiDiscrete([3, 3]), np.ones((3, 2)), r"needs 3 \+ 3 entries"),
        (NAMED, np.ones(5), "dictionary with the same keys"),
        (spaces.Box(0, 1, (2,)), TWO, "no Box"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused_unless_masks_are_off(action, mask, named):
    for env in on_each(masked(mask, action=action)):
        with pytest.raises(jrl.InputError, match=f"{named}.*--no-action-masks"):
            jrl.fit("ppo", env)
        assert resolved(env, action_masks=False).codec.masks is None


@pytest.mark.parametrize(
    ("later", "named"), [(THREE, "needs 2 entries"), (np.array([0, -np.inf]), "zeros and ones")]
)
def test_a_mask_that_goes_wrong_later_is_an_error(later, named):
    with pytest.raises(jrl.InputError, match=named):
        play(resolved(masked(TWO, TWO, later)), 2)


def test_a_mask_of_the_wrong_shape_is_refused_in_jax():
    class Wide(InJax):
        def reset(self, key):
            return 0, jnp.zeros(1), {"action_mask": THREE}

    with pytest.raises(jrl.InputError, match="needs 2 entries"):
        jrl.fit("sarsa", Wide(info={"action_mask": THREE}))


@pytest.mark.parametrize(
    ("action", "mask", "flat"),
    [
        (PAIR, [TWO, THREE], [0, 1, 0, 0, 1]),
        (spaces.Tuple(NAMED.values()), (TWO, THREE), [0, 1, 0, 0, 1]),
        (NAMED, {"wind": TWO, "tide": THREE}, [0, 0, 1, 0, 1]),
        (PAIR, np.outer(TWO, THREE), [0, 0, 0, 0, 0, 1]),
        (spaces.Box(1, 2, (2,), int), np.stack([TWO, TWO]), [0, 1, 0, 1]),
    ],
)
def test_the_shapes_that_fit(action, mask, flat):
    for env in on_each(masked(mask, action=action)):
        assert play(resolved(env), 1).action_mask[:, 0].tolist() == [flat] * 2


def test_a_mask_in_the_observation_must_be_in_its_space():
    class Undeclared(Counting):
        observation_space = spaces.Dict(count=Counting.observation_space)

        def reset(self, **_):
            return {"count": np.zeros(1), "action_mask": TWO}, {}

    with pytest.raises(jrl.InputError, match="observation_space lacks"):
        jrl.fit("sarsa", Undeclared)


@pytest.mark.parametrize(
    ("name", "place", "options"),
    [("Maze-v0", "observation", 4), ("Play2048-v1", "info", 4), ("Tetris-v0", "observation", 40)],
)
def test_envpool_gives_its_masks(name, place, options):
    masks = play(source := resolved(name), 1, 8).action_mask
    assert source.codec.masks == place and masks.shape == (2, 8, options) and 0 < masks.mean() < 1
