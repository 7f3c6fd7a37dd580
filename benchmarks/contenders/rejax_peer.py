"""Rejax. A turn is a whole training run, with its evaluations switched off."""

import os

import jax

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
}


def one_thread(algo: str) -> Turn:
    """With the XLA setting that our command chooses for itself."""
    os.environ["PJRT_NPROC"] = "1"
    return gymnax(algo, 1)


def gymnax(algo: str, seeds: int) -> Turn:
    import rejax  # only now, because it may start JAX

    steps = work.gymnax_steps(algo, seeds)
    agent = rejax.get_algo(algo).create(
        env="CartPole-v1",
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
        network = state.actor_ts if algo == "ppo" else state.q_ts
        steps, updates = jax.device_get((state.global_step, network.step))
        return steps.sum(), updates.sum()

    return turn
