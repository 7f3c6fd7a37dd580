"""Nothing of the user's is replaced."""

import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.runs.storage.folder import RunFolder
from tests.runs.helpers import AGENT, BRIEF, contents


def test_export_replaces_only_an_exported_policy(command, copy):
    (copy / "mine.py").write_text("print('hello')")
    (copy / "data.bin").write_bytes(bytes(range(256)))
    before = contents(copy)
    for name in ("mine.py", "config.toml", "data.bin", "policy.pt", "checkpoints"):
        status, _, err = command("export", copy, "--out", copy / name)
        assert status == 2 and name.partition(".")[2] in err and contents(copy) == before
    (neighbour := copy / ".policy.bin.partial").write_text("mine too")
    assert [command("export", copy, "--out", copy / "policy.bin")[0] for _ in range(2)] == [0, 0]
    assert contents(copy).keys() - before.keys() == {copy / "policy.bin", neighbour}


def test_save_state_replaces_only_a_saved_state(tmp_path):
    np.savez(tmp_path / "data.npz", format_version=1, x=np.ones(3))
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    for path in before:
        with pytest.raises(jrl.InputError, match="not a file from save_state"):
            jrl.save_state(path, [1.0])
    assert contents(tmp_path) == before
    for value in (1.0, 2.0):
        jrl.save_state(tmp_path / "state.npz", [value])
    assert jrl.load_state(tmp_path / "state.npz", [0.0]) == [2.0]


@pytest.mark.parametrize("name", ["origin.json", "spaces.json", "evaluations.csv"])
def test_a_run_does_not_start_on_top_of_a_file_of_the_users(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(jrl.InputError, match=f"already holds {name}"):
        jrl.fit(AGENT, "Bandit-v0", out=tmp_path, **BRIEF)
    assert contents(tmp_path) == {tmp_path / name: b"{}"}


def test_what_a_resume_sets_aside_replaces_nothing(copy):
    (log := copy / "episodes.100.unused.csv").write_text("mine")
    (aside := copy / "checkpoints/100.unused").mkdir()
    (aside / "note").write_text("mine")
    RunFolder(copy).make_way_after(80)
    assert log.read_text() == (aside / "note").read_text() == "mine"
    assert (copy / "checkpoints/100-2.unused/manifest.json").exists()
    assert (copy / "episodes.100-2.unused.csv").read_text() == (copy / "episodes.csv").read_text()
