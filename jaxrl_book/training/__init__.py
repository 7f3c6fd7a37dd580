"""Carry a plan out: start, log, save, stop and resume, for one run or a sweep."""
