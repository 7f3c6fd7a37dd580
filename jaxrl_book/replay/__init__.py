"""Uniform and prioritised replay as pure functions, for `jit` and `scan`."""

from jaxrl_book.core.experience import Priorities
from jaxrl_book.replay.own_loop import StreamReplay, TransitionReplay

__all__ = ["Priorities", "StreamReplay", "TransitionReplay"]
