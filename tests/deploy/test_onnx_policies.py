"""An ONNX file acts as the actor does: for every agent, every space, and one's own networks."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from gymnasium import spaces
from hypothesis import given, settings

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.deploy.actor import Actor
from tests.deploy.policies import CHOICE, RANGE, VECTOR, exported, play_both, signature, untrained
from tests.envs.test_spaces import ACTIONS, OBSERVATIONS, assert_within
from tests.helpers import CONTINUOUS_ONLY, SMALL, small

IMAGE = spaces.Box(0, 255, (12, 12, 3), np.uint8)
NESTED = spaces.Dict(
    image=spaces.Box(0, 255, (5, 5, 2), np.uint8),
    rest=spaces.Tuple([spaces.Discrete(4, start=-1), spaces.Box(0, 1, (2,), np.float64)]),
)
pytestmark = pytest.mark.filterwarnings("ignore:.*Casting input x")  # a Box of one number


def random_masks(*shape):
    return lambda rng, rows: rng.random((rows, *shape)) < 0.6


def check_policy(folder, policy, observations=VECTOR, masks=None):
    """The file's inputs and outputs. A policy that always did the same would prove little."""
    session = exported(folder, *policy)
    actions = play_both(session, policy, observations, masks)
    assert any(len(np.unique(x, axis=0)) > 1 for x in actions.values())
    return signature(session)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_agent_with_its_default_preset(algo, tmp_path):
    is_real = algo in CONTINUOUS_ONLY
    task, sizes = "Pendulum-v1" if is_real else "CartPole-v1", SMALL.get(algo, {})
    agent = jrl.make_agent(algo, task, normalize_obs=True, hidden_sizes=(16,), **sizes)
    if is_real:
        found = check_policy(tmp_path, untrained(agent, actions=RANGE))
        assert found == ({"obs": [3]}, ["action"])
        return
    policy = untrained(agent, masks={"info": np.ones(3)})
    inputs, outputs = check_policy(tmp_path, policy, masks=random_masks(3))
    past = {"reward": [], "first": [], "memory": [2 * 5 + 1]} if algo == "r2d2" else {}
    assert list(inputs.items()) == [("obs", [3]), *past.items(), ("action_mask", [3])]
    assert outputs == (["action", "next_memory"] if past else ["action"])


def test_an_lstm_on_a_dict_with_an_image_remembers_only_what_the_actor_needs(tmp_path):
    agent = small("ppo", lstm_size=3, normalize_obs=True, normalize_rewards=True)
    inputs, outputs = check_policy(tmp_path, untrained(agent, NESTED, RANGE), NESTED)
    entries = {"obs.image": [5, 5, 2], "obs.rest.0": [], "obs.rest.1": [2]}
    assert inputs == entries | {"first": [], "memory": [2 * 3]}, "not the critic's, nor the return"
    assert outputs == ["action", "next_memory"]


class Patient(jrl.agents.SARSA):
    """Acts on the reward of three steps ago, and counts its steps for nothing."""

    def initial_carry(self, spec, streams):
        return {name: jnp.ones(streams) for name in ("a", "b", "c", "steps")}

    def act(self, policy, carry, timestep, key, greedy=False):
        after = {
            "a": timestep.reward,
            "b": carry["a"],
            "c": carry["b"],
            "steps": carry["steps"] + 1,
        }
        return (carry["c"] < 0).astype(jnp.int32), after, {}


class Prompt(jrl.agents.SARSA):
    def act(self, policy, carry, timestep, key, greedy=False):
        return (timestep.reward < 0).astype(jnp.int32), carry, {}


@pytest.mark.parametrize(
    ("agent", "past"),
    [
        (Patient(), {"reward": [], "first": [], "memory": [3]}),
        (Prompt(), {"reward": []}),
        pytest.param(
            small("r2d2", feed_back=False), {"first": [], "memory": [10]}, marks=pytest.mark.slow
        ),
    ],
)
def test_only_what_can_change_an_action_is_an_input(agent, past, tmp_path):
    assert check_policy(tmp_path, untrained(agent))[0] == {"obs": [3]} | past


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"network": "tiny", "layer_norm": True, "hidden_sizes": (48,)},
        {"network": "residual", "normalize_obs": True, "unit_free": True, "activation": "tanh"},
    ],
)
def test_images(options, tmp_path):
    check_policy(tmp_path, untrained(small("a2c_gae", **options), IMAGE, RANGE), IMAGE)


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train)(nn.Conv(4, (3, 3))(x))
        x = nn.avg_pool(nn.Dropout(0.5, deterministic=not train)(nn.silu(x)), (4, 4), (4, 4))
        return nn.GroupNorm(2)(nn.ConvTranspose(4, (2, 2), (2, 2))(x)).reshape(len(x), -1)


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, x):
        tokens = nn.Embed(19, 8)(jnp.round(x).astype(int) + 9).cumsum(1)
        tokens += nn.MultiHeadDotProductAttention(2)(nn.RMSNorm()(tokens))
        tokens = nn.RNN(nn.GRUCell(8))(nn.gelu(tokens, approximate=False))
        return tokens.max(1)


