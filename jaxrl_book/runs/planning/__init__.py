"""From names and layers of settings to a checked plan."""
