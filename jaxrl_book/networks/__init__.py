"""Torsos, heads and cells in flax.linen."""

from jaxrl_book.networks.actor_critic import ActorCritic, PolicyHead
from jaxrl_book.networks.continuous import Critics, SquashedActor
from jaxrl_book.networks.layers import BatchNorm, Conv, Dense, Style
from jaxrl_book.networks.q import ImplicitQNetwork, QHead, QNetwork
from jaxrl_book.networks.recurrent import LSTM, empty_memory
from jaxrl_book.networks.torsos import Torso

__all__ = [
    "LSTM",
    "ActorCritic",
    "BatchNorm",
    "Conv",
    "Critics",
    "Dense",
    "ImplicitQNetwork",
    "PolicyHead",
    "QHead",
    "QNetwork",
    "SquashedActor",
    "Style",
    "Torso",
    "empty_memory",
]
