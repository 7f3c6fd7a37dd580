"""What named presets start from: whatever a tuned default could otherwise change under them."""

from typing import Any

Table = dict[str, Any]

PLAIN: Table = {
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
C51: Table = PLAIN | {
    "num_envs": 16,
    "hidden_sizes": None,
    "clip_rewards": True,
    "num_atoms": 51,
    "v_max": 10.0,
    "n_step": 1,
    "batch_size": 32,
}
