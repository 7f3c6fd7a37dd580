"""Starting a new run from trained weights."""

import gymnasium as gym
import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.agents import DQN
from jaxrl_book.agents.parts import exploration
from jaxrl_book.runners.compiled import pure
from jaxrl_book.runs.plan import make_plan
from jaxrl_book.runs.trained_start import TrainedStart
from tests import tiny_envs
from tests.helpers import DISCRETE, KEY, assert_close, random_state, same, small
from tests.runs.helpers import AGENT, BRIEF, RELEASED, edit

OLD = RELEASED / "a3c"


def test_a_new_run_has_the_weights_and_normalisers_and_fresh_clocks(tmp_path):
    spec = jrl.env_spec(tiny_envs.Counting)
    state = random_state(small("dqn", normalize_obs=True), spec)
    moments = state.obs_moments.replace(mean=np.float32([3]), count=np.float32(99))
    state = state.replace(obs_moments=moments, steps=state.steps + 500, updates=np.int32(7))
    agent = small("double_dqn", normalize_obs=True, gamma=0.5)
    options = {"steps": 8, "num_envs": 2, "keep_checkpoints": 9, "eval_episodes": 0}
    first = jrl.fit(agent, tiny_envs.Bandit, init_from=state, out=tmp_path, **options)
    second = jrl.fit(agent, tiny_envs.Bandit, init_from=tmp_path, init_checkpoint="0", **options)
    for run in (first, second):
        start = jrl.load(run.path, checkpoint=0).state
        assert same((start.params, start.target_params), (state.params,) * 2)
        assert same(start.obs_moments, moments.replace(count=np.float32(1e6)))
        assert int(start.steps) == start.updates == 0
        # The new task's observations are far from the old mean, and must not drag it away.
        assert_close(run.state.obs_moments.mean, moments.mean, 1e-4)
    assert int(jrl.resume(tmp_path, env=tiny_envs.Bandit, steps=12).state.steps) >= 12


@pytest.mark.slow
def test_compiled_workers_start_from_a_released_run_under_vmap():
    old = jrl.load(OLD)
    agent = old.agent.replace(learning_rate=1e-9, normalize_obs=old.agent.normalize_obs)

    def train(scale):
        state = old.state.replace(params=jax.tree.map(lambda x: scale * x, old.state.params))
        options = {"steps": 1, "num_envs": 1, "actors": 2, "init_from": state}
        return jrl.train_compiled(agent, old.config["env"], KEY, **options).state.params

    ends = jax.jit(jax.vmap(train))(np.float32([1, 2]))
    assert_close(ends, jax.tree.map(lambda x: np.stack([x, 2 * x]), old.state.params))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env Acrobot-v1", "observations are vector (4,) there and vector (6,) here"),
        ("--hidden-sizes 5", "hidden_sizes is"),
        ("--algo ppo --lstm-size none", "lstm_size is 3 there and none here"),
        ("--init-checkpoint best", "no best checkpoint"),
        ("--init-from nowhere", "nowhere does not exist"),
    ],
)
def test_a_misfit_is_named_and_nothing_is_written(command, tmp_path, flags, message):
    normalises = jrl.load(OLD).agent.normalize_obs
    base = f"--algo a3c --env CartPole-v1 --backend gymnasium --normalize-obs {normalises}"
    status, _, error = command("train", base, "--init-from", OLD, flags, "--out", tmp_path / "new")
    assert status == 2 and message in error and not list(tmp_path.iterdir())


def test_a_trained_agent_does_not_go_back_to_acting_at_random(tmp_path):
    def first_epsilon(agent, **settings):
        plan = make_plan(agent, "Bandit-v0", layers=[{"init_from": "a"}, settings])
        assert plan.agent.fine_tune and "the weights are trained" in plan.notes[0]
        return float(exploration.epsilon(plan.agent, np.float32(0)))

    trained = jrl.make_agent("dqn", "Bandit-v0")
    as_loaded = type(trained)(**trained.in_effect())
    for agent in ("dqn", trained, as_loaded):
        assert first_epsilon(agent) == pytest.approx(trained.epsilon_end)
    assert first_epsilon("dqn", epsilon_start=1) == first_epsilon(DQN(epsilon_start=1)) == 1


