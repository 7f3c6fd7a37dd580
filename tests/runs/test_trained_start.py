"""Starting a new run from trained weights."""

import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from tests import tiny_envs
from tests.helpers import DISCRETE, KEY, ROOT, assert_close, random_state, same, small

OLD = ROOT / "tests/fixtures/format_1/a3c"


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
        assert same(start.obs_moments, moments) and int(start.steps) == start.updates == 0
    assert int(jrl.resume(tmp_path, env=tiny_envs.Bandit, steps=12).state.steps) >= 12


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


def test_weights_are_not_parted_from_their_normaliser():
    state = random_state(small("dqn", normalize_obs=True), jrl.env_spec(tiny_envs.Bandit))
    for start, message in (
        (state, "need normalize_obs to be true"),
        (random_state(small("dqn"), DISCRETE), "observations are"),
    ):
        with pytest.raises(jrl.InputError, match=message):
            jrl.fit(small("dqn"), tiny_envs.Bandit, init_from=start)
