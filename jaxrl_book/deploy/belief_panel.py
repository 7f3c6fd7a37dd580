"""Draw what an agent believes, a row for each action, to go beside an image of the game."""

from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from jaxrl_book.analysis.figures import COLOURS
from jaxrl_book.core.spec import Continuous, Discrete
from jaxrl_book.core.state import Beliefs
from jaxrl_book.errors import InputError
from jaxrl_book.formatting import significant

_MOST_ROWS, _LEAST_HEIGHT, _DPI = 64, 400, 100
_VISIBLE_MASS = 0.01
_CHOSEN, _OTHERS = COLOURS[1], COLOURS[0]


class BeliefPanel:
    """`like` says which beliefs there are. The axis only ever widens, so that the eye can rest."""

    def __init__(
        self, like: Beliefs, space: Discrete | Continuous, names: list[str] | None
    ) -> None:
        if isinstance(space, Continuous):
            self._title = "Action, within its bounds"
            names = [str(i) for i in range(space.shape[0])]
        elif like.returns is not None:
            self._title = "Return of each action"
        elif like.q is not None or like.probabilities is not None:
            self._title = "Probability of each action" if like.q is None else "Value of each action"
        else:
            raise InputError(
                "this agent has no estimates to draw; it needs `action_values` or `beliefs`"
            )
        if isinstance(space, Discrete) and space.count > _MOST_ROWS:
            raise InputError(
                f"{space.count:,} actions are too many to draw (the limit is {_MOST_ROWS})"
            )
        if isinstance(space, Discrete):
            names = names or [str(x) for x in space.from_index(np.arange(space.count)).tolist()]  # type: ignore[arg-type]
        self._space, self._names = space, [name.capitalize() for name in names or ()]
        self._span, self._figure = (np.inf, -np.inf), Figure(dpi=_DPI)
        self._canvas = FigureCanvasAgg(self._figure)
        self._axes: Any = None

    def beside(self, image: np.ndarray, beliefs: Any, action: np.ndarray) -> np.ndarray:
        zoom = -(-_LEAST_HEIGHT // len(image))
        image = image[..., :3].repeat(zoom, 0).repeat(zoom, 1)
        if self._axes is None:
            self._lay_out(len(image))
        rows = np.arange(len(self._names))
        is_chosen = isinstance(self._space, Continuous) or rows == int(self._space.to_index(action))  # type: ignore[arg-type]
        colours = np.where(np.broadcast_to(is_chosen, rows.shape), _CHOSEN, _OTHERS)
        if beliefs.returns is not None:
            self._draw_distributions(beliefs, rows, colours)
        elif isinstance(self._space, Continuous):
            self._draw_bars(np.asarray(self._space.to_unit(action)), (-1, 1), rows, colours)  # type: ignore[arg-type]
        elif beliefs.q is not None:
            self._draw_bars(beliefs.q, beliefs.q, rows, colours)
        else:
            self._draw_bars(beliefs.probabilities, (0, 1), rows, colours)
        if beliefs.value is not None:
            self._axes.set_xlabel(f"Value of this state: {significant(float(beliefs.value))}")
        self._canvas.draw()
        return np.hstack([image, np.asarray(self._canvas.buffer_rgba())[: len(image), :, :3]])

    def _lay_out(self, height: int) -> None:
        self._figure.set_size_inches(4.0, (height + 0.5) / _DPI)
        axes = self._axes = self._figure.add_axes((0.27, 0.13, 0.68, 0.78), title=self._title)
        axes.set_yticks(
            range(len(self._names)), self._names, fontsize=min(10, 200 / len(self._names))
        )
        axes.set_ylim(len(self._names) - 0.5, -0.5)
        axes.spines[["top", "right"]].set_visible(False)
        self._lines: Any = axes.add_collection(LineCollection([], capstyle="butt"))
        (self._means,) = axes.plot([], [], "k^", markersize=5)

    def _draw_distributions(self, beliefs: Any, rows: np.ndarray, colours: np.ndarray) -> None:
        """A line at each return, as tall as it is likely, and a mark at the mean."""
        x, masses = beliefs.returns, beliefs.masses
        self._widen(x[masses >= min(_VISIBLE_MASS, masses.max())])
        floor = np.broadcast_to(rows[:, None] + 0.4, x.shape)
        top = floor - 0.8 * masses / masses.max()
        self._lines.set_segments(np.stack([x, floor, x, top], -1).reshape(-1, 2, 2))
        self._lines.set(
            color=colours.repeat(x.shape[1]).tolist(), linewidth=min(6, 250 / x.shape[1])
        )
        self._means.set_data(beliefs.q, rows + 0.45)

    def _draw_bars(self, x: np.ndarray, span: Any, rows: np.ndarray, colours: np.ndarray) -> None:
        self._widen(np.asarray(span))
        self._lines.set_segments(np.stack([0 * x, rows, x, rows], -1).reshape(-1, 2, 2))
        self._lines.set(color=colours.tolist(), linewidth=min(30, 130 / len(rows)))

    def _widen(self, x: np.ndarray) -> None:
        low, high = self._span = min(self._span[0], x.min()), max(self._span[1], x.max())
        margin = 0.05 * (high - low) or 1.0
        self._axes.set_xlim(low - margin, high + margin)
