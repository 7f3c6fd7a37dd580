"""Flags, config files, presets, and what a plan is refused for."""

import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book import presets
from jaxrl_book.agents import ALGORITHMS, DQN, PPO
from jaxrl_book.cli import train
from jaxrl_book.cli.request import read_request
from jaxrl_book.runners import layout
from jaxrl_book.runners.compiled import pure
from jaxrl_book.runs.plan import make_plan
from jaxrl_book.runs.storage.folder import RunFolder
from tests.envs.test_jax_envs import Walk
from tests.runs.helpers import AGENT, BRIEF

CARTPOLE = "--algo dqn --env CartPole-v1"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--algo c15 --env Pong", "Did you mean 'c51'"),
        ("--algo c51 --env Pnog", "Did you mean 'Pong'"),
        ("--algo c51 --env Pong-v4", "random number of frames"),
        ("--algo c51 --env Pong --backend gymnax", "no Atari"),
        ("--algo c51 --env Pong --replay-capacity 1e9", "GB"),
        ("--algo c51 --env Pong --v-min 20", "below v_max"),
        ("--algo c51 --env Pong --preset papre", "Did you mean 'paper'"),
        ("--algo c51 --env Pendulum-v1", "need discrete actions"),
        ("--algo c51 --env nowhere:Id-v0", "cannot import 'nowhere'"),
        ("--algo c51", "--env is required"),
        ("--env Pong --gamma 0.9", "--algo is required"),
        ("--algo a3c --env CartPole-v1 --devices 2", "A3C applies"),
        ("--algo ppo --env Breakout-MinAtar --actors 2", "it is on gymnax"),
        ("--algo ppo --env CartPole-v1 --minibatches 7", "must divide"),
        (f"{CARTPOLE} --gama 0.9", "Did you mean '--gamma'"),
        (f"{CARTPOLE} --gamma 9.9", "gamma must be at most 1"),
        (f"{CARTPOLE} --gamma nan", "gamma must be finite"),
        (f"{CARTPOLE} --learning-rate -1e-3", "must be above 0"),
        (f"{CARTPOLE} --steps 1.5", "whole number"),
        (f"{CARTPOLE} --steps inf", "whole number"),
        (f"{CARTPOLE} --hidden-sizes 64,0", "at least 1"),
        (f"{CARTPOLE} --clip 0.1", "it is for ppo"),
        (f"{CARTPOLE} --temperature-end 1", "no effect when exploration is epsilon_greedy"),
        (f"{CARTPOLE} --priority-exponent 0.5", "no effect when prioritized is false"),
        (f"{CARTPOLE} --sticky-actions 0.1", "Atari games only"),
        (f"{CARTPOLE} --network nature", "for images"),
        (f"{CARTPOLE} --lockstep", "without actors"),
        (f"{CARTPOLE} --replay-capacity 10", "replay_capacity must be at least"),
        (f"{CARTPOLE} --devices 2 --num-envs 3", "shared equally"),
        (f"{CARTPOLE} --devices 64", "JAX sees"),
        (f"{CARTPOLE} --backend gymnax --actors 2", "actors are threads"),
        (f"{CARTPOLE} --env-kwargs gravty=1", "Did you mean 'gravity'"),
        (f"{CARTPOLE} --env-kwargs what=1 --backend gymnasium", "what"),
        (f"{CARTPOLE} --env-kwargs what=1 --backend envpool", "what"),
        (f"{CARTPOLE} --config missing.toml", "cannot read"),
        (f"{CARTPOLE} --process-id 1", "go together"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_writes_nothing(command, tmp_path, flags, message):
    status, _, err = command("train", flags, "--out", tmp_path / "run")
    assert status == 2 and message in err and err.count("\n") == 1, err
    assert not (tmp_path / "run").exists()


def plan_from(*argv):
    request = read_request(argv, train._parser)
    head = request.command
    return make_plan(head["algo"], head["env"], head.get("preset", "default"), request.layers)


def test_a_config_as_people_save_it_with_flags_on_top(tmp_path):
    lines = 'algo = "Double-DQN_per"', 'env = "CartPole-v1"', "steps = 1e6", "learning-rate = 1"
    lines += "priority_exponent = 0.3", "hidden_sizes = [32, 16]", "gamma = 0.5"
    (path := tmp_path / "my.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    plan = plan_from(f"--config={path}", "--gamma", "0.9", "--no-prioritized", "--seed", "1_000")
    assert (plan.algo, plan.options.steps, plan.options.seed) == ("double_dqn_per", 10**6, 1_000)
    agent = plan.agent
    assert (agent.gamma, agent.learning_rate, agent.hidden_sizes) == (0.9, 1.0, (32, 16))
    assert not agent.prioritized


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gama = 0.9", "Did you mean 'gamma'"),
        ("gamma = ", "not valid TOML"),
        ("gamma = true", "must be a number"),
        ("n-step = 1\nn_step = 2", "twice"),
        ("[agent]\ngamma = 0.9", "top level"),
    ],
)
def test_a_bad_config_is_explained(command, tmp_path, text, message):
    (tmp_path / "my.toml").write_text(text)
    status, _, err = command("train", CARTPOLE, "--config", tmp_path / "my.toml")
    assert status == 2 and message in err


