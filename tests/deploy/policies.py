"""Untrained policies to export, and a way to play a file beside the actor."""

import jax
import numpy as np
import onnxruntime
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from jaxrl_book.core.moments import Moments
from jaxrl_book.deploy.actor import Actor
from jaxrl_book.deploy.onnx.file import write_onnx
from jaxrl_book.envs.spaces import Codec
from tests.helpers import KEY

VECTOR, CHOICE = spaces.Box(-9, 9, (3,)), spaces.Discrete(3, start=5)
RANGE = spaces.Box(np.float32([0, -0.1]), np.float32([5, 0.1]))


def untrained(agent, observations=VECTOR, actions=CHOICE, masks=None):
    """Random weights and statistics, of the sizes that training gives. Nothing compiles."""
    codec, rng = Codec.of(observations, actions, None), np.random.default_rng(0)
    codec = codec.with_masks(masks) if masks else codec

    def random(path, x):
        if isinstance(x, Moments):
            mean, variance = np.float32(rng.uniform(0.2, 0.8, (2, *x.mean.shape)))
            ones = jax.tree.map(lambda part: np.ones(part.shape, part.dtype), x)
            return ones.replace(mean=mean, variance=variance * (9 if x.mean.ndim < 2 else 0.1))
        if x.dtype.kind != "f":
            return np.ones(x.shape, x.dtype)
        if (name := jax.tree_util.keystr(path[-1:])) == ".gain" or "var" in name:
            return rng.uniform(0.3, 1, x.shape).astype(x.dtype)
        size = 1.5 / np.sqrt(np.prod(x.shape[:-1])) if x.ndim > 1 else 0.2
        centre = 1 if "scale" in name else 0
        return np.asarray(rng.normal(centre, size, x.shape), x.dtype)

    like = jax.eval_shape(lambda: agent.init(KEY, codec.spec))
    return (
        agent,
        jax.tree.map_with_path(random, like, is_leaf=lambda x: isinstance(x, Moments)),
        codec,
    )


def exported(folder, agent, state, codec):
    write_onnx(folder / "policy.onnx", agent, state, codec, {})
    return onnxruntime.InferenceSession(folder / "policy.onnx")


def signature(session):
    return {x.name: x.shape[1:] for x in session.get_inputs()}, [
        x.name for x in session.get_outputs()
    ]


def by_name(value, name):
    if not isinstance(value, dict | tuple):
        return {name: np.asarray(value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {n: x for key, item in items for n, x in by_name(item, f"{name}.{key}").items()}


def play_both(session, policy, observations, masks=None, rows=9):
    """Assert that the file acts as a batched actor does, and return its actions at each step."""
    actor, rng, played = Actor(*policy, batched=True), np.random.default_rng(1), []
    inputs, outputs = signature(session)
    (batches := batch_space(observations, rows)).seed(0)
    # At an episode's first step, the memory may hold anything.
    memory, first = np.full((rows, *inputs.get("memory", ())), 3, np.float32), np.ones(rows, bool)
    for _ in range(5):
        obs, reward = batches.sample(), np.float32(rng.normal(size=rows) * ~first)
        given = {"reward": reward, "first": first, "memory": memory}
        mask = masks and masks(rng, rows)
        if mask is not None:
            pieces = [x.reshape(rows, -1) for x in jax.tree.leaves(mask)]
            given["action_mask"] = np.concatenate(pieces, 1)
        given |= by_name(obs, "obs")
        results = session.run(None, {name: given[name] for name in inputs})
        found = dict(zip(outputs, results, strict=True))
        memory = found.pop("next_memory", None)
        expected = by_name(actor(obs, reward, action_mask=mask), "action")
        assert list(found) == list(expected)
        for name, x in found.items():
            tolerance = {"float16": 1e-3, "float32": 2e-5, "float64": 2e-5}.get(x.dtype.name, 0)
            np.testing.assert_allclose(x, expected[name], tolerance, tolerance, strict=True)
        actor.reset(first := rng.random(rows) < 0.3)
        played.append(found)
    return {name: np.concatenate([each[name] for each in played]) for name in played[0]}
