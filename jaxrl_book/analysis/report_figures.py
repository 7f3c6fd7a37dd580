"""A report's figures, each as a PDF and as a PNG."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxrl_book.analysis.figures import COLOURS, STYLE, draw_bands, render
from jaxrl_book.analysis.statistics import AGGREGATES, Estimate

_FEW_ROWS = 15  # more are sorted and set closer, and more pairs than this become a matrix
_MOST_AGENTS = 60


def draw_all(
    summed: dict[str, dict[str, Estimate]],
    thresholds: np.ndarray,
    profiles: dict[str, Estimate],
    chances: dict[tuple[str, str], Estimate],
    unit: str,
) -> dict[str, bytes]:
    """The contents of the files, by name."""
    ranks = {agent: of["interquartile mean"].centre for agent, of in summed.items()}
    agents = list(summed)
    if len(agents) > _FEW_ROWS:
        agents = sorted(agents, key=lambda agent: -ranks[agent])[:_MOST_AGENTS]
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figures = {"aggregates": _aggregates({agent: summed[agent] for agent in agents}, unit)}
        if len(chances) > _FEW_ROWS:
            figures["improvement"] = _improvement_matrix(chances, agents)
        elif chances:
            figures["improvement"] = _improvement(chances, agents)
        if len(agents) < len(summed):
            note = f"The {len(agents)} of {len(summed)} agents with the highest interquartile mean"
            for figure in figures.values():
                figure.suptitle(note, y=1.03, va="bottom")
        figures["profiles"] = Figure((4.0, 2.8))
        axes = figures["profiles"].add_subplot(xlabel=unit, ylabel="Share of runs above it")
        bands = [(thresholds, band) for band in profiles.values()]
        draw_bands(axes, list(profiles), bands, [ranks[agent] for agent in profiles])
        axes.set_ylim(-0.02, 1.02)
        return {
            name + suffix: render(figure, suffix, 300)
            for name, figure in figures.items()
            for suffix in (".pdf", ".png")
        }


def _aggregates(summed: dict[str, dict[str, Estimate]], unit: str) -> Figure:
    figure = Figure((7.0, (0.3 if len(summed) <= _FEW_ROWS else 0.22) * len(summed) + 0.1))
    panels: Any = figure.subplots(1, len(AGGREGATES))
    for axes, name in zip(panels, AGGREGATES, strict=True):
        names = list(summed) if axes is panels[0] else []
        _intervals(axes, names, [of[name] for of in summed.values()], range(len(summed)))
        axes.set_title(name.capitalize())
        axes.set_xlabel(unit, fontsize=8)
    return figure


def _improvement(chances: dict[tuple[str, str], Estimate], agents: list[str]) -> Figure:
    figure = Figure((3.0, 0.3 * len(chances) + 0.1))
    axes = figure.add_subplot(xlim=(-0.02, 1.02), xlabel="Probability of improvement")
    names, colours = [f"{a} over {b}" for a, b in chances], [agents.index(a) for a, _ in chances]
    _intervals(axes, names, list(chances.values()), colours)
    axes.axvline(0.5, color="grey", linewidth=0.8, linestyle="--")
    return figure


def _improvement_matrix(chances: dict[tuple[str, str], Estimate], agents: list[str]) -> Figure:
    both_ways = {pair: found.centre for pair, found in chances.items()}
    both_ways |= {(b, a): 1 - chance for (a, b), chance in both_ways.items()}
    matrix = [[both_ways.get((a, b), np.nan) for b in agents] for a in agents]
    side, places = 2 + 0.16 * len(agents), np.arange(len(agents))
    figure = Figure((1.15 * side, side))
    axes = figure.add_subplot(title="Probability that a row's agent improves on a column's")
    image = axes.imshow(matrix, cmap="RdBu", vmin=0, vmax=1, interpolation="none")
    axes.set_yticks(places, [f"{agent}  {n}" for n, agent in enumerate(agents, 1)], fontsize=8)
    axes.set_xticks(places, map(str, places + 1), fontsize=7)
    axes.tick_params(length=0)
    figure.colorbar(image, fraction=0.04, pad=0.03)
    return figure


def _intervals(axes: Any, names: list[str], estimates: list[Estimate], colours: Any) -> None:
    centres, lows, highs = np.transpose(estimates)
    rows, colours = np.arange(len(estimates)), [COLOURS[c % len(COLOURS)] for c in colours]
    axes.hlines(rows, lows, highs, colours, linewidth=9, alpha=0.6)
    axes.vlines(centres, rows - 0.3, rows + 0.3, "black", linewidth=1.2)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params(left=False)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.grid(axis="x", alpha=0.25)