class InNnx(nnx.Module):
    def __init__(self, rngs):
        self.dense, self.norm = nnx.Linear(3, 8, rngs=rngs), nnx.BatchNorm(8, rngs=rngs)

    def __call__(self, x):
        return nnx.elu(self.norm(self.dense(x)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "observations"),
    [(Normalised, IMAGE), (Transformer, VECTOR), (lambda: InNnx(nnx.Rngs(0)), VECTOR)],
)
def test_a_network_of_ones_own(make, observations, tmp_path):
    policy = untrained(jrl.agents.A2CGAE(network=make()), observations, RANGE)
    check_policy(tmp_path, policy, observations)


@pytest.mark.slow
@settings(max_examples=25)
@given(OBSERVATIONS, ACTIONS)
def test_any_spaces(tmp_path, observations, actions):
    policy = untrained(small("a2c_gae"), observations, actions)
    played = iter(play_both(exported(tmp_path, *policy), policy, observations).values())

    def nested(space):
        if isinstance(space, spaces.Dict):
            return {key: nested(space[key]) for key in sorted(space)}
        return tuple(map(nested, space)) if isinstance(space, spaces.Tuple) else next(played)

    assert_within(actions, nested(actions), 45)


@pytest.mark.slow
def test_choices_beyond_32_bits_and_hidden_entries(tmp_path):
    far = spaces.Discrete(4, start=2**40)
    check_policy(tmp_path, untrained(small("dqn"), far, spaces.Discrete(9, start=-(2**40))), far)
    agent, state, codec = untrained(small("sac", normalize_obs=True), actions=RANGE)
    wider = spaces.Box(-9, 9, (5,))
    codec = dataclasses.replace(untrained(agent, wider, RANGE)[2], keep=[4, 0, 1])
    check_policy(tmp_path, (agent, state, codec), wider)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["dqn", "ppo"])
def test_masks_of_several_choices(algo, tmp_path):
    pair = spaces.MultiDiscrete([2, 3], start=[1, 0])
    for shape in [(5,), (2, 3)]:  # end to end, or a table of the joint actions
        policy = untrained(small(algo), actions=pair, masks={"method": np.ones(shape)})
        masks = random_masks(int(np.prod(shape)))
        assert check_policy(tmp_path, policy, masks=masks)[0]["action_mask"] == [np.prod(shape)]

    def by_key(rng, rows):
        return {"wind": random_masks(2)(rng, rows), "tide": random_masks(3)(rng, rows)}

    named = spaces.Dict([("wind", spaces.Discrete(2)), ("tide", CHOICE)])
    offered = jax.tree.map(lambda x: x[0], by_key(np.random.default_rng(0), 1))
    policy = untrained(small(algo), actions=named, masks={"info": offered})
    assert check_policy(tmp_path, policy, masks=by_key)[1] == ["action.tide", "action.wind"]


def test_a_mask_in_the_observation_is_no_input_of_its_own_and_is_obeyed(tmp_path):
    observations = spaces.Dict(action_mask=spaces.Box(0, 1, (3,)), seen=VECTOR)
    policy = untrained(small("sarsa"), observations, masks={"observation": np.ones(3)})
    feed = {"obs.action_mask": np.eye(3, dtype="f"), "obs.seen": np.zeros((3, 3), "f")}
    session = exported(tmp_path, *policy)
    assert list(signature(session)[0]) == list(feed)
    assert session.run(None, feed)[0].tolist() == [5, 6, 7]


@pytest.mark.slow
def test_whole_numbers_beyond_32_bits(tmp_path):
    policy = untrained(small("sac"), actions=spaces.Box(0, 2**40, (2,), np.int64))
    (found,) = exported(tmp_path, *policy).run(None, {"obs": np.eye(3, dtype="f")})
    assert found.dtype == np.int64 and found.min() > 2**32
    np.testing.assert_allclose(found, Actor(*policy)(np.eye(3)), atol=2**40 * 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "actions"), [("r2d2", CHOICE), ("sac", RANGE)])
def test_in_jaxs_64_bit_mode(algo, actions, tmp_path):
    with jax.enable_x64(True):
        check_policy(tmp_path, untrained(small(algo, normalize_obs=True), NESTED, actions), NESTED)


def test_two_entries_cannot_share_a_name(tmp_path):
    observations = spaces.Dict({"a.b": VECTOR, "a": spaces.Dict(b=VECTOR)})
    with pytest.raises(jrl.InputError, match=r"both be called obs\.a\.b"):
        exported(tmp_path, *untrained(small("sarsa"), observations))
