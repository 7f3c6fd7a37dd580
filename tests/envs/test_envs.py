"""The adapters, and what they assume of the real libraries."""

import contextlib
import sys

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

import jaxrl_book as jrl
from jaxrl_book.envs import atari, resolve
from jaxrl_book.envs.spaces import Codec, describe
from jaxrl_book.runners.evaluation import GREEDY, play
from tests import tiny_envs
from tests.helpers import KEY, small

BACKENDS = ["gymnax", "envpool", "gymnasium"]
GREEDILY = np.random.SeedSequence(0), GREEDY
EMULATORS = ["envpool", "gymnasium"]


@contextlib.contextmanager
def opened(env, streams=2, seed=0, **options):
    source = resolve.resolve(env, resolve.EnvOptions(**options))
    with contextlib.closing(source.make(streams, np.random.SeedSequence(seed))) as made:
        made.reset()
        yield made


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_final_observation_has_its_own_row_and_the_reset_comes_after(backend):
    with opened("CartPole-v1", backend=backend, max_episode_steps=3) as env:
        rows = [env.step(np.ones(2, np.int32)) for _ in range(5)]
    assert [row.truncated[0] for row in rows] == [0, 0, 1, 0, 0]
    assert [row.first[0] for row in rows] == [0, 0, 0, 1, 0]
    assert [row.reward[0] for row in rows] == [1, 1, 1, 0, 1]
    assert not any(row.terminated.any() for row in rows)
    speeds = np.array([row.obs[0, 1] for row in rows])
    np.testing.assert_allclose(speeds, 0.195 * np.array([1, 2, 3, 0, 1]), atol=0.06)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_inactive_stream_waits(backend):
    with opened("CartPole-v1", 3, backend=backend) as env:
        before = env.step(np.ones(3, np.int32))
        waited = env.step(np.ones(3, np.int32), np.array([True, False, True]))
        after = env.step(np.ones(3, np.int32))
    assert np.array_equal(waited.obs[1], before.obs[1]) and waited.reward.tolist() == [1, 0, 1]
    np.testing.assert_allclose(after.obs[:, 1], 0.195 * np.array([3, 2, 3]), atol=0.06)


@pytest.mark.parametrize("backend", BACKENDS)
def test_adjacent_seeds_share_no_stream(backend):
    def starts(seed):
        with opened("CartPole-v1", 4, seed, backend=backend) as env:
            return {row.tobytes() for row in env.timestep.obs}

    assert starts(0) == starts(0) and len(starts(0) | starts(1)) == 8


@pytest.mark.parametrize(
    ("name", "game", "sticky"),
    [
        ("pong", "Pong", 0),
        ("Pong-v5", "Pong", 0.25),
        ("ALE/UpNDown-v5", "UpNDown", 0.25),
        ("QbertNoFrameskip-v4", "Qbert", 0),
        ("ms_pacman", "MsPacman", 0),
    ],
)
def test_atari_names(name, game, sticky):
    source = resolve.resolve(name)
    assert (source.protocol.game, source.protocol.sticky_actions) == (game, sticky)
    assert source.backend == "envpool"


def test_every_game_is_on_both_emulators():
    import envpool

    assert len(atari.games()) == 104
    assert set(map(atari.envpool_name, atari.games())) <= set(envpool.list_all_envs())
    assert "TicTacToe3d-v5" not in resolve.ids("envpool"), "games are listed once, as Atari"


