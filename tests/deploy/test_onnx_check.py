"""Exporting refuses a file that differs from the actor, and no file for its rounding alone."""

import functools
import re
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import jaxrl_book as jrl
from jaxrl_book.agents.parts import obs_scaling
from jaxrl_book.deploy.onnx import policy as onnx_policy
from jaxrl_book.deploy.onnx.file import write_onnx
from jaxrl_book.deploy.onnx.graph import rewritten
from jaxrl_book.deploy.onnx.samples import sample_inputs
from tests.deploy.policies import CHOICE, RANGE, exported, play_both, untrained
from tests.helpers import small

SLIGHTLY_WRONG = rewritten(lambda x, **_: 1.01 / jnp.sqrt(x))


def mistranslate(monkeypatch, primitive, rule):
    monkeypatch.setitem(onnx_policy.RULES, primitive, rule)


@pytest.mark.parametrize(
    ("actions", "primitive", "rule", "what"),
    [
        (RANGE, "rsqrt", SLIGHTLY_WRONG, "action is"),
        (CHOICE, "argmax", onnx_policy.RULES["argmin"], "action is"),
        # With one action to choose, only the values can show it.
        (spaces.Discrete(1), "rsqrt", SLIGHTLY_WRONG, "a value behind its action is"),
        (
            CHOICE,
            "rsqrt",
            lambda g, out, x, **_: g.result("nowhere", out.shape, out),
            "cannot load",
        ),
    ],
)
def test_a_wrong_file_is_an_error_and_the_old_one_stays(
    actions, primitive, rule, what, tmp_path, monkeypatch
):
    policy = untrained(small("reinforce", layer_norm=True), actions=actions)
    export = functools.partial(write_onnx, path := tmp_path / "policy.onnx", *policy, {})
    export()
    before = path.read_bytes()
    mistranslate(monkeypatch, primitive, rule)
    with pytest.raises(jrl.InputError, match=f"onnxruntime {what}"):
        export()
    assert [x.read_bytes() for x in tmp_path.iterdir()] == [before]


@pytest.mark.slow
def test_a_memory_that_is_passed_on_wrongly_is_an_error(tmp_path, monkeypatch):
    policy = untrained(small("ppo", lstm_size=4), actions=RANGE)
    monkeypatch.setattr(onnx_policy.SingleStep, "_carry", lambda self, memory, first: self._fresh)
    with pytest.raises(jrl.InputError, match="does not match the actor"):
        write_onnx(tmp_path / "policy.onnx", *policy, {})


@pytest.mark.parametrize("unit_free", [False, True])
def test_the_observations_tried_are_like_the_runs_own(unit_free):
    """Or the normaliser would clip them all alike, and hide what comes after it."""
    _, state, codec = untrained(small("dqn", normalize_obs=True, unit_free=unit_free))
    rng = np.random.default_rng(0)
    seen = np.float32(rng.normal([1e4, 0, -5], [10, 1e-6, 1], (500, 3)))
    empty = obs_scaling.empty(codec.spec, unit_free)
    moments = jax.jit(obs_scaling.observed, static_argnums=0)(
        codec.spec, empty, seen, np.ones(500, bool), None
    )
    tried = next(sample_inputs(codec, state.replace(obs_moments=moments).policy, 20, 25, rng))
    standard = ((tried["obs"] - seen.mean(0)) / seen.std(0)).reshape(-1, 3)
    np.testing.assert_allclose([standard.mean(0), standard.std(0) - 1], 0, atol=0.15)


def with_near_ties(algo):
    """Every action has the same weights, but for their last bits."""
    agent, state, codec = untrained(
        small(algo, hidden_sizes=(64,), dueling=False), actions=spaces.Discrete(6)
    )
    rng = np.random.default_rng(0)

    def alike(x):
        return np.float32(x[..., :1] * rng.normal(1, 1e-7, x.shape)) if x.shape[-1] == 6 else x

    return agent, state.replace(params=jax.tree.map(alike, state.params)), codec


@pytest.mark.parametrize("algo", ["sarsa", pytest.param("r2d2", marks=pytest.mark.slow)])
def test_near_ties_are_counted_and_are_no_error(algo, tmp_path, monkeypatch):
    # Other rounding than JAX's, on any processor.
    product = onnx_policy.RULES["dot_general"]

    def rounded_otherwise(graph, out, x, kernel, **params):
        return product(graph, out, x, np.nextafter(kernel, np.float32(9)), **params)

    mistranslate(monkeypatch, "dot_general", rounded_otherwise)
    said = write_onnx(tmp_path / "policy.onnx", *with_near_ties(algo), {})
    assert int(re.search(r"At (\d+) observation\(s\), rounding alone", said)[1]) > 0


def test_near_ties_excuse_no_action_that_the_actor_could_not_take(tmp_path, monkeypatch):
    mistranslate(monkeypatch, "argmax", rewritten(lambda x, **_: jnp.int32(x.argmin(-1)) + 6))
    with pytest.raises(jrl.InputError, match="does not match the actor"):
        write_onnx(tmp_path / "policy.onnx", *with_near_ties("sarsa"), {})


@pytest.mark.slow
@pytest.mark.parametrize("actions", [RANGE, spaces.Discrete(18)])
def test_bfloat16_is_exported_in_32_bits_and_still_checked(actions, tmp_path, monkeypatch):
    policy = untrained(small("ppo", bfloat16=True, hidden_sizes=(64, 64)), actions=actions)
    write_onnx(tmp_path / "policy.onnx", *policy, {})
    mistranslate(monkeypatch, "add", onnx_policy.RULES["sub"])
    with pytest.raises(jrl.InputError, match="does not match the actor"):
        write_onnx(tmp_path / "policy.onnx", *policy, {})


class Partial(nn.Module):
    """Defined only within the bounds of its observations."""

    function: Callable

    @nn.compact
    def __call__(self, x):
        return nn.relu(nn.Dense(8)(self.function(x)))


@pytest.mark.slow
@pytest.mark.parametrize(("function", "actions"), [(jnp.sqrt, RANGE), (jnp.arccos, CHOICE)])
def test_a_network_is_tried_where_it_is_defined(function, actions, tmp_path):
    shares = spaces.Box(0, 1, (3,))
    policy = untrained(jrl.agents.REINFORCE(network=Partial(function)), shares, actions)
    play_both(exported(tmp_path, *policy), policy, shares)
    nowhere = jrl.agents.REINFORCE(network=Partial(lambda x: jnp.sqrt(-1 - x * x)))
    with pytest.raises(jrl.InputError, match="gives NaN"):
        exported(tmp_path, *untrained(nowhere, shares, actions))


class Exotic(nn.Module):
    @nn.compact
    def __call__(self, x):
        return jax.lax.lgamma(nn.Dense(4)(x))


def test_nothing_is_written_of_a_network_that_cannot_be_translated(tmp_path):
    policy = untrained(jrl.agents.SARSA(network=Exotic()))
    with pytest.raises(jrl.InputError, match=r"lgamma at .*test_onnx_check.py.*Exotic"):
        write_onnx(tmp_path / "policy.onnx", *policy, {})
    assert not list(tmp_path.iterdir())
