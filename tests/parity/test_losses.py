"""Loss, gradients, priorities and parameters after several optimiser steps, against PyTorch."""

import functools
import os
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import torch

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.core.spec import Continuous, Discrete, Observation, Spec
from tests.helpers import DISCRETE, KEY, assert_close, random_batch, random_state, small
from tests.parity import (
    draws,
    torch_continuous,
    torch_offline,
    torch_policies,
    torch_quantiles,
    torch_values,
)
from tests.parity import torch_reference as reference

pytestmark = [pytest.mark.parity, pytest.mark.accelerator]

BOX = Spec(Observation((3,)), Continuous((-2.0, 0.0), (2.0, 5.0)))
ATARI = Spec(Observation((4, 84, 84), "uint8", "frames"), Discrete(3))
RMSPROP = {"optimizer": "rmsprop"}
PPO = {"normalize_rewards": False}
SYNCED = RMSPROP | {"target_period": 60}  # steps, of which a batch has about 40
CASES = [
    ("reinforce", torch_policies.reinforce, DISCRETE, {"baseline": False}),
    ("reinforce", torch_policies.reinforce, BOX, {"entropy_weight": 0.1}),
    ("sarsa", torch_values.sarsa, DISCRETE, RMSPROP | {"activation": "selu"}),
    ("dqn", torch_values.dqn, DISCRETE, {"n_step": 1, "target_update": "online"}),
    (
        "dqn",
        torch_values.dqn,
        DISCRETE,
        {"huber_delta": 1.0, "dueling": True, "max_grad_norm": 0.1},
    ),
    ("double_dqn", torch_values.dqn, DISCRETE, {"target_period": 2, "reward_scale": 0.5}),
    ("double_dqn_per", torch_values.dqn, DISCRETE, {"target_update": "polyak", "polyak": 0.3}),
    ("a2c_nstep", torch_policies.a2c, DISCRETE, RMSPROP | {"n_step": 3}),
    (
        "a2c_gae",
        torch_policies.a2c,
        BOX,
        RMSPROP | {"shared_torso": True, "normalize_advantages": True},
    ),
    ("ppo", torch_policies.ppo, DISCRETE, PPO | {"minibatches": 3}),
    (
        "ppo",
        torch_policies.ppo,
        BOX,
        PPO | {"minibatches": 1, "gaussian": "bounded", "activation": "relu6"},
    ),
    ("a3c", torch_policies.a3c, BOX, RMSPROP),
    ("a3c", torch_policies.a3c, DISCRETE, {"lstm_size": 5}),
    ("async_q", torch_values.asynchronous(1), DISCRETE, SYNCED),
    ("async_sarsa", torch_values.asynchronous(1, sarsa=True), DISCRETE, SYNCED),
    ("async_nstep_q", torch_values.asynchronous(99), DISCRETE, SYNCED),
    ("c51", torch_values.c51, DISCRETE, {"n_step": 1, "clip_rewards": True, "gamma": 1.0}),
    ("c51", torch_values.c51, DISCRETE, {"double_q": True, "dueling": True, "target_period": 2}),
    ("c51", torch_values.c51, DISCRETE, {"advantage_learning": 0.7, "target_period": 2}),
    ("r2d2", torch_values.r2d2, DISCRETE, {"target_period": 2}),
    ("ppo", torch_policies.ppo, DISCRETE, PPO | {"lstm_size": 4, "epochs": 1}),
    ("sac", torch_continuous.sac, BOX, {"temperature": 0.3, "polyak": 0.3, "n_step": 2}),
    ("td3", torch_continuous.td3, BOX, {"target_noise": 0.6, "polyak": 0.3, "layer_norm": True}),
    ("rainbow", torch_values.c51, DISCRETE, {"target_period": 2, "head_sizes": (4,)}),
    ("qr_dqn", torch_quantiles.qr_dqn, DISCRETE, {"target_period": 2, "kappa": 0.5}),
    ("iqn", torch_quantiles.iqn, DISCRETE, {"double_q": True, "noisy_layers": True}),
    ("pqn", torch_values.pqn, DISCRETE, {"max_grad_norm": 0.5}),
    ("impala", torch_policies.impala, DISCRETE, PPO | RMSPROP | {"max_rho": 1.3, "max_c": 0.9}),
    ("bc", torch_offline.bc, DISCRETE, {}),
    ("bc", torch_offline.bc, BOX, {}),
    ("td3_bc", torch_offline.td3_bc, BOX, {"target_noise": 0.6, "polyak": 0.3}),
    ("iql", torch_offline.iql, BOX, {"max_weight": 2.0, "polyak": 0.3, "n_step": 2}),
    ("cql", torch_offline.cql, DISCRETE, {"penalty_weight": 0.7, "target_period": 2}),
    *(
        (algo, torch_values.with_self_prediction(loss), DISCRETE, {"self_prediction": 0.7})
        for algo, loss in (
            ("dqn", torch_values.dqn),
            ("rainbow", torch_values.c51),
            ("qr_dqn", torch_quantiles.qr_dqn),
        )
    ),
]


def tensors(tree, trainable=False):
    return jax.tree.map(lambda x: torch.tensor(np.array(x), requires_grad=trainable), tree)


def arrays(tree):
    return jax.tree.map(lambda x: x.detach().numpy(), tree)