def test_without_envpool_names_go_to_the_other_backends(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    notices = []
    assert resolve.resolve("Pong", notify=notices.append).backend == "gymnasium"
    assert "envpool is not installed" in notices[0]
    assert resolve.resolve("Blackjack-v1").backend == "gymnasium"
    assert resolve.listing()["CartPole-v1"] == ["gymnax", "gymnasium"]
    with pytest.raises(jrl.InputError, match="envpool is not installed"):
        jrl.env_spec("CartPole-v1", backend="envpool")


@pytest.mark.parametrize("backend", EMULATORS)
@pytest.mark.parametrize("life_loss", [True, False])
def test_the_atari_protocol(backend, life_loss):
    rng, endings, rewards = np.random.default_rng(0), 0, []
    with opened("SpaceInvaders", 1, backend=backend, life_loss=life_loss) as env:
        while not (rewards and env.episode_over[0]):
            before = env.timestep
            now = env.step(rng.integers(0, 6, 1))
            assert now.obs.shape == (1, 4, 84, 84) and now.first[0] == before.last[0]
            kept = now.obs[:, 3:] if now.first[0] else before.obs[:, 1:]
            assert (now.obs[:, :3] == kept).all()
            endings += now.terminated[0]
            rewards.append(now.reward[0])
        restart = env.step(np.zeros(1, int))
        with pytest.raises(jrl.InputError, match="out of range"):
            env.step(np.array([6]))
    assert endings == (3 if life_loss else 1)
    assert max(rewards) >= 5, "rewards are raw"
    assert restart.first[0] and restart.reward[0] == 0 and restart.obs[0, 0].any()


@pytest.mark.parametrize("backend", EMULATORS)
def test_the_atari_time_limit_truncates(backend):
    with opened("Pong", 1, backend=backend, max_episode_steps=20) as env:
        rows = [env.step(np.zeros(1, int)) for _ in range(22)]
    assert [index for index, row in enumerate(rows) if row.truncated[0]] == [19]
    assert not any(row.terminated[0] for row in rows) and rows[20].first[0]


@pytest.mark.slow
@pytest.mark.parametrize("backend", EMULATORS)
def test_sticky_actions_reach_the_emulator(backend):
    def paddle_column(action, sticky):
        with opened("Pong", 1, backend=backend, sticky_actions=sticky) as env:
            return [env.step(np.array([action])) for _ in range(25)][-1].obs[0, -1, :, 74]

    assert not np.array_equal(paddle_column(2, 0.0), paddle_column(3, 0.0))
    assert np.array_equal(paddle_column(2, 1.0), paddle_column(3, 1.0))


class ThreeLives(atari.Emulator):
    """Lives that score 4, 7 and 1. Part of the 7 comes on the step that stands for a reset."""

    def reset(self):
        self.script = iter([(4, 2), (3, 2), (4, 1), (0, 1), (1, 0)])
        return np.zeros((1, 1, 84, 84), np.uint8), np.array([3])

    def step(self, action, ids):
        reward, lives = next(self.script)
        columns = [reward], [lives == 0], [False], [lives]
        return np.zeros((1, 1, 84, 84), np.uint8), *map(np.array, columns)

    def close(self):
        pass


def test_three_lives_are_one_episode():
    from jaxrl_book.runners.episodes import Tally

    protocol = atari.Protocol("Breakout", 0.0, True, 100)
    env, tally = atari.AtariEnv(ThreeLives(), protocol, protocol.codec(), 1), Tally.zero(1)
    env.reset()
    endings = []
    while not tally.over[0]:
        tally = tally.after(env.timestep, env.step(np.zeros(1, int)), env.episode_over)
        endings.append(env.timestep.terminated[0])
    assert endings == [1, 0, 1, 0, 1] and tally.score[0] == 12
    agent = small("dqn", network="mlp")
    assert play(agent, agent.init(KEY, env.codec.spec).policy, env, *GREEDILY).returns == [12]


def test_evaluation_does_not_favour_short_episodes():
    lengths = iter([10, 1, 10])  # the first is only looked at

    def make():
        return gym.make("CartPole-v1", max_episode_steps=next(lengths))

    class Steady(gym.ActionWrapper):
        def action(self, _):
            return int(self.unwrapped.state[3] > 0)

    agent = small("dqn")
    with opened(lambda: Steady(make())) as env:
        assert play(agent, agent.init(KEY, env.codec.spec).policy, env, *GREEDILY).returns == [
            1,
            10,
        ]


def test_a_users_gymnax_environment_gets_keys_that_every_sampler_takes():
    class Arrivals(type(tiny_envs.gymnax_counting())):
        def step_env(self, key, state, action, params):
            obs, state, _, done, info = super().step_env(key, state, action, params)
            return obs, state, jax.random.poisson(key, 5.0), done, info

    trained = jax.jit(
        lambda key: jrl.train_compiled(small("sarsa"), Arrivals(), key, steps=600, points=1)
    )(jax.random.key(0))
    assert trained.returns[0] == pytest.approx(15, abs=1)


def codec_for(observation):
    return Codec(describe(observation, "observation"), describe(spaces.Discrete(2), "action"))


def test_nested_observations_become_one_vector():
    codec = codec_for(
        spaces.Dict(
            a=spaces.Discrete(3, start=2),
            b=spaces.Tuple((spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3], start=[0, -1]))),
            c=spaces.Box(-9, 9, (), np.float64),
        )
    )
    encoded = codec.encode_each([{"a": 4, "b": ([1, 0], [1, -1]), "c": 2.5}])
    assert encoded.tolist() == [[0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 2.5]] and encoded.dtype == np.float32


