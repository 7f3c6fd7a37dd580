"""Every agent still computes what was recorded. Never regenerate these records."""

import json
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.core.spec import Discrete, Observation
from tests.helpers import DISCRETE, KEY, ROOT, assert_close, noisy, random_batch, small

RECORDS = ROOT / "tests/fixtures/recorded"
SETTINGS = json.loads((RECORDS / "settings.json").read_text())
BOX = jrl.Spec.vector(3, action_size=2)
COMMON = {"normalize_obs": True, "horizon": 200, "optimizer_eps": 1e-3, "learning_rate": 1e-2}
CASES = {
    "reinforce": (BOX, {"normalize_rewards": True, "entropy_weight": 0.1, "entropy_steps": 90}),
    "sarsa": (DISCRETE, {"exploration": "boltzmann", "exploration_steps": 90}),
    "dqn": (DISCRETE, {"target_period": 2, "exploration_steps": 50, "huber_delta": 1.0}),
    "double_dqn": (DISCRETE, {"target_update": "polyak", "dueling": True}),
    "double_dqn_per": (DISCRETE, {"target_period": 10, "target_unit": "steps"}),
    "a2c_nstep": (DISCRETE, {"n_step": 3, "shared_torso": True}),
    "a2c_gae": (BOX, {"gaussian": "bounded", "normalize_advantages": True}),
    "ppo": (DISCRETE, {}),
    "a3c": (DISCRETE, {"lstm_size": 4}),
    "async_q": (DISCRETE, {"target_period": 50, "exploration_steps": 50}),
    "async_sarsa": (DISCRETE, {"target_period": 50, "epsilon_start_spread": 0.0}),
    "async_nstep_q": (DISCRETE, {"target_update": "online"}),
    "c51": (DISCRETE, {"target_period": 2, "double_q": True, "exploration_steps": 50}),
    "r2d2": (DISCRETE, {"target_period": 2, "exploration_steps": 50}),
}


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, x, train: bool):
        return nn.tanh(nn.BatchNorm(not train, momentum=0.75)(nn.Dense(5, use_bias=False)(x)))


IMAGES = jrl.Spec(Observation((2, 5, 7), "uint8", "frames"), Discrete(3))
JOINT = jrl.Spec(Observation((3,)), Discrete((2, 3)))
SYNCED = {"target_period": 2, "exploration_steps": 50}
MORE_CASES = {
    "sac": (BOX, {"warmup_steps": 10, "n_step": 2, "polyak": 0.3}),
    "td3": (BOX, {"warmup_steps": 10, "polyak": 0.3, "max_grad_norm": 0.5}),
    "rainbow": (DISCRETE, {"target_period": 2, "head_sizes": (4,)}),
    "qr_dqn": (DISCRETE, SYNCED | {"double_q": True, "noisy_layers": True}),
    "iqn": (IMAGES, SYNCED | {"double_q": True, "noisy_layers": True, "random_shift": 1}),
    "iqn.plain": (JOINT, SYNCED),
    "pqn": (DISCRETE, {"exploration_steps": 50}),
    "impala": (DISCRETE, {"lstm_size": 4, "normalize_advantages": True}),
    "ppo.lstm": (JOINT, {"lstm_size": 4}),
    "dqn.options": (IMAGES, {"random_shift": 1, "self_prediction": 0.7, "target_update": "online"}),
    "rainbow.options": (IMAGES, {"random_shift": 1, "self_prediction": 0.7, "target_period": 2}),
    "dqn.own": (DISCRETE, SYNCED | {"network": Normalised()}),
    "ppo.own": (DISCRETE, {"network": Normalised()}),
}


def computed(case):
    """Seeded weights, then three rounds of acting, updating and observing."""
    spec, settings = (CASES | MORE_CASES)[case]
    agent = small(case.partition(".")[0], **COMMON | settings)

    @jax.jit
    def one_round(state, batch):
        trajectory = batch.trajectory
        timestep = jax.tree.map(lambda x: x[0], trajectory.timestep)
        acted = agent.act(state.policy, trajectory.carry, timestep, KEY)
        state, info = agent.update(state, batch, KEY)
        return agent.observe(state, trajectory), {"acted": acted, "info": info}

    state = jax.device_get(jax.jit(lambda: agent.init(KEY, spec))())
    results = {"start": state.params, "rounds": []}
    state = state.replace(params=noisy(state.params, 1, 0.1 if case.endswith("own") else 0.3))
    for seed in range(3):
        state, seen = jax.device_get(one_round(state, random_batch(agent, spec, seed)))
        results["rounds"].append(seen)
    results["rounds"] = [r | {"info": r["info"].replace(aux=None)} for r in results["rounds"]]
    leaves = jax.tree.leaves_with_path(results | {"end": state})
    return {jax.tree_util.keystr(path, simple=True, separator="-"): x for path, x in leaves}


@pytest.mark.parametrize("algo", CASES)
def test_seeded_actions_losses_and_updates(algo):
    with np.load(RECORDS / f"{algo}.npz") as recorded:
        assert_close(computed(algo), dict(recorded))


@pytest.mark.parametrize("case", MORE_CASES)
def test_more_seeded_actions_losses_and_updates(case):
    with np.load(Path(__file__).with_name("recorded.npz")) as recorded:
        ours = {n.partition("/")[2]: recorded[n] for n in recorded if n.startswith(f"{case}/")}
    assert_close(computed(case), ours)


@pytest.mark.parametrize("algo", SETTINGS)
def test_every_field_keeps_its_default(algo):
    agent = ALGORITHMS[algo]()
    now = {name: getattr(agent, name) for name in SETTINGS[algo]}
    assert json.loads(json.dumps(now)) == SETTINGS[algo]
