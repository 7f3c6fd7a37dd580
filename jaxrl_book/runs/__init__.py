"""Runs: their settings, their folders, and the session that fills one."""
