"""Loops that drive any agent, by the experience it declares, on any environment."""
