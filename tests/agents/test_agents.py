"""One contract for all agents, and what is particular to some."""

import dataclasses

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS, C51, DQN, PPO, SARSA
from jaxrl_book.agents.parts.exploration import epsilon
from jaxrl_book.core.counter import Counter
from jaxrl_book.core.spec import Continuous, Observation, Spec
from tests.helpers import (
    DISCRETE,
    KEY,
    assert_close,
    random_batch,
    random_state,
    same,
    small,
    spec_for,
)


def with_own_target(algo, slope):
    """The agent with a target of `slope` times something that the online network gives."""

    def target(t, atoms=None):
        if atoms is not None:
            return slope * t.q_online_next[:, 0]
        is_segment = isinstance(t, jrl.Segment)
        return slope * (t.value[1:] + t.reward**2 if is_segment else t.q_online_next.sum(-1))

    return small(algo, normalize_obs=True, target_fn=None if algo == "bc" else target)


def with_own_loss(algo):
    """Each optimiser step shrinks every weight by a fifth."""

    class Shrinking(ALGORITHMS[algo]):
        def loss(self, params, state, batch, key, axis_name=None):
            return optax.tree.vdot(params, params), jrl.Info({})

    plain = {"optimizer": "sgd", "learning_rate": 0.1, "max_grad_norm": None}
    return Shrinking(**small(algo, **plain).given())


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_contract(algo):
    """Pure, jittable, vmappable over float settings, stable in structure, and compiled once. A
    replaced target is used and passes no gradient, and a replaced loss is what is learnt from."""
    agent, shrinking, spec = small(algo, normalize_obs=True), with_own_loss(algo), spec_for(algo)
    chex.clear_trace_counter()

    @jax.jit
    @jax.vmap
    @chex.assert_max_traces(n=1)
    def step(agent, state, batch):
        trajectory = batch.trajectory
        timestep = jax.tree.map(lambda x: x[0], trajectory.timestep)
        action, carry, _ = agent.act(state.policy, trajectory.carry, timestep, KEY)
        new, info = agent.update(state, batch, KEY)

        def loss_at(slope):
            return with_own_target(algo, slope).loss(state.params, state, batch, KEY)[0]

        plain = shrinking.init(KEY, spec).replace(params=state.params, updates=jnp.int32(1))
        shrunk = shrinking.update(plain, batch, KEY)[0]
        replaced = jax.value_and_grad(loss_at)(agent.gamma), shrunk.params, shrunk.updates - 1
        return agent.observe(new, trajectory), info, action, carry, replaced

    def two(a, b):
        return jax.tree.map(lambda *xs: np.stack(xs), a, b)

    state, batch = random_state(agent, spec), random_batch(agent, spec).replace(is_observed=True)
    # Rows that are not transitions may hold anything.
    t = batch.trajectory
    scrambled = t.timestep.replace(reward=np.where(t.timestep.first, 99, t.timestep.reward))
    other = batch.replace(trajectory=t.replace(timestep=scrambled))
    agents, states = two(agent, agent.replace(learning_rate=0.1)), two(state, state)

    new, info, action, carry, replaced = first = step(agents, states, two(batch, batch))
    chex.assert_trees_all_equal(first, step(agents, states, two(batch, batch)))
    chex.assert_trees_all_equal(new, step(agents, states, two(other, other))[0])
    chex.assert_trees_all_equal_shapes_and_dtypes(new, states)
    chex.assert_trees_all_equal_shapes_and_dtypes(carry, two(t.carry, t.carry))
    chex.assert_shape(action, (2, 8, *spec.action.shape))
    chex.assert_tree_all_finite(info.metrics)
    actions = np.asarray(action)
    assert set(actions.ravel()) <= {0, 1, 2} if spec == DISCRETE else abs(actions).max() <= 1
    assert new.steps.low.tolist() == [t.valid.sum()] * 2
    moved = jax.tree.map(np.subtract, jax.device_get(new.params), states.params)
    slow, fast = np.sqrt(sum((x.reshape(2, -1) ** 2).sum(1) for x in jax.tree.leaves(moved)))
    assert 0 < 10 * slow < fast

    (loss, gradient), shrunk, steps = jax.tree.map(lambda x: np.asarray(x)[0], replaced)
    halved = step(jax.tree.map(lambda x: x * 0.5, agents), states, two(batch, batch))[-1]
    has_target = abs(loss - np.asarray(halved[0][0])[0]) > 1e-3
    assert has_target == (algo != "bc") and gradient == 0 and steps > 0
    assert_close(shrunk, jax.tree.map(lambda x: x * 0.8**steps, state.params))


