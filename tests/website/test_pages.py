"""The parts of the site's machinery, and the pages that are made from the code."""

import inspect
import re
import textwrap

import markdown
import pytest

import jaxrl_book as jrl
from benchmarks.book import CHAPTERS
from jaxrl_book.settings import fields_of
from tests.helpers import ROOT
from website import pages, reference, refresh
from website.equations import Equations


def test_what_the_pages_show_of_the_code_is_up_to_date():
    texts = refresh.fresh_pages()
    stale = [name for name, text in texts.items() if (ROOT / name).read_text("utf-8") != text]
    assert not stale, "run `make docs-refresh`"


def test_an_excerpt_is_the_method_as_python_has_it():
    page = refresh.fresh("Before\n<!-- code: dqn.py DQN.act -->\nold\n<!-- /code -->\nAfter")
    source = textwrap.dedent(inspect.getsource(jrl.agents.DQN.act))
    assert f"Before\n<!-- code: dqn.py DQN.act -->\n```py\n{source}```\n<!-- /code -->" in page


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_has_its_equation_loss_command_and_experiment(name):
    text = (ROOT / "docs/book" / f"{name.replace('_', '-')}.md").read_text("utf-8")
    expected = ["```math", "def loss(", "```sh\npython -m jaxrl_book.train", "## Sources"]
    expected += [f"benchmarks.book {name}\n", f"/{name}.png)", f"<!-- book {name} -->\n| "]
    assert [part for part in expected if part not in text] == []


def test_the_reference_has_every_public_name_and_every_setting():
    texts = reference.pages()
    documented = set(re.findall(r"^::: (\S+)", "\n".join(texts.values()), re.M))

    def public(module):
        for name in module.__all__:
            found = getattr(module, name)
            yield from public(found) if inspect.ismodule(found) else [f"{module.__name__}.{name}"]

    assert documented == set(public(jrl))
    for algo, cls in jrl.agents.ALGORITHMS.items():
        rows = re.findall(r"^\| `(\w+)` \|", texts[f"docs/reference/{algo}.md"], re.M)
        assert sorted(rows) == sorted(fields_of(cls))


def render(text):
    return markdown.markdown(text, extensions=["pymdownx.superfences", Equations()])


@pytest.mark.parametrize("text", ["So $a_t * b_t$ is *small*", "```math\n\\frac{a_t}{b_t}\n```"])
def test_an_equation_becomes_mathml(text):
    assert render(text).count("<msub>") == 2 and "$" not in render(text)


@pytest.mark.parametrize("text", ["`$a$`", "From $5 to $6", "```console\n$ a\n$ b$\n```"])
def test_other_dollars_stay_text(text):
    assert "<math" not in render(text) and render(text).count("$") == text.count("$")


def test_a_mistyped_command_in_an_equation_is_an_error():
    with pytest.raises(ValueError, match="gama"):
        render(r"$\gama$")


def gather(folder, readme):
    (folder / "code").mkdir()
    (folder / "code/a.py").write_text("x = y[0](z)\n")
    (folder / "README.md").write_text(readme)
    pages.gather(folder, folder / "out", ["README.md"], {})
    return folder / "out"


def test_a_linked_folder_and_its_files_get_pages(tmp_path):
    out = gather(tmp_path, "[The `code`](code), and not `y[0](z)`")
    assert (out / "README.md").read_text() == "[The `code`](code.md), and not `y[0](z)`"
    assert "(code/a.py.md)" in (out / "code.md").read_text()
    assert "x = y[0](z)" in (out / "code/a.py.md").read_text()


@pytest.mark.parametrize("name", ["profiles.pdf", "curve.png", "steps.npz"])
def test_a_file_that_is_not_text_is_copied_as_it_is(tmp_path, name):
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / name).write_bytes(b"%PDF\xac\xdc")
    out = gather(tmp_path, "[Results](results)")
    assert f"(results/{name})" in (out / "results.md").read_text()
    assert (out / "results" / name).read_bytes() == b"%PDF\xac\xdc"


@pytest.mark.parametrize("link", ["[a](code/b.py)", "![a](b.png)", "[a](b.md#c)", "[a](..)"])
def test_a_link_to_nothing_in_the_repository_is_an_error(tmp_path, link):
    with pytest.raises(pages.BrokenLink, match=r"README\.md links to"):
        gather(tmp_path, link)
