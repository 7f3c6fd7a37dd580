"""The examples and the manual's code run, and do what they say."""

import dataclasses
import importlib
import inspect
import re
import runpy
import shlex

import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.cli.entry import exit_status
from jaxrl_book.settings.fields import Rule
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
API = (ROOT / "docs/api.md").read_text()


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
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path


def api_section(title):
    return re.search(rf"^#+ {title}\n(.*?)(?=^#|\Z)", API, re.M | re.S)[1]


def named_in(text):
    """The names that begin a piece of code, and not those of its arguments."""
    return set(re.findall(r"`(\w+)[^`]*`", text))


def rows_of(*titles):
    cells = (
        re.findall(r"^\| (`(?!jaxrl_book).*?) \|(.*)", api_section(title), re.M) for title in titles
    )
    return dict(row for rows in cells for row in rows)


def test_the_api_page_has_a_row_for_each_public_name_and_for_no_other():
    heads = " ".join(rows_of("Functions", "Maths", "Networks and replay", "Types"))
    assert named_in(heads) | {"agents"} == set(jrl.__all__)
    assert named_in(api_section("Agents")) >= set(jrl.agents.__all__) - {"parts"}
    assert named_in(" ".join(rows_of("Parts of agents"))) == set(jrl.agents.parts.__all__)


@pytest.mark.parametrize(
    ("title", "package"),
    [("Maths", jrl), ("Networks and replay", jrl), ("Parts of agents", jrl.agents.parts)],
)
def test_a_modules_row_names_all_that_it_offers(title, package):
    for head, row in rows_of(title).items():
        module = importlib.import_module(f"{package.__name__}.{head.strip('`')}")
        assert named_in(row) >= set(module.__all__), head


@pytest.mark.parametrize(("title", "owner"), [("Functions", jrl), ("`Run`", jrl.Run)])
def test_the_signatures_on_the_api_page_are_the_real_ones(title, owner):
    for name, written in re.findall(r"`(\w+)\(([^`]*)\)`", " ".join(rows_of(title))):
        real = set(inspect.signature(getattr(owner, name)).parameters) - {"self"}
        if "rule" in real:  # `setting` passes its keywords on
            real = real - {"rule"} | {field.name for field in dataclasses.fields(Rule)}
        assert set(re.findall(r"(?:^|, )\**(\w+)", written)) == real, name


@pytest.mark.parametrize("path", [*PAGES, *ROOT.glob("examples/*.py")], ids=lambda path: path.name)
def test_the_manual_imports_public_names_only(path):
    public = {"jaxrl_book", "jaxrl_book.agents", "jaxrl_book.agents.parts"}
    assert set(re.findall(r"^(?:from|import) (jaxrl_book[\w.]*)", path.read_text(), re.M)) <= public
