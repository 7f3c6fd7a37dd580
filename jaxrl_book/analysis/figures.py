"""Draw curves at the size of a paper's column, one panel per environment."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxrl_book.analysis.curves import Curve
from jaxrl_book.analysis.statistics import CONFIDENCE
from jaxrl_book.errors import InputError
from jaxrl_book.runs.storage.files import require_place_for

FORMATS = (".png", ".svg", ".pdf")
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
STYLE = {
    "font.size": 9,
    "text.parse_math": False,  # a label is the user's text
    "text.usetex": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def check_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"a figure must end in {', '.join(FORMATS)}, not {path.name!r}")
    require_place_for(path)


def draw(curves: Sequence[Curve], x_label: str, y_label: str, path: Path) -> None:
    envs = list(dict.fromkeys(curve.env for curve in curves))
    columns = min(len(envs), 3)
    rows = -(-len(envs) // columns)
    legend_lines = max(sum(curve.env == env for curve in curves) for env in envs)
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        size = 4.6 * columns, (3.3 + 0.16 * legend_lines) * rows
        figure = Figure(size, dpi=200, layout="constrained")
        for index, env in enumerate(envs):
            axes = figure.add_subplot(rows, columns, index + 1, title=env)
            own = [curve for curve in curves if curve.env == env]
            looks = itertools.cycle(itertools.product(("-", "--", ":", "-."), COLOURS))
            labels = [f"{c.label} ({c.runs} run{'s' * (c.runs > 1)})" for c in own]
            for curve, (dashes, colour) in zip(own, looks, strict=False):
                axes.plot(curve.x, curve.y, dashes, color=colour, linewidth=1.3)
                axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.2, lw=0)
            axes.set(xlabel=x_label, ylabel=y_label)
            axes.set_xlim(left=0)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.grid(alpha=0.25)
            band = f"Interquartile mean, {CONFIDENCE:.0%} bootstrap confidence band"
            axes.legend(
                axes.get_lines(),
                labels,  # given here, or one that starts with _ would be left out
                title=band if any(curve.runs > 1 for curve in own) else None,
                loc="upper center",
                bbox_to_anchor=(0.5, -0.2),
                frameon=False,
                fontsize=8,
                title_fontsize=8,
            )
        figure.savefig(path, bbox_inches="tight")
