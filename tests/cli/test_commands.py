"""Flags, config files, presets, and the commands that read results."""

import json
import signal

import imageio.v3 as imageio
import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book import presets
from jaxrl_book.agents import ALGORITHMS, DQN, PPO
from jaxrl_book.analysis import curves, experiments
from jaxrl_book.cli import train
from jaxrl_book.cli.request import read_request
from jaxrl_book.runners import select
from jaxrl_book.runners.compiled import grouped
from jaxrl_book.runs.plan import make_plan
from jaxrl_book.runs.recorder import Recorder
from jaxrl_book.runs.storage.folder import RunFolder
from tests.helpers import assert_close, same, small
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
    assert status == 0 and "--v-max X Highest return that can be represented. [10.0]" in text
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


@pytest.mark.parametrize(("length", "minibatches"), [(128, 16), (256, 16), (20, 4), (8, 8)])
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


def test_an_agent_that_would_give_a_wrong_result_is_refused():
    class Idle(jrl.agents.A3C):
        def update(self, state, batch, key, axis_name=None):
            return super().update(state, batch, key, axis_name)

    class Plain(DQN):
        def loss(self, params, state, batch, key, axis_name=None):
            q = self.action_values(
                state.policy.replace(params=params), batch.trajectory.timestep.obs[0]
            )
            return q.mean(), jrl.Info({})

    with pytest.raises(jrl.InputError, match="update would never be called"):
        make_plan(Idle(), "Bandit-v0").check()
    with pytest.raises(jrl.InputError, match="double_q has no effect on Plain"):
        make_plan(Plain(double_q=True), "Bandit-v0").check()
    make_plan(jrl.make_agent(Plain(), "Bandit-v0"), "Bandit-v0").check()  # the preset chose those


def test_a_run_traces_its_agent_for_its_plan_only_once(monkeypatch):
    traced, trace = [], select.abstract_shapes
    monkeypatch.setattr(select, "abstract_shapes", lambda *a: (traced.append(1), trace(*a))[1])
    first = jrl.fit(AGENT, "Bandit-v0", steps=8, **BRIEF)
    jrl.fit(AGENT, "Bandit-v0", steps=8, init_from=first.state, **BRIEF)
    assert len(traced) == 2


def test_agents_validate_concrete_values_only():
    for bad in (9.9, np.array([0.5, 9.9])):
        with pytest.raises(jrl.InputError, match="gamma"):
            PPO(gamma=bad)
    assert jax.vmap(lambda gamma: PPO(gamma=gamma).gamma)(np.float32([9.9])) > 9


SWEEP = "--algo dqn --env CartPole-v1 --seeds 2 --learning-rate 1e-3,2e-2 --hidden-sizes 8"
SWEEP += " --replay-capacity 2000 --warmup-steps 200 --batch-size 8 --train-every 20"
SWEEP += " --steps 1500 --log-every 500 --num-envs 2 --eval-episodes 2 --out"


def test_a_sweep_resumes_and_its_members_are_ordinary_runs(command, tmp_path, monkeypatch):
    def add_then_interrupt(self, *report):
        add(self, *report)
        if self.steps > 500 and not interrupted:
            interrupted.append(self)
            signal.raise_signal(signal.SIGINT)

    add, interrupted = Recorder.add, []
    monkeypatch.setattr(grouped, "cores", lambda: 2)  # two groups of two, each with its replay
    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "add", add_then_interrupt)
        assert command("sweep", SWEEP, tmp_path / "a")[0] == 130
    status, out, _ = command("sweep", "--resume", tmp_path / "a")
    assert status == 0 and "3 more together" in out and "Resuming from" in out
    assert "interquartile mean" in out and "learning_rate=2e-2" in out
    assert "4 finished" in command("sweep", SWEEP, tmp_path / "a")[1]
    assert "another sweep" in command("sweep", "--gamma 0.5", SWEEP, tmp_path / "a")[2]

    member = jrl.load(tmp_path / "a/learning_rate=2e-2_seed=1")
    assert (
        command("train", "--config", member.path / "config.toml", "--out", tmp_path / "b")[0] == 0
    )
    alone = jrl.load(tmp_path / "b")
    assert same(alone.episodes, member.episodes)
    assert_close(alone.state.params, member.state.params, 1e-3)

    drawn = curves.learning_curves(experiments.find_runs([tmp_path / "a"]), False, 5, print)
    assert [(c.label, c.runs) for c in drawn] == [(f"learning_rate={x}", 2) for x in (1e-3, 2e-2)]
    assert (drawn[0].low <= drawn[0].y).all() and (drawn[0].high > drawn[0].low).any()
    for name, start in (("a.png", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.svg", b"<?xml")):
        assert command("plot", tmp_path / "a", "--x time --out", tmp_path / name)[0] == 0
        assert (tmp_path / name).read_bytes().startswith(start)
    assert "95% bootstrap confidence band" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("members", "cores", "size"), [(1, 2, 1), (5, 2, 1), (12, 2, 6), (32, 2, 8), (32, 16, 2)]
)
def test_members_share_the_cores_in_equal_groups(members, cores, size):
    assert grouped.group_size(members, cores) == size


def test_a_sweep_takes_static_settings_in_turn_and_checks_them_all_first(command, tmp_path):
    flags = "--algo a2c_gae --env Bandit-v0 --seeds 1 --steps 50 --eval-episodes 0 --out"
    assert command("sweep", "--gamma 0.9,9.9", flags, tmp_path / "a")[0] == 2
    assert not (tmp_path / "a").exists()
    assert command("sweep", "--hidden-sizes 4,4 8", flags, tmp_path)[0] == 0
    sizes = {jrl.load(path.parent).agent.hidden_sizes for path in tmp_path.glob("*/config.toml")}
    assert sizes == {(4, 4), (8,)}


@pytest.mark.parametrize(
    ("env", "video", "size"),
    [
        ("Pong", "a.mp4", (210, 160)),
        ("CartPole-v1", "a.gif", (400, 600)),
        ("Breakout-MinAtar", "a.gif", (240, 240)),
        ("Bandit-v0", "a.gif", (16, 16)),
    ],
)
def test_evaluate_prints_json_and_records_a_video(command, tmp_path, env, video, size):
    agent = small("sarsa", network="mlp", motion_gain=None)
    jrl.fit(agent, env, steps=4, num_envs=2, max_episode_steps=8, eval_episodes=0, out=tmp_path)
    status, out, _ = command("evaluate", tmp_path, "--episodes 3 --json --video", tmp_path / video)
    result = json.loads(out)
    assert status == 0 and len(result["returns"]) == 3
    assert result["mean_return"] == pytest.approx(np.mean(result["returns"]))
    frames = imageio.imread(tmp_path / video, index=None)
    assert frames.shape[1:3] == size and len(frames) > 1 and not same(frames[0], frames[-1])
    assert command("evaluate", tmp_path, "--video a.avi")[0] == 2
    assert command("evaluate", tmp_path, "--episodes 0")[0] == 2


def test_tensorboard_and_the_callback_get_the_metrics(tmp_path):
    rows, settings = [], {"steps": 200, "log_every": 50, "num_envs": 2, "tensorboard": True}
    run = jrl.fit(small("a2c_gae"), "Bandit-v0", out=tmp_path, callback=rows.append, **settings)
    assert_close(np.array([row["loss"] for row in rows]), run.metrics["loss"])
    assert (
        len(rows) == 4 and next(tmp_path.glob("tensorboard/*")).read_bytes().count(b"entropy") == 4
    )
