"""A report's figures, each as a PDF and as a PNG."""

import itertools
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxrl_book.analysis.aggregates import AGGREGATES, Estimate
from jaxrl_book.analysis.figures import COLOURS, STYLE

_INCHES_PER_ROW = 0.3


def draw_all(
    summed: dict[str, dict[str, Estimate]],
    thresholds: np.ndarray,
    profiles: dict[str, Estimate],
    chances: dict[tuple[str, str], Estimate],
    unit: str,
    out: Path,
) -> None:
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figures = {
            "aggregates": _aggregates(summed, unit),
            "profiles": _profiles(thresholds, profiles, unit),
            "improvement": _improvement(chances, list(summed)) if chances else None,
        }
        for (name, figure), suffix in itertools.product(figures.items(), (".pdf", ".png")):
            if figure is None:  # an earlier report's would be misread
                (out / f"{name}{suffix}").unlink(missing_ok=True)
            else:
                figure.savefig(out / f"{name}{suffix}", bbox_inches="tight", dpi=300)


def _aggregates(summed: dict[str, dict[str, Estimate]], unit: str) -> Figure:
    figure = Figure((7.0, _INCHES_PER_ROW * len(summed) + 0.1))
    panels: Any = figure.subplots(1, len(AGGREGATES), sharey=True)
    for axes, name in zip(panels, AGGREGATES, strict=True):
        _intervals(axes, list(summed), [of[name] for of in summed.values()], range(len(summed)))
        axes.set_title(name.capitalize())
        axes.set_xlabel(unit, fontsize=8)
    return figure


def _improvement(chances: dict[tuple[str, str], Estimate], agents: list[str]) -> Figure:
    figure = Figure((3.0, _INCHES_PER_ROW * len(chances) + 0.1))
    axes = figure.add_subplot(xlim=(-0.02, 1.02), xlabel="Probability of improvement")
    names, colours = [f"{a} over {b}" for a, b in chances], [agents.index(a) for a, _ in chances]
    _intervals(axes, names, list(chances.values()), colours)
    axes.axvline(0.5, color="grey", linewidth=0.8, linestyle="--")
    return figure


def _intervals(axes: Any, names: list[str], estimates: list[Estimate], colours: Any) -> None:
    for row, ((centre, low, high), colour) in enumerate(zip(estimates, colours, strict=True)):
        axes.hlines(row, low, high, COLOURS[colour % len(COLOURS)], linewidth=9, alpha=0.6)
        axes.vlines(centre, row - 0.3, row + 0.3, "black", linewidth=1.2)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(left=False)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.grid(axis="x", alpha=0.25)


def _profiles(thresholds: np.ndarray, profiles: dict[str, Estimate], unit: str) -> Figure:
    figure = Figure((4.0, 2.8))
    axes = figure.add_subplot(xlabel=unit, ylabel="Share of runs above it", ylim=(-0.02, 1.02))
    looks = itertools.cycle(itertools.product(("-", "--", ":", "-."), COLOURS))
    for (centre, low, high), (dashes, colour) in zip(profiles.values(), looks, strict=False):
        axes.plot(thresholds, centre, dashes, color=colour, linewidth=1.3)
        axes.fill_between(thresholds, low, high, color=colour, alpha=0.2, lw=0)
    axes.grid(alpha=0.25)
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2)}
    axes.legend(axes.get_lines(), list(profiles), frameon=False, fontsize=8, **place)  # type: ignore[call-overload]
    return figure
