"""The examples and the manual's code run, and do what they say."""

import inspect
import re
import runpy
import shlex

import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.cli.entry import exit_status
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def improved(scores):
    return np.mean(scores[-20:]) > 2 * np.mean(scores[:20])


EXAMPLES = {
    "own_batch": lambda names: names["after"] < 0.1 * names["before"],
    "crossq": lambda names: names["run"].summary["evaluation"]["mean_return"] > -500,
    "munchausen": lambda names: improved(names["run"].episodes["return"]),
    "own_network": lambda names: improved(names["run"].episodes["return"]),
    "optuna_search": lambda names: (
        {trial.state.name for trial in names["study"].trials} == {"COMPLETE", "PRUNED"}
        and names["study"].best_value > 60
    ),
    "own_loop": lambda names: improved(names["returns"]),
    "vmapped_sweep": lambda n: (
        n["curves"].shape == (3, 32, 5) and n["final"][2] > n["final"][0] + 9
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(path):
    assert EXAMPLES[path.stem](runpy.run_path(str(path)))


def blocks(page):
    """Python and `sh` blocks run in order. `console` blocks are too long for a test."""
    return re.findall(r"^```(python|sh|toml)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "page"}
    for language, code in blocks(page):
        if saved_as := re.match(r"# (\S+\.(py|toml))\n", code):
            (tmp_path / saved_as[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                _python, _m, module, *argv = shlex.split(line, comments=True)
                assert exit_status(module.removeprefix("jaxrl_book."), argv) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_names_everything_public():
    code = " ".join(re.findall(r"`([^`]+)`", (ROOT / "docs/api.md").read_text()))
    modules = [jrl, *(getattr(jrl, name) for name in jrl.__all__)]
    modules += [getattr(jrl.agents.parts, name) for name in jrl.agents.parts.__all__]
    public = {name for module in modules if inspect.ismodule(module) for name in module.__all__}
    assert public - set(re.findall(r"\w+", code)) == set()


@pytest.mark.parametrize("path", [*PAGES, *ROOT.glob("examples/*.py")], ids=lambda path: path.name)
def test_the_manual_imports_public_names_only(path):
    public = {"jaxrl_book", "jaxrl_book.agents", "jaxrl_book.agents.parts"}
    assert set(re.findall(r"^(?:from|import) (jaxrl_book[\w.]*)", path.read_text(), re.M)) <= public
