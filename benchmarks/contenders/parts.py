"""Parts of jaxrl_book timed alone: one C51 update, the floors under our work, and replay."""

import functools
from typing import Any

from benchmarks import contenders as work
from benchmarks.contenders import Turn
from jaxrl_book.cli import process

process.prepare()

BATCH, UPDATES, REPLAY_ROUNDS = 32, 20, 500
# Each layer of the Nature CNN as a matrix product: positions per sample, inputs, outputs.
LAYERS = [(400, 256, 32), (81, 512, 64), (49, 576, 64), (1, 3136, 512), (1, 512, 6 * 51)]
SMALL_LAYERS = [(400, 256, 16), (81, 256, 32), (1, 2592, 256), (1, 256, 7 * 51)]


def _c51(**settings: Any) -> tuple[Any, Any, Any]:
    import jax

    from jaxrl_book.runs.plan import make_plan

    plan = make_plan("c51", "Pong", "reference", [settings])
    learner = plan.layout.learner(plan.agent)
    return plan.agent, learner, jax.jit(learner.init)(plan.agent, jax.random.PRNGKey(0)).train


def update() -> Turn:
    import jax
    import numpy as np

    from jaxrl_book import Batch
    from jaxrl_book.backend.devices import compile_here

    agent, _, state = _c51()
    rng = np.random.default_rng(0)
    obs, next_obs = rng.integers(0, 256, (2, BATCH, 4, 84, 84), np.uint8)
    action, reward = rng.integers(0, 6, BATCH), rng.normal(size=BATCH)
    batch = Batch.from_transitions(obs, action, reward, next_obs, np.zeros(BATCH, bool))
    batch = batch.replace(is_observed=True)  # as a runner's is
    step, key = compile_here(agent.update, donate=(0,)), jax.random.PRNGKey(0)

    def turn() -> tuple[int, int]:
        nonlocal state
        for _ in range(UPDATES):
            state, _ = jax.block_until_ready(step(state, batch, key))
        return UPDATES, UPDATES

    return turn


def floor() -> Turn:
    """The products of two forward passes and one backward pass, operands given; and Adam."""
    shapes = []
    for depth, (positions, inputs, outputs) in enumerate(LAYERS):
        rows = BATCH * positions
        shapes += [(rows, inputs, outputs)] * 2 + [(outputs, rows, inputs)]
        shapes += [(rows, outputs, inputs)] * (depth > 0)
    return _products_and_adam(shapes, _c51()[2].params)


def pong_floor() -> Turn:
    """The default loop's emulators, and as many multiplications as its own in large products."""
    import envpool
    import jax
    import numpy as np

    preset, side, rng = work.ATARI_PRESETS["default"], 1024, np.random.default_rng(0)
    first, *later = (positions * n * m for positions, n, m in SMALL_LAYERS)
    samples = preset.batch * preset.updates_per_step
    per_round = preset.envs * (first + sum(later)) + samples * (3 * first + 4 * sum(later))
    matrix, product = jax.numpy.ones((side, side)), jax.jit(jax.numpy.matmul)
    pool = envpool.make_gymnasium("Pong-v5", num_envs=preset.envs, stack_num=1)
    pool.reset()

    def turn() -> tuple[int, int]:
        for _ in range(work.PONG_ROUNDS):
            pool.step(rng.integers(6, size=preset.envs))
        for _ in range(round(work.PONG_ROUNDS * per_round / side**3)):
            product(matrix, matrix).block_until_ready()
        return work.PONG_ROUNDS * preset.envs, work.PONG_ROUNDS * preset.updates_per_step

    return turn


def sac_floor() -> Turn:
    """The same for one update on HalfCheetah: 17 numbers seen, and 6 in an action."""
    import jax

    import jaxrl_book as jrl

    rows, width = work.SAC_BATCH, work.CHEETAH_WIDTH
    actor, critic = ([(n, width), (width, width), (width, m)] for n, m in ((17, 12), (23, 1)))
    forward = [(rows, n, m) for n, m in 2 * actor + 6 * critic]
    to_weights = [(n, rows, m) for n, m in actor + 2 * critic]
    to_inputs = [(rows, m, n) for n, m in actor[1:] + 2 * (critic[1:] + critic)]
    agent = jrl.agents.SAC(hidden_sizes=(width, width))
    params = agent.init_params(jax.random.key(0), jrl.Spec.vector(17, action_size=6))
    return _products_and_adam(forward + to_weights + to_inputs, params)


def _products_and_adam(shapes: list[tuple[int, int, int]], params: Any) -> Turn:
    import jax
    import jax.numpy as jnp
    import optax

    operands = [(jnp.ones((m, k)), jnp.ones((k, n))) for m, k, n in shapes]
    adam, product = optax.adam(1e-4), jax.jit(jnp.matmul)
    state, grads = (params, adam.init(params)), optax.tree.ones_like(params)

    @functools.partial(jax.jit, donate_argnums=0)
    def descend(state: Any, grads: Any) -> Any:
        change, statistics = adam.update(grads, state[1])
        return optax.apply_updates(state[0], change), statistics

    def turn() -> tuple[int, int]:
        nonlocal state
        for _ in range(UPDATES):
            for left, right in operands:
                product(left, right).block_until_ready()
            state = jax.block_until_ready(descend(state, grads))
        return UPDATES, UPDATES

    return turn


def replay(kind: str, capacity: int) -> Turn:
    """A step adds one Atari frame per stream to a full replay, samples, and sets priorities."""
    import jax

    from jaxrl_book.backend.devices import compile_here

    agent, learner, train = _c51(replay_capacity=capacity, prioritized=kind == "prioritized")
    buffer = learner.replay(agent)
    trajectory = learner.blank_trajectory(agent, train, 1)

    def add_and_sample(memory: Any, trajectory: Any, key: jax.Array) -> Any:
        key, sample_key = jax.random.split(key)
        memory = buffer.add(memory, trajectory)
        batch, slots = buffer.sample(memory, sample_key, BATCH)
        return buffer.reprioritize(memory, slots, jax.random.uniform(key, (BATCH,))), batch, key

    add, step = (compile_here(function, donate=(0,)) for function in (buffer.add, add_and_sample))
    memory, key = jax.jit(buffer.empty)(trajectory), jax.random.PRNGKey(0)
    for _ in range(buffer.rows_per_stream):
        memory = add(memory, trajectory)

    def turn() -> tuple[int, int]:
        nonlocal memory, key
        for _ in range(REPLAY_ROUNDS):
            memory, _, key = step(memory, trajectory, key)
        jax.block_until_ready(memory)
        return REPLAY_ROUNDS, 0

    return turn
