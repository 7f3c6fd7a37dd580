"""Update on data of your own, with no environment, buffer or logger."""

import jax
import numpy as np

import jaxrl_book as jrl

rng = np.random.default_rng(0)
obs, action = rng.normal(size=(64, 4)), rng.integers(0, 2, 64)
batch = jrl.Batch.from_transitions(
    obs=obs,
    action=action,
    reward=np.where(action == 1, obs[:, 0], 0.0),
    next_obs=rng.normal(size=(64, 4)),
    terminated=np.ones(64, bool),
    truncated=np.zeros(64, bool),
)

agent, key = jrl.agents.DQN(learning_rate=1e-2), jax.random.key(0)
state = agent.init(key, jrl.Spec.vector(4, num_actions=2))
update = jax.jit(agent.update)

state, first = update(state, batch, key)
for _ in range(200):
    state, last = update(state, batch, key)

before, after = np.abs(first.td_errors).mean(), np.abs(last.td_errors).mean()
print(f"{len(last.td_errors)} TD errors, whose mean size fell from {before:.3f} to {after:.3f}")
