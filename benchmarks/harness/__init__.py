"""What the benchmarks share: two ways to time, and one to publish."""
