"""Rejax. A turn is a whole training run, with its evaluations switched off."""

import jax
import rejax

from benchmarks import contenders as work
from benchmarks.contenders import Turn

SETTINGS = {
    "ppo": dict(
        num_envs=work.PPO_ENVS,
        num_steps=work.PPO_ROLLOUT,
        num_epochs=work.PPO_EPOCHS,
        num_minibatches=work.PPO_MINIBATCHES,
        max_grad_norm=0.5,
        agent_kwargs={"activation": "tanh"},
    ),
    # Rejax updates once per step of all its environments, so their number sets the ratio.
    "dqn": dict(
        num_envs=work.DQN_EVERY,
        batch_size=work.DQN_BATCH,
        buffer_size=work.DQN_REPLAY,
        fill_buffer=work.DQN_WARMUP,
        target_update_freq=work.DQN_TARGET_STEPS,
        polyak=0.0,
        ddqn=False,
        agent_kwargs={"activation": "relu"},
    ),
    "sac": dict(num_envs=1, batch_size=work.SAC_BATCH, buffer_size=work.SAC_REPLAY, fill_buffer=0),
    "pqn": dict(
        num_envs=work.PQN_ENVS,
        num_steps=work.PQN_ROLLOUT,
        num_epochs=work.PQN_EPOCHS,
        num_minibatches=work.PQN_MINIBATCHES,
    ),
}


def gymnax(algo: str, seeds: int) -> Turn:
    steps = work.gymnax_steps(algo, seeds)
    agent = rejax.get_algo(algo).create(
        env=work.gymnax_env(algo),
        total_timesteps=steps,
        eval_freq=steps,
        learning_rate=1e-3,
        skip_initial_evaluation=True,
        **SETTINGS[algo],
    )
    agent = agent.replace(eval_callback=lambda *_: ())
    train = jax.jit(agent.train if seeds == 1 else jax.vmap(agent.train))
    keys = jax.random.split(jax.random.PRNGKey(0), seeds)

    def turn() -> tuple[int, int]:
        state, _ = jax.block_until_ready(train(keys[0] if seeds == 1 else keys))
        network = state.actor_ts if algo in ("ppo", "sac") else state.q_ts
        steps, updates = jax.device_get((state.global_step, network.step))
        return steps.sum(), updates.sum()

    return turn
