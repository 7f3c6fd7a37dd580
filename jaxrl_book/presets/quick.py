"""C51 for the hardware at hand: cheap on a CPU, or sized for one accelerator with many cores."""

from jaxrl_book.presets.plain import C51, Table

_QUICK_C51: Table = C51 | {
    "v_min": -10.0,
    "weight_init": "lecun",
    "motion_gain": 4.0,
    "layer_norm": True,
    "dueling": True,
    "optimizer_eps": 3.75e-5,
    "final_rate_fraction": 0.1,
    "n_step": 10,
    "prioritized": True,
    "priority_exponent": 0.5,
    "warmup_steps": 5_000,
    "epsilon_end": 0.01,
    "exploration_steps": 25_000,
}

# A near horizon, a fresh target and recent data make up for few updates of a narrow network.
FAST_C51: Table = _QUICK_C51 | {
    "steps": 300_000,
    "network": "small",
    "hidden_sizes": (128,),
    "learning_rate": 8e-4,
    "gamma": 0.97,
    "train_every": 12,
    "target_period": 25,
    "replay_capacity": 40_000,
    "epsilon_end": 0.003,
}

# Steps are scarce, so few go to random play, and each of two environments sees many whole games.
ATARI_100K_C51: Table = _QUICK_C51 | {
    "steps": 100_000,
    "num_envs": 2,
    "warmup_steps": 2_000,
    "exploration_steps": 5_000,
    "network": "small",
    "learning_rate": 1e-3,
    "n_step": 3,
    "advantage_learning": 0.7,
    "initial_spread": 0.5,
    "train_every": 4,
    "target_period": 125,
    "replay_capacity": 100_000,
    "random_shift": 2,
    "self_prediction": 2.0,
}

# The Nature CNN in large batches: each step of 64 emulators overlaps two updates.
GPU_C51: Table = _QUICK_C51 | {
    "steps": 10_000_000,
    "actors": 2,
    "num_envs": 64,
    "learning_rate": 5e-4,
    "n_step": 8,
    "batch_size": 128,
    "train_every": 256,
    "train_batches": 8,
    "target_period": 64,
    "replay_capacity": 1_000_000,
    "warmup_steps": 10_000,
    "exploration_steps": 50_000,
}
