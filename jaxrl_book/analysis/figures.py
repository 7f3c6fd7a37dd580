"""Draw curves at the size of a paper's column, one panel per environment."""

import io
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxrl_book.analysis.curves import Curve
from jaxrl_book.analysis.statistics import CONFIDENCE, Estimate
from jaxrl_book.errors import InputError
from jaxrl_book.runs.storage.files import require_place_for, write_atomically

FORMATS = (".png", ".svg", ".pdf")
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_LOOKS = list(itertools.product(("-", "--", ":", "-."), COLOURS))
_MOST_PIXELS = 4_000  # along a side
MAKER = "jaxrl_book"  # in the file's metadata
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
    panels = {env: [c for c in curves if c.env == env] for env in (c.env for c in curves)}
    columns = max(min(len(panels), 3), math.isqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    legend = 0.17 * max(_how_many_named(len(own)) + 2 for own in panels.values())  # inches
    longest = max(len(curve.label) for curve in curves)
    gap = max(1.1, 0.065 * longest - 2.5) if columns > 1 else 0  # for legends that are wide
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        below = 0.9 + legend
        figure = Figure(((3.9 + gap) * columns - gap, (2.6 + below) * rows - below))
        margins = {"left": 0, "right": 1, "bottom": 0, "top": 1}
        grid = figure.add_gridspec(rows, columns, wspace=gap / 3.9, hspace=below / 2.6, **margins)
        for place, (env, own) in enumerate(panels.items()):
            axes = figure.add_subplot(grid[place], title=env, xlabel=x_label, ylabel=y_label)
            band = f"Interquartile mean, {CONFIDENCE:.0%} bootstrap confidence band"
            draw_bands(
                axes,
                [f"{c.label} ({c.runs} {'run' if c.runs == 1 else 'runs'})" for c in own],
                [(c.x, Estimate(c.y, c.low, c.high)) for c in own],
                [curve.y[-1] for curve in own],
                band if any(curve.runs > 1 for curve in own) else None,
            )
            axes.set_xlim(left=0)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        write_atomically(path, render(figure, path.suffix, 200))


def draw_bands(
    axes: Any,
    labels: Sequence[str],
    curves: Sequence[tuple[np.ndarray, Estimate]],
    ranks: Sequence[float],
    title: str | None = None,
) -> None:
    """With a legend below. Of too many to tell apart, only the highest in `ranks` are named."""
    order = list(range(len(curves)))
    if (named := _how_many_named(len(curves))) < len(curves):
        order.sort(key=lambda index: -ranks[index])
    legend = []
    for index, (dashes, colour) in zip(order[:named], _LOOKS, strict=False):
        x, (centre, low, high) = curves[index]
        legend.append((axes.plot(x, centre, dashes, color=colour, linewidth=1.3)[0], labels[index]))
        axes.fill_between(x, low, high, color=colour, alpha=0.2 if named < 8 else 0.1, lw=0)
    others = [curves[index] for index in order[named:]]
    grey = [axes.plot(x, y.centre, color="0.75", linewidth=0.6, zorder=0)[0] for x, y in others]
    if grey:
        legend.append((grey[0], f"{len(grey)} others, which rank lower"))
    axes.grid(alpha=0.25)
    axes.legend(
        *zip(*legend, strict=True),  # given here, or a label that starts with _ would be left out
        title=title,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.2),
        frameon=False,
        fontsize=8,
        title_fontsize=8,
    )


def _how_many_named(curves: int) -> int:
    return curves if curves <= len(_LOOKS) else len(COLOURS)


def render(figure: Figure, suffix: str, dpi: float) -> bytes:
    """Call it within `STYLE`."""
    file, kind = io.BytesIO(), suffix.lower().removeprefix(".")
    box = figure.get_tightbbox().padded(0.1)
    dpi = min(dpi, _MOST_PIXELS / max(box.size))
    figure.savefig(file, format=kind, dpi=dpi, bbox_inches=box, metadata={"Creator": MAKER})
    return file.getvalue()
