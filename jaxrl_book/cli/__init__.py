"""The command lines. Only these touch process-wide settings."""
