"""A run on logged data is an ordinary run, with an environment or without one."""

import json

import gymnasium as gym
import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.runs.plan import make_plan
from jaxrl_book.runs.trained_start import TrainedStart
from tests.data.logs import arrays, table
from tests.helpers import (
    DISCRETE,
    KEY,
    assert_close,
    noisy,
    random_batch,
    random_state,
    same,
    small,
)

SMALL = {"hidden_sizes": (8,), "batch_size": 16, "learning_rate": 0.02, "quiet": True}
FLAGS = "--hidden-sizes 8 --batch-size 16 --learning-rate 0.02"


def signs(episodes=50):
    """Two steps of a controller that pushes against the sign of the observation."""
    obs = np.random.default_rng(0).normal(size=(2 * episodes, 1)).astype(np.float32)
    obs += np.sign(obs)
    ends = np.arange(len(obs)) % 2 == 1
    return dict(observations=obs, actions=(obs[:, 0] < 0) * 1, rewards=0 * ends + 1, terminals=ends)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    np.savez(path := tmp_path_factory.mktemp("data") / "signs.npz", **signs())
    return path


@pytest.fixture(scope="module")
def run(log, tmp_path_factory):
    return jrl.fit(
        "bc", data=log, steps=60, log_every=20, out=tmp_path_factory.mktemp("a"), **SMALL
    )


def test_with_no_environment_it_is_judged_on_held_out_episodes(run):
    assert int(run.state.steps) == run.state.updates == 60 and run.summary["evaluation"] is None
    assert run.summary["held_out"] == {"episodes": 5, "action_match": 1, "training_action_match": 1}
    assert run.metrics["env_steps"].tolist() == [20, 40, 60]
    assert run.metrics["action_match"][-1] == 1 and run.summary["data"]["mean_return"] == 2
    assert jrl.load(run.path).actor()(np.float32([[-2], [2]])).tolist() == [1, 0]
    with pytest.raises(jrl.InputError, match="no environment to play in"):
        run.evaluate()
    assert jrl.load(run.path, env="Counting-v0").evaluate(1) == [3]


def test_it_resumes_bit_for_bit_on_the_same_data_wherever_that_is(run, log, tmp_path):
    jrl.fit("bc", data=signs(), steps=25, horizon=60, out=tmp_path, **SMALL)
    with pytest.raises(jrl.InputError, match="pass it again as data="):
        jrl.resume(tmp_path, steps=60)
    with pytest.raises(jrl.InputError, match="held other steps"):
        jrl.resume(tmp_path, steps=60, data=signs(49))
    assert same(jrl.resume(tmp_path, steps=60, data=log, quiet=True).state, run.state)


def test_the_commands_say_what_was_read_and_what_cannot_be_known(command, log, run, tmp_path):
    status, out, err = command(
        "train", "--config", run.path / "config.toml", "--out", tmp_path / "b"
    )
    assert status == 0 and same(jrl.load(tmp_path / "b").state, run.state)
    assert err.startswith("50 episodes terminate after exactly 2 steps")
    assert f"Read {log}, with 50 episode(s) and 100 steps: 50 terminated" in out
    assert "taken as choices, from 0 to 1" in out and "no return can be measured" in out
    assert "is 1 on 5 held-out episode(s)" in out and "No training episode" not in out


@pytest.mark.slow
def test_a_sweep_trains_under_vmap_and_is_plotted_reported_and_exported(command, log, tmp_path):
    sweep = f"--algo cql --data {log} {FLAGS} --steps 40 --seeds 2 --penalty-weight 10,20 --out"
    status, out, _ = command("sweep", sweep, tmp_path / "s")
    assert status == 0 and "and 3 more together" in out and "action_match, not return" in out
    member = jrl.load(tmp_path / "s/penalty_weight=10_seed=1")
    alone = jrl.fit("cql", data=log, steps=40, seed=1, penalty_weight=10, **SMALL)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), member.state, alone.state
    )
    assert command("plot", tmp_path / "s", "--out", tmp_path / "c.svg")[0] == 0
    assert all(x in (tmp_path / "c.svg").read_text() for x in ("Updates", "action_match", log.name))
    status, out, _ = command("report", tmp_path / "s", "--out", tmp_path / "report")
    assert status == 0 and "held-out actions of signs.npz" in out
    assert command("export", member.path, "--out", tmp_path / "policy.bin")[0] == 0
    program = jax.export.deserialize(bytearray((tmp_path / "policy.bin").read_bytes()))
    assert program.call(np.float32([[-2], [2]])).tolist() == [1, 0]


