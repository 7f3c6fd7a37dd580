"""The peer: C51's `reference` preset as a tuned PyTorch loop.

Channels-last convolutions, fused Adam, a vectorised projection, foreach Polyak averaging, envpool,
and a replay that stores each frame once. It leaves out logging, checks and checkpoints, and does
not cut stacks at episode starts, all of which is in its favour.
"""

import copy

import envpool
import numpy as np
import torch
from torch import nn

from benchmarks import contenders as work
from benchmarks.contenders import Turn

ENVS, BATCH, ATOMS, V_MIN, V_MAX, ROWS, WARMUP = 16, 32, 51, -5.0, 10.0, 100_000 // 16, 1_000


class TorchC51:
    def __init__(self, bfloat16: bool = False) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.bfloat16, self.rng, self.row = bfloat16, np.random.default_rng(0), 0
        self.pool = envpool.make_gymnasium("Pong-v5", num_envs=ENVS, reward_clip=True)
        self.actions, self.obs = int(self.pool.action_space.n), self.pool.reset()[0]
        self.online = nn.Sequential(
            *(nn.Conv2d(4, 32, 8, 4), nn.ReLU(True)),
            *(nn.Conv2d(32, 64, 4, 2), nn.ReLU(True)),
            *(nn.Conv2d(64, 64, 3, 1), nn.ReLU(True)),
            *(nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(True)),
            nn.Linear(512, self.actions * ATOMS),
        ).to(self.device, memory_format=torch.channels_last)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.online.parameters(), 1e-4, fused=True)
        self.atoms = torch.linspace(V_MIN, V_MAX, ATOMS, device=self.device)
        self.frames = np.zeros((ENVS, ROWS, 84, 84), np.uint8)
        self.action = np.zeros((ENVS, ROWS), np.int64)
        self.reward, self.discount = np.zeros((2, ENVS, ROWS), np.float32)
        self.updates = 0

    def logits(self, network: nn.Module, obs: np.ndarray) -> torch.Tensor:
        x = torch.from_numpy(obs).to(self.device).contiguous(memory_format=torch.channels_last)
        with torch.autocast(self.device, torch.bfloat16, enabled=self.bfloat16):
            return network(x.float().div_(255)).float().view(len(obs), self.actions, ATOMS)

    def advance(self, rounds: int) -> int:
        """Returns the steps taken."""
        for _ in range(rounds):
            with torch.inference_mode():
                q = self.logits(self.online, self.obs).softmax(-1) @ self.atoms
            epsilon = np.interp(self.row * ENVS, [0, 16_000, 160_000], [1, 0.1, 0.01])
            random = self.rng.integers(0, self.actions, ENVS)
            action = np.where(self.rng.random(ENVS) < epsilon, random, q.argmax(-1).cpu().numpy())
            at = self.row % ROWS
            self.frames[:, at], self.action[:, at] = self.obs[:, -1], action
            self.obs, self.reward[:, at], terminated, _, _ = self.pool.step(action)
            self.discount[:, at] = 0.99 * ~terminated
            self.row += 1
            if self.row * ENVS >= WARMUP:
                self.update()
        return rounds * ENVS

    def update(self) -> None:
        env = self.rng.integers(0, ENVS, BATCH)
        row = self.rng.integers(max(0, self.row - ROWS) + 3, self.row - 1, BATCH)
        frames = self.frames[env[:, None], (row[:, None] + np.arange(-3, 2)) % ROWS]
        action, reward, discount = (
            torch.from_numpy(column[env, row % ROWS]).to(self.device)
            for column in (self.action, self.reward, self.discount)
        )
        each = torch.arange(BATCH, device=self.device)
        with torch.no_grad():
            probs = self.logits(self.target, frames[:, 1:]).softmax(-1)
            probs = probs[each, (probs @ self.atoms).argmax(-1)]
            moved = (reward[:, None] + discount[:, None] * self.atoms).clamp(V_MIN, V_MAX)
            position = (moved - V_MIN) / (V_MAX - V_MIN) * (ATOMS - 1)
            below = position.floor().clamp(max=ATOMS - 2)
            goal = torch.zeros_like(probs)
            goal.scatter_add_(1, below.long(), probs * (below + 1 - position))
            goal.scatter_add_(1, below.long() + 1, probs * (position - below))
        logits = self.logits(self.online, frames[:, :4])[each, action]
        self.optimizer.zero_grad()
        nn.functional.cross_entropy(logits, goal).backward()
        self.optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_([*self.target.parameters()], [*self.online.parameters()], 0.01)
        self.updates += 1


def pong(dtype: str) -> Turn:
    loop = TorchC51(bfloat16=dtype == "bfloat16")
    loop.advance(work.PONG_WARMUP_ROUNDS)

    def turn() -> tuple[int, int]:
        before = loop.updates
        return loop.advance(work.PONG_ROUNDS), loop.updates - before

    return turn
