"""Step a source's environments with no agent."""

import contextlib

import jax
import numpy as np

from jaxrl_book.envs import resolve


def resolved(env, **options):
    return resolve.resolve(env, resolve.EnvOptions(**options))


def play(source, steps, streams=1, action=None, seed=0):
    """All the rows, [steps + 1, streams]. With no `action`, each is zero or the first legal one."""
    with contextlib.closing(source.make(streams, np.random.SeedSequence(seed))) as env:
        rows = [env.reset()]
        for _ in range(steps):
            zero = env.codec.actions.placeholder(streams, rows[-1].action_mask)
            rows.append(env.step(zero if action is None else np.full_like(zero, action)))
    return jax.tree.map(lambda *xs: np.stack(xs), *rows)
