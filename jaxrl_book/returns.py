"""Returns and advantages over time-major arrays, with any batch axes or none."""

from jaxrl_book.core.returns import (
    NStep,
    Segment,
    gae,
    lambda_returns,
    n_step,
    n_step_returns,
    q_lambda_returns,
    vtrace,
    vtrace_advantages,
)

__all__ = [
    "NStep",
    "Segment",
    "gae",
    "lambda_returns",
    "n_step",
    "n_step_returns",
    "q_lambda_returns",
    "vtrace",
    "vtrace_advantages",
]
