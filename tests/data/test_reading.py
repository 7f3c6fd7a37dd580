"""Arrays become one stream with every step in it, and whatever is odd about them is named."""

import pickle
import tracemalloc

import h5py
import numpy as np
import pytest

from jaxrl_book import InputError
from jaxrl_book.backend import memory_budget
from jaxrl_book.data.reading import read
from tests.data.logs import arrays, steps_in, steps_of, table


def test_a_time_limit_keeps_its_step_and_its_own_next_observation_and_does_not_terminate():
    data = read(arrays())
    assert steps_of(data) == steps_in(arrays()) and not data.warnings
    assert steps_of(data)[4] == ([1, 2.5], 5, [1, 3.5], False)
    assert data.contents() == (
        "3 episode(s) and 7 steps: 2 terminated, 1 reached a time limit. Their mean return is "
        "4.5, from -1.5 to 12."
    )


def test_without_next_observations_none_is_taken_from_the_next_episode():
    data = read(arrays(next_observations=None))
    steps = steps_of(data)
    assert [reward for _, reward, *_ in steps] == [1, 2, 3, 4, 6, -7.5]
    assert [ends for *_, ends in steps] == [False, True, False, False, False, True]
    assert all(after == [obs[0], obs[1] + 1] for obs, _, after, ends in steps if not ends)
    assert "leaves out 1 step" in data.warnings[0] and data.summary["mean_return"] == 4.5


def test_a_step_with_both_marks_terminates():
    both = arrays(timeouts=arrays()["timeouts"] | arrays()["terminals"])
    assert read(both).digest == read(arrays()).digest


def test_data_that_stops_inside_an_episode_bootstraps_there_and_has_no_return_for_it():
    log = {key: x[:-1] for key, x in arrays().items()}
    data = read(log)
    assert steps_of(data) == steps_in(log) and data.summary["mean_return"] == 7.5
    assert "1 episode(s) with no end, the first after row 5" in data.warnings[0]


@pytest.mark.parametrize("order", [[0, 1, 2, 4, 5, 6], [3, 0, 6, 2, 5, 4, 1]])
def test_missing_or_shuffled_rows_are_named_and_never_joined(order):
    log = {key: x[order] for key, x in arrays().items()}
    data = read(log)
    assert steps_of(data) == steps_in(log)
    assert any("gap(s) inside an episode" in note for note in data.warnings)


def test_endings_that_were_not_marked_are_named_and_never_crossed():
    log = arrays(terminals=np.zeros(7), timeouts=None)
    data = read(log)
    assert steps_of(data) == steps_in(log) and "mean_return" not in data.summary
    assert "2 gap(s) inside an episode, the first after row 1" in data.warnings[1]


def test_time_limits_that_look_wrongly_logged_are_named():
    as_terminals = {key: np.concatenate([x[2:5]] * 3) for key, x in arrays().items()}
    as_terminals["terminals"] = as_terminals.pop("timeouts")
    assert "3 episodes terminate after exactly 3 steps" in read(as_terminals).warnings[0]
    after_reset = arrays(next_observations=np.roll(arrays()["observations"], -1, 0))
    assert "from before the reset" in read(after_reset).warnings[0]


def changed(key, row, value):
    x = np.float64(arrays()[key])
    x[row] = value
    return {key: x}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (changed("observations", 3, np.nan), "row 3: observations holds NaN"),
        (changed("rewards", 6, 1e300), "row 6: rewards holds NaN or infinity"),
        (changed("terminals", 2, 0.99), "row 2: terminals must be 0 or 1, not 0.99"),
        ({"actions": np.zeros(6)}, "actions has 6 rows, and rewards has 7"),
        ({"rewards": np.zeros((7, 2))}, "rewards must have one number for each step"),
        ({"next_observations": np.zeros((7, 3))}, "shapes of observations"),
        ({"actions": list("abcdefg")}, "actions must be numbers"),
        ({"actions": [[1], [1, 2]]}, "actions is not one array"),
        ({"rewards": None}, "it has no rewards, only observations, actions"),
        ({"terminals": None, "timeouts": None}, "neither terminals nor timeouts"),
        ({"terminals": None, "dones": np.zeros(7)}, "dones does not say whether"),
        ({key: x[:0] for key, x in arrays().items()}, "no steps"),
        ({"timeouts": np.ones(7), "terminals": None, "next_observations": None}, "no step in it"),
    ],
)
def test_a_fault_is_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        read(arrays(**changes))


@pytest.fixture
def files(tmp_path):
    np.savez_compressed(tmp_path / "log.npz", **arrays())
    with h5py.File(tmp_path / "log.HDF5", "w") as file:
        file.update(arrays(rewards=np.float64(arrays()["rewards"])[:, None]) | {"infos/x": [1]})
    table().to_csv(tmp_path / "log.csv")
    table().to_parquet(tmp_path / "log.parquet")
    return sorted(tmp_path.iterdir())


def test_every_format_gives_the_same_data_and_the_callers_arrays_are_left_alone(files):
    log = arrays()
    assert {read(given).digest for given in (*files, table(), log)} == {read(arrays()).digest}
    np.testing.assert_equal(log, arrays())


def test_data_that_cannot_fit_is_refused_before_it_is_read(files, monkeypatch):
    monkeypatch.setattr(memory_budget, "free_on_host", lambda: 100)
    for path in files:
        with pytest.raises(InputError, match=f"{path.name}: loading it needs"):
            read(path)


def test_a_file_that_is_damaged_or_missing_or_of_another_kind_is_named(files, tmp_path):
    for path in files:
        path.write_bytes(path.read_bytes()[:60])
    (tmp_path / "log.pkl").write_bytes(pickle.dumps(arrays()))
    for path in (*files, tmp_path / "log.pkl", tmp_path / "other.npz", tmp_path):
        with pytest.raises(InputError, match=path.name):
            read(path)


def test_nothing_is_unpickled(tmp_path, monkeypatch):
    np.savez(tmp_path / "log.npz", **arrays(actions=np.array([{}] * 7)))
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(InputError, match="actions is not one array of numbers"):
        read(tmp_path / "log.npz")


@pytest.mark.parametrize("has_next", [True, False])
def test_loading_takes_at_most_twice_the_size_of_the_data(has_next, tmp_path):
    steps = 200_000
    obs = np.random.default_rng(0).random((steps + 1, 11), np.float32)
    log = {"observations": obs[:-1], "actions": obs[:-1, :3], "rewards": obs[1:, 0]}
    log |= {"terminals": obs[1:, 1] < 0.01} | ({"next_observations": obs[1:]} if has_next else {})
    np.savez(tmp_path / "log.npz", **log)
    read(arrays())  # for its imports
    tracemalloc.start()
    data = read(tmp_path / "log.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data.summary["steps"] == steps and peak < 2 * sum(x.nbytes for x in log.values())
