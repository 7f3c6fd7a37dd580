"""The published settings of each algorithm."""

from jaxrl_book.presets.plain import C51, PLAIN, Table

_CRITICS: Table = PLAIN | {
    "steps": 1_000_000,
    "replay_capacity": 1_000_000,
    "warmup_steps": 10_000,
    "train_every": 1,
    "polyak": 0.005,
    "n_step": 1,
}
_ATARI: Table = PLAIN | {"steps": 50_000_000, "hidden_sizes": None, "clip_rewards": True}
_REPLAY: Table = _ATARI | {
    "num_envs": 16,
    "batch_size": 32,
    "train_every": 4,
    "replay_capacity": 1_000_000,
    "target_unit": "steps",
}
_QUANTILES: Table = _REPLAY | {
    "learning_rate": 5e-5,
    "optimizer_eps": 0.01 / 32,
    "warmup_steps": 50_000,
    "target_period": 10_000,
    "n_step": 1,
    "epsilon_end": 0.01,
    "exploration_steps": 1_000_000,
    "kappa": 1.0,
}

PAPER: dict[str, Table] = {
    "ppo": PLAIN
    | {
        "steps": 1_000_000,
        "hidden_sizes": (64, 64),
        "activation": "tanh",
        "weight_init": "orthogonal",
        "learning_rate": 3e-4,
        "optimizer_eps": 1e-5,
        "rollout_length": 2_048,
        "epochs": 10,
        "minibatches": 32,
        "gae_lambda": 0.95,
        "entropy_weight": 0.0,
        "normalize_obs": True,
    },
    "c51": C51
    | {
        "steps": 50_000_000,
        "v_min": -10.0,
        "learning_rate": 2.5e-4,
        "optimizer_eps": 0.01 / 32,
        "train_every": 4,
        "replay_capacity": 1_000_000,
        "warmup_steps": 50_000,
        "target_period": 10_000,
        "target_unit": "steps",
        "epsilon_end": 0.01,
        "exploration_steps": 1_000_000,
    },
    "r2d2": PLAIN
    | {
        "steps": 2_500_000_000,
        "num_envs": 256,
        "life_loss": False,
        "hidden_sizes": None,
        "lstm_size": 512,
        "head_sizes": (512,),
        "learning_rate": 1e-4,
        "optimizer_eps": 1e-3,
        "gamma": 0.997,
        "n_step": 5,
        "burn_in": 40,
        "trace_length": 80,
        "sequence_period": 40,
        "batch_size": 64,
        "replay_capacity": 1_000_000,
        "warmup_steps": 50_000,
        "train_every": 640,
        "target_period": 2_500,
        "priority_exponent": 0.9,
        "importance_exponent": 0.6,
        "final_importance_exponent": 0.6,
        "epsilon_end": 0.4,
        "epsilon_ladder": 7.0,
        "exploration_steps": 1,
    },
    "sac": _CRITICS
    | {"hidden_sizes": (256, 256), "learning_rate": 3e-4, "batch_size": 256, "temperature": 1.0},
    "td3": _CRITICS
    | {"hidden_sizes": (400, 300), "learning_rate": 1e-3, "batch_size": 100, "action_noise": 0.1},
    "rainbow": _REPLAY
    | {
        "hidden_sizes": (),
        "head_sizes": (512,),
        "learning_rate": 6.25e-5,
        "optimizer_eps": 1.5e-4,
        "warmup_steps": 20_000,
        "target_period": 8_000,
        "n_step": 3,
        "v_min": -10.0,
        "v_max": 10.0,
        "weight_noise": 0.5,
    },
    "qr_dqn": _QUANTILES | {"num_quantiles": 200},
    "iqn": _QUANTILES
    | {"num_samples": 64, "target_samples": 64, "policy_samples": 32}
    | {"hidden_sizes": (), "head_sizes": (512,)},
    "pqn": _ATARI
    | {
        "num_envs": 128,
        "rollout_length": 32,
        "minibatches": 32,
        "epochs": 2,
        "optimizer": "radam",
        "learning_rate": 2.5e-4,
        "max_grad_norm": 10.0,
        "weight_init": "xavier_kaiming",
        "layer_norm": True,
        "q_lambda": 0.65,
        "epsilon_end": 0.001,
        "exploration_steps": 5_000_000,
    },
    "impala": _ATARI
    | {
        "num_envs": 32,
        "rollout_length": 20,
        "network": "residual",
        "shared_torso": True,
        "optimizer": "rmsprop_eps_in_root",
        "optimizer_eps": 0.01,
        "learning_rate": 6e-4,
        "final_rate_fraction": 0.0,
        "max_grad_norm": 40.0,
        "entropy_weight": 0.01,
        "value_weight": 0.25,
        "normalize_rewards": False,
    },
}
