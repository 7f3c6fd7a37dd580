"""Reports, plots and sweeps replace only what they wrote themselves."""

import shutil

import pytest

from jaxrl_book.analysis import report, report_figures
from jaxrl_book.runs.storage.outputs import require_own
from tests.helpers import ROOT

SWEEP = ROOT / "tests/fixtures/format_1/sweep"
ONE = SWEEP / "learning_rate=1e-2_seed=0"


@pytest.fixture
def quick_figures(monkeypatch):
    monkeypatch.setattr(report_figures, "render", lambda *_: b"drawn by Matplotlib")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("name", report.FILES)
def test_a_report_leaves_ones_own_file_alone(command, tmp_path, name):
    (tmp_path / name).write_text("mine, with Matplotlib")
    status, _, err = command("report", ONE, "--out", tmp_path)
    assert status == 2 and name in err and contents(tmp_path) == {name: b"mine, with Matplotlib"}


def test_a_report_replaces_its_own_files_until_they_are_changed(command, tmp_path, quick_figures):
    assert command("report", SWEEP, "--out", tmp_path)[0] == 0
    for name in ("table.tex", "improvement.pdf"):
        ours = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(b"% mine\n" + ours[:-10])
        before = contents(tmp_path)
        assert command("report", ONE, "--out", tmp_path)[0] == 2 and contents(tmp_path) == before
        (tmp_path / name).write_bytes(ours)
    assert command("report", ONE, "--out", tmp_path)[0] == 0
    assert not (tmp_path / "improvement.pdf").exists()
    require_own(tmp_path, report.FILES)


def test_a_file_that_only_looks_like_a_reports_is_left_alone(command, tmp_path, quick_figures):
    assert command("report", SWEEP, "--out", tmp_path)[0] == 0
    for path in tmp_path.iterdir():
        if path.stem not in ("scores", "improvement"):
            path.unlink()
    (tmp_path / "scores.csv").write_text("agent,task,seed,env_steps,score,normalized\n")
    (tmp_path / "improvement.pdf").write_text("mine, with Matplotlib")
    before = contents(tmp_path)
    assert command("report", ONE, "--out", tmp_path)[0] == 2 and contents(tmp_path) == before


def test_a_sweep_leaves_ones_own_results_alone(command, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    status, _, err = command("sweep", "--algo dqn --env CartPole-v1 --out", tmp_path)
    assert status == 2 and "results.csv" in err
    assert [path.name for path in tmp_path.iterdir()] == ["results.csv"]
    path = shutil.copytree(SWEEP, tmp_path / "sweep")
    (path / "results.csv").write_text("mine")
    assert command("sweep", "--resume", path)[0] == 2
    assert (path / "results.csv").read_text() == "mine"


def test_a_plot_replaces_a_figure_of_ones_own_only_if_it_is_named(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "curves.png").write_text("mine")
    assert command("plot", ONE)[0] == 2 and (tmp_path / "curves.png").read_text() == "mine"
    assert command("plot", ONE, "--out curves.png")[0] == command("plot", ONE)[0] == 0
