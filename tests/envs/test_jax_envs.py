"""The `JaxEnv` protocol, and its adapters against the real packages."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import jaxrl_book as jrl
from jaxrl_book.envs import resolve
from jaxrl_book.envs.jax import suites
from tests.helpers import finish, same, small, spawn
from tests.tiny_envs import gymnax_counting


class Walk(jrl.JaxEnv):
    """Earns the action, but only those up to the count are legal. Its state holds a typed key."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(3)
    time_limit = 3
    legal_from = 0

    def reset(self, key):
        return (jnp.int32(0), jax.random.wrap_key_data(key)), jnp.int32(0), self._info(0)

    def step(self, state, action, key):
        count, reward = state[0] + 1, jnp.where(action <= state[0], action, jnp.nan)
        return (
            (count, jax.random.split(state[1])[0]),
            count,
            reward,
            False,
            False,
            self._info(count),
        )

    def _info(self, count):
        mask = (jnp.arange(3) <= count) & (jnp.arange(3) >= self.legal_from)
        return {"action_mask": mask, "is_success": count == 3, "far": count}


@pytest.mark.slow
def test_it_learns_logs_and_resumes_exactly(tmp_path):
    agent = small("a2c_gae", learning_rate=0.05, rollout_length=4, horizon=1_000)
    options = {"num_envs": 4, "info_keys": ["far"], "eval_every": 500}
    whole = jrl.fit(agent, Walk(), steps=1_000, **options)
    assert set(whole.evaluations["return"][-10:]) == {3} and set(whole.evaluations["far"]) == {3}
    assert set(whole.episodes["length"]) == {3} and set(whole.episodes["is_success"]) == {1}
    jrl.fit(agent, Walk(), steps=500, out=tmp_path, **options)
    assert same(jrl.resume(tmp_path, env=Walk(), steps=1_000).state, whole.state)


def test_no_legal_action_ends_a_compiled_run():
    class Stuck(Walk):
        legal_from = 1

        def step(self, state, action, key):
            return super().step(state, 0, key)

    with pytest.raises(jrl.TrainingError, match="allows no action"):
        jrl.fit(small("sarsa"), Stuck(), steps=100)


def test_a_breach_of_the_protocol_is_named():
    class Short(Walk):
        def step(self, state, action, key):
            return super().step(state, action, key)[:5]

    with pytest.raises(jrl.InputError, match="step must return state, obs"):
        jrl.fit("ppo", Short())
    with pytest.raises(jrl.InputError, match="Did you mean 'far'"):
        jrl.fit("sarsa", Walk(), info_keys=["fare"])


def play(name, actions, **options):
    """One stream's steps; an action of None is the first legal one."""
    env = resolve.resolve(name, resolve.EnvOptions(**options)).make(1, np.random.SeedSequence(0))
    rows = [env.reset()]
    for action in actions:
        rows.append(
            env.step(rows[-1].action_mask.argmax(-1) if action is None else np.int32([action]))
        )
    return jax.tree.map(lambda *xs: np.concatenate(xs), *rows)


@pytest.mark.slow
def test_pgx():
    steps = play("pgx/2048", [None] * 9, max_episode_steps=8)
    assert steps.obs.shape == (10, 4, 4, 31) and steps.reward.min() == 0 < steps.reward.sum()
    assert steps.truncated.nonzero()[0].tolist() == [8] and steps.first.nonzero()[0].tolist() == [
        0,
        9,
    ]
    assert not steps.action_mask.all()
    with pytest.raises(jrl.InputError, match="several players"):
        jrl.env_spec("pgx/tic_tac_toe")


@pytest.mark.slow
def test_xminigrid():
    forward, right = 0, 1
    steps = play("xminigrid/MiniGrid-Empty-5x5", [forward, forward, right, forward, forward, 0])
    assert steps.obs.shape == (7, 7, 7, 25) and (steps.obs.sum(-1) == 2).all()
    assert steps.terminated.tolist() == [0, 0, 0, 0, 0, 1, 0] and steps.first[-1]
    assert steps.reward[5] == pytest.approx(1 - 0.9 * 5 / 100)


@pytest.mark.slow
def test_jumanji():
    import jumanji

    steps = play("jumanji/Snake-v1", [None] * 3, max_episode_steps=2)
    assert steps.obs[0].shape == (4, 12, 12, 5) and steps.action_mask.shape == (4, 4)
    assert steps.truncated.tolist() == [0, 0, 1, 0] and steps.first.tolist() == [1, 0, 0, 1]
    assert not steps.terminated.any()
    codec = resolve.resolve(jumanji.make("Minesweeper-v0")).codec  # whose mask is a table of cells
    assert codec.spec.action.sizes == 100 and codec.decode(np.array([37])).tolist() == [[3, 7]]


