import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl_book.backend import lowering, platform
from jaxrl_book.backend.elementwise import computed_once, cos_pi
from jaxrl_book.core.spec import Discrete, Observation, Spec
from jaxrl_book.networks import Style, Torso, recurrent
from tests.helpers import KEY, assert_close, noisy, random_state, small


@pytest.mark.parametrize(
    ("shape", "size", "stride", "dtype"),
    [
        ((2, 84, 84, 4), 8, 4, np.uint8),
        ((2, 20, 20, 6), 4, 2, np.float32),
        ((2, 9, 9, 6), 3, 1, np.float32),
        ((3, 43, 46, 3), 8, 4, np.uint8),
        ((2, 43, 38, 3), 8, 4, np.float32),
        ((2, 23, 21, 2), 5, 5, np.float32),
        ((2, 43, 46, 3), 4, 4, np.uint8),
        ((2, 12, 9, 2), 2, 3, np.float32),
        ((2, 11, 12, 2), 3, 2, np.float32),
    ],
)
def test_the_cpu_lowering_equals_lax_conv(shape, size, stride, dtype):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, shape).astype(dtype)
    kernel = np.float32(rng.normal(size=(size, size, shape[-1], 5)) / size**2)

    def lax_conv(x, kernel, stride):
        x, kernel = x.astype(kernel.dtype).transpose(0, 3, 1, 2), kernel.transpose(3, 2, 0, 1)
        return jax.lax.conv(x, kernel, (stride, stride), "VALID").transpose(0, 2, 3, 1)

    expected = value_and_gradients(functools.partial(lax_conv, stride=stride), x, kernel)
    names = ["native", "by_banded_matrix", "with_canonical_gradients"]
    for name in names + ["convolve"] * (dtype == np.uint8):  # which takes bytes by words
        convolve = functools.partial(getattr(lowering, name), stride=stride)
        assert_close(value_and_gradients(convolve, x, kernel), expected)
    if size == stride:
        assert_close(value_and_gradients(lowering.by_tiles, x, kernel), expected)


@pytest.mark.parametrize(
    "part",
    [
        Observation((4, 24, 36), "uint8", "frames"),
        Observation((24, 36, 2), "float32", "channels_last"),
        Observation((4, 24, 29), "uint8", "frames"),  # not whole squares
    ],
)
def test_the_tiny_torso_is_the_same_on_a_cpu_as_on_an_accelerator(part):
    torso = Torso(Spec(part, Discrete(2)), "tiny", (4,), Style(motion_gain=4.0))
    brightest = 255 if part.dtype == "uint8" else 1
    obs = np.random.default_rng(0).uniform(0, brightest, (3, *part.shape)).astype(part.dtype)
    weights = jax.jit(torso.init)(KEY, obs)

    def on(name):
        with platform.assuming(name):
            return value_and_gradients(lambda x, weights: torso.apply(weights, x), obs, weights)

    assert_close(on("cpu"), on("gpu"))


def value_and_gradients(function, x, weights):
    def total(x, weights):
        y = function(x, weights)
        return (y * jnp.cos(jnp.arange(y.size).reshape(y.shape))).mean(), y

    wanted = (1,) if x.dtype == np.uint8 else (0, 1)
    return jax.jit(jax.grad(total, wanted, has_aux=True))(x, weights)


@pytest.mark.parametrize(
    ("ours", "plain", "shape"),
    [
        (lambda x, w: lowering.dense_product(x, w, None), jnp.matmul, (5, 2)),
        (lambda x, w: lowering.dense_product(x, w, None), jnp.matmul, (5, 30)),
        (lambda x, w: lowering.dense_product(x, w, None), jnp.matmul, (330, 400)),
        (lambda x, w: lowering.dense_product(x, w, None), jnp.matmul, (1100, 1000)),
        (lowering.add_bias, lambda y, bias: y + bias[:, None, None], (1, 5)),
        (lowering.add_bias, lambda y, bias: y + bias[:, None, None], (2, 5)),
    ],
)
def test_products_and_biases_equal_the_plain_ones_in_both_modes(ours, plain, shape):
    rng = np.random.default_rng(0)
    scale = shape[0] if shape[0] > 5 else 1
    inputs = rng.normal(size=(2, 3, 4, max(shape[0], 5))), rng.normal(size=shape) / scale
    inputs = tuple(map(np.float32, inputs))
    assert_close(*(value_and_gradients(function, *inputs) for function in (ours, plain)))
    assert_close(*(jax.jvp(function, inputs, inputs) for function in (ours, plain)))


