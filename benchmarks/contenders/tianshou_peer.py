"""Tianshou's C51, on envpool, with its own Atari network and frame-sharing replay."""

import envpool
import torch
from tianshou.algorithm import C51
from tianshou.algorithm.modelfree.c51 import C51Policy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env.atari.atari_network import C51Net
from tianshou.utils.torch_utils import policy_within_training_step, torch_train_mode

from benchmarks import contenders as work
from benchmarks.contenders import Turn


def pong() -> Turn:
    envs = envpool.make_gymnasium("Pong-v5", num_envs=work.PONG_ENVS, reward_clip=True)
    network = C51Net(c=4, h=84, w=84, action_shape=[int(envs.action_space.n)], num_atoms=51)
    policy = C51Policy(
        model=network, action_space=envs.action_space, v_min=-5, v_max=10, eps_training=0.1
    )
    algorithm = C51(policy=policy, optim=AdamOptimizerFactory(lr=1e-4), target_update_freq=100)
    algorithm.to("cuda" if torch.cuda.is_available() else "cpu")
    frames = dict(ignore_obs_next=True, save_only_last_obs=True, stack_num=4)
    replay = VectorReplayBuffer(100_000, work.PONG_ENVS, **frames)
    collector = Collector(algorithm, envs, replay, exploration_noise=True)
    collector.reset()
    collector.collect(n_step=work.PONG_ENVS * work.PONG_WARMUP_ROUNDS, random=True)

    def turn() -> tuple[int, int]:
        steps = 0
        with policy_within_training_step(policy), torch_train_mode(algorithm):
            for _ in range(work.PONG_ROUNDS):
                steps += collector.collect(n_step=work.PONG_ENVS).n_collected_steps
                algorithm.update(replay, 32)
        return steps, work.PONG_ROUNDS

    return turn
