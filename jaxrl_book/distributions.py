"""Action distributions, with `sample`, `mode`, `log_prob` and `entropy`."""

from jaxrl_book.core.distributions import Categorical, Gaussian, MultiCategorical, SquashedGaussian

__all__ = ["Categorical", "Gaussian", "MultiCategorical", "SquashedGaussian"]
