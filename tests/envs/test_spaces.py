"""Any of gymnasium's spaces: training, the actor and the export agree on what it means."""

import dataclasses
import functools
import json

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl_book as jrl
from jaxrl_book.core.spec import Discrete
from jaxrl_book.deploy.export import export_policy
from jaxrl_book.envs import resolve
from jaxrl_book.envs.obs_options import in_words
from jaxrl_book.envs.spaces import Codec, describe
from tests.envs.playing import play
from tests.helpers import small
from tests.tiny_envs import Strict

WHOLE = ["int8", "uint8", "int16", "int32", "uint32", "int64"]
SHAPES = st.sampled_from([(1,), (3,), (2, 2)])


@st.composite
def choices(draw):
    dtype, shape = draw(st.sampled_from(WHOLE)), draw(st.just(()) | SHAPES)
    least, most = max(np.iinfo(dtype).min, -(2**31)), min(np.iinfo(dtype).max, 2**31 - 1) - 4

    def each(values):
        return np.reshape([draw(values) for _ in range(int(np.prod(shape)))], shape)

    sizes, start = each(st.integers(1, 4)), each(st.integers(least, most))
    if shape:
        return spaces.MultiDiscrete(sizes, dtype, start=start)
    return spaces.Discrete(int(sizes), start=int(start), dtype=dtype)


@st.composite
def boxes(draw, shapes):
    dtype = draw(st.sampled_from([*WHOLE, "float16", "float32", "float64", "bool"]))
    if dtype == "bool":
        low, high = 0, 1
    elif dtype.startswith("float"):
        low, high = draw(st.sampled_from([(0.1, 0.3), (-7.7, -0.7), (5, 5), (-np.inf, 0.1)]))
    else:
        low, high = draw(st.sampled_from([(0, 1), (3, 100), (5, 5)]))
    shape = draw(shapes)
    return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), shape, dtype)


def nested(leaves):
    def containers(inner):
        keys = st.sampled_from(["wind", "tide", "a"])
        entries = st.dictionaries(keys, inner, min_size=1).map(lambda d: spaces.Dict([*d.items()]))
        return entries | st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)

    return st.recursive(leaves, containers, max_leaves=4)


CHOICES, VECTORS = choices() | SHAPES.map(spaces.MultiBinary), boxes(st.just(()) | SHAPES)
IMAGES = boxes(st.sampled_from([(4, 4), (2, 4, 4), (4, 5, 3), (2, 4, 4, 1)]))
OBSERVATIONS = nested(CHOICES | VECTORS | IMAGES)
ACTIONS = nested(CHOICES) | nested(VECTORS) | nested(CHOICES | VECTORS)
pytestmark = pytest.mark.filterwarnings("ignore:.*Casting input x")  # a Box of one number


def codec_for(observation, action):
    """As a run folder holds it."""
    codec = Codec(describe(observation, "observation"), describe(action, "action"))
    return Codec(**json.loads(json.dumps(dataclasses.asdict(codec))))


def sampled(space, rows):
    space.seed(0)
    each = [space.sample() for _ in range(rows)]
    return each, concatenate(space, each, create_empty_array(space, rows))


def assert_alike(a, b):
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-5), a, b)


def assert_within(space, batch, rows):
    actions = list(iterate(batch_space(space, rows), jax.device_get(batch)))
    assert len(actions) == rows and all(map(space.contains, actions)), actions


@given(OBSERVATIONS)
def test_an_observation_is_read_alike_alone_and_in_a_batch_and_loses_nothing(space):
    codec, (each, batch) = codec_for(space, spaces.Discrete(2)), sampled(space, 3)
    parts = jax.tree.leaves(codec.encode(batch))
    assert_alike(parts, jax.tree.leaves(codec.encode_each(each)))
    assert [(x.shape[1:], x.dtype) for x in parts] == [(p.shape, p.dtype) for p in codec.spec.parts]
    for row, obs in enumerate(each):
        numbers = np.concatenate([x[row].ravel() for x in parts])
        assert_alike(np.sort(numbers), np.sort(spaces.flatten(space, obs).astype(np.float32)))


@given(ACTIONS)
def test_whatever_an_agent_gives_becomes_an_action_in_the_space(space):
    codec, rng = codec_for(spaces.Discrete(2), space), np.random.default_rng(0)
    spec = codec.spec.action
    if isinstance(spec, Discrete):
        raw = rng.integers(0, spec.sizes, (5, *spec.shape), np.int32)
    else:
        raw = np.float32(rng.normal(0, 200, (5, *spec.shape)))
    assert_within(space, codec.decode(raw), 5)
    each = codec.actions.decode_each(raw)
    assert all(map(space.contains, each))
    if isinstance(spec, Discrete):  # no two choices are the same action
        flat = [tuple(spaces.flatten(space, action)) for action in each]
        assert len(set(flat)) == len(np.unique(raw, axis=0))


def check_training_the_actor_and_the_export(observation, action):
    received = []
    env = functools.partial(Strict, observation, action, received)
    agent = small("a2c_gae", rollout_length=4)
    run = jrl.fit(agent, env, steps=16, num_envs=2, eval_episodes=0, quiet=True)
    assert len(received) > 16 and all(map(action.contains, received))
    each, batch = sampled(observation, 3)
    run.export(run.path / "policy.bin")
    program = jax.export.deserialize(bytearray((run.path / "policy.bin").read_bytes()))
    together, exported = run.actor(batched=True)(batch), program.call(batch)
    assert_within(action, together, 3)
    assert_within(action, exported, 3)
    assert_alike(exported, together)
    alone = [run.actor()(obs) for obs in each]
    assert all(map(action.contains, alone))
    assert_alike(concatenate(action, alone, create_empty_array(action, 3)), together)


