"""Tables in Markdown and LaTeX, in which the user's text stays text."""

import math
import re
from collections.abc import Sequence

from jaxrl_book.formatting import significant

Rows = Sequence[Sequence[str]]
_MOST_DIGITS = 9
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # which \\ would take as its own
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


def digits_to_tell_apart(values: Sequence[float]) -> int:
    """Four significant digits, or more if different values would then look the same."""

    def distinct(digits: int) -> int:
        return len({significant(value, digits) for value in values})

    return next(d for d in range(4, _MOST_DIGITS + 1) if distinct(d) >= distinct(_MOST_DIGITS))


def with_intervals(estimates: Sequence[Sequence[float]]) -> list[str]:
    """`centre [low, high]` for each. NaN stands for no interval, or for no estimate."""
    cells, shared = [], digits_to_tell_apart([found[0] for found in estimates])
    for found in estimates:
        digits = max(shared, digits_to_tell_apart(found[1:]))
        centre, low, high = ("-" if math.isnan(x) else significant(x, digits) for x in found)
        cells.append(centre if low == "-" else f"{centre} [{low}, {high}]")
    return cells


def markdown(header: Sequence[str], rows: Rows) -> str:
    def line(cells: Sequence[str]) -> str:
        # An underscore within a word, and brackets that make no link, mean nothing.
        special = r"[\\`*<>|$~&]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[])"
        escaped = (re.sub(special, r"\\\g<0>", " ".join(cell.split())) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    return "".join(map(line, [header, ["---", *["---:"] * (len(header) - 1)], *rows]))


def latex(header: Sequence[str], *sections: Rows) -> str:
    """A `tabular` for the booktabs package, with a rule between sections."""

    def cell(text: str) -> str:
        escaped = " ".join(text.split()).translate(str.maketrans(_LATEX))
        return re.sub(r"-(?=-)", "-{}", re.sub(r"(?<![\w-])-(?=\d)", "$-$", escaped))

    def lines(rows: Rows) -> str:
        return "".join(" & ".join(map(cell, row)) + " \\\\\n" for row in rows)

    body = "\\midrule\n".join(map(lines, [[header], *sections]))
    columns = "l" + "r" * (len(header) - 1)
    return f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{body}\\bottomrule\n\\end{{tabular}}\n"