def test_the_environment_only_evaluates_and_the_last_policy_is_the_result(command, log, tmp_path):
    """Counting pays the same whatever is done, so an earlier policy is made to look better."""
    steps = []

    class Fading(gym.Wrapper):
        def step(self, action):
            steps.append(action)
            obs, _, *rest = super().step(action)
            return obs, 1 / len(steps), *rest

    gym.register("Fading-v0", lambda: Fading(gym.make("Counting-v0")), disable_env_checker=True)
    flags = f"--algo bc --env Fading-v0 --data {log} {FLAGS} --eval-episodes 1 --out"
    status, out, _ = command("train", flags, tmp_path, "--steps 20 --eval-every 10")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert status == 0 and len(steps) == 1 + 2 * 3  # one to inspect it
    assert summary["evaluation"]["mean_return"] == pytest.approx(1 / 5 + 1 / 6 + 1 / 7)
    assert "best" not in out.replace(str(tmp_path), "") and "data's own mean return is 2." in out
    assert (
        make_plan("bc", "Counting-v0", layers=[{"data": log, "steps": 70}]).options.eval_every == 7
    )


@pytest.mark.slow
def test_another_run_starts_from_it_with_its_normalisers(run):
    shifted = signs() | {"observations": signs()["observations"] * 3}
    again = jrl.fit("bc", data=shifted, init_from=run.path, steps=1, **SMALL)
    assert same(again.state.obs_moments, run.state.obs_moments.replace(count=np.float32(1e6)))
    assert again.summary["held_out"]["action_match"] == 1


def test_bc_starts_from_an_agent_that_normalised_its_rewards():
    online = make_plan("reinforce", "Counting-v0", layers=[{"hidden_sizes": (8,)}])
    start = TrainedStart.of_state(random_state(online.agent, online.source.codec.spec))
    agent, _ = start.adapt(small("bc"), online.source, ())
    assert online.agent.normalize_rewards and agent.normalize_obs
    assert "normalize_rewards" not in agent.in_effect()


def test_cql_is_anchored_only_when_it_goes_online_from_trained_weights():
    def changed(chosen=(), **settings):
        return jrl.agents.CQL(**settings).for_trained_weights(chosen).get("anchor_weight")

    assert changed(online=True) == 10 and jrl.agents.CQL(online=True).anchor_weight is None
    assert changed(["anchor_weight"], online=True) is changed(online=False) is None


def test_the_anchor_costs_what_the_starting_policy_loses_and_fades():
    free, held = (small("cql", online=True, anchor_weight=weight) for weight in (None, 3.0))
    trained, batch = random_state(held, DISCRETE), random_batch(held, DISCRETE, size=64)
    state = jax.jit(held.update)(trained.replace(updates=np.int32(0)), batch, KEY)[0]
    state = jax.jit(held.update)(state, batch, KEY)[0]
    assert same(state.extra, trained.params) and not same(state.params, trained.params)

    state = state.replace(params=noisy(state.params, 3), updates=np.int32(1000))
    obs, valid = batch.trajectory.timestep.obs[0], batch.trajectory.valid[0]
    now, then = (np.array(held.forward(x, state, obs)) for x in (state.params, trained.params))
    lost = batch.weight * (now.max(-1) - now[np.arange(64), then.argmax(-1)])
    with_it, without = (x.loss(state.params, state, batch, KEY)[0] for x in (held, free))
    assert lost[valid].mean() > 0.01
    assert_close(with_it - without, 3 / 4 * lost[valid].mean())