@pytest.mark.slow
@settings(max_examples=10)
@given(OBSERVATIONS, ACTIONS)
def test_training_the_actor_and_the_export_agree(observation, action):
    check_training_the_actor_and_the_export(observation, action)


def test_a_die_is_observed_and_a_mix_of_choices_and_boxes_is_played():
    arm = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(0.1, 0.3, (2,), np.float64)])
    check_training_the_actor_and_the_export(
        spaces.Discrete(6, start=1), spaces.Dict(grip=spaces.MultiBinary(2), arm=arm)
    )


def test_beside_a_box_the_largest_number_makes_the_choice():
    mixed = spaces.Tuple([spaces.Discrete(3, start=4), spaces.Box(0, 9, (1,))])
    codec = codec_for(spaces.Discrete(2), mixed)
    assert codec.spec.action.low == (-1, -1, -1, 0) and "largest wins" in in_words(codec)[0]
    for xp in (np, jnp):
        choice, amount = codec.decode(xp.asarray([[2.0, 3.0, 0.0, 12.0]]), xp)
        assert (choice.tolist(), amount.tolist()) == ([5], [[9]])


def test_a_dict_of_actions_means_the_same_in_any_order():
    entries = [("wind", spaces.Discrete(2)), ("tide", spaces.Discrete(3))]
    one, other = (codec_for(spaces.Discrete(2), spaces.Dict(x)) for x in (entries, entries[::-1]))
    assert one == other and one.actions.decode_each(np.array([[2, 1]])) == [{"tide": 2, "wind": 1}]


def test_choices_beyond_32_bits_are_read_but_not_exported():
    codec = codec_for(spaces.Discrete(2, start=2**40), spaces.Discrete(2, start=-(2**40)))
    assert codec.encode_each([2**40 + 1]).tolist() == [[0, 1]]
    assert codec.decode(np.int32([1])).tolist() == [1 - 2**40]
    with pytest.raises(jrl.InputError, match="32 bits"):
        export_policy(small("dqn"), None, codec)


def test_text_is_left_out_and_said_to_be():
    class Mission(gym.Space):
        """As MiniGrid's is."""

        def __init__(self):
            super().__init__(dtype=str)

        def sample(self, **_):
            return "get to the green goal square"

    space = spaces.Dict(mission=Mission(), note=spaces.Text(3), direction=spaces.Discrete(4))
    source = resolve.resolve(lambda: Strict(space, spaces.Discrete(2), []))
    assert play(source, 1).obs.shape == (2, 1, 4)
    mission, note = source.warnings()
    assert "['mission'] is text" in mission and "['note'] is text" in note


class Weather(gym.Env):
    """Pays for naming the wind, which is the opposite of the tide. `keys` sets their order."""

    action_space = spaces.Discrete(2)

    def __init__(self, *keys):
        sea = spaces.Dict([(key, spaces.Box(0, 1, (1,))) for key in keys])
        self.observation_space = spaces.Tuple([sea])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wind = self.np_random.integers(2)
        self.obs = ({"wind": np.float32([self.wind]), "tide": np.float32([1 - self.wind])},)
        return self.obs, {}

    def step(self, action):
        return self.obs, float(action == self.wind), True, False, {}


@pytest.mark.slow
def test_dict_entries_are_matched_by_key():
    first, other = (
        functools.partial(Weather, *keys) for keys in (("wind", "tide"), ("tide", "wind"))
    )
    agent, brief = small("a2c_gae", learning_rate=0.03, rollout_length=4), {"eval_episodes": 16}
    run = jrl.fit(agent, first, steps=1_000, num_envs=4, **brief)
    assert jrl.load(run.path, env=other).evaluate(16) == run.evaluate(16) == [1] * 16
    started = jrl.fit(agent, other, init_from=run, steps=8, num_envs=4, **brief)
    resumed = jrl.resume(started.path, env=other, steps=16)
    for later in (started, resumed):
        assert later.summary["evaluation"]["mean_return"] == 1
    assert resumed.actor()(({"tide": [0], "wind": [1]},)) == 1


@pytest.mark.parametrize("read", ["read_as", "read_like"])
def test_a_runs_order_is_kept_and_other_entries_are_refused(read):
    def source(**sizes):
        space = spaces.Dict(
            sea=spaces.Dict([(k, spaces.Box(0, 1, (n,))) for k, n in sizes.items()])
        )
        return resolve.resolve(lambda: Strict(space, spaces.Discrete(2), []))

    trained = source(wind=1, tide=2).codec
    codec = getattr(source(tide=2, wind=1), read)(trained).codec
    assert codec.encode_each([{"sea": {"tide": [2, 3], "wind": [1]}}]).tolist() == [[1, 2, 3]]
    for other, named in ((source(gust=1, tide=2), "'gust'"), (source(wind=2, tide=1), "'wind'")):
        with pytest.raises(jrl.InputError, match=f"{named}.* trained on"):
            _ = getattr(other, read)(trained).codec