def test_help_and_lists(command):
    status, out, _ = command("train", "--algo c51 --env Pong --help")
    text = " ".join(out.split())
    assert (
        status == 0
        and "--v-max X Highest return that can be represented; none is 100. [10.0]" in text
    )
    assert "--epochs" not in out
    main = out.partition("\nMain settings:\n")[2].partition("\n\n")[0]
    assert all(f"  --{name} " in main for name in ("steps", "seed", "gamma"))
    assert out.index("Main settings:") < out.index("--bfloat16") < out.index("Evaluation:")
    assert all(name in command("train", "--list algos")[1] for name in ALGORITHMS)
    assert "reference, fast, 100k, gpu, paper" in command("train", "--list presets")[1]
    assert {"Qbert", "Breakout-MinAtar", "Taxi-v4"} <= set(
        command("train", "--list envs")[1].split()
    )


def test_every_preset_resolves_on_every_family():
    for env in ("CartPole-v1", "Pendulum-v1", "Breakout-MinAtar", "Pong"):
        source = make_plan("ppo", env).source
        for algo in ALGORITHMS:
            for preset in presets.names(algo):
                plan = make_plan(algo, env, preset, source=source)
                saved = {k: v for k, v in plan.to_config().items() if k in plan.agent.in_effect()}
                assert ALGORITHMS[algo](**saved) == plan.agent


def test_fields_that_were_left_out_take_the_environments_defaults():
    agent = make_plan(DQN(learning_rate=1e-3).replace(gamma=0.9), "Pong").agent
    assert agent.clip_rewards and (agent.learning_rate, agent.gamma) == (1e-3, 0.9)
    assert not make_plan(DQN(clip_rewards=False), "Pong").agent.clip_rewards


@pytest.mark.parametrize(("length", "minibatches"), [(128, 32), (256, 32), (20, 4), (8, 8)])
def test_a_presets_minibatches_fit_the_rollout_that_you_ask_for(length, minibatches):
    plan = make_plan("ppo", "Pendulum-v1", layers=[{"rollout_length": length}])
    assert plan.agent.minibatches == plan.to_config()["minibatches"] == minibatches
    assert (f"preset's minibatches is {minibatches} here" in str(plan.notices())) == (length < 99)


