"""One run: its plan, its training, and its folder."""
