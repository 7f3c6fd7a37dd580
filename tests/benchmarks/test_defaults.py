"""The command that runs the benchmark of the defaults, and its tables."""

import multiprocessing
import re
import shutil
from pathlib import Path

import filelock
import pytest

from benchmarks.defaults import peer, results, tables, training
from benchmarks.defaults.__main__ import main
from benchmarks.defaults.results import OURS, PEER, Result
from benchmarks.defaults.tasks import TASKS, Task
from benchmarks.harness import publishing
from jaxrl_book.envs.resolve import resolve
from jaxrl_book.errors import TrainingError

MANUAL = Path(__file__).parents[2] / "docs" / "defaults.md"


@pytest.fixture(autouse=True)
def baselines(page):
    shutil.copy(MANUAL, page)
    measured = {name: {"random": 0, "controller": 1} for name in TASKS}
    measured["StockOrdering"] = {"random": -500_000, "controller": -400_000}
    measured["CartPole-v1"] = {"random": 100}
    publishing.save(results.BASELINES, measured)


@pytest.fixture
def trained(monkeypatch):
    """Each run that the command asks for. Seed 7 is interrupted the first time."""
    asked = []

    def train(algo, task, seeds, folder):
        for seed in seeds:
            asked.append((algo, task.name, seed))
            if asked.count((algo, task.name, 7)) == 1:
                raise KeyboardInterrupt
            yield Result(algo, task.name, seed, 1_000, float(len(asked)))

    monkeypatch.setattr(training, "train", train)
    return asked


def section(page, name):
    return re.search(f"<!-- defaults-{name} -->(.*)<!-- /defaults-{name}", page.read_text(), re.S)[
        1
    ]


def test_a_stopped_benchmark_goes_on_with_the_runs_that_are_missing(trained):
    flags = ["--only", "ppo CartPole", "--seed", "6", "--seeds", "3"]
    with pytest.raises(KeyboardInterrupt):
        main(flags)
    main(flags)
    main(flags)
    assert [seed for *_, seed in trained] == [6, 7, 7, 8]
    assert [run.score for run in results.load(OURS)] == [1, 3, 4]
    main([*flags, "--again"])
    assert [run.score for run in results.load(OURS)] == [5, 6, 7]


def test_a_case_that_fails_does_not_stop_the_others(monkeypatch):
    def train(algo, task, seeds, folder):
        if algo == "ppo":
            raise TrainingError("the simulator caught fire")
        yield Result(algo, task.name, 0, 1_000, 500)

    monkeypatch.setattr(training, "train", train)
    with pytest.raises(SystemExit, match="caught fire"):
        main(["--only", "CartPole"])
    assert [run.algo for run in results.load(OURS)] == ["pqn", "rainbow"]


def test_a_held_out_task_runs_only_when_it_is_meant(trained):
    flags = ["--only", "Pendulum", "--algos", "sac", "--seeds", "1"]
    main(flags)
    main([*flags, "--held-out"])
    assert [task for _, task, _ in trained] == ["Pendulum-v1", "InvertedDoublePendulum-v4"]


def test_a_case_that_another_process_has_is_left_to_it(trained, tmp_path):
    with filelock.FileLock(tmp_path / "runs/defaults/ours-ppo-CartPole-v1.lock"):
        main(["--only", "CartPole", "--seeds", "1"])
    assert [algo for algo, *_ in trained] == ["rainbow", "pqn"]


def test_scores_are_normalised_and_each_task_weighs_the_same(page):
    for seed, score in enumerate([200, 200, 200]):
        results.save(OURS, Result("ppo", "CartPole-v1", seed, 10, score))
    results.save(OURS, Result("ppo", "StockOrdering", 0, 10, -425_000))
    results.save(OURS, Result("pqn", "StockOrdering", 0, 10, None, "non-finite loss"))
    assert tables.normalised(results.load(OURS)).tolist() == [0.25, 0.25, 0.25, 0.75, 0]
    tables.publish()
    assert "| `ppo` | not run | **0.50** on 2 of 16 tasks |" in section(page, "means")
    assert "| `pqn` | 10 | 0 | diverged | 0.00 |" in section(page, "tuning")


def test_diagnoses_are_counted_on_failures_and_on_successes(page):
    runs = [(100, "Flat."), (179, None), (180, "Flat."), (420, None), (500, None), (500, "Flat.")]
    for seed, run in enumerate(runs):
        results.save(OURS, Result("ppo", "CartPole-v1", seed, 10, *run))
    tables.publish()
    assert re.findall(r"(\d) \| (\d) \|\n", section(page, "diagnoses")) == [
        ("2", "1"),
        ("1", "1"),
        ("3", "1"),
    ]


def test_the_peer_is_shown_only_beside_a_run_of_equal_steps(page):
    for algo, steps in (("ppo", 10), ("rainbow", 20)):
        results.save(OURS, Result(algo, "CartPole-v1", 0, 10, 500))
        results.save(PEER, Result(algo, "CartPole-v1", 0, steps, 123))
    tables.publish()
    assert "PPO: 123" in section(page, "tuning") and "DQN" not in section(page, "tuning")


def test_the_peer_sees_whole_episodes_with_no_reset_step_among_them():
    ours, theirs = multiprocessing.Pipe()
    episode = [("reset", None), *[("step", 0)] * 3]
    for message in [*episode, *episode, ("trained", None)]:
        theirs.send(message)
    peer.serve(resolve("Counting-v0").make_seeded([0]), ours)
    expected = [[[n], min(n, 1), n == 3, False] for n in range(4)]
    assert [theirs.recv() for _ in range(8)] == expected * 2


@pytest.mark.slow
def test_real_runs_are_scored_diagnosed_and_reported(monkeypatch, tmp_path):
    tiny = {"steps": 2_000, "num_envs": 2, "hidden_sizes": (4,), "eval_episodes": 2}
    monkeypatch.setattr(Task, "settings", lambda *_: tiny | {"max_episode_steps": 5})
    main(["--only", "ppo MountainCar-v0", "--seeds", "2"])
    runs = results.load(OURS)
    assert [run[2:5] for run in runs] == [(0, 2_000, -5), (1, 2_000, -5)]
    assert all(run.diagnosis.startswith("Every episode earned -5") for run in runs)
    main(["--seeds", "0"])
    assert (
        "MountainCar-v0"
        in (tmp_path / "runs/defaults/reports/tuning-discrete/table.md").read_text()
    )
