"""The files of a report and of a plot."""

import csv
import html
import json
import shutil
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest

from jaxrl_book.analysis import curves, experiments, figures, report, report_figures, typesetting
from jaxrl_book.analysis.scores import Score, scales_for
from jaxrl_book.runs.storage import config
from tests.helpers import ROOT


def fake_run(path, score, status="finished", cut=0, **settings):
    """The published Pong run, with another score and other settings."""
    shutil.copytree(ROOT / "benchmarks/results/pong", path)
    (path / "origin.json").unlink(missing_ok=True)
    (path / "config.toml").write_text(config.dumps(config.read(path / "config.toml") | settings))
    summary = json.loads((path / "summary.json").read_text())
    changes = {"status": status, "evaluation": {"mean_return": score, "cut": cut}}
    (path / "summary.json").write_text(json.dumps(summary | changes))


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(report_figures, "draw_all", lambda *_: {})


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
    assert "| Boxing | 12.1 ± 8.49 (2) | 3.1 ± 4.24 (2) |" in (out / "table.md").read_text()
    assert r"Task & 50\% \$x\$ \textbar{} a\_b & \_plain \\" in (out / "table.tex").read_text()
    assert len([*out.glob("*.pdf"), *out.glob("*.png")]) == 6


def test_settings_that_differ_within_a_task_name_the_agents(command, tmp_path, no_figures):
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


@pytest.mark.parametrize(
    ("scores", "row"),
    [
        ([0.006123, 0.0059], "| Pong | 0.006123 (1) | 0.0059 (1) |"),
        ([1e-7, 2.5e-7], "| Pong | 1e-07 (1) | 2.5e-07 (1) |"),
        ([1.00001, 1.00002], "| Pong | 1.00001 (1) | 1.00002 (1) |"),
        ([-123456.1, -123456.2], "| Pong | -123,456.1 (1) | -123,456.2 (1) |"),
    ],
)
def test_a_table_tells_scores_apart_in_any_units(command, tmp_path, no_figures, scores, row):
    for rate, score in enumerate(scores, 1):
        fake_run(tmp_path / f"runs/{rate}", score, learning_rate=rate)
    assert row in command("report", tmp_path / "runs", "--out", tmp_path)[1]


@pytest.mark.parametrize("score", [0.0, 1e-20, 1e20])
def test_equal_scores_count_as_one_in_any_units(score):
    found = [Score("a", "t", seed, 1, score) for seed in range(3)]
    assert scales_for(found, {}, {}, print)["t"](score) == 1


def test_a_nan_is_left_out_and_a_cut_is_shown(command, tmp_path, no_figures):
    for seed, score in enumerate([1.0, 3.0, float("nan")]):
        fake_run(tmp_path / f"runs/{seed}", score, cut=2 * (seed == 1), seed=seed)
    status, out, error = command("report", tmp_path / "runs", "--range Pong=0,4 --out", tmp_path)
    assert status == 0 and "2 diverged, so it is left out" in error and "were cut" in error
    assert "| Pong | 2 ± 1.41 (2, 1 cut) |" in out and "| Mean | 0.5 [0.25, 0.75] |" in out
    assert [row["cut"] for row in rows(tmp_path / "scores.csv")] == ["0", "2"]


def test_a_label_is_no_formula_in_any_table(command, tmp_path, no_figures):
    for name in "ab":
        fake_run(tmp_path / name, -3.0)
    command("report", tmp_path / "a", tmp_path / "b", "--labels =1+1 @b --out", tmp_path)
    for name in ("scores", "aggregates", "profiles", "improvement"):
        assert rows(tmp_path / f"{name}.csv")[0]["agent"] == "'=1+1"
    assert rows(tmp_path / "scores.csv")[0]["score"] == "-3"


def test_an_edited_config_is_not_what_is_reported(command, tmp_path, no_figures):
    for name in "ab":
        shutil.copytree(ROOT / "tests/fixtures/format_1/0.2.0/ppo", tmp_path / "runs" / name)
    edited = tmp_path / "runs/b/config.toml"
    edited.write_text(config.dumps(config.read(edited) | {"learning_rate": 0.5, "seed": 99}))
    assert command("report", tmp_path / "runs", "--out", tmp_path)[0] == 0
    assert len({(row["agent"], row["seed"]) for row in rows(tmp_path / "scores.csv")}) == 1


@pytest.mark.slow
def test_fifty_agents_get_figures_and_a_table_that_fit_a_page(tmp_path):
    found = [Score(f"agent {a}", "t", seed, 1, a + seed) for a in range(50) for seed in range(3)]
    table = report.write_report(found, scales_for(found, {}, {}, print), tmp_path, print)
    assert table.startswith("| Agent | t | Interquartile mean |") and table.count("\n") == 52
    assert len(rows(tmp_path / "improvement.csv")) == 50 * 49 / 2
    for name in ("aggregates", "profiles", "improvement"):
        assert max(matplotlib.image.imread(tmp_path / f"{name}.png").shape) <= 4_000


def test_of_many_curves_the_highest_are_named(tmp_path):
    x = np.arange(2.0)
    drawn = [curves.Curve("env", f"<{n}>", 1, x, n * x, n * x, n * x) for n in range(50)]
    figures.draw(drawn, "x", "y", tmp_path / "a.svg")
    text = html.unescape((tmp_path / "a.svg").read_text())
    assert [n for n in range(50) if f"<{n}>" in text] == [*range(43, 50)] and "43 others" in text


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
