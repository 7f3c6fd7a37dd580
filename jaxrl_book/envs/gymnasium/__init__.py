"""Environments that follow gymnasium's interface."""
