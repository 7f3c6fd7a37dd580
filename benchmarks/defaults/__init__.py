"""Do the default settings learn tasks that nobody tuned them for? See docs/defaults.md."""
