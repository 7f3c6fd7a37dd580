"""What each algorithm changes from its class's defaults, for each family of environments.

Search for `TUNED["ppo"]`. Every family but `atari` starts from `ANY_UNITS`, and `continuous` from
`vector` too. Here `num_envs` is the total, which the actors share.
"""

from jaxrl_book.presets.plain import Table

TUNED: dict[str, dict[str, Table]] = {}

ANY_UNITS: Table = {"normalize_obs": True, "normalize_rewards": True, "unit_free": True}
_ATARI: Table = {"clip_rewards": True, "motion_gain": 4.0}

# Policy gradients

_CONTINUOUS: Table = {"steps": 1_000_000, "entropy_weight": 0.0}
_POLICY: Table = {"steps": 10_000_000, "activation": "relu"}
_ACTOR_CRITIC: Table = {**_POLICY, "shared_torso": True, "num_envs": 16}
# Normalised features and returns let a policy take several times the published step size.
_ATARI_POLICY: Table = {
    **_ATARI,
    "steps": 1_000_000,
    "network": "tiny",
    "layer_norm": True,
    "learning_rate": 6e-4,
}

TUNED["reinforce"] = {
    "vector": {"steps": 500_000, "num_envs": 4},
    "continuous": _CONTINUOUS,
    "grid": {**_POLICY, "num_envs": 4, "learning_rate": 1e-3},
    "image": {**_POLICY, "num_envs": 4, "learning_rate": 1e-4},
    "atari": {**_POLICY, **_ATARI, "num_envs": 4, "learning_rate": 1e-4},
}

_A2C: Table = {
    **_ACTOR_CRITIC,
    "optimizer": "rmsprop",
    "optimizer_eps": 1e-5,
    "learning_rate": 7e-4,
    "rollout_length": 5,
    "max_grad_norm": 0.5,
    "value_weight": 0.25,
}
TUNED["a2c_nstep"] = TUNED["a2c_gae"] = {
    # Its advantages are not standardised, so these two set how much entropy counts.
    "vector": {"steps": 500_000, "num_envs": 8, "value_scale": 3.0, "entropy_weight": 0.003},
    "continuous": {**_CONTINUOUS, "learning_rate": 1e-3},
    "grid": _A2C,
    "image": _A2C,
    "atari": {**_A2C, **_ATARI},
}

TUNED["ppo"] = {
    "vector": {
        "steps": 1_000_000,
        "num_envs": 32,
        "rollout_length": 64,
        "epochs": 6,
        "minibatches": 8,
        "gamma": 0.997,
        # High at first, or it settles on the first way to a reward that it finds.
        "entropy_weight": 0.05,
        "entropy_steps": 500_000,
        # Lasting noise biases the gradient, so it is only for finding the first rewards.
        "persistence": 100,
        "persistence_fade": 0.3,
    },
    "continuous": {
        **_CONTINUOUS,
        "num_envs": 16,
        "rollout_length": 256,  # shorter ones help Hopper, but settle early on Pendulum
        "epochs": 8,
        "minibatches": 32,
        "learning_rate": 4e-4,
        "entropy_steps": None,
        # With more, a body learns to move on its back; with less, a far reward is never found.
        "initial_std": 0.5,
        "persistence": 200,
        "persistence_fade": 0.1,
    },
    "grid": {
        **_ACTOR_CRITIC,
        "steps": 6_000_000,
        "num_envs": 128,
        "rollout_length": 32,
        "epochs": 1,
        "minibatches": 8,
        "gamma": 0.995,
        "final_rate_fraction": 0.4,
        # High at first, to leave poor habits; then gone, so that good ones reach new states.
        "entropy_weight": 0.08,
        "entropy_steps": 3_000_000,
        "layer_norm": True,
    },
    "image": {**_ACTOR_CRITIC, "num_envs": 8, "learning_rate": 2.5e-4, "clip": 0.1},
    "atari": {
        **_ACTOR_CRITIC,
        **_ATARI_POLICY,
        "num_envs": 8,
        "epochs": 3,
        "minibatches": 8,
        "clip": 0.2,
        "gae_lambda": 0.9,
        "final_rate_fraction": 0.2,
        # While every game is lost alike, advantages are noise, which this would magnify.
        "normalize_advantages": False,
    },
}

_A3C: Table = {**_ACTOR_CRITIC, "rollout_length": 20, "actors": 4}
TUNED["a3c"] = {
    "vector": {"steps": 300_000, "num_envs": 32, "actors": 4},
    "continuous": _CONTINUOUS,
    "grid": {**_A3C, "learning_rate": 5e-4},
    "image": {**_A3C, "learning_rate": 1e-4},
    "atari": {**_A3C, **_ATARI_POLICY, "steps": 500_000, "learning_rate": 4e-4},
}

_IMPALA: Table = {**_ACTOR_CRITIC, "num_envs": 32, "learning_rate": 6e-4, "value_weight": 0.25}
TUNED["impala"] = {
    "vector": {"steps": 500_000, "num_envs": 32},
    "continuous": _CONTINUOUS,
    "grid": _IMPALA,
    "image": _IMPALA,
    "atari": {
        **_IMPALA,
        **_ATARI_POLICY,
        "num_envs": 12,
        "rollout_length": 10,
        "final_rate_fraction": 0.2,
    },
}

