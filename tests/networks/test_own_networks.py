"""The user's own network: linen or NNX, with dropout and batch normalisation."""

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from flax import nnx
from gymnasium import spaces

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.envs.spaces import Codec, describe
from jaxrl_book.runs.storage.state_files import named
from tests.helpers import (
    DISCRETE,
    KEY,
    SMALL,
    assert_close,
    random_batch,
    random_state,
    same,
    spec_for,
)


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
    def tried(key):
        new, info = agent.update(agent.init(KEY, DISCRETE), batch, key)
        return (
            new,
            info.metrics["q"],
            [agent.action_values(new.policy, x)[0] for x in (obs, obs[:1])],
        )

    (new, q, (among_others, alone)), (_, next_q, _) = tried(KEY), tried(KEY + 1)
    np.testing.assert_allclose(running_means(new.params), [0.25 * obs.mean(0)], atol=1e-6)
    assert not running_means(new.target_params)[0].any() and q != next_q
    np.testing.assert_allclose(among_others, alone, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo", "td3", "sac", "rainbow", "r2d2"])
def test_statistics_move_under_every_kind_of_update(algo):
    agent = ALGORITHMS[algo](network=Modern, **SMALL.get(algo, {}))
    spec = spec_for(algo)
    batch = random_batch(agent, spec)
    new = jax.jit(lambda: agent.update(agent.init(KEY, spec).replace(updates=1), batch, KEY)[0])()
    assert all(x.any() and np.isfinite(x).all() for x in running_means(new.params))
    assert len(running_means(new.params)) == {"ppo": 2, "td3": 3, "sac": 3}.get(algo, 1)


class OwnLoss(jrl.agents.DQN):
    def loss(self, params, state, batch, key, axis_name=None):
        q = self.n_step_transition(params, state, batch.trajectory)[0]
        return (q**2).mean(), jrl.Info({})


class OwnForward(jrl.agents.DQN):
    def forward(self, params, policy, obs):
        return 2 * super().forward(params, policy, obs)


@pytest.mark.parametrize("cls", [OwnLoss, OwnForward])
def test_a_subclass_that_passes_no_key_still_trains_with_dropout_and_statistics(cls):
    agent = cls(network=Switched(), n_step=1, optimizer=optax.adamw(0.1, weight_decay=0.5))
    batch = random_batch(agent, DISCRETE)
    update = jax.jit(lambda key: agent.update(agent.init(KEY, DISCRETE), batch, key))
    (new, info), (_, other) = update(KEY), update(KEY + 1)
    assert info.metrics["loss"] != other.metrics["loss"]
    statistics = new.params["torso"]["running_statistics"]["sum"]["batch_stats"]["BatchNorm_0"]
    obs = batch.trajectory.timestep.obs[0]
    assert_close(statistics, {"mean": 0.25 * obs.mean(0), "var": 0.75 + 0.25 * obs.var(0)})


def test_ones_own_gradient_of_the_loss_is_in_training_and_has_none_for_the_statistics():
    agent = jrl.agents.DQN(network=Switched(), n_step=1)
    state, batch = random_state(agent, DISCRETE, 0.1), random_batch(agent, DISCRETE)
    gradient = jax.jit(jax.grad(agent.loss, has_aux=True))
    (grads, info), (other, _) = (gradient(state.params, state, batch, k) for k in (KEY, KEY + 1))
    assert not same(grads, other) and not running_means(grads)[0].any()
    assert running_means(info.aux)[0].any()


def test_statistics_that_a_descent_of_ones_own_would_leave_behind_are_refused():
    agent = OwnLoss(network=Switched())
    state, batch = random_state(agent, DISCRETE), random_batch(agent, DISCRETE)
    with pytest.raises(jrl.InputError, match="would never move"):
        jax.eval_shape(lambda: agent.descend(state, lambda p: agent.loss(p, state, batch, KEY)))


def test_batch_norm_in_ones_own_model_trains_on_the_batch_and_acts_on_the_averages():
    class Normalised(jrl.agents.DQN):
        def model(self, spec):
            return jrl.networks.BatchNorm(momentum=0.75)

    agent = Normalised(n_step=1, learning_rate=1e-9)
    batch = random_batch(agent, DISCRETE)
    obs = batch.trajectory.timestep.obs[0]

    @jax.jit
    def tried():
        new = agent.update(agent.init(KEY, DISCRETE), batch, KEY)[0]
        in_training, _ = agent.forward(new.params, new, obs, key=KEY, training=True)
        return in_training, agent.action_values(new.policy, obs)

    acting = (obs - 0.25 * obs.mean(0)) / np.sqrt(0.75 + 0.25 * obs.var(0))
    assert_close(tried(), ((obs - obs.mean(0)) / obs.std(0), acting), 1e-4)


@pytest.mark.slow
def test_workers_learn_save_and_resume_exactly(tmp_path):
    agent = jrl.agents.A3C(network=lambda rngs: Modern(rngs, 4), horizon=400)
    options = {"actors": 2, "num_envs": 2, "eval_episodes": 0}
    whole = jrl.fit(agent, "CartPole-v1", steps=400, **options)
    jrl.fit(agent, "CartPole-v1", steps=200, out=tmp_path, **options)
    assert same(jrl.resume(tmp_path, agent=agent, steps=400).state, whole.state)
    assert all(x.any() for x in running_means(whole.state.params))


def test_a_plain_module_has_the_keys_that_checkpoints_hold():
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
