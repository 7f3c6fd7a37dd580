"""Reductions that leave out invalid rows and, given an `axis_name`, span devices."""

from jaxrl_book.core.masked import average, batch_sum, mean, row_keys, segment_sum, standardize

__all__ = ["average", "batch_sum", "mean", "row_keys", "segment_sum", "standardize"]
