"""Named presets. `reference` has the settings of well-known PyTorch teaching implementations, so
that a student can compare like with like; `paper` has the published ones. C51's `fast` is
cheap on a CPU, and its `gpu` is sized for one accelerator with many cores.

Each spells out whatever a tuned default could otherwise change under it.
"""

from typing import Any

Table = dict[str, Any]

_PLAIN: Table = {
    "num_envs": 1,
    "steps": 100_000,
    "gamma": 0.99,
    "optimizer": "adam",
    "optimizer_eps": 1e-8,
    "final_rate_fraction": 1.0,
    "max_grad_norm": None,
    "weight_init": "torch",
    "activation": "relu",
    "hidden_sizes": (64,),
    "layer_norm": False,
    "normalize_obs": False,
}
_POLICY: Table = _PLAIN | {"learning_rate": 0.01, "normalize_rewards": False}
_ACTOR_CRITIC: Table = _POLICY | {
    "rollout_length": 32,
    "entropy_weight": 0.001,
    "shared_torso": False,
    "value_weight": 1.0,
    "normalize_advantages": False,
}

_DQN: Table = _PLAIN | {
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

_ASYNC: Table = _PLAIN | {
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

_C51: Table = _PLAIN | {
    "num_envs": 16,
    "hidden_sizes": None,
    "clip_rewards": True,
    "num_atoms": 51,
    "v_max": 10.0,
    "n_step": 1,
    "batch_size": 32,
}

_QUICK_C51: Table = _C51 | {
    "v_min": -10.0,
    "weight_init": "lecun",
    "motion_gain": 4.0,
    "n_step": 5,
    "final_rate_fraction": 0.5,
    "optimizer_eps": 3.75e-5,
    "target_period": 250,
    "epsilon_end": 0.01,
}

_PAPER_CRITICS: Table = _PLAIN | {
    "steps": 1_000_000,
    "hidden_sizes": (256, 256),
    "learning_rate": 3e-4,
    "batch_size": 256,
    "replay_capacity": 1_000_000,
    "train_every": 1,
    "polyak": 0.005,
    "n_step": 1,
}
_PAPER_ATARI: Table = _PLAIN | {"steps": 50_000_000, "hidden_sizes": None, "clip_rewards": True}
_PAPER_REPLAY: Table = _PAPER_ATARI | {
    "num_envs": 16,
    "batch_size": 32,
    "train_every": 4,
    "replay_capacity": 1_000_000,
    "warmup_steps": 20_000,
    "target_unit": "steps",
    "max_grad_norm": 10.0,
}
_PAPER_QUANTILES: Table = _PAPER_REPLAY | {
    "learning_rate": 5e-5,
    "optimizer_eps": 0.01 / 32,
    "target_period": 10_000,
    "n_step": 1,
    "epsilon_end": 0.01,
    "exploration_steps": 1_000_000,
    "kappa": 1.0,
}

NAMED: dict[str, dict[str, Table]] = {
    "reinforce": {
        "reference": _POLICY | {"steps": 30_000, "baseline": False, "entropy_weight": 0.0}
    },
    "sarsa": {
        "reference": _PLAIN
        | {
            "activation": "selu",
            "optimizer": "rmsprop",
            "learning_rate": 0.01,
            "rollout_length": 32,
            "epsilon_end": 0.05,
            "exploration_steps": 10_000,
        }
    },
    "dqn": {"reference": _DQN | {"target_update": "online"}},
    "double_dqn": {"reference": _DOUBLE_DQN},
    "double_dqn_per": {
        "reference": _DOUBLE_DQN
        | {"priority_exponent": 0.6, "importance_exponent": 0.0, "final_importance_exponent": 0.0}
    },
    "a2c_nstep": {"reference": _ACTOR_CRITIC | {"activation": "selu", "optimizer": "rmsprop"}},
    "a2c_gae": {
        "reference": _ACTOR_CRITIC
        | {
            "optimizer": "rmsprop",
            "shared_torso": True,
            "gae_lambda": 0.95,
            "value_weight": 0.5,
            "normalize_advantages": True,
        }
    },
    "ppo": {
        "reference": _ACTOR_CRITIC
        | {"epochs": 4, "minibatches": 1, "gae_lambda": 0.95, "normalize_advantages": True},
        "paper": _PLAIN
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
        # One Pendulum episode, with its reset step, from each of four workers per round.
        "reference_parallel": _ACTOR_CRITIC
        | {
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
        },
    },
    "a3c": {
        "reference": _ASYNC
        | {"entropy_weight": 0.01, "value_weight": 0.5, "normalize_rewards": False}
    },
    "async_q": {"reference": _ASYNC_VALUE},
    "async_sarsa": {"reference": _ASYNC_VALUE},
    "async_nstep_q": {"reference": _ASYNC_VALUE},
    "c51": {
        "reference": _C51
        | {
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
        "fast": _QUICK_C51
        | {
            "steps": 300_000,
            "network": "small",
            "layer_norm": True,
            "dueling": True,
            "learning_rate": 1e-3,
            "final_rate_fraction": 0.1,
            "n_step": 10,
            "prioritized": True,
            "priority_exponent": 0.5,
            "train_every": 6,
            "target_period": 125,
            "replay_capacity": 100_000,
            "warmup_steps": 5_000,
            "exploration_steps": 25_000,
        },
        # The default's recipe in larger batches: each step of 64 emulators overlaps two updates.
        "gpu": _QUICK_C51
        | {
            "steps": 10_000_000,
            "actors": 2,
            "num_envs": 64,
            "layer_norm": True,
            "dueling": True,
            "learning_rate": 5e-4,
            "final_rate_fraction": 0.1,
            "n_step": 8,
            "prioritized": True,
            "priority_exponent": 0.5,
            "batch_size": 128,
            "train_every": 256,
            "train_batches": 8,
            "target_period": 64,
            "replay_capacity": 1_000_000,
            "warmup_steps": 10_000,
            "exploration_steps": 50_000,
        },
        "paper": _C51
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
    },
    "r2d2": {
        "reference": _PLAIN
        | {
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
        "paper": _PLAIN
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
    },
    "sac": {"paper": _PAPER_CRITICS | {"warmup_steps": 10_000, "temperature": 1.0}},
    "td3": {"paper": _PAPER_CRITICS | {"warmup_steps": 25_000, "action_noise": 0.1}},
    "rainbow": {
        "paper": _PAPER_REPLAY
        | {
            "hidden_sizes": (),
            "head_sizes": (512,),
            "learning_rate": 6.25e-5,
            "optimizer_eps": 0.005 / 32,
            "target_period": 8_000,
            "n_step": 3,
            "v_min": -10.0,
            "v_max": 10.0,
            "weight_noise": 0.5,
        }
    },
    "qr_dqn": {"paper": _PAPER_QUANTILES | {"num_quantiles": 201, "warmup_steps": 50_000}},
    "iqn": {
        "paper": _PAPER_QUANTILES
        | dict.fromkeys(("num_samples", "target_samples", "policy_samples"), 64)
        | {"hidden_sizes": (), "head_sizes": (512,), "max_grad_norm": None}
    },
    "pqn": {
        "paper": _PAPER_ATARI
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
        }
    },
    "impala": {
        "paper": _PAPER_ATARI
        | {
            "num_envs": 32,
            "rollout_length": 20,
            "network": "residual",
            "shared_torso": True,
            "optimizer": "rmsprop",
            "optimizer_eps": 0.01,
            "learning_rate": 6e-4,
            "final_rate_fraction": 0.0,
            "max_grad_norm": 40.0,
            "entropy_weight": 0.01,
            "value_weight": 0.25,
            "normalize_rewards": False,
        }
    },
}