@pytest.mark.parametrize(("given", "start"), [({}, "epsilon_end"), ({"epsilon_start": 1}, None)])
def test_nor_in_a_compiled_run_of_a_traced_agent(monkeypatch, given, start):
    agent, seen = small("dqn", **given), []
    monkeypatch.setattr(pure, "train", lambda rounds, agent, *_: seen.append(agent))
    state = random_state(agent, jrl.env_spec("CartPole-v1"))
    jax.eval_shape(
        lambda a: jrl.train_compiled(a, "CartPole-v1", KEY, steps=9, init_from=state), agent
    )
    assert seen[0].fine_tune and (seen[0].epsilon_start is seen[0].epsilon_end) == bool(start)


def test_weights_keep_their_meaning(original, copy):
    trained = original.agent.activation
    edit(copy / "config.toml", lambda text: text.replace(f'"{trained}"', '"selu"'))
    plan = make_plan(AGENT, "Bandit-v0", layers=[{"init_from": copy, "activation": "selu"}])
    with pytest.raises(jrl.InputError, match=f"activation is {trained} there and selu here"):
        plan.with_trained_start()
    c51 = jrl.load(RELEASED / "0.2.0/c51")
    start = TrainedStart.of_state(c51.state, settings=c51.config | {"v_max": 7.0})
    source = make_plan("c51", c51.config["env"]).source
    assert start.adapt(c51.agent, source, ())[0].v_max == 7


@pytest.mark.parametrize("name", ["a3c", "0.2.0/c51", "0.2.0/impala"])
def test_the_network_is_the_trained_one_whatever_todays_default_is(name):
    old = jrl.load(RELEASED / name)
    layers = [{"init_from": old.path, "backend": old.config["backend"]}]
    plan = make_plan(old.config["algo"], old.config["env"], layers=layers)
    started = plan.with_trained_start()
    fresh = started.agent.init(KEY, old.state.spec)
    assert plan.agent.hidden_sizes != started.agent.hidden_sizes == old.agent.hidden_sizes
    assert same(started.start(fresh).params, old.state.params)
    assert "hidden_sizes is" in started.notes[-1]


def test_dict_entries_are_matched_by_key():
    def make(*keys):
        space = gym.spaces.Dict([(key, gym.spaces.Box(0, 1, (1,))) for key in keys])
        return lambda: tiny_envs.Strict(space, gym.spaces.Discrete(2), [])

    first = jrl.fit(AGENT, make("wind", "tide"), steps=8, **BRIEF)
    obs = {"wind": np.float32([[1]]), "tide": np.float32([[0]])}
    for trained in (first, first.path):
        second = jrl.fit(AGENT, make("tide", "wind"), steps=8, init_from=trained, **BRIEF)
        assert same(jrl.load(second.path).codec.encode(obs), first.codec.encode(obs))
    with pytest.raises(jrl.InputError, match="pass the Run"):
        jrl.fit(AGENT, make("tide", "wind"), init_from=first.state)
    with pytest.raises(jrl.InputError, match="cannot start from"):
        jrl.fit(AGENT, make("tide", "rain"), init_from=first)


def test_weights_are_not_parted_from_their_normaliser():
    state = random_state(small("dqn", normalize_obs=True), jrl.env_spec(tiny_envs.Bandit))
    for start, message in (
        (state, "need normalize_obs to be true"),
        (random_state(small("dqn"), DISCRETE), "observations are"),
    ):
        with pytest.raises(jrl.InputError, match=message):
            jrl.fit(small("dqn", normalize_obs=False), tiny_envs.Bandit, init_from=start)


@pytest.mark.parametrize(
    "then",
    [{}, {"normalize_obs": True}, {"normalize_rewards": True, "unit_free": True}],
)
@pytest.mark.parametrize("algo", ["c51", "ppo"])
def test_the_normalisers_are_those_of_the_trained_weights(algo, then):
    trained, plan = small(algo, **then), make_plan(small(algo), tiny_envs.Bandit)
    state = random_state(trained, plan.source.codec.spec)
    agent, _ = TrainedStart.of_state(state).adapt(plan.agent, plan.source, ())
    fresh = jax.eval_shape(lambda: agent.init(KEY, state.spec))
    assert jax.tree.structure(fresh) == jax.tree.structure(state)


def test_a_critic_of_rewards_normalised_the_published_way_keeps_its_units():
    plan = make_plan("a2c_gae", tiny_envs.Bandit, layers=[{"hidden_sizes": (8,)}])
    trained = plan.agent.replace(unit_free=False, value_scale=1.0)
    start = TrainedStart.of_state(random_state(trained, plan.source.codec.spec))
    assert plan.agent.value_scale != 1
    assert start.adapt(plan.agent, plan.source, ())[0].value_scale == 1