@pytest.mark.parametrize(
    ("shape", "dtype", "layout", "seen_as"),
    [
        ((3, 40, 50), np.uint8, "channels_first", (3, 40, 50)),
        ((7, 9, 3), np.float32, "channels_last", (7, 9, 3)),
        ((8, 8), np.uint8, "channels_last", (8, 8, 1)),
        ((4, 9, 9, 3), np.uint8, "channels_last", (9, 9, 12)),
        ((2, 2, 1), np.uint8, "vector", (4,)),
        ((10, 5), np.float32, "vector", (50,)),
        ((2, 3, 48, 48), np.uint8, "channels_last", (48, 48, 6)),
        ((4, 4, 16), np.uint8, "channels_last", (4, 4, 16)),
        ((12, 8, 8), np.float32, "channels_first", (12, 8, 8)),
        ((4, 2, 6, 7), np.float32, "channels_last", (6, 7, 8)),
    ],
)
def test_images_are_recognised(shape, dtype, layout, seen_as):
    part = codec_for(spaces.Box(0, 1, shape, dtype)).spec.observation
    assert (part.layout, part.shape) == (layout, seen_as)


@pytest.mark.parametrize(
    ("algo", "observation", "action"),
    [
        ("dqn", spaces.Discrete(4, start=-1), spaces.Discrete(3, start=2)),
        ("sarsa", spaces.MultiBinary(3), spaces.MultiDiscrete([2, 3], start=[5, -1])),
        ("a2c_nstep", spaces.Discrete(2), spaces.MultiBinary((2, 2))),
        ("a2c_gae", spaces.Box(0, 255, (3, 37, 45), np.uint8), spaces.MultiDiscrete([[2], [3]])),
        (
            "ppo",
            spaces.Dict(
                camera=spaces.Box(0, 1, (5, 6, 2)), rest=spaces.Tuple([spaces.Discrete(2)])
            ),
            spaces.Box(np.array([[0, -np.inf]]), np.array([[0.1, 5]]), dtype=np.float64),
        ),
    ],
)
@pytest.mark.slow
def test_training_and_the_actor_send_only_actions_in_the_space(algo, observation, action):
    received = []
    run = jrl.fit(
        small(algo),
        lambda: tiny_envs.Strict(observation, action, received),
        steps=120,
        num_envs=2,
        eval_episodes=0,
    )
    assert len(received) >= 120 and len(np.unique(received, axis=0)) >= 3
    assert action.contains(jrl.load(run.path).actor()(observation.sample()))


@pytest.mark.parametrize(
    ("observation", "action", "named"),
    [
        (spaces.Dict(a=spaces.Text(3)), spaces.Discrete(2), "no entry that holds numbers"),
        (spaces.Dict(a=spaces.Sequence(spaces.Discrete(2))), spaces.Discrete(2), "'a'.* Sequence"),
        (spaces.Discrete(2), spaces.Tuple([spaces.Text(2)]), r"action_space\[0\] is a Text"),
        (spaces.Discrete(2), spaces.MultiDiscrete([100] * 3), "joint actions"),
    ],
)
def test_other_spaces_are_refused_by_name(observation, action, named):
    with pytest.raises(jrl.InputError, match=named):
        jrl.fit("dqn", lambda: tiny_envs.Strict(observation, action, []))


@pytest.mark.slow
def test_every_gymnax_environment_steps():
    for name in set(resolve.ids("gymnax")) - {"MNISTBandit-bsuite"}:  # that one downloads data
        env = resolve.resolve(name).env
        state = jax.eval_shape(env.reset, np.zeros((2, 2), np.uint32))
        assert state.timestep.obs.shape == (2, *env.codec.spec.observation.shape), name


def test_environment_arguments_and_hidden_velocities():
    assert jrl.env_spec("CartPole-v0").time_limit == 200
    with opened("CartPoleNoVelocity-v1", backend="gymnasium") as env:
        assert np.abs(env.step(np.ones(2, int)).obs).max() < 0.06 and env.timestep.obs.shape == (
            2,
            2,
        )
    with opened("CartPole-v1", env_kwargs={"force_mag": 20.0}) as env:
        assert env.step(np.ones(2, np.int32)).obs[0, 1] == pytest.approx(0.39, abs=0.06)
