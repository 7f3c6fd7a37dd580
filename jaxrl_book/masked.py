"""Reductions that leave out invalid rows and, given an `axis_name`, span devices."""

from jaxrl_book.core.masked import average, mean, segment_sum, standardize

__all__ = ["average", "mean", "segment_sum", "standardize"]