# Action values, without replay

# The gaps between actions' values must stand out from the noise in the network's output.
_FINE: Table = {"value_scale": 10.0}
# A long burst of one random action ends many a good episode, so the second half has none.
_PERSISTENT: Table = {"persistence": 100, "persistence_fade": 0.5}
_SARSA: Table = {"steps": 10_000_000, "exploration_steps": 1_000_000, "learning_rate": 1e-4}
TUNED["sarsa"] = {
    "vector": {**_FINE, "steps": 500_000, "num_envs": 16},
    "grid": {"steps": 5_000_000, "num_envs": 16, "exploration_steps": 500_000},
    "image": {**_SARSA, "num_envs": 16},
    "atari": {**_SARSA, **_ATARI, "num_envs": 16},
}

_ASYNC: Table = {**_SARSA, "num_envs": 32, "actors": 4, "target_period": 10_000}
TUNED["async_q"] = TUNED["async_nstep_q"] = {
    "vector": {**_FINE, "steps": 500_000, "num_envs": 32, "actors": 4},
    "grid": _ASYNC,
    "image": _ASYNC,
    "atari": {**_ASYNC, **_ATARI},
}
TUNED["async_sarsa"] = {
    **TUNED["async_q"],
    # One-step and on-policy, so it forgets most easily, and needs the most varied batches.
    "vector": {
        **_FINE,
        "steps": 1_500_000,
        "num_envs": 128,
        "actors": 4,
        "final_rate_fraction": 0.0,
        "gamma": 0.995,
        "exploration_steps": 150_000,
        # No ladder: its near-greedy environments stop showing what failure looks like.
        "epsilon_end": 0.3,
        "epsilon_ladder": None,
        "target_period": 500,
    },
}

_PQN: Table = {
    # With smaller values, normalised features shrink their noise by going nearly constant.
    "normalize_rewards": True,
    "value_scale": 3.0,
    "steps": 5_000_000,
    "num_envs": 128,
    "rollout_length": 32,
    "minibatches": 32,
    "epochs": 2,
    "learning_rate": 5e-4,
    "q_lambda": 0.65,
    "exploration_steps": 500_000,
}
TUNED["pqn"] = {
    "vector": {
        **_FINE,
        **_PERSISTENT,
        "steps": 1_000_000,
        "num_envs": 32,
        "gamma": 0.995,
        "learning_rate": 2e-3,
        "minibatches": 8,
        "q_lambda": 0.8,
        "exploration_steps": 200_000,
    },
    "grid": _PQN,
    "image": {**_PQN, "learning_rate": 2.5e-4, "epsilon_end": 0.001},
    "atari": {
        **_PQN,
        **_ATARI,
        "steps": 1_000_000,
        "network": "small",
        "num_envs": 16,
        "minibatches": 8,
        "q_lambda": 0.85,
        "exploration_steps": 50_000,
        # With no replay to keep a lucky reward, it must go on finding new ones.
        "epsilon_end": 0.08,
        "epsilon_floor": 0.001,
        "epsilon_floor_steps": 600_000,
    },
}

# Action values, with replay

_VECTOR_Q: Table = {**_FINE, **_PERSISTENT, "steps": 300_000, "num_envs": 8}
_PIXEL_Q: Table = {"num_envs": 16, "batch_size": 32, "target_period": 250, "warmup_steps": 5_000}
_GRID_Q: Table = {
    **_PIXEL_Q,
    "steps": 2_000_000,
    "learning_rate": 5e-4,
    "train_every": 4,
    "exploration_steps": 100_000,
}
_IMAGE_Q: Table = {
    **_PIXEL_Q,
    "steps": 1_000_000,
    "learning_rate": 2.5e-4,
    "final_rate_fraction": 0.2,
    "optimizer_eps": 3.75e-5,
    "n_step": 5,
    "train_every": 8,
    "exploration_steps": 30_000,
    "epsilon_end": 0.01,
}
_ATARI_Q: Table = {
    **_IMAGE_Q,
    **_ATARI,
    "network": "tiny",
    "learning_rate": 5e-4,
    "final_rate_fraction": 0.1,
    "layer_norm": True,
    "target_period": 125,
    "replay_capacity": 200_000,
    "n_step": 8,
}
TUNED["dqn"] = TUNED["double_dqn"] = TUNED["double_dqn_per"] = {
    "vector": _VECTOR_Q,
    "grid": _GRID_Q,
    "image": {**_IMAGE_Q, "huber_delta": 1.0},
    "atari": {**_ATARI_Q, "steps": 600_000, "huber_delta": 1.0},
}

