"""What chapters are made of. Any agent can use any of them.

`q_values`, `q_replay`, `actor_critic` and `critics` each hold the base class of a family of agents.
Each of the others holds functions, most with a group of `Fields` to list among an agent's bases.
"""

__all__ = [
    "actor_critic",
    "critics",
    "exploration",
    "minibatches",
    "noisy_layers",
    "offline",
    "passes",
    "persistence",
    "q_replay",
    "q_values",
    "random_shifts",
    "replay",
    "target_network",
]
