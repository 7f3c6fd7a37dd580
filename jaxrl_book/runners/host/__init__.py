"""Training on environments outside JAX, in a Python loop or in threads."""
