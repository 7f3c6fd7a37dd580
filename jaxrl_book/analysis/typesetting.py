"""Tables in Markdown and LaTeX, in which the user's text stays text."""

import re
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]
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
