"""The statistics against values worked by hand, and the files of a report."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

from jaxrl_book.analysis import aggregates, curves, experiments, typesetting
from jaxrl_book.runs.storage import config
from tests.helpers import ROOT

OURS = [
    np.array([0.0, 0.2, 0.4, 1.0]),
    np.array([0.5, 0.5, 2.0, 5.0]),
    np.array([0.1, 0.1, 0.3, 0.7]),
]


def test_aggregates():
    # Sorted, the middle six of the twelve are 0.2, 0.3, 0.4, 0.5, 0.5, 0.7.
    assert aggregates.interquartile_mean(OURS) == pytest.approx(2.6 / 6)
    # The tasks' means are 0.4, 2 and 0.3; cut off at 1, they are 0.4, 0.75 and 0.3.
    assert aggregates.median(OURS) == pytest.approx(0.4)
    assert aggregates.mean(OURS) == pytest.approx(0.9)
    assert aggregates.optimality_gap(OURS) == pytest.approx(1 - 1.45 / 3)
    assert aggregates.profile(OURS, np.array([0, 0.5, 5])) == pytest.approx([11 / 12, 4 / 12, 0])


def test_the_chance_of_beating_counts_a_tie_as_half():
    theirs = [np.array([0.2, 0.9]), np.array([0.0]), np.array([1.0, 2.0, 3.0])]
    # On the first task, 0.2 ties once, 0.4 wins once and 1.0 twice, out of eight pairs.
    assert aggregates.chance_of_beating(OURS, theirs) == pytest.approx((3.5 / 8 + 1 + 0) / 3)


def test_a_task_with_more_runs_weighs_no_more():
    uneven = [np.zeros(6), np.ones(2)]
    assert aggregates.interquartile_mean(uneven) == pytest.approx(0.5)
    assert aggregates.mean(uneven) == 0.5
    even = np.random.default_rng(0).normal(size=(3, 5))
    assert aggregates.interquartile_mean(list(even)) == pytest.approx(
        scipy.stats.trim_mean(even.ravel(), 0.25)
    )


def test_the_bootstrap_draws_within_tasks():
    assert aggregates.estimate(aggregates.mean, [np.zeros(3), np.ones(3)]) == (0.5, 0.5, 0.5)
    # Of ten fair coins, at most one is heads 1% of the time, and at most two 5%.
    found = aggregates.estimate(aggregates.mean, [np.arange(10) % 2, np.zeros(2)])
    assert found == pytest.approx((0.25, 0.1, 0.4))
    assert np.isnan(aggregates.estimate(aggregates.mean, [np.ones(3), np.ones(1)]).low)


def fake_run(path, score, status="finished", **settings):
    """The published Pong run, with another score and other settings."""
    shutil.copytree(ROOT / "benchmarks/results/pong", path)
    (path / "config.toml").write_text(config.dumps(config.read(path / "config.toml") | settings))
    summary = json.loads((path / "summary.json").read_text())
    changes = {"status": status, "evaluation": {"mean_return": score}}
    (path / "summary.json").write_text(json.dumps(summary | changes))


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_report_on_atari(command, tmp_path):
    random, human = {"Pong": -20.7, "ALE/Boxing-v5": 0.1}, {"Pong": 14.6, "ALE/Boxing-v5": 12.1}
    for name, shares in {"a": [0.5, 1.5], "b": [0.0, 0.5]}.items():
        for index, game in enumerate(random):
            for seed, share in enumerate(shares):
                score = random[game] + share * (human[game] - random[game])
                # A setting that differs only between games does not make another agent.
                fake_run(
                    tmp_path / name / f"{index}{seed}", score, env=game, seed=seed, n_step=index + 1
                )
    fake_run(tmp_path / "a/lone", 1.0, env="Qbert")
    fake_run(tmp_path / "b/cut", 99.0, "interrupted", seed=9)
    out, labels = tmp_path / "deep/report", ["50% $x$ | a_b", "_plain"]
    folders, unsplit = (tmp_path / "a", tmp_path / "b"), map(Path, labels)
    status, _, error = command("report", *folders, "--out", out, "--labels", *unsplit)
    assert status == 0 and "cut did not finish" in error and "Qbert has no run of _plain" in error
    summed = {
        (r["agent"], r["statistic"]): float(r["estimate"]) for r in rows(out / "aggregates.csv")
    }
    assert [summed[label, "interquartile mean"] for label in labels] == pytest.approx([1, 0.25])
    assert summed[labels[0], "optimality gap"] == pytest.approx(0.25)
    assert float(rows(out / "improvement.csv")[0]["estimate"]) == 0.875
    assert [r["task"] for r in rows(out / "scores.csv")][:5] == [
        *["Boxing"] * 2,
        *["Pong"] * 2,
        "Qbert",
    ]
    assert "| Boxing | 12.1 ± 8.5 (2) | 3.10 ± 4.24 (2) |" in (out / "table.md").read_text()
    assert r"Task & 50\% \$x\$ \textbar{} a\_b & \_plain \\" in (out / "table.tex").read_text()
    assert len([*out.glob("*.pdf"), *out.glob("*.png")]) == 6


def test_settings_that_differ_within_a_task_name_the_agents(command, tmp_path):
    for rate in (0.1, 0.2):
        fake_run(tmp_path / f"runs/{rate}", 10 * rate, learning_rate=rate)
    status, _, error = command(
        "report", tmp_path / "runs", "--range Pong=0,4 --out", tmp_path / "r"
    )
    assert status == 0 and "only one run" in error
    found = [(r["agent"], r["normalized"]) for r in rows(tmp_path / "r/scores.csv")]
    assert found == [("c51, learning_rate=0.1", "0.25"), ("c51, learning_rate=0.2", "0.5")]
    for flags, message in (
        ("--range Pnog=0,1", "'Pong'?"),
        ("--range Pong=1", "LOW,HIGH"),
        ("--labels a b", "2 label(s) for 1"),
    ):
        status, _, error = command("report", tmp_path / "runs", "--out", tmp_path / "none", flags)
        assert status == 2 and message in error and not (tmp_path / "none").exists()


def test_text_stays_text_in_tables():
    header = ["*a* | <b>\n[c](d)", "x_y _z_"]
    assert typesetting.markdown(header, []).startswith(r"| \*a\* \| \<b\> [c\](d) | x_y \_z\_ |")
    assert r"{[}a{]} -{}- \textbackslash{}b & $-$1.5 \\" in typesetting.latex(
        [r"[a] -- \b", "-1.5"]
    )


def test_plot_draws_evaluations_and_metrics_under_labels(command, tmp_path):
    fake_run(tmp_path / "old", 0.0)
    fake_run(tmp_path / "new", 0.0, seed=1, noisy_layers=False, eval_sample=False)
    (tmp_path / "new/evaluations.csv").write_text("env_steps,return,length\n5,1,9\n5,3,9\n9,6,9\n")
    runs = experiments.find_runs([tmp_path])
    (both,) = curves.learning_curves(runs, False, 1, print, "loss")
    assert both.runs == 2, "a config that predates a setting has its default"
    (curve,) = curves.learning_curves(runs, False, 1, print, "evaluation", {runs[0].path: "mine"})
    assert (curve.label, curve.x[0], curve.y[0], curve.y[-1]) == ("mine", 5, 2, 6)
    figure = tmp_path / "q.svg"
    assert command("plot", *(r.path for r in runs), "--y q --labels $a$ b --out", figure)[0] == 0
    assert "$a$ (1 run)" in figure.read_text()
    assert "Did you mean 'loss'?" in command("plot", tmp_path, "--y los")[2]
