"""Widen the gaps between action values, so that small errors no longer change the best action.

    reward <- reward - alpha (max_a' Q(s, a') - Q(s, a))

The best action keeps its value, and the gap of every other grows by 1 / (1 - alpha).
Bellemare et al. (2016). Here Q is the online network's, which costs no further pass.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_book.agents.parts.q_values import of_legal
from jaxrl_book.agents.parts.replay import Window
from jaxrl_book.core.state import TrainState
from jaxrl_book.losses import pick

# As a share of the support. It bounds how far a misjudged action is pushed down.
_WIDEST_GAP = 1 / 20


def penalized(
    state: TrainState, w: Window, logits: jax.Array, atoms: jax.Array, alpha: float
) -> Window:
    """`logits` are those of each window's start, [B, actions, atoms]."""
    q = jax.lax.stop_gradient(nn.softmax(logits) @ atoms)
    taken = pick(q, state.spec.discrete().to_index(w.action))
    gap = of_legal(state, q, w.action_mask).max(-1) - taken
    widest = _WIDEST_GAP * (atoms[-1] - atoms[0])
    return w._replace(reward=w.reward - alpha * jnp.clip(gap, 0, widest))
