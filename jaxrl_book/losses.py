"""Targets and per-sample losses, as functions of arrays with any leading axes or none."""

from jaxrl_book.core.losses import (
    categorical_target,
    clipped_surrogate,
    cross_entropy,
    double_q_target,
    policy_gradient,
    q_learning_target,
    quantile_loss,
    quantile_target,
    sarsa_target,
    td_loss,
    td_target,
)
from jaxrl_book.core.values import pick, project, rescale, unrescale

__all__ = [
    "categorical_target",
    "clipped_surrogate",
    "cross_entropy",
    "double_q_target",
    "pick",
    "policy_gradient",
    "project",
    "q_learning_target",
    "quantile_loss",
    "quantile_target",
    "rescale",
    "sarsa_target",
    "td_loss",
    "td_target",
    "unrescale",
]
