"""Your own training loop. gymnasium's vector environments already reset one step late."""

import gymnasium as gym
import jax
import numpy as np

import jaxrl_book as jrl

STREAMS = 8
envs = gym.make_vec("CartPole-v1", STREAMS)
spec = jrl.env_spec("CartPole-v1", backend="gymnasium")
agent = jrl.agents.A2CGAE()
act, update, observe = jax.jit(agent.act), jax.jit(agent.update), jax.jit(agent.observe)

keys = iter(np.asarray(jax.random.split(jax.random.PRNGKey(0), 10_000)))
state, carry = agent.init(next(keys), spec), agent.initial_carry(spec, STREAMS)
timestep = jrl.TimeStep.start(envs.reset(seed=0)[0])
scores, returns = np.zeros(STREAMS), []

while int(state.steps) < 30_000:
    timesteps, choices, first_carry = [timestep], [], carry
    for _ in range(agent.experience.length):
        action, carry, extras = act(state.policy, carry, timestep, next(keys))
        obs, reward, terminated, truncated, _ = envs.step(np.asarray(action))
        timestep = jrl.TimeStep(obs, reward, timestep.last, terminated, truncated)
        timesteps.append(timestep)
        choices.append((action, extras))
        scores = np.where(timestep.first, 0, scores + reward)
        returns.extend(scores[timestep.last])

    stacked, chosen = (jax.tree.map(lambda *x: np.stack(x), *rows) for rows in (timesteps, choices))
    trajectory = jrl.Trajectory(stacked, *chosen, first_carry)
    state, info = update(state, jrl.Batch.of(trajectory), next(keys))
    state = observe(state, trajectory)  # the step clock, schedules and normalisers

print(f"Mean return rose from {np.mean(returns[:20]):.0f} to {np.mean(returns[-20:]):.0f}")
