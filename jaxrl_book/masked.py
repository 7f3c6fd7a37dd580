"""Leave out illegal actions, and invalid rows. Given an `axis_name`, reductions span devices."""

from jaxrl_book.core.legal import rule_out
from jaxrl_book.core.masked import average, batch_sum, mean, row_keys, segment_sum, standardize

__all__ = ["average", "batch_sum", "mean", "row_keys", "rule_out", "segment_sum", "standardize"]
