"""Agents as a researcher would write them."""

import jax.numpy as jnp
import optax

import jaxrl_book as jrl


class Plain(jrl.agents.C51):
    pass


class Opinionated(jrl.agents.C51):
    v_max: float = 25.0
    clip_rewards = False
    prioritized: bool = False


def halved(segment):
    return jrl.returns.lambda_returns(segment, 0.5)


class Counted(jrl.agents.A2CNStep):
    """Has fields, a metric, state and a Python default of its own."""

    note: str = jrl.setting("plain", "Some text.")
    weights: tuple[float, ...] = jrl.setting((1.0,), "Some numbers.", above=0)
    table: dict | None = None
    hidden_sizes = (4,)
    rollout_length = 4
    target_fn = halved

    def init(self, key, spec):
        return super().init(key, spec).replace(extra=jnp.zeros(()))

    def update(self, state, batch, key, axis_name=None):
        state, info = super().update(state, batch, key, axis_name)
        metrics = info.metrics | {"my, sum": jnp.float32(sum(self.weights))}
        return state.replace(extra=state.extra + 1), info.replace(metrics=metrics)


class Other(Counted):
    optimizer = optax.sgd(0.1)
