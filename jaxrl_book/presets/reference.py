"""The settings of well-known PyTorch teaching code, for comparing like with like."""

from jaxrl_book.presets.plain import C51, PLAIN, Table

_POLICY: Table = PLAIN | {"learning_rate": 0.01, "normalize_rewards": False}
_ACTOR_CRITIC: Table = _POLICY | {
    "rollout_length": 32,
    "entropy_weight": 0.001,
    "shared_torso": False,
    "value_weight": 1.0,
    "normalize_advantages": False,
}

_DQN: Table = PLAIN | {
    "steps": 10_000,
    "hidden_sizes": (64, 32),
    "activation": "selu",
    "learning_rate": 0.01,
    "final_rate_fraction": 0.0,
    "horizon": 10_000,
    "n_step": 1,
    "replay_capacity": 10_000,
    "batch_size": 32,
    "warmup_steps": 32,
    "train_every": 4,
    "train_batches": 4,
    "batch_reuse": 8,
    "exploration": "boltzmann",
    "temperature_start": 5.0,
    "temperature_end": 0.5,
    "exploration_steps": 10_000,
}
_DOUBLE_DQN: Table = _DQN | {"target_period": 1_000, "target_unit": "steps"}

_ASYNC: Table = PLAIN | {
    "steps": 200_000,
    "actors": 4,
    "num_envs": 4,
    "optimizer": "rmsprop",
    "learning_rate": 1e-3,
    "max_grad_norm": 40.0,
    "rollout_length": 5,
}
_ASYNC_VALUE: Table = _ASYNC | {
    "exploration_steps": 20_000,
    "epsilon_end": 0.5,
    "epsilon_ladder": 5.64,  # final rates from 0.5 down to 0.01
    "target_period": 1_000,
    "target_unit": "steps",
}

REFERENCE: dict[str, Table] = {
    "reinforce": {**_POLICY, "steps": 30_000, "baseline": False, "entropy_weight": 0.0},
    "sarsa": {
        **PLAIN,
        "activation": "selu",
        "optimizer": "rmsprop",
        "learning_rate": 0.01,
        "rollout_length": 32,
        "epsilon_end": 0.05,
        "exploration_steps": 10_000,
    },
    "dqn": {**_DQN, "target_update": "online"},
    "double_dqn": _DOUBLE_DQN,
    "double_dqn_per": {
        **_DOUBLE_DQN,
        "priority_exponent": 0.6,
        "importance_exponent": 0.0,
        "final_importance_exponent": 0.0,
    },
    "a2c_nstep": {**_ACTOR_CRITIC, "activation": "selu", "optimizer": "rmsprop"},
    "a2c_gae": {
        **_ACTOR_CRITIC,
        "optimizer": "rmsprop",
        "shared_torso": True,
        "gae_lambda": 0.95,
        "value_weight": 0.5,
        "normalize_advantages": True,
    },
    "ppo": {
        **_ACTOR_CRITIC,
        "epochs": 4,
        "minibatches": 1,
        "gae_lambda": 0.95,
        "normalize_advantages": True,
    },
    "a3c": {**_ASYNC, "entropy_weight": 0.01, "value_weight": 0.5, "normalize_rewards": False},
    "async_q": _ASYNC_VALUE,
    "async_sarsa": _ASYNC_VALUE,
    "async_nstep_q": _ASYNC_VALUE,
    "c51": {
        **C51,
        "steps": 3_000_000,
        "v_min": -5.0,
        "weight_init": "xavier_kaiming",
        "learning_rate": 1e-4,
        "train_every": 16,
        "replay_capacity": 100_000,
        "warmup_steps": 1_000,
        "target_update": "polyak",
        "polyak": 0.01,
        "epsilon_end": 0.1,
        "exploration_steps": 16_000,
        "epsilon_floor": 0.01,
        "epsilon_floor_steps": 160_000,
    },
    "r2d2": {
        **PLAIN,
        "num_envs": 2,
        "hidden_sizes": (),
        "lstm_size": 16,
        "head_sizes": (32,),
        "dueling": False,
        "feed_back": False,
        "learning_rate": 1e-3,
        "gamma": 0.98,
        "replay_capacity": 5_000,
        "batch_size": 32,
        "burn_in": 3,
        "trace_length": 7,
        "sequence_period": 5,
        "n_step": 1,
        "rescale_eps": None,
        "prioritized": False,
        "warmup_steps": 200,
        "train_every": 10,
        "batch_reuse": 5,
        "target_period": 25,
        "epsilon_start": 0.1,
        "epsilon_start_spread": 1 / 14,
        "epsilon_end": 0.01,
        "epsilon_ladder": None,
        "exploration_steps": 20_000,
    },
}

# One Pendulum episode, with its reset step, from each of four workers per round.
PARALLEL_PPO: Table = _ACTOR_CRITIC | {
    "steps": 800_000,
    "num_envs": 4,
    "rollout_length": 201,
    "epochs": 4,
    "minibatches": 1,
    "hidden_sizes": (200,),
    "activation": "relu6",
    "gaussian": "bounded",
    "learning_rate": 1e-3,
    "gamma": 0.9,
    "gae_lambda": 1.0,
    "entropy_weight": 0.02,
    "reward_scale": 0.125,
    "reward_shift": 1.0,
}
