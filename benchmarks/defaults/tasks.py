"""The 24 tasks, and the third of them that no default is tuned on.

The split was fixed before any agent ran on a held-out task. docs/defaults.md gives the sources.
"""

from typing import Any, NamedTuple

from benchmarks.defaults.problems import BatteryDispatch, HeatedTank, StockOrdering

# Where a top score comes from.
ZOO = "RL Zoo"  # the best of its PPO, DQN and SAC, each tuned for the task
OPTIMUM = "optimum"
CONTROLLER = "controller"  # measured, as random play is
GYMNAX = "published: gymnax's PPO"  # on its MinAtar, which is not quite the original
TDMPC2 = "published: SAC at 1M steps"  # the mean of three seeds, in TD-MPC2's result files

ALGOS = ("ppo", "rainbow", "pqn", "sac", "td3")
_ALGOS_FOR = {"discrete": ("ppo", "rainbow", "pqn"), "continuous": ("ppo", "sac", "td3")}


class Task(NamedTuple):
    """`episodes` score a run. Only continuous tasks have a `budget`, the steps of SAC and TD3."""

    name: str
    top: float | None
    source: str
    episodes: int = 100
    budget: int | None = None
    problem: Any = None

    @property
    def env(self) -> str:
        """What to give to `--env` or to `fit`."""
        return f"{self.problem.__module__}:{self.name}" if self.problem else self.name

    @property
    def actions(self) -> str:
        return "continuous" if self.budget else "discrete"

    @property
    def algos(self) -> tuple[str, ...]:
        return _ALGOS_FOR[self.actions]

    def settings(self, algo: str) -> dict[str, Any]:
        """All that a run is told, and none of it is the agent's."""
        budget = {"steps": self.budget} if algo in ("sac", "td3") else {}
        return budget | {"eval_episodes": self.episodes}


TUNING = [
    Task("CartPole-v1", 500, OPTIMUM),
    Task("Acrobot-v1", -73.5, ZOO),
    Task("MountainCar-v0", -100.8, ZOO),
    # Nothing in it is random. It has no time limit, so evaluation cuts a policy that goes round.
    Task("CliffWalking-v1", -13, OPTIMUM, episodes=1),
    Task("FrozenLake-v1", 0.744, OPTIMUM, episodes=1_000),
    Task("LunarLander-v3", 242.1, ZOO),
    Task("Breakout-MinAtar", 28, GYMNAX),
    Task("StockOrdering", None, CONTROLLER, episodes=1_000, problem=StockOrdering),
    Task("Pendulum-v1", -157.0, ZOO, budget=20_000),
    Task("MountainCarContinuous-v0", 94.7, ZOO, budget=50_000),
    Task("LunarLanderContinuous-v3", 270.9, ZOO, budget=60_000),
    Task("HalfCheetah-v4", 9_535, ZOO, episodes=20, budget=100_000),
    Task("Hopper-v4", 2_410, ZOO, episodes=20, budget=100_000),
    Task("Walker2d-v4", 3_863, ZOO, episodes=20, budget=100_000),
    Task("Swimmer-v4", 345.6, ZOO, episodes=20, budget=100_000),
    Task("HeatedTank", None, CONTROLLER, budget=50_000, problem=HeatedTank),
]
HELD_OUT = [
    # On envpool the passenger may start at the destination, so this is above gymnasium's 7.93.
    Task("Taxi-v3", 9.56, OPTIMUM, episodes=1_000),
    Task("DeepSea-bsuite", 0.99, OPTIMUM),
    Task("SpaceInvaders-MinAtar", 131, GYMNAX),
    Task("BatteryDispatch", None, CONTROLLER, episodes=1_000, problem=BatteryDispatch),
    Task("BipedalWalker-v3", 297.7, ZOO, episodes=20, budget=100_000),
    # Upright and still for all 1,000 steps, each of which then pays 10 - (2 - 1.2)^2.
    Task("InvertedDoublePendulum-v4", 9_360, OPTIMUM, episodes=20, budget=100_000),
    Task("FingerSpin-v1", 878.1, TDMPC2, episodes=20, budget=100_000),
    Task("ReacherEasy-v1", 913.9, TDMPC2, episodes=50, budget=100_000),
]
TASKS = {task.name: task for task in TUNING + HELD_OUT}
