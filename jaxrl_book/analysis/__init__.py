"""Use what was trained: load a run, play it, and compare it with others."""
