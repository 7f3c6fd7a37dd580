"""Logged data: read from arrays, tables or Minari, checked, and laid out as one stream."""
