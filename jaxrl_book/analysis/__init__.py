"""Compare runs: curves, statistics and reports."""
