"""Training on an environment in JAX, or on logged data, as one program."""
