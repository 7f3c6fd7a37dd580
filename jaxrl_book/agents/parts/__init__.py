"""What chapters are made of. Any agent can use any of them.

A part is a module with a group of fields, which an agent lists among its bases, and functions that
take that agent first. The groups have no methods, so no behaviour is inherited from them.
"""

__all__ = [
    "actor_critic",
    "critics",
    "delayed_actor",
    "exploration",
    "minibatches",
    "noisy_layers",
    "passes",
    "q_values",
    "random_shifts",
    "replay",
    "self_prediction",
    "target_network",
]
