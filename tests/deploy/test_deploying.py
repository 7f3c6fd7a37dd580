"""A trained policy at work: the actor, what it believes, videos of that, and its export."""

import imageio.v3 as imageio
import jax
import numpy as np
import pytest
from gymnasium import spaces

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.deploy import video
from jaxrl_book.deploy.actor import Actor
from jaxrl_book.deploy.export import export_policy
from jaxrl_book.envs import resolve
from jaxrl_book.envs.spaces import Codec, describe
from jaxrl_book.runners.evaluation import GREEDY, ActionSelection
from tests import tiny_envs
from tests.helpers import CONTINUOUS_ONLY, KEY, ROOT, assert_close, finish, noisy, small, spawn

VECTOR, CHOICE = spaces.Box(-9, 9, (3,)), spaces.Discrete(3, start=5)
RANGE = spaces.Box(np.float32([0, -0.1]), np.float32([5, 0.1]))
NESTED = spaces.Dict(
    image=spaces.Box(0, 255, (5, 5, 2), np.uint8),
    rest=spaces.Tuple([spaces.Discrete(4), spaces.Box(0, 1, (2,), np.float64)]),
)


def trained(agent, observations=VECTOR, actions=CHOICE):
    """Random weights and normalisers stand for trained ones."""
    codec = Codec(describe(observations, "observation"), describe(actions, "action"))
    state = jax.tree.map(
        lambda x: np.ones(x.shape, x.dtype), jax.eval_shape(lambda: agent.init(KEY, codec.spec))
    )
    params = noisy(jax.tree.map(np.zeros_like, state.params), 1, 0.6)
    return agent, state.replace(params=params), codec


def samples(space, rows, seed):
    space.seed(seed)
    return jax.tree.map(lambda *xs: np.stack(xs), *(space.sample() for _ in range(rows)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "settings", "observations", "actions"),
    [
        *((algo, {}, VECTOR, RANGE if algo in CONTINUOUS_ONLY else CHOICE) for algo in ALGORITHMS),
        ("ppo", {"lstm_size": 3}, NESTED, RANGE),
        ("dqn", {}, NESTED, spaces.MultiDiscrete([2, 3], start=[1, 0])),
    ],
)
def test_an_exported_policy_acts_as_the_actor_does(algo, settings, observations, actions):
    agent, state, codec = trained(
        small(algo, normalize_obs=True, **settings), observations, actions
    )
    program = jax.export.deserialize(export_policy(agent, state.policy, codec).serialize())
    assert program.platforms == ("cpu", "cuda", "tpu")
    assert b"StableHLO_v1.15.0" in program.mlir_module_serialized[:32], "which jax 0.10.2 reads"
    remembers = algo == "r2d2" or "lstm_size" in settings
    actor, rng, seen = Actor(agent, state, codec), np.random.default_rng(0), []
    memory, first = np.zeros((9, program.in_avals[-1].shape[-1]), np.float32), np.ones(9, bool)
    for step in range(4):
        obs, reward = samples(observations, 9, step), np.float32(rng.normal(size=9) * ~first)
        if remembers:
            action, memory = program.call(obs, reward, first, memory)
        else:
            action = program.call(obs)
        assert_close(np.asarray(action), actor(obs, reward))
        actor.reset(first := rng.random(9) < 0.3)
        seen += np.asarray(action).tolist()
    assert all(np.array(x, actions.dtype) in actions for x in seen) and seen.count(seen[0]) < 36
    if not settings and observations is VECTOR:
        check_beliefs(agent, actor.beliefs(), np.asarray(action) - 5)


def check_beliefs(agent, beliefs, chosen):
    assert (beliefs.value is None) == isinstance(agent, jrl.agents.REINFORCE | jrl.agents.BC)
    if isinstance(agent, jrl.agents.SAC | jrl.agents.TD3 | jrl.agents.IQL):
        assert beliefs.value.shape == (9,)
        return
    scores = beliefs.probabilities if beliefs.q is None else beliefs.q
    assert scores.argmax(-1).tolist() == chosen.tolist()
    is_distributional = isinstance(agent, jrl.agents.C51 | jrl.agents.QRDQN | jrl.agents.IQN)
    assert (beliefs.masses is not None) == is_distributional
    for chances in (x for x in (beliefs.masses, beliefs.probabilities) if x is not None):
        np.testing.assert_allclose(chances.sum(-1), 1, 1e-5)


@pytest.mark.slow
def test_an_export_of_a_released_run_needs_only_jax(command, tmp_path):
    run = jrl.load(ROOT / "tests/fixtures/format_1/sarsa")
    status, out, _ = command("export", run.path, "--out", tmp_path / "policy")
    assert status == 0 and "action = policy.call(obs)" in out and "float32[batch,4]" in out
    (tmp_path / "use.py").write_text(
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['jaxrl_book', 'flax', 'optax', 'gymnasium']))\n"
        "import jax, numpy as np\n"
        "policy = jax.export.deserialize(bytearray(open('policy', 'rb').read()))\n"
        "print([policy.call(x).tolist() for x in (np.ones((1, 4)), 3 * np.eye(4) - 1)])\n"
    )
    expected = [run.actor(batched=True)(x).tolist() for x in (np.ones((1, 4)), 3 * np.eye(4) - 1)]
    assert finish(spawn("use.py", cwd=tmp_path)) == (0, f"{expected}\n")
    assert run.beliefs(np.ones(4)).q.shape == (2,) and run.beliefs(np.eye(4)).value.shape == (4,)
    assert command("export", run.path, "--out", tmp_path)[0] == 2


def test_a_batch_is_its_rows_one_by_one_and_only_a_memory_fixes_its_size():
    obs = samples(VECTOR, 9, 0)
    together, alone = (Actor(*trained(small("r2d2"))) for _ in range(2))
    assert [together(np.roll(obs, -t, 0), 1)[0] for t in range(9)] == [alone(x, 1) for x in obs]
    with pytest.raises(jrl.InputError, match="remembers 9 episode"):
        together(obs[0])
    forgetful = Actor(*trained(small("ppo")))
    assert forgetful(obs).tolist() == [forgetful(x) for x in obs]
    assert forgetful(obs[:1]) == forgetful(obs[0]), "one vector with a spare axis, as ever"


def test_a_sampling_actor_draws_by_the_probabilities_that_it_shows():
    actor = Actor(*trained(small("ppo")), ActionSelection(sample=True))
    shares = np.bincount(actor(np.zeros((4_000, 3))) - 5) / 4_000
    assert_close(shares, actor.beliefs().probabilities[0], 0.02)


@pytest.mark.parametrize("algo", ["c51", "dqn", "ppo"])
def test_beliefs_are_drawn_beside_the_game(algo, tmp_path):
    source = resolve.resolve(lambda: tiny_envs.Bandit("rgb_array"))
    bandit = tiny_envs.Bandit.observation_space, tiny_envs.Bandit.action_space
    agent, state, _ = trained(small(algo), *bandit)
    video.record(agent, state, source, tmp_path / "a.gif", 0, GREEDY, True)
    frames = imageio.imread(tmp_path / "a.gif", index=None).astype(int)
    assert frames.shape == (2, 400, 800, 3) and frames[:, :, :400].mean((1, 2, 3)).tolist() == [
        0,
        255,
    ]
    chosen_rows = np.nonzero(abs(frames[0] - [213, 94, 0]).sum(-1) < 30)[0]
    assert (chosen_rows.mean() > 200) == Actor(agent, state, source.codec)(np.ones(1))
