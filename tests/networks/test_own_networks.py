"""The user's own network: linen or NNX, with dropout and batch normalisation."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import nnx
from gymnasium import spaces

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.envs.spaces import Codec, describe
from jaxrl_book.runs.storage.state_files import named
from tests.helpers import DISCRETE, KEY, SMALL, random_batch, same, spec_for


class Switched(nn.Module):
    @nn.compact
    def __call__(self, x, train: bool):
        x = nn.BatchNorm(not train, momentum=0.75)(x)
        return nn.Dropout(0.5, deterministic=not train)(nn.Dense(16)(x))


class AlwaysOn(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.BatchNorm(False, momentum=0.75)(x)
        return nn.Dropout(0.5)(nn.Dense(16)(x), False)


class Modern(nnx.Module):
    def __init__(self, rngs, inputs=3):
        self.norm = nnx.BatchNorm(inputs, momentum=0.75, rngs=rngs)
        self.layers = nnx.List([nnx.Linear(inputs, 16, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)])

    def __call__(self, x):
        return self.layers[1](self.layers[0](self.norm(x)))


NETWORKS = {"switched": Switched(), "on": AlwaysOn(), "class": Modern, "nnx": Modern(nnx.Rngs(0))}


def running_means(params):
    return [x for name, x in named(params, "").items() if name.endswith("-mean")]


@pytest.mark.parametrize("kind", NETWORKS)
def test_layers_are_on_in_learning_and_off_in_acting(kind):
    agent = jrl.agents.DQN(network=NETWORKS[kind], n_step=1, max_grad_norm=1e-3)
    batch = random_batch(agent, DISCRETE)
    obs = batch.trajectory.timestep.obs[0]

    @jax.jit
    def tried(updates):
        state = agent.init(KEY, DISCRETE).replace(updates=updates)
        new, info = agent.update(state, batch, KEY)
        return (
            new,
            info.metrics["q"],
            [agent.action_values(new.policy, x)[0] for x in (obs, obs[:1])],
        )

    (new, q, (among_others, alone)), (_, next_q, _) = tried(0), tried(1)
    np.testing.assert_allclose(running_means(new.params), [0.25 * obs.mean(0)], atol=1e-6)
    assert not running_means(new.target_params)[0].any() and q != next_q
    np.testing.assert_allclose(among_others, alone, atol=1e-6)


@pytest.mark.parametrize("algo", ["ppo", "td3", "rainbow", "r2d2"])
def test_statistics_move_under_every_kind_of_update(algo):
    agent = ALGORITHMS[algo](network=Modern, **SMALL.get(algo, {}))
    spec = spec_for(algo)
    batch = random_batch(agent, spec)
    new = jax.jit(lambda: agent.update(agent.init(KEY, spec).replace(updates=1), batch, KEY)[0])()
    assert all(x.any() and np.isfinite(x).all() for x in running_means(new.params))
    assert len(running_means(new.params)) == {"ppo": 2, "td3": 3}.get(algo, 1)


def test_workers_learn_save_and_resume_exactly(tmp_path):
    agent = jrl.agents.A3C(network=lambda rngs: Modern(rngs, 4), horizon=400)
    options = {"actors": 2, "num_envs": 2, "eval_episodes": 0}
    whole = jrl.fit(agent, "CartPole-v1", steps=400, **options)
    jrl.fit(agent, "CartPole-v1", steps=200, out=tmp_path, **options)
    assert same(jrl.resume(tmp_path, agent=agent, steps=400).state, whole.state)
    assert all(x.any() for x in running_means(whole.state.params))


def test_a_plain_module_keeps_the_keys_that_release_one_saved():
    state = jax.eval_shape(lambda: jrl.agents.DQN(network=nn.Dense(5)).init(KEY, DISCRETE))
    assert [*named(state.params["torso"], "")] == ["-module-bias", "-module-kernel"]


def test_a_dict_reaches_the_network_by_name():
    space = spaces.Dict(
        camera=spaces.Box(0, 255, (3, 5, 5), np.uint8),
        arm=spaces.Tuple([spaces.Box(-9, 9, (2, 2)), spaces.Discrete(3)]),
    )
    codec, seen = Codec(describe(space, "observation"), describe(spaces.Discrete(2), "action")), []

    class Reader(nn.Module):
        def __call__(self, obs):
            seen.append(obs)
            return obs["arm"][1]

    agent, obs = jrl.agents.DQN(network=Reader(), obs_by_name=True), space.sample()
    agent.action_values(agent.init(KEY, codec.spec).policy, codec.encode_each([obs]))
    np.testing.assert_allclose(seen[-1]["camera"][0], obs["camera"].transpose(1, 2, 0) / 255, 1e-6)
    assert same(seen[-1]["arm"], (obs["arm"][0][None], np.eye(3)[[obs["arm"][1]]]))
    with pytest.raises(jrl.InputError, match="set obs_by_name"):
        agent.replace(obs_by_name=False).check(codec.spec)


class Pair(nn.Module):
    def __call__(self, x):
        return x, x


class Counter(nnx.Module):
    def __init__(self, rngs):
        self.calls = nnx.Variable(jax.numpy.zeros(()))

    def __call__(self, x):
        self.calls[...] += 1
        return x


class Foreign:
    def __call__(self, x):
        return x


@pytest.mark.parametrize(
    ("network", "named"),
    [
        (Switched, "an instance"),
        (Foreign(), "Rewrite it in flax"),
        (Pair(), "one array of features"),
        (nn.GRUCell(4), "must map a batch"),
        (Counter, "changes its calls"),
    ],
)
def test_anything_else_is_refused_with_what_to_do(network, named):
    with pytest.raises(jrl.InputError, match=named):
        jrl.agents.DQN(network=network).check(DISCRETE)