def test_the_config_is_grouped_and_a_resume_keeps_its_comments(tmp_path):
    plan = make_plan("ppo", "Counting-v0", layers=[{"env_kwargs": {"at": 3}}])
    plan.write_setup(folder := RunFolder(tmp_path))
    text = folder.config.read_text()
    assert folder.read_config() == plan.to_config()
    assert text.index("# Main settings\nsteps") < text.index("\ngamma") < text.index("\nbfloat16")
    folder.config.write_text(text := text.replace("\nseed = 0", "\nseed = 0  # lucky"))
    folder.record_changes({"steps": 7})
    assert folder.config.read_text() == text.replace(
        f"\nsteps = {plan.options.steps}", "\nsteps = 7"
    )


class Plain(DQN):
    def loss(self, params, state, batch, key, axis_name=None):
        q = self.action_values(
            state.policy.replace(params=params), batch.trajectory.timestep.obs[0]
        )
        return q.mean(), jrl.Info({})


def test_an_agent_that_would_give_a_wrong_result_is_refused():
    class Idle(jrl.agents.A3C):
        def update(self, state, batch, key, axis_name=None):
            return super().update(state, batch, key, axis_name)

    with pytest.raises(jrl.InputError, match="update would never be called"):
        make_plan(Idle(), "Bandit-v0").check()
    with pytest.raises(jrl.InputError, match="double_q has no effect on Plain"):
        make_plan(Plain(double_q=True), "Bandit-v0").check()
    make_plan(jrl.make_agent(Plain(), "Bandit-v0"), "Bandit-v0").check()  # the preset chose those


def test_train_compiled_refuses_a_setting_that_is_never_read(monkeypatch):
    def trace(agent):
        return jax.eval_shape(lambda a: jrl.train_compiled(a, "CartPole-v1", key, steps=9), agent)

    key = jax.random.key(0)
    monkeypatch.setattr(pure, "train", lambda *_: 0)
    with pytest.raises(jrl.InputError, match="double_q has no effect on Plain"):
        trace(Plain(double_q=True))
    with pytest.raises(jrl.InputError, match="huber_delta has no effect on Plain"):
        jrl.train_compiled(Plain(huber_delta=7.0), "CartPole-v1", key, steps=9)
    assert trace(jrl.make_agent(Plain(), "CartPole-v1")).shape == ()


def test_train_compiled_sees_whether_a_traced_agent_reads_masks(monkeypatch):
    class Careless(DQN):
        def act(self, policy, carry, timestep, key, greedy=False):
            return super().act(policy, carry, timestep.replace(action_mask=None), key, greedy)

    def trace(agent):
        return jax.eval_shape(lambda a: jrl.train_compiled(a, Walk(), key, steps=9), agent)

    key = jax.random.key(0)
    monkeypatch.setattr(pure, "train", lambda *_: 0)
    assert trace(DQN()).shape == ()
    with pytest.raises(jrl.InputError, match=r"Careless\.act never reads"):
        trace(Careless())


def test_a_sweep_refuses_a_setting_that_is_never_read_at_any_point(tmp_path):
    grid = {"huber_delta": [Plain().huber_delta, 0.5]}
    with pytest.raises(jrl.InputError, match="huber_delta has no effect on Plain"):
        jrl.fit_many(Plain(), "Bandit-v0", grid=grid, seeds=1, steps=8, out=tmp_path)


def test_a_run_traces_its_agent_for_its_plan_only_once(monkeypatch):
    traced, trace = [], layout.abstract_shapes
    monkeypatch.setattr(layout, "abstract_shapes", lambda *a: (traced.append(1), trace(*a))[1])
    first = jrl.fit(AGENT, "Bandit-v0", steps=8, **BRIEF)
    jrl.fit(AGENT, "Bandit-v0", steps=8, init_from=first.state, **BRIEF)
    assert len(traced) == 2


def test_agents_validate_concrete_values_only():
    for bad in (9.9, np.array([0.5, 9.9])):
        with pytest.raises(jrl.InputError, match="gamma"):
            PPO(gamma=bad)
    assert jax.vmap(lambda gamma: PPO(gamma=gamma).gamma)(np.float32([9.9])) > 9