@pytest.mark.slow
def test_a_true_ending_on_jumanjis_last_step_is_a_termination():
    env = suites.adapted("jumanji/Snake-v1", resolve.EnvOptions(max_episode_steps=1))

    def terminated(is_legal):
        state, _, _ = env.reset(jax.random.PRNGKey(0))
        action = state.action_mask.argmax()
        return env.step(state.replace(action_mask=state.action_mask & is_legal), action, None)[3]

    assert jax.jit(jax.vmap(terminated))(np.array([True, False])).tolist() == [False, True]


@pytest.mark.slow
def test_xminigrids_wrong_door_is_no_success():
    env = suites.adapted("xminigrid/MiniGrid-MemoryS8", resolve.EnvOptions())

    def walk_onto(door):
        timestep, _, _ = env.reset(jax.random.PRNGKey(0))
        state = timestep.state
        goal = jnp.stack([state.carry.success_pos, state.carry.failure_pos])[door]
        is_above = goal[0] < 3  # the corridor's row
        agent = state.agent.replace(position=goal.at[0].set(3), direction=jnp.where(is_above, 0, 2))
        stepped = env.step(timestep.replace(state=state.replace(agent=agent)), jnp.int32(0), None)
        return stepped[3], stepped[5]["is_success"]

    assert np.array(jax.jit(jax.vmap(walk_onto))(np.arange(2))).tolist() == [[1, 1], [1, 0]]
    with pytest.raises(jrl.InputError, match="ruleset"):
        jrl.env_spec("xminigrid/XLand-MiniGrid-R1-9x9")


@pytest.mark.slow
def test_an_xland_wrapper_may_choose_the_ruleset():
    import xminigrid
    from xminigrid.wrappers import Wrapper

    class WithGoal(Wrapper):
        def reset(self, params, key):
            ruleset = params.ruleset.replace(goal=jnp.ones_like(params.ruleset.goal))
            return self._env.reset(params.replace(ruleset=ruleset), key)

    env, params = xminigrid.make("XLand-MiniGrid-R1-9x9")
    assert jrl.env_spec((WithGoal(env), params)).action.count == 6


def test_a_wrapped_gymnax_environment_is_stepped_through_its_wrapper():
    env = gymnax_counting()
    from gymnax.wrappers.purerl import GymnaxWrapper

    class Doubled(GymnaxWrapper):
        def step(self, *arguments):
            obs, state, reward, *rest = self._env.step(*arguments)
            return obs, state, 2 * reward, *rest

    steps = play(Doubled(env), [0] * 5)
    assert steps.obs.ravel().tolist() == [0, 1, 2, 3, 0, 1]
    assert steps.reward.tolist() == [0, 2, 2, 2, 0, 2]


@pytest.mark.slow
def test_gymnax_loads_without_its_plotting_libraries_and_can_still_draw(tmp_path):
    (tmp_path / "draw.py").write_text("""
import sys
import numpy as np
from jaxrl_book.envs import resolve

source = resolve.resolve("Pong-misc")
assert not {"seaborn", "matplotlib.pyplot"} & set(sys.modules)
env = source.make(1, np.random.SeedSequence(0), render=True)
env.reset()
assert env.render().std() > 0 and sys.modules["seaborn"].__version__
""")
    status, said = finish(spawn(tmp_path / "draw.py"))
    assert status == 0, said


@pytest.mark.slow
def test_a_trapped_snake_may_make_the_move_that_ends_its_game():
    env = suites.adapted("jumanji/Snake-v1", resolve.EnvOptions())

    def shown(mask):
        _, timestep = env._env.reset(jax.random.PRNGKey(0))
        timestep.observation = timestep.observation._replace(action_mask=mask)
        return env._obs(timestep)["action_mask"]

    masks = np.array([[0, 0, 0, 0], [0, 1, 0, 0]], bool)
    assert jax.jit(jax.vmap(shown))(masks).tolist() == [[1, 1, 1, 1], [0, 1, 0, 0]]


def test_a_missing_suite_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pgx", None)
    with pytest.raises(jrl.InputError, match=r"pip install 'jaxrl-book\[pgx\]'"):
        jrl.env_spec("pgx/2048")


def test_a_class_can_be_named():
    assert isinstance(resolve.resolve(f"{__name__}:Walk").one, Walk)
    with pytest.raises(jrl.InputError, match="cannot make"):
        resolve.resolve(f"{__name__}:Walk", resolve.EnvOptions(env_kwargs={"size": 1}))
