"""What XLA needs to be told to be quick. No algorithm depends on reading any of it."""
