"""`collect` records what the environment showed and was given."""

import json

import gymnasium as gym
import minari
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.data.columns import D4RL_KEYS
from jaxrl_book.data.reading import read
from tests.data.test_spaces import NESTED
from tests.tiny_envs import Strict

SMALL = {"steps": 1, "hidden_sizes": (4,), "eval_episodes": 0, "num_envs": 2, "quiet": True}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return jrl.fit("reinforce", "Counting-v0", env_kwargs={"continuous": True}, out=out, **SMALL)


def test_an_npz_file_has_d4rls_keys_and_whole_episodes(run, command, tmp_path):
    status, out, _ = command("collect", run.path, "--episodes 3 --out", tmp_path / "log.npz")
    assert status == 0 and "3 episode(s) and 9 steps: 3 terminated, 0 reached a time limit" in out
    with np.load(tmp_path / "log.npz") as log:
        assert tuple(log) == D4RL_KEYS and not log["timeouts"].any()
        assert log["observations"][:, 0].tolist() == [0, 1, 2] * 3
        assert log["next_observations"][:, 0].tolist() == [1, 2, 3] * 3
        assert log["terminals"].tolist() == [False, False, True] * 3
        np.testing.assert_allclose(log["actions"], run.actor()(log["observations"]), 1e-6)


def test_noise_is_a_share_of_half_the_range_and_stays_within_the_bounds(run):
    plain, noisy, wild = (run.collect(100, noise=x)["actions"] for x in (0, 0.1, 5))
    assert (noisy - plain).std() == pytest.approx(0.5, rel=0.15)
    assert (wild.min(), wild.max()) == (0, 10)
    assert (run.collect(100, noise=0.1)["actions"] == noisy).all()


def test_minari_loads_it_and_it_reads_as_the_arrays_do(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    log = run.collect(3, out=tmp_path / "counting/noisy-v0", noise=0.1)
    dataset = minari.load_dataset("counting/noisy-v0")
    assert (dataset.total_episodes, dataset.total_steps, dataset.spec.version) == (3, 9, 0)
    assert dataset[2].observations[:, 0].tolist() == [0, 1, 2, 3]
    for given in ("counting/noisy-v0", tmp_path / "counting/noisy-v0/data/main_data.hdf5", dataset):
        assert read(given).digest == read(log).digest
    assert read(dataset).declared.spec.action == run.state.spec.action

    path = tmp_path / "counting/noisy-v0/data/metadata.json"
    metadata = json.loads(path.read_text())
    del metadata["action_space"]
    path.write_text(json.dumps(metadata))
    with pytest.raises(jrl.InputError, match="lacks the spaces"):
        read("counting/noisy-v0")


@pytest.mark.slow
def test_nested_observations_and_images_come_back_whole_and_can_be_learnt_from(tmp_path):
    spaces = gym.spaces.Dict(NESTED.spaces | {"camera": gym.spaces.Box(0, 255, (32, 32, 3), "u1")})
    actions, received = gym.spaces.Discrete(3, start=4), []

    def env():
        return Strict(spaces, actions, received)

    run = jrl.fit("reinforce", env, network="mlp", **SMALL)
    received.clear()
    log = run.collect(1, out=tmp_path / "nested", epsilon=1)
    assert log["actions"].tolist() == received and log["timeouts"].tolist() == [0, 0, 0, 0, 1]
    assert read(tmp_path / "nested").digest == read(log).digest
    for given, data in ((env, log), (None, tmp_path / "nested")):
        cloned = jrl.fit("bc", given, data=data, steps=2, network="mlp", batch_size=4, quiet=True)
        assert cloned.actor()(spaces.sample()) in actions


def test_no_file_is_replaced_and_no_other_format_is_pretended(run, tmp_path):
    (tmp_path / "mine.npz").write_text("precious")
    for name, cause in (("mine.npz", "exists"), ("log.csv", "not .csv")):
        with pytest.raises(jrl.InputError, match=cause):
            run.collect(1, out=tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
