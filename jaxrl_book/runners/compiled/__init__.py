"""Training on an environment in JAX, as one program."""