_ATARI_DISTRIBUTION: Table = {
    **_ATARI_Q,
    "replay_capacity": 100_000,
    "dueling": True,
    "prioritized": True,
    "priority_exponent": 0.5,
}
_ATARI_ATOMS: Table = {
    **_ATARI_DISTRIBUTION,
    "steps": 300_000,
    "network": "small",
    "learning_rate": 1e-3,
    "v_min": -10.0,
    "v_max": 10.0,
}
TUNED["c51"] = {
    "vector": _VECTOR_Q,
    "grid": _GRID_Q,
    "image": _IMAGE_Q,
    # Shifts let what it learns at one place on the screen count at the next, as Boxing needs.
    "atari": {**_ATARI_ATOMS, "random_shift": 2, "target_period": 60},
}
TUNED["rainbow"] = {
    "vector": {
        "steps": 300_000,
        "num_envs": 16,
        "persistence": 100,  # with a fade, it hovers over LunarLander's pad for far longer
        # With more, it lands badly. With fewer, it often misses MountainCar's goal.
        "persistent_share": 0.5,
        "exploration_steps": 100_000,
        "layer_norm": True,
        "n_step": 5,
        "learning_rate": 2e-3,
        # Weight noise alone seldom leads far from where the agent has been.
        "exploration": "epsilon_greedy",
        "epsilon_end": 0.02,
        "weight_noise": 0.1,
    },
    "grid": {
        **_GRID_Q,
        "steps": 2_500_000,
        "num_envs": 64,
        "layer_norm": True,
        "learning_rate": 1e-3,
        "final_rate_fraction": 0.05,
        "batch_size": 128,
        "train_every": 64,
        "target_period": 50,
        "replay_capacity": 200_000,
        # By weight noise alone it loses the same way for ever in a game that has no randomness.
        "exploration": "epsilon_greedy",
        "exploration_steps": 300_000,
        "weight_noise": 0.1,
    },
    "image": _IMAGE_Q,
    "atari": {**_ATARI_ATOMS, "weight_noise": 0.1},
}
TUNED["qr_dqn"] = {
    "vector": _VECTOR_Q,
    "grid": _GRID_Q,
    "image": _IMAGE_Q,
    "atari": {**_ATARI_DISTRIBUTION, "steps": 400_000},
}
TUNED["iqn"] = {
    **TUNED["qr_dqn"],
    # With only eight levels to average, quick cosines add noise to every choice of action.
    "vector": {**_VECTOR_Q, "num_cosines": 8},
    "atari": {**_ATARI_DISTRIBUTION, "steps": 300_000},
}

_R2D2: Table = {
    **_PIXEL_Q,
    "steps": 5_000_000,
    "hidden_sizes": None,
    "lstm_size": 256,
    "learning_rate": 2.5e-4,
    "gamma": 0.997,
    "batch_size": 16,
    "train_every": 64,
}
TUNED["r2d2"] = {
    "vector": {
        **_FINE,
        "steps": 300_000,
        "num_envs": 16,
        "final_rate_fraction": 0.0,
        # It must see a slow drift coming, and keep the failures that a good policy lacks.
        "gamma": 0.997,
        "n_step": 10,
        "replay_capacity": 300_000,
    },
    "grid": {**_R2D2, "lstm_size": 128},
    "image": _R2D2,
    "atari": {
        **_R2D2,
        "steps": 400_000,
        "network": "tiny",
        "motion_gain": 4.0,
        "life_loss": False,
        "replay_capacity": 200_000,
        "layer_norm": True,
        "learning_rate": 5e-4,
        "gamma": 0.99,
        "n_step": 8,
        "batch_size": 8,
        "train_every": 32,
        "target_period": 50,
    },
}

# Continuous control, with replay

_CRITICS: Table = {
    **_FINE,
    "steps": 300_000,
    "num_envs": 4,
    "hidden_sizes": (128, 128),
    "layer_norm": True,
    "learning_rate": 1e-3,
    "final_rate_fraction": 0.5,
    "batch_size": 128,
    "warmup_steps": 5_000,
    "gamma": 0.997,
    "initial_gamma": 0.99,  # with more, a body that can fall learns to stand still
    "polyak": 0.02,
    "persistence": 100,
    "persistence_fade": 0.2,
    "persistent_share": 0.25,  # or replay fills with states that only flailing reaches
}
_PIXELS: Table = {
    "hidden_sizes": (256, 256),
    "learning_rate": 3e-4,
    "replay_capacity": 100_000,
    "batch_size": 64,
    "train_every": 2,
}
_SAC: Table = {**_CRITICS, "n_step": 3, "temperature": 0.1, "target_entropy": -0.5}
TUNED["sac"] = {"vector": _SAC, "grid": {**_SAC, **_PIXELS}, "image": {**_SAC, **_PIXELS}}

# One-step returns: longer ones take in its lasting noise, and it settles on a poor gait.
# That noise is small, so it needs more environments than SAC does to reach a far reward.
_TD3: Table = {**_CRITICS, "action_noise": 0.2, "target_noise": 0.1, "persistent_share": 0.5}
TUNED["td3"] = {
    "vector": {**_TD3, "train_batches": 2},  # its actor moves on every second one
    "grid": {**_TD3, **_PIXELS},
    "image": {**_TD3, **_PIXELS},
}
