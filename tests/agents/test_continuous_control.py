"""Agents with continuous actions avoid the mistakes that public code has made."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl_book as jrl
from jaxrl_book.core.counter import Counter
from jaxrl_book.core.spec import Continuous, Observation, Spec
from jaxrl_book.distributions import SquashedGaussian
from jaxrl_book.runs.plan import make_plan
from tests.helpers import (
    CONTINUOUS_ONLY,
    KEY,
    ONLINE_CONTINUOUS,
    assert_close,
    random_batch,
    random_state,
    same,
    small,
)

UNIT = Spec.vector(3, action_size=2)
WIDE = Spec(Observation((3,)), Continuous((-20.0, 3.0), (20.0, 4.0)))


def test_the_tanh_correction_and_its_gradient_are_finite_at_saturation():
    def log_prob(mean):
        return SquashedGaussian(mean, 1e-3).sample_and_log_prob(KEY)[1]

    near, far = jnp.array([20.0, -20.0]), jnp.array([50.0, -50.0])
    assert_close(log_prob(far) - log_prob(near), np.float32(4 * 30))
    assert_close(jax.grad(log_prob)(far), np.array([2.0, -2.0]))


@pytest.mark.parametrize("algo", ONLINE_CONTINUOUS)
def test_the_range_of_the_actions_changes_nothing_but_their_scale(algo):
    """That covers the tanh correction, the entropy's target, and both of TD3's noises."""
    agent = small(algo, warmup_steps=0)
    state, batch = random_state(agent, UNIT), random_batch(agent, UNIT)
    timestep = jax.tree.map(lambda x: x[0], batch.trajectory.timestep)

    def seen_as_unit(spec):
        here = state.replace(spec=spec, updates=1)
        taken = batch.trajectory.replace(action=spec.action.from_unit(batch.trajectory.action))
        loss, info = agent.loss(here.params, here, batch.replace(trajectory=taken), KEY)
        return spec.action.to_unit(agent.act(here.policy, {}, timestep, KEY)[0]), loss, info

    assert_close(*jax.jit(lambda: (seen_as_unit(WIDE), seen_as_unit(UNIT)))())


@pytest.mark.parametrize("algo", CONTINUOUS_ONLY)
def test_the_actors_loss_does_not_move_the_critics(algo):
    agent = small(algo)
    state, batch = random_state(agent, UNIT).replace(updates=1), random_batch(agent, UNIT)

    def apart_from_the_critics_own(params):
        loss, info = agent.loss(params, state, batch, KEY)
        return loss - info.metrics["critic_loss"]

    grads = jax.jit(jax.grad(apart_from_the_critics_own))(state.params)
    assert optax.tree.norm(grads["critics"]) < 1e-6 and optax.tree.norm(grads["actor"]) > 1e-2


def test_the_temperatures_gradient_is_the_excess_entropy_whatever_alpha_is():
    agent = small("sac")
    state, batch = random_state(agent, UNIT), random_batch(agent, UNIT)
    gradient = jax.jit(jax.grad(agent.loss, has_aux=True))
    for log_alpha in (0.0, -9.0):
        params = state.params | {"log_alpha": np.float32(log_alpha)}
        grads, info = gradient(params, state, jrl.Batch.of(batch.trajectory), KEY)
        assert_close(grads["log_alpha"], info.metrics["entropy"] + 2)


def test_td3s_target_noise_differs_for_every_sample_and_dimension():
    seen = []
    agent = small("td3", target_fn=lambda t: seen.append(t.next_action) or t.reward)
    state, batch = random_state(agent, WIDE), random_batch(agent, WIDE, size=2_000)
    state = state.replace(target_params=optax.tree.zeros_like(state.params))
    noise = jax.jit(lambda: (agent.loss(state.params, state, batch, KEY), seen[0])[1])()
    assert abs(noise).max() == 0.5
    np.testing.assert_allclose(np.cov(noise.T), 0.2**2 * np.eye(2), atol=0.004)


def test_td3s_actor_its_optimiser_and_the_targets_move_on_every_second_update():
    agent = small("td3")
    states, update = [random_state(agent, UNIT)], jax.jit(agent.update)
    for seed in range(4):
        states.append(jax.device_get(update(states[-1], random_batch(agent, UNIT, seed), KEY)[0]))

    def moved(part):
        return [not same(part(old), part(new)) for old, new in itertools.pairwise(states)]

    assert moved(lambda s: s.params["critics"]) == [True] * 4
    for part in (
        lambda s: s.params["actor"],
        lambda s: s.opt_state["actor"],
        lambda s: s.target_params,
    ):
        assert moved(part) == [False, True, False, True]
    assert states[-1].opt_state["actor"].count == 2


@pytest.mark.parametrize("algo", ONLINE_CONTINUOUS)
def test_actions_are_uniform_until_the_warm_up_ends(algo):
    agent, timestep = small(algo, warmup_steps=50), jrl.TimeStep.start(np.zeros((2_000, 3)))
    policy = random_state(agent, WIDE).policy
    policy.params["actor"]["output"]["bias"][2:] = -9  # SAC's deviation
    act = jax.jit(lambda steps: agent.act(policy.replace(steps=steps), {}, timestep, KEY)[0])
    before, after = (WIDE.action.to_unit(act(Counter.of(steps))) for steps in (49, 50))
    np.testing.assert_allclose(np.cov(before.T), np.eye(2) / 3, atol=0.03)
    assert abs(before).max() <= 1 and after.std(0).max() < 0.15


@pytest.mark.parametrize(
    ("algo", "env", "advice"),
    [("sac", "Pong", "discrete. Use rainbow, pqn"), ("iqn", "Pendulum-v1", "Use sac, td3, ppo")],
)
def test_a_wrong_pairing_names_agents_that_would_work(algo, env, advice):
    with pytest.raises(jrl.InputError, match=advice):
        make_plan(algo, env).check()


@pytest.mark.parametrize("algo", ["td3", "sac", "dqn"])
@pytest.mark.parametrize("high", [np.inf, float(np.finfo(np.float32).max)])
def test_unbounded_actions_are_left_to_the_policy_gradients(algo, high):
    with pytest.raises(jrl.InputError, match=r"\. Use ppo, impala"):
        small(algo).init(KEY, Spec(Observation((3,)), Continuous((0.0, 0.0), (1.0, high))))


def test_a_gaussian_policy_starts_at_initial_std_times_half_the_range():
    def deviations(agent):
        state = agent.init(KEY, WIDE)
        first = jax.tree.map(lambda x: x[None], jrl.TimeStep.start(WIDE.zero_obs(1)))
        return agent.forward(state.params, state, {}, first)[0].std[0, 0]

    swept = jax.tree.map(lambda *x: jnp.array(x), *(small("ppo", initial_std=s) for s in (1, 0.5)))
    assert_close(jax.jit(jax.vmap(deviations))(swept), np.array([[20, 0.5], [10, 0.25]]))
    with pytest.raises(jrl.InputError, match="initial_std has no effect on discrete actions"):
        small("ppo", initial_std=0.5).init(KEY, jrl.Spec.vector(3, num_actions=2))