@pytest.mark.parametrize("width", [40, 48, 128])
def test_layer_normalisation_equals_flaxs_in_both_modes(width):
    class Ours(nn.Module):
        @nn.compact
        def __call__(self, x):
            return Style("tanh", conv_norm=True).after_conv(x, "norm")

    def ours(x, weights):
        return Ours().apply({"params": {"norm": weights}}, x)

    def plain(x, weights):
        return jnp.tanh(nn.LayerNorm(1e-5).apply({"params": weights}, x))

    x = noisy(np.ones((2, 3, width)), 0, 2)
    fresh = nn.LayerNorm().init(KEY, x)["params"]
    assert_close(Ours().init(KEY, x)["params"]["norm"], fresh)
    inputs, direction = (x, noisy(fresh, 1)), noisy((x, fresh), 2)

    def derivatives(function):
        gradient = jax.grad(lambda *inputs: (function(*inputs) * x).mean(), (0, 1))
        return jax.jvp(function, inputs, direction), jax.jvp(gradient, inputs, direction)

    assert_close(*(jax.jit(lambda f=f: derivatives(f))() for f in (ours, plain)))


@pytest.mark.parametrize(("backend", "is_native"), [("cpu", False), ("gpu", True), ("tpu", True)])
def test_accelerators_use_their_own_convolution(monkeypatch, backend, is_native):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    x, kernel = np.zeros((1, 5, 5, 1), np.float32), np.zeros((3, 3, 1, 2), np.float32)
    program = jax.make_jaxpr(lambda: lowering.convolve(x, kernel, 1))()
    assert (lowering.compiler_options() == {}) == is_native
    assert ("conv_general_dilated" in str(program)) == is_native


def test_memory_is_reset_where_an_episode_starts():
    def running_sum(total, x):
        return total + x, total + x

    first = jnp.array([[True], [False], [True], [False]])
    _, sums = recurrent.unroll(running_sum, jnp.full((1, 1), 9.0), jnp.ones((4, 1, 1)), first)
    assert sums.ravel().tolist() == [1, 2, 1, 2]


def test_bfloat16_keeps_float32_weights_and_nearly_the_same_values():
    spec = Spec(Observation((10, 10, 2), "uint8", "channels_last"), Discrete(3))
    obs = jax.random.randint(KEY, (4, 10, 10, 2), 0, 256).astype(jnp.uint8)
    full, half = small("dqn"), small("dqn", bfloat16=True)
    state = random_state(half, spec, scale=0.01)
    exact, rough = (jax.jit(a.action_values)(state.policy, obs) for a in (full, half))
    assert rough.dtype == jnp.float32
    assert 0 < np.abs(exact - rough).max() < 0.05


def test_the_residual_torso_equals_pytorchs():
    import torch
    import torch.nn.functional as F

    spec = Spec(Observation((2, 13, 13), "uint8", "channels_first"), Discrete(2))
    torso = Torso(spec, "residual", ())
    obs = np.random.default_rng(0).integers(0, 256, (3, 2, 13, 13), np.uint8)
    params = noisy(jax.jit(torso.init)(KEY, obs), 0, 0.01)
    layers = jax.tree.map(torch.tensor, params["params"]["residual_0"])

    def conv(name, x):
        return F.conv2d(x, layers[name]["kernel"].permute(3, 2, 0, 1), layers[name]["bias"], 1, 1)

    x = torch.tensor(obs) / 255
    for stage in range(3):
        x = F.max_pool2d(conv(f"conv_{stage}", x), 3, 2, 1)
        for block in (f"conv_{stage}_0", f"conv_{stage}_1"):
            x = x + conv(f"{block}_1", conv(f"{block}_0", x.relu()).relu())
    assert_close(jax.jit(torso.apply)(params, obs), x.relu().permute(0, 2, 3, 1).flatten(1).numpy())


@pytest.mark.parametrize("size", [1, 16, 37])
def test_a_vector_computed_once_keeps_its_numbers(size):
    x = np.random.default_rng(size).standard_normal(size, np.float32)
    np.testing.assert_array_equal(jax.jit(computed_once)(x), x)


def test_the_quick_cosine_is_the_cosine():
    x = np.linspace(-3, 64, 10_000, dtype=np.float32).reshape(-1, 10)
    np.testing.assert_allclose(cos_pi(x), np.cos(np.pi * np.float64(x)), atol=3e-7)
