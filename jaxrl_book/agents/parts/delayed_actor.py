"""Move `params["actor"]` and the target network on only one update in several.

Call `start` in `init`, and bind `apply`. Each top-level entry of the parameters then has an
optimiser of its own, so an update that the actor sits out leaves no trace in the actor's.
"""

from collections.abc import Callable
from typing import Any

import optax

from jaxrl_book.agents.parts import optimizer, target_network
from jaxrl_book.backend import loops
from jaxrl_book.core.state import TrainState
from jaxrl_book.settings import Settings, setting

__all__ = ["Fields", "apply", "start", "when_due"]


class Fields(Settings):
    actor_period: int = setting(2, "Updates of the critics for each of the actor.", at_least=1)


def start(agent: Any, state: TrainState) -> TrainState:
    init = optimizer.transformation(agent).init
    return state.replace(opt_state={name: init(part) for name, part in state.params.items()})


def when_due(agent: Fields, state: TrainState, compute: Callable[[], Any], otherwise: Any) -> Any:
    """`compute()` if the next update moves the actor. A CPU saves the work where it does not."""
    if agent.actor_period == 1:
        return compute()
    return loops.either((state.updates + 1) % agent.actor_period == 0, compute, otherwise)


def apply(agent: Any, state: TrainState, grads: Any) -> TrainState:
    def stepped(state: TrainState, name: str) -> TrainState:
        alone = state.replace(params=state.params[name], opt_state=state.opt_state[name])
        new = optimizer.step(agent, alone, grads[name], agent.progress(state))
        params, statistics = {name: new.params}, {name: new.opt_state}
        return state.replace(params=state.params | params, opt_state=state.opt_state | statistics)

    for name in sorted(grads.keys() - {"actor"}):
        state = stepped(state, name)
    with_actor = stepped(state, "actor")
    if isinstance(agent, target_network.Fields):
        with_actor = target_network.after_update(agent, with_actor)
    is_due = (state.updates + 1) % agent.actor_period == 0
    return optax.tree.where(is_due, with_actor, state).replace(updates=state.updates + 1)
