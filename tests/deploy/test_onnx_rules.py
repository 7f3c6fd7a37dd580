"""Each translated primitive gives what JAX does, at several sizes of batch."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from jaxrl_book import InputError
from jaxrl_book.deploy.onnx.graph import Graph, Tensor, storage_type
from jaxrl_book.deploy.onnx.policy import RULES

RNG = np.random.default_rng(0)
X, Y = np.float32(RNG.normal(size=(2, 7, 3, 1, 4)))  # seven rows
IMAGE = np.float32(RNG.normal(size=(7, 2, 6, 5, 4)))
WHOLE = RNG.integers(-6, 7, (7, 3, 1, 4), np.int32)
INDEX = RNG.integers(-5, 6, (7, 2), np.int32)  # some are out of bounds
EDGES = np.float32([[0, -0.5, 0.5, 1.5, 2.5, 1e-9, -1e-9, 0.0099, 90, np.inf, -np.inf, np.nan]] * 7)


def weights(*shape):
    return np.float32(np.random.default_rng(shape).normal(size=shape))


def translated(function, *args, rules=RULES):
    graph, inputs = Graph(rules), []
    for index, x in enumerate(args):
        name = graph.input(f"x{index}", x[0])
        inputs.append(Tensor(name, x.shape[1:], x.shape[1:], x.dtype))
    outputs = {
        f"y{index}": (graph.read_rows(y, y.shape), np.empty(y.shape, storage_type(y.dtype)))
        for index, y in enumerate(jax.tree.leaves(graph.call(function, *inputs)))
    }
    return graph.model(outputs)


def each(names, *args):
    return [getattr(lax, name)(*args) for name in names.split()]


def convolve(x, kernel=(3, 2, 4, 6), strides=(1, 1), padding="VALID", **options):
    options = {"dimension_numbers": ("NHWC", "HWIO", "NHWC")} | options
    return lax.conv_general_dilated(x, weights(*kernel), strides, padding, **options)


def scanned(x, reverse):
    return lax.scan(lambda c, row: (jnp.tanh(c + row), c * row), x[0], x, reverse=reverse)


@jax.custom_vjp
def custom_gradient(x):
    return 2 * x


custom_gradient.defvjp(lambda x: (2 * x, None), lambda _, g: (g,))

CASES = {
    "of one number": (
        lambda x: each("abs neg sign floor ceil exp exp2 sin cos tanh sinh cosh atan asinh", x),
        X,
    ),
    "within a domain": (
        lambda x: [each("log sqrt rsqrt acosh", 1 + x * x), each("asin acos atanh tan", x / 4)],
        X,
    ),
    "special": (lambda x: each("erf erfc logistic cbrt square expm1", x), X),
    "of two numbers": (lambda x, y: each("add sub mul div rem max min atan2", x, y), X, Y),
    "angles on the axes": (lambda n: lax.atan2(1.0 * (n % 3 - 1), 1.0 * (n // 3)), WHOLE),
    "powers": (lambda x, y: [x**0, x**3, x**-2, abs(x) ** y, 2.0**x, lax.pow(x, 2)], X, Y),
    "edges": (lambda x: [each("is_finite round", x), jnp.round(x), jnp.isnan(x), x != x], EDGES),
    "near zero": (lambda x: [lax.log1p(x[:-2]) * 1e9, lax.expm1(x) * 1e9], EDGES),
    "comparisons": (lambda n, x: [each("eq ne lt le gt ge", a, a[::-1]) for a in (n, x)], WHOLE, X),
    "broadcasting": (lambda x: [x * x[0, 0, 0], x[:, 0] - x[0], x[:1] + weights(3, 2, 1)], X),
    "integers": (lambda n: [n // 4, n % -4, lax.rem(n, 4), abs(n), n**2, jnp.maximum(n, 0)], WHOLE),
    "bytes wrap": (lambda b: [b * b, b - 9, b > 9, b.max(), jnp.pad(b, 1)], np.uint8(WHOLE)),
    "unsigned": (lambda u: [u + 9, u // 7, u > 9, u.argmax()], np.uint32(WHOLE)),
    "logic": (lambda n: [[a & b, a | b, a ^ b, ~a] for a, b in ((n, 5), (n > 0, n < 3))], WHOLE),
    "conversions": (lambda x: [x.astype(int), (x > 0) * 1.0, x.astype(int).astype(bool)], 3 * X),
    "selection": (
        lambda x, n: [
            jnp.where(n > 0, x, -np.inf),
            jnp.where(x[0, 0, 0] > 0, n > 0, n < -2),
            lax.select_n(n % 3, x, -x, x * x),
            lax.clamp(-0.5, x, 0.7),
        ],
        X,
        WHOLE,
    ),
    "activations": (
        lambda x: [
            *(f(x) for f in (nn.relu, nn.relu6, nn.gelu, nn.silu, nn.selu, nn.softplus)),
            *(f(x) for f in (nn.leaky_relu, nn.softmax, nn.log_softmax, jax.nn.mish, nn.glu)),
            nn.gelu(x, approximate=False),
        ],
        5 * X,
    ),
    "reshapes": (
        lambda x: [x.reshape(2, 6).T, x.squeeze(1), x.T, lax.reshape(x, (12,), (2, 0, 1)), x[:0]],
        X,
    ),
    "repeats": (
        lambda x: [jnp.broadcast_to(x, (2, 3, 5, 4)), jnp.tile(x, (2, 3, 1)), x.repeat(2, 0)],
        X,
    ),
    "joins": (
        lambda x: [
            jnp.concatenate([x, weights(3, 2, 4), x[:, :0]], 1),
            jnp.stack([x, -x], 2),
            jnp.unstack(x, axis=2),
            jnp.split(x, [1, 1], 2),
        ],
        X,
    ),
    "slices": (lambda x: [x[1:, :, ::2], x[::-1, ::-1, ::-1], x[2, 0, 1], jnp.roll(x, 1, 2)], X),
    "padding": (
        lambda x: [
            jnp.pad(x, ((1, 0), (0, 2), (1, 1)), constant_values=3),
            jnp.pad(x[:, 0], 2, "reflect"),
            lax.pad(x, x[0, 0, 0], [(-1, 2, 1), (1, 0, 0), (2, -3, 2)]),
        ],
        X,
    ),
    "gathers": (
        lambda x, i: [
            x[i],
            x[i % 3, 0, i[::-1]],
            x[:, 0, np.array([3, 0, 0])],
            jnp.take(x, i, 2),
            jnp.take(weights(4, 3), i, 0),
            jnp.take_along_axis(x[:2, 0], i[:, None], 1),
        ],
        X,
        INDEX,
    ),
    "slices that move": (
        lambda x, i: [
            lax.dynamic_slice(x, (i[0], 0, i[1]), (2, 1, 2)),
            lax.dynamic_update_slice(x, -x[:2, :, :2], (i[0], 0, i[1])),
        ],
        X,
        INDEX,
    ),
    "scatters": (
        lambda x, i: [
            x.at[i[0]].set(9.0),
            x.at[:, 0, 1].set(x[0, 0, :3]),
            jnp.zeros(4).at[i].add(x[0, 0, :2]),
            x.at[:, :, i].mul(2.0),
            x.at[i].min(0.0, mode="clip"),
            x.at[i].max(0.0),
        ],
        X,
        INDEX,
    ),
    "reductions": (
        lambda x: [x.sum((0, 2)), x.sum(1), x.prod(0), x.max(), x.min(2), x.var(0), x.mean()],
        X,
    ),
    "any and all": (lambda n: [(n > 3).any(0), (n > -4).all((1, 2)), (n > 0).sum()], WHOLE),
    "the first of equals": (
        lambda n: [n.argmax(0), (n * 1.0).argmin(2), (n > 0).argmax(), n.argmax(1)],
        WHOLE // 4,
    ),
    "running totals": (
        lambda x: [
            each("cumsum cumprod cummax cummin cumlogsumexp", x, 2),
            each("cumsum cummax", x, 0, True),
        ],
        X,
    ),
    "sorting": (
        lambda x, n: [jnp.sort(x, 0), jnp.argsort(n // 4), lax.top_k(x, 2), lax.top_k(n // 4, 3)],
        X,
        WHOLE,
    ),
    "pooling": (
        lambda x: [
            nn.max_pool(x, (3, 3), (2, 2), "SAME"),
            nn.avg_pool(x, (2, 3), (2, 1), "SAME"),
            nn.max_pool(jnp.pad(x - 9, ((0, 0), (1, 1), (1, 1), (0, 0))), (2, 2)),
            lax.reduce_window(x[0, 0], np.inf, lax.min, (2, 2), (1, 1), "VALID", (2, 1), (1, 2)),
        ],
        IMAGE,
    ),
    "products": (
        lambda x, y: [
            x[0, 0] @ weights(4, 5),
            x @ weights(4, 5),
            weights(2, 3) @ x[:, 0],
            weights(3) @ x[:, 0],
            x[0, 0] @ y[0, 0],
            jnp.einsum("aib,cib->ca", x, y),
            jnp.einsum("aib,abc->cai", x, weights(3, 4, 2)),
            jnp.einsum("aib,aic->abc", x, y),
            x.astype(int) @ np.arange(4),
        ],
        3 * X,
        Y,
    ),
    "attention": (
        lambda x: [
            nn.dot_product_attention(x, x[:, ::-1], -x, mask=np.tri(6, dtype=bool)),
            jax.nn.dot_product_attention(x, x[:, ::-1], -x, is_causal=True),
        ],
        IMAGE,
    ),
    "convolutions": (
        lambda x: [
            convolve(x),
            convolve(x[:1], strides=(2, 3), padding=[(1, 2), (0, 1)]),
            convolve(x[:1], (6, 5, 4, 1)),
            convolve(x, (3, 2, 2, 6), feature_group_count=2, rhs_dilation=(2, 1)),
            convolve(x, lhs_dilation=(2, 2), padding=[(2, -1), (1, 1)]),
            convolve(x, (3, 6, 2, 2), dimension_numbers=("NCHW", "OIHW", "CNWH")),
            convolve(x[0], (2, 4, 3), (1,), "SAME", dimension_numbers=("NWC", "WIO", "NWC")),
        ],
        IMAGE,
    ),
    "loops": (
        lambda x: [
            scanned(x, False),
            scanned(x, True),
            lax.fori_loop(0, 3, lambda i, y: y * i + x, x),
        ],
        X,
    ),
    "branches": (
        lambda x, i: [
            lax.cond(i[0] > 0, lambda: (x, 1), lambda: (x * x, 2)),
            lax.switch(i[1], [jnp.sin, jnp.cos, jnp.abs], x),
            lax.cond(jnp.sin(1.0) > 0, jnp.sin, jnp.cos, x),
        ],
        X,
        INDEX,
    ),
    "wrappers": (
        lambda x: [
            *(f(x) for f in (jax.jit(jnp.sin), jax.checkpoint(jnp.cos), custom_gradient)),
            *(
                f(x)
                for f in (lax.stop_gradient, lax.optimization_barrier, jnp.copy, jax.device_put)
            ),
            checkpoint_name(x, "kept"),
            jax.grad(lambda x: (x * jnp.sin(x)).sum())(x),
        ],
        X,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_translation_gives_what_jax_does(case):
    function, *args = CASES[case]
    model = translated(function, *args)
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    expected = jax.device_get(jax.tree.leaves(jax.jit(jax.vmap(function))(*args)))
    for rows in (1, 2, 3, 7):
        found = session.run(None, {f"x{index}": x[:rows] for index, x in enumerate(args)})
        for index, (x, y) in enumerate(zip(found, expected, strict=True)):
            tolerance = 1e-5 if y.dtype.kind == "f" else 0
            np.testing.assert_allclose(
                x, y[:rows], tolerance, tolerance, err_msg=f"result {index}", strict=True
            )


@pytest.mark.slow
def test_those_cases_use_every_rule():
    used = set()

    def noting(name):
        return lambda *args, **params: used.add(name) or RULES[name](*args, **params)

    for function, *args in CASES.values():
        translated(function, *args, rules={name: noting(name) for name in RULES})
    # Which of these JAX has depends on its version.
    assert set(RULES) - used <= {"stack", "unstack", "tile"}


def test_what_the_inputs_do_not_change_is_computed_once_and_what_is_unused_never():
    def layer(x):
        jax.debug.print("{}", lax.lgamma(x))
        noise = jax.random.normal(jax.random.key(0), (4, 5))
        return nn.relu(x[0][None] @ (weights(4, 5) * noise) + lax.lgamma(jnp.arange(1.0, 6)))[0, 0]

    nodes = translated(layer, X[:, :1]).graph.node
    assert [node.op_type for node in nodes] == ["Reshape", "MatMul", "Add", "Relu", "Identity"]


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: lax.digamma(nn.relu(lax.lgamma(x))), r"lgamma at .*test_onnx_rules.*; digamma"),
        (lambda x: jnp.abs(jnp.fft.fft(x)), "convert_element_type of complex numbers .*; fft"),
        (lambda x: lax.while_loop(lambda x: x.sum() < 9, jnp.exp, x), "while at"),
        (lambda x: jax.pure_callback(np.sin, x, x), "pure_callback at"),
        (lambda x: jax.random.normal(jax.random.key(x.argmax())), "random_seed at"),
        (lambda x: jnp.convolve(x[0, 0], x[1, 0]), "with a kernel that depends on the observation"),
        (lambda x: jnp.lexsort(x[:, 0]), "sort by several keys"),
    ],
)
def test_an_operation_without_a_translation_is_named(function, named):
    with pytest.raises(InputError, match=f"no translation to ONNX: .*{named}"):
        translated(function, X)
