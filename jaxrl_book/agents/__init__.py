"""One chapter per algorithm."""

from jaxrl_book.agents import parts
from jaxrl_book.agents.a2c import A2CGAE, A2CNStep
from jaxrl_book.agents.a3c import A3C
from jaxrl_book.agents.async_q import AsyncNStepQ, AsyncQ, AsyncSARSA
from jaxrl_book.agents.base import Agent
from jaxrl_book.agents.c51 import C51
from jaxrl_book.agents.double_dqn import DoubleDQN, DoubleDQNPER
from jaxrl_book.agents.dqn import DQN
from jaxrl_book.agents.ppo import PPO
from jaxrl_book.agents.r2d2 import R2D2
from jaxrl_book.agents.reinforce import REINFORCE
from jaxrl_book.agents.sarsa import SARSA

ALGORITHMS: dict[str, type[Agent]] = {
    "reinforce": REINFORCE,
    "sarsa": SARSA,
    "dqn": DQN,
    "double_dqn": DoubleDQN,
    "double_dqn_per": DoubleDQNPER,
    "a2c_nstep": A2CNStep,
    "a2c_gae": A2CGAE,
    "ppo": PPO,
    "a3c": A3C,
    "async_q": AsyncQ,
    "async_sarsa": AsyncSARSA,
    "async_nstep_q": AsyncNStepQ,
    "c51": C51,
    "r2d2": R2D2,
}
# Users may add to `ALGORITHMS`. These are the ones that have presets.
BUILT_IN = {cls: name for name, cls in ALGORITHMS.items()}

__all__ = [
    "A2CGAE",
    "A3C",
    "ALGORITHMS",
    "C51",
    "DQN",
    "PPO",
    "R2D2",
    "REINFORCE",
    "SARSA",
    "A2CNStep",
    "Agent",
    "AsyncNStepQ",
    "AsyncQ",
    "AsyncSARSA",
    "DoubleDQN",
    "DoubleDQNPER",
    "parts",
]
