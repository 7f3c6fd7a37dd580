"""Gather all that the README leads to. A link to a source file, or a folder, gets it a page."""

import json
import re
import shutil
from pathlib import Path

# Code comes first, so that what looks like a link inside it is passed over.
_CODE_OR_LINK = re.compile(r"^```.*?^```|`[^`\n]*`|\]\((?!https?:|#)([^)#\s]+)", re.M | re.S)
# Any other file is copied as it is, such as an image or a report that a benchmark left.
_TEXT = ("", ".md", ".ipynb", ".py", ".json", ".toml", ".yml", ".csv", ".txt")
_NOT_SEARCHED = "---\nsearch:\n  exclude: true\n---\n\n"


class BrokenLink(Exception):
    pass


def gather(root: Path, out: Path, first: list[str], generated: dict[str, str]) -> None:
    """Copy the `first` pages from `root` to `out`, with all that they link to.

    `generated` has the text of pages that are not in `root`, or that replace those there.
    """
    waiting, done = [root / name.replace(".ipynb.md", ".ipynb") for name in first], set()
    texts = {root / name: text for name, text in generated.items()}

    def follow(page: Path, link: str) -> str:
        target = (page.parent / link).resolve()
        if not target.is_relative_to(root) or not (target.exists() or target in texts):
            raise BrokenLink(f"{page.relative_to(root)} links to {link}, which does not exist")
        waiting.append(target)
        return link.rstrip("/") + _added_suffix(target)

    while waiting:
        if (path := waiting.pop()) in done:
            continue
        done.add(path)
        copy = out / f"{path.relative_to(root)}{_added_suffix(path)}"
        copy.parent.mkdir(parents=True, exist_ok=True)
        if not _is_page(path):
            shutil.copyfile(path, copy)
            continue
        text = _CODE_OR_LINK.sub(
            lambda found, page=path: f"]({follow(page, found[1])}" if found[1] else found[0],
            texts.get(path) or _as_markdown(path, root),
        )
        copy.write_text(text, "utf-8")


def _is_page(path: Path) -> bool:
    return path.is_dir() or path.suffix in _TEXT


def _added_suffix(path: Path) -> str:
    return ".md" if _is_page(path) and path.suffix != ".md" else ""


def _as_markdown(path: Path, root: Path) -> str:
    title = f"{_NOT_SEARCHED}# `{path.relative_to(root)}`\n\n"
    if path.is_dir():
        names = sorted(x.name for x in path.iterdir() if not x.name.startswith(("_", ".")))
        return title + "".join(f"- [`{name}`]({path.name}/{name})\n" for name in names)
    text = path.read_text("utf-8")
    if path.suffix == ".md":
        return text
    if path.suffix == ".ipynb":
        return "\n\n".join(map(_cell, json.loads(text)["cells"]))
    return f"{title}````{path.suffix.lstrip('.') or 'text'}\n{text}````\n"


def _cell(cell: dict) -> str:
    source = "".join(cell["source"])
    return f"```python\n{source}\n```" if cell["cell_type"] == "code" else source
