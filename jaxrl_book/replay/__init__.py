"""Replay as pure functions. Every array leads with a stream axis, so devices split it."""
