"""Rules that add exploration to a choice, and the schedule that they follow."""

from jaxrl_book.core.exploration import boltzmann, epsilon_greedy, gaussian, linear
from jaxrl_book.core.legal import redraw_illegal

__all__ = ["boltzmann", "epsilon_greedy", "gaussian", "linear", "redraw_illegal"]