def test_a_subclass_of_bc_may_say_that_it_uses_rewards():
    class Weighted(jrl.agents.BC):
        uses_rewards = True

    assert Weighted(gamma=0.5).in_effect()["gamma"] == 0.5


@pytest.mark.slow
def test_a_policy_is_not_stretched_from_the_datas_range_to_an_environments():
    log = signs() | {"actions": 5 + signs()["observations"] / 4}
    narrow = jrl.fit("bc", data=log, steps=1, **SMALL)
    with pytest.raises(jrl.InputError, match="its policy would be stretched"):
        jrl.fit(
            "bc",
            "Counting-v0",
            env_kwargs={"continuous": True},
            data=log,
            init_from=narrow,
            **SMALL,
        )


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["bc", "td3_bc", "iql", "cql"])
def test_the_defaults_learn_the_same_policy_in_any_units(algo):
    rng = np.random.default_rng(0)
    obs = rng.normal(size=(201, 2))
    actions = rng.integers(3, size=200) if algo == "cql" else rng.uniform(-1, 1, 200)
    rewards, ends = obs[:-1, 0] * actions, np.arange(200) % 10 == 9

    def actions_in(obs_unit, obs_shift, reward_unit, action_unit):
        x, action_unit = obs * obs_unit + obs_shift, 1 if algo == "cql" else action_unit
        log = dict(observations=x[:-1], next_observations=x[1:], actions=actions * action_unit)
        log |= dict(rewards=rewards * reward_unit, terminals=ends)
        run = jrl.fit(algo, data=log, steps=20, **SMALL)
        return run.actor()(x) / action_unit

    plain = actions_in(1, 0, 1, 1)
    np.testing.assert_allclose(actions_in([1e-4, 1e3], [0, 5e3], 1e-5, 300), plain, atol=2e-3)
    assert np.ptp(plain) > 0.02


@pytest.mark.parametrize(
    ("algo", "env", "settings", "cause"),
    [
        ("bc", "Counting-v0", {"data": None}, "BC learns from logged data; give --data"),
        ("bc", None, {"data": None}, "env must be given"),
        ("dqn", None, {}, "DQN learns by acting here, so it needs an env"),
        ("ppo", "Counting-v0", {}, "PPO learns only from its own fresh steps"),
        ("iql", None, {}, "IQL needs continuous actions.*--action-bounds"),
        ("cql", None, {"action_bounds": (0, 1)}, "CQL needs discrete actions"),
        ("bc", "Counting-v0", {"action_bounds": (0, 1)}, "action_bounds has no effect"),
        ("bc", None, {"action_bounds": (0, 0.5)}, "row 1: the action 1 is out of bounds"),
        ("bc", "Counting-v0", {"data": table()}, "row 0: the action -1 is out of bounds"),
        ("bc", None, {"data": arrays(), "gamma": 0.5}, "gamma has no effect on BC"),
        ("cql", None, {"replay_capacity": 9}, "replay_capacity has no effect when online is false"),
        ("cql", None, {"epsilon_end": 0.1}, "epsilon_end has no effect when online is false"),
        ("cql", None, {"num_envs": 2}, "num_envs has no effect on CQL"),
        ("cql", None, {"max_episode_steps": 2}, "max_episode_steps has no effect without an env"),
        ("cql", None, {"eval_episodes": 2}, "eval_episodes has no effect without an env"),
        ("cql", None, {"stop_at_return": 2}, "stop_at_return needs eval_every"),
        ("dqn", "Counting-v0", {"hold_out": 0.2}, "hold_out has no effect on DQN"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(
    algo, env, settings, cause, tmp_path
):
    with pytest.raises(jrl.InputError, match=cause):
        jrl.fit(algo, env, out=tmp_path / "run", **{"data": signs()} | settings)
    assert not (tmp_path / "run").exists()
