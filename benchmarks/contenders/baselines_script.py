"""What a newcomer to Stable-Baselines3 would write: PPO at its defaults, until CartPole is solved.

It takes a seed, and prints the steps that it took and the mean return of the last 20 episodes.
"""

import statistics
import sys

from stable_baselines3 import PPO

GOAL, EPISODES, MOST_STEPS = 475, 20, 300_000


def main(seed: int) -> None:
    model = PPO("MlpPolicy", "CartPole-v1", stats_window_size=EPISODES, seed=seed, device="cpu")

    def score() -> float:
        return statistics.fmean([episode["r"] for episode in model.ep_info_buffer or ()] or [0])

    model.learn(MOST_STEPS, callback=lambda *_: score() < GOAL)
    print(model.num_timesteps, score())


if __name__ == "__main__":
    main(int(sys.argv[1]))
