"""Double DQN, and Double DQN with prioritised experience replay.

The maximum of noisy estimates is too high on average. Let one network choose and the other judge:

    target = r + gamma Q_target(s', argmax_a' Q_online(s', a'))

That is the `double_q` line of `DQN.loss`. Prioritised replay is DQN with other experience: it
samples i with probability P(i), and weighs it in the loss to undo the bias.

    P(i) ~ (|td_error_i| + floor)^alpha        weight_i = (N P(i))^-beta / max weight

van Hasselt et al. (2016); Schaul et al. (2016); Graesser and Keng, chapter 5.
"""

from jaxrl_book.agents.dqn import DQN


class DoubleDQN(DQN):
    """DQN in which the online network picks the next action and the target network values it."""

    double_q: bool = True


class DoubleDQNPER(DoubleDQN):
    """Double DQN with prioritised experience replay."""

    prioritized: bool = True
