"""Rules that add exploration to a choice, and the schedule that they follow."""

from jaxrl_book.core.exploration import boltzmann, epsilon_greedy, gaussian, linear

__all__ = ["boltzmann", "epsilon_greedy", "gaussian", "linear"]
