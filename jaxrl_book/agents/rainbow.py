"""Rainbow: six improvements to DQN at once. Each is a setting here, so each can be taken away.

    a distribution of returns    c51.py                 n-step returns       n_step
    double Q-learning            double_q               a dueling head       dueling
    prioritised replay           prioritized            noisy layers         noisy_layers

    a*     = argmax_a' sum_i z_i p_online(s_n, a')_i
    target = p_target(s_n, a*), moved to r_1 + ... + gamma^(n-1) r_n + gamma^n z, projected onto z

The dueling head combines logits, and the priority is the KL divergence. It explores by the noise in
its weights alone, which is drawn anew for each action and for each pass of an update.
Hessel et al. (2018).
"""

import flax.linen as nn

from jaxrl_book import Spec, networks, setting
from jaxrl_book.agents import C51


class Rainbow(C51):
    """C51 with double Q-learning, a dueling head, prioritised replay and noisy layers."""

    double_q: bool = True
    dueling: bool = True
    prioritized: bool = True
    priority_exponent: float = 0.5
    noisy_layers: bool = True
    exploration = "greedy"
    head_sizes: tuple[int, ...] = setting(
        (), "Dense layers of the value's stream, and of the advantages'.", at_least=1
    )

    def model(self, spec: Spec) -> nn.Module:
        head = self.head(spec, self.num_atoms, self.head_sizes)
        return networks.QNetwork(self.torso(spec), head)
