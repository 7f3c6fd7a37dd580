"""Measurements of learning and speed. Run them from the checkout: `python -m benchmarks.NAME`."""