def streams(batch):
    batch = tensors(batch)
    trajectory = batch.trajectory
    columns = vars(trajectory.timestep) | {"action": trajectory.action} | trajectory.extras
    del columns["action_mask"], columns["is_normalized"]
    return [
        (
            [
                SimpleNamespace(**{k: v[min(t, len(v) - 1), b] for k, v in columns.items()})
                for t in range(len(trajectory.action) + 1)
            ],
            batch.weight[b],
            jax.tree.map(lambda x, b=b: x[b], trajectory.carry),
        )
        for b in range(len(batch.weight))
    ]


class RAdam(torch.optim.RAdam):
    """PyTorch adds epsilon before correcting the variance's bias, and optax after."""

    count = 0

    def step(self):
        self.count += 1
        self.param_groups[0]["eps"] = self.defaults["eps"] * (1 - 0.999**self.count) ** 0.5
        super().step()


def compare(agent, torch_loss, spec, tolerance=1e-5, scale=0.3, options=None):
    if isinstance(spec.action, Continuous):
        torch_loss = functools.partial(torch_loss, bounds=(spec.action.low, spec.action.high))
    state = random_state(agent, spec, scale)
    online, target = tensors(state.params, trainable=True), tensors(state.target_params)
    leaves = jax.tree.leaves(online)
    make = {"adam": torch.optim.Adam, "radam": RAdam, "rmsprop": torch.optim.RMSprop}[
        agent.optimizer
    ]
    optimizer = make(leaves, lr=agent.learning_rate, eps=agent.optimizer_eps)

    counts_steps = getattr(agent, "target_unit", None) == "steps"

    @functools.partial(jax.jit, compiler_options=options)
    def ours(state, batch):
        gradient = jax.value_and_grad(agent.objective(state, batch, KEY), has_aux=True)(
            state.params
        )
        state = agent.update(state, batch, KEY)[0]
        return gradient, agent.observe(state, batch.trajectory) if counts_steps else state

    steps_seen, syncs = 0, 0
    for update in range(1, 5):
        batch = random_batch(agent, spec, seed=update).replace(is_observed=True)
        ((loss, info), grads), state = ours(state, batch)
        frozen = tensors(arrays(online))
        actors_turn = update % getattr(agent, "actor_period", 1) == 0
        if hasattr(agent, "actor_period"):
            torch_loss = functools.partial(torch_loss, actors_turn=actors_turn)
        expected, priorities = torch_loss(agent, online, target or frozen, streams(batch))
        assert_close(loss, expected.item(), tolerance)
        slopes = torch.autograd.grad(expected, leaves, retain_graph=True, materialize_grads=True)
        assert_close(jax.tree.leaves(grads), arrays([*slopes]), tolerance)
        if priorities is not None:
            assert_close(info.priorities, np.array(priorities), tolerance)
        for minibatch in draws.minibatches(agent, len(batch.weight)):
            if minibatch:
                expected, _ = torch_loss(agent, online, frozen, streams(batch), **minibatch)
            optimizer.zero_grad()
            expected.backward()
            if agent.max_grad_norm:
                torch.nn.utils.clip_grad_norm_(leaves, agent.max_grad_norm)
            optimizer.step()
        assert_close(state.params, arrays(online), tolerance)

        if target and agent.target_update == "polyak":
            share, copied = agent.polyak * actors_turn, {name: online[name] for name in target}
            target = jax.tree.map(
                lambda t, o, share=share: t.lerp(o.detach(), share), target, copied
            )
        elif target and agent.target_unit == "updates" and update % agent.target_period == 0:
            target = tensors(arrays(online))
        elif counts_steps and steps_seen // agent.target_period > syncs:
            target, syncs = tensors(arrays(online)), syncs + 1
        assert_close(state.target_params, arrays(target), tolerance)
        steps_seen += sum(len(reference.steps(rows)) for rows, _, _ in streams(batch))
    assert syncs > 0 or not counts_steps


@pytest.mark.parametrize(("algo", "torch_loss", "spec", "settings"), CASES)
def test_agent_matches_torch(algo, torch_loss, spec, settings):
    # With the default epsilon, Adam turns a gradient of pure rounding noise into a full step.
    common = {"learning_rate": 3e-3, "optimizer_eps": 1e-3} | (
        {} if algo == "bc" else {"gamma": 0.9}
    )
    compare(small(algo, **common | settings), torch_loss, spec)


def test_every_agent_has_a_case():
    assert {case[0] for case in CASES} == set(ALGORITHMS)


@pytest.fixture
def as_really_compiled():
    """The runners' compiler options, with the tests' shortcuts undone."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", False)
    options = jrl.compiler_options()
    if "xla_cpu_use_fusion_emitters" in os.environ.get("XLA_FLAGS", ""):
        options |= {"xla_cpu_use_fusion_emitters": True}
    # An accelerator's default is to round the operands of a product.
    with jax.default_matmul_precision(None if jax.default_backend() == "cpu" else "highest"):
        yield options
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.mark.slow
@pytest.mark.parametrize("motion_gain", [None, 4.0])
def test_c51_matches_torch_through_the_nature_cnn(motion_gain, as_really_compiled):
    # tanh, because among this many ReLUs rounding switches one, and its gradient with it.
    settings = {"learning_rate": 1e-4, "optimizer_eps": 0.01 / 32, "motion_gain": motion_gain}
    agent = ALGORITHMS["c51"](v_min=-10, v_max=10, clip_rewards=True, activation="tanh", **settings)
    compare(agent, torch_values.c51, ATARI, scale=0.003, options=as_really_compiled)
