"""Opening a run, while it may be changing."""

import shutil

import pytest

import jaxrl_book as jrl
from jaxrl_book.runs.storage import checkpoints, large_arrays
from jaxrl_book.runs.storage.tables import Log
from tests.helpers import finish, same, spawn, wait_until
from tests.runs.helpers import AGENT, BRIEF, kept


def test_logs_are_read_when_asked_for_and_are_as_they_were_at_loading(original, copy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Log, "read", None)
        run = jrl.load(copy)
    jrl.resume(copy, steps=140, eval_every=20, eval_episodes=1, quiet=True)
    assert same(run.episodes, original.episodes) and not run.evaluations
    shutil.rmtree(copy)
    assert same(run.episodes, original.episodes)
    with pytest.raises(jrl.InputError, match=r"metrics\.csv has been moved or deleted"):
        _ = run.metrics


def test_a_run_that_was_trained_here_outlives_its_folder(tmp_path):
    run = jrl.fit(AGENT, "Bandit-v0", steps=20, out=tmp_path / "run", **BRIEF)
    shutil.rmtree(run.path)
    assert len(run.episodes["return"]) == 20


@pytest.mark.parametrize(
    ("module", "name", "times"),
    [(large_arrays, "checksum", 3), (shutil, "copytree", 3), (checkpoints, "read_state", 99)],
)
def test_a_run_opens_although_it_is_pruned_meanwhile(
    original, copy, monkeypatch, capsys, module, name, times
):
    function, turns = getattr(module, name), iter(range(times))

    def after_a_turnover(*arguments, **options):
        if next(turns, None) is not None:
            for steps in reversed(kept(copy)):
                (copy / f"checkpoints/{steps}").rename(copy / f"checkpoints/{steps + 1_000}")
        return function(*arguments, **options)

    monkeypatch.setattr(module, name, after_a_turnover)
    assert same(jrl.load(copy).state, original.state) and not capsys.readouterr().err


@pytest.mark.slow
def test_a_run_opens_while_another_process_trains_it(tmp_path, capsys):
    flags = "--algo a2c_gae --env tests.tiny_envs:Bandit-v0 --hidden-sizes 8 --steps 1e9"
    flags += " --rollout-length 4 --num-envs 2 --eval-every 8 --keep-checkpoints 1 --out"
    process, seen = spawn("-m jaxrl_book.train", flags, tmp_path), set()
    try:
        wait_until(lambda: any(kept(tmp_path)), process)
        while len(seen) < 20 and process.poll() is None:
            for which in ("last", "best"):
                seen.add(int(jrl.load(tmp_path, checkpoint=which).state.steps))
    finally:
        process.kill()
        output = finish(process)[1]
    assert len(seen) >= 20 and not capsys.readouterr().err, output