class Tiny(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.gelu(nn.Dense(7, name="mine")(x))


def test_a_replaced_network_and_optimizer_are_used():
    agent = PPO(network=Tiny(), optimizer=optax.sgd(0.5), max_grad_norm=None)
    state = agent.init(KEY, DISCRETE)
    actor, critic = (state.params[name]["module"]["mine"] for name in ("torso", "critic_torso"))
    assert actor["kernel"].shape == (3, 7) and not same(actor, critic)
    new = agent.apply(state, optax.tree.ones_like(state.params))
    assert_close(new.params, jax.tree.map(lambda x: x - 0.5, state.params))


def test_a_replaced_exploration_rule_is_used():
    agent = DQN(exploration=lambda key, q, steps: q.argmin(-1))
    policy, timestep = random_state(agent, DISCRETE).policy, jrl.TimeStep.start(jnp.eye(3))
    worst = agent.action_values(policy, timestep.obs).argmin(-1)
    assert same(agent.act(policy, {}, timestep, KEY)[0], worst)


def constant_q(agent, q):
    """A state whose networks give `q` everywhere."""
    state = random_state(agent, DISCRETE)
    params = jax.tree.map(np.zeros_like, state.params)
    params["head"]["q"]["bias"] = jnp.array(q, jnp.float32)
    return state.replace(params=params, target_params=state.target_params and params)


def transitions(**changes):
    columns = dict(obs=np.zeros((2, 3)), action=[0, 0], reward=[1, 1], next_obs=np.zeros((2, 3)))
    ends = dict(terminated=[False, True], truncated=[True, False])
    return jrl.Batch.from_transitions(**columns | ends | changes)


def test_update_on_your_own_batch_gives_each_td_error():
    agent = small("dqn", gamma=0.9)
    _, info = jax.jit(agent.update)(constant_q(agent, [0, 10, 4]), transitions(), KEY)
    assert_close(info.td_errors, np.array([10.0, 1.0]))


def test_sarsa_uses_the_action_that_was_taken_next():
    agent = SARSA(gamma=0.9)
    state = constant_q(agent, [0, 10, 4])
    _, info = jax.jit(agent.loss)(state.params, state, transitions(next_action=[2, 2]), KEY)
    assert_close(info.td_errors, np.array([[4.6, 1.0]]))
    with pytest.raises(jrl.InputError, match="next_action"):
        agent.update(state, transitions(), KEY)


@pytest.mark.parametrize(
    "wrong",
    [
        {"reward": np.ones((2, 1))},
        {"terminated": [True]},
        {"next_obs": np.zeros((2, 4))},
        {"action": np.zeros((2, 1), int)},
        {"action": [0.5, 1.0]},
        {"obs": np.zeros((2, 5)), "next_obs": np.zeros((2, 5))},
    ],
)
def test_a_batch_of_the_wrong_shape_names_the_field(wrong):
    agent = small("dqn")
    with pytest.raises(jrl.InputError, match=f"^{next(iter(wrong))} "):
        agent.update(random_state(agent, DISCRETE), transitions(**wrong), KEY)


def test_c51_survives_huge_logits():
    agent = C51(num_atoms=3, v_min=-1, v_max=1, hidden_sizes=(4,))
    state = constant_q(agent, [1000, -1000, -1000] * 3)
    assert agent.loss(state.params, state, transitions(), KEY)[0] == pytest.approx(2000)


def test_the_target_network_is_a_copy_that_can_be_donated():
    agent = small("double_dqn")
    state = agent.init(KEY, DISCRETE)
    before = jax.tree.map(np.array, state.params)
    new, _ = jax.jit(agent.update, donate_argnums=0)(state, transitions(), KEY)
    assert same(new.target_params, before) and not same(new.params, before)


def test_the_learning_rate_falls_to_its_final_fraction():
    agent = small("dqn", optimizer="sgd", learning_rate=1, final_rate_fraction=0.2, horizon=100)
    state = constant_q(agent, [0, 0, 0])
    for steps, rate in ((0, 1.0), (50, 0.6), (500, 0.2)):
        at = state.replace(steps=Counter.of(steps))
        moved = agent.apply(at, optax.tree.ones_like(state.params)).params
        assert moved["head"]["q"]["bias"][0] == pytest.approx(-rate)


@pytest.mark.parametrize("algo", ["reinforce", "a2c_gae", "ppo", "a3c"])
def test_the_entropy_weight_falls_to_zero(algo):
    falling, half = small(algo, entropy_weight=2, entropy_steps=100), small(algo, entropy_weight=1)
    state, batch = random_state(half, DISCRETE), random_batch(half, DISCRETE)

    def losses():
        at = state.replace(steps=Counter.of(50))
        return [agent.loss(at.params, at, batch, KEY)[0] for agent in (falling, half)]

    assert_close(*jax.jit(losses)())


def test_published_exploration_schedules():
    c51 = jrl.make_agent("c51", "CartPole-v1", preset="reference")
    steps = jnp.array([0, 8_000, 16_000, 88_000, 160_000, 1e7])
    assert_close(epsilon(c51, steps), np.array([1, 0.55, 0.1, 0.055, 0.01, 0.01]))
    for preset, at, expected in (
        ("paper", 1.0, 0.4 ** np.array([1, 8])),
        ("reference", 0.0, np.array([0.1, 0.1 + 1 / 14])),
    ):
        r2d2 = jrl.make_agent("r2d2", "CartPole-v1", preset=preset)
        assert_close(epsilon(r2d2, at, r2d2.initial_carry(DISCRETE, 2)["rank"]), expected)


def test_the_log_probability_is_of_the_unclipped_sample():
    spec, agent = Spec(Observation((3,)), Continuous((0.0,), (5.0,))), small("ppo")
    timestep = jrl.TimeStep.start(jnp.zeros((500, 3)))
    carry = agent.initial_carry(spec, 500)
    action, _, extras = agent.act(agent.init(KEY, spec).policy, carry, timestep, KEY)
    assert action.min() < 0 and action.max() > 5
    assert_close(extras["log_prob"], jax.scipy.stats.norm.logpdf(action[:, 0], 2.5, 2.5))


def test_rewards_are_normalised_by_the_deviation_of_the_discounted_return():
    agent = small("ppo", gamma=0.5)
    no = np.zeros((4, 1), bool)
    timestep = jrl.TimeStep(np.zeros((4, 1, 3)), np.float32([[0], [2], [2], [2]]), no, no, no)
    trajectory = jrl.Trajectory(
        timestep, np.zeros((3, 1), int), {}, agent.initial_carry(DISCRETE, 1)
    )
    state = agent.observe(agent.init(KEY, DISCRETE), trajectory)
    _, segment = agent.read(state.params, state, trajectory)
    assert_close(segment.reward, np.full((3, 1), 2 / np.std([2, 3, 3.5])))


def test_agents_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        DQN().gamma = 0.5
