"""The peer on a GPU: C51's default and `gpu` presets as a tuned PyTorch loop.

The same Nature CNN, batches and update rate, with n-step returns and priorities. Replay and the
frame stack stay on the GPU, updates are queued before the emulators step, convolutions are
channels-last with TF32, and Adam is fused. It leaves out logging, checks, the motion gain and
cutting stacks at episode starts, all of which is in its favour.
"""

import copy

import envpool
import numpy as np
import torch
from torch import nn

from benchmarks import contenders as work
from benchmarks.contenders import Turn

ATOMS, SUPPORT, GAMMA, N_STEP, STACK = 51, 10.0, 0.99, 8, 4


class Network(nn.Module):
    def __init__(self, actions: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(STACK, 32, 8, 4), nn.ReLU(True)),
            *(nn.Conv2d(32, 64, 4, 2), nn.ReLU(True)),
            *(nn.Conv2d(64, 64, 3, 1), nn.ReLU(True)),
            *(nn.Flatten(), nn.Linear(3136, 512), nn.LayerNorm(512), nn.ReLU(True)),
            nn.Linear(512, (1 + actions) * ATOMS),
        )

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        x = obs.contiguous(memory_format=torch.channels_last).float().div_(255)
        rows = self.layers(x).view(len(obs), -1, ATOMS)
        return rows[:, :1] + rows[:, 1:] - rows[:, 1:].mean(1, keepdim=True)


class Loop:
    def __init__(self, preset: work.GpuPreset) -> None:
        torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.benchmark = True
        self.preset, self.rows = preset, work.GPU_REPLAY // preset.envs
        self.pool = envpool.make_gymnasium(
            "Pong-v5", num_envs=preset.envs, reward_clip=True, stack_num=1
        )
        self.frame, self.actions = self.pool.reset()[0], int(self.pool.action_space.n)
        self.outcome = np.zeros((2, preset.envs), np.float32)
        self.online = Network(self.actions).to(memory_format=torch.channels_last)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.online.parameters(), 5e-4, eps=3.75e-5, fused=True)
        self.atoms = torch.linspace(-SUPPORT, SUPPORT, ATOMS)
        self.stack = torch.zeros(preset.envs, STACK, 84, 84, dtype=torch.uint8)
        self.frames = torch.zeros(self.rows, preset.envs, 84, 84, dtype=torch.uint8)
        self.action = torch.zeros(self.rows, preset.envs, dtype=torch.int64)
        self.arrival = torch.zeros(self.rows, 2, preset.envs)  # reward and discount
        self.priority, self.largest = torch.zeros(self.rows, preset.envs), torch.ones(())
        self.row = self.updates = 0

    def step(self) -> None:
        at = self.row % self.rows
        self.frames[at] = torch.as_tensor(self.frame[:, 0])
        self.arrival[at] = torch.as_tensor(self.outcome)
        self.stack = torch.cat([self.stack[:, 1:], self.frames[at, :, None]], 1)
        with torch.no_grad():
            greedy = (self.online(self.stack).softmax(-1) @ self.atoms).argmax(-1)
        explores = torch.rand(self.preset.envs) < 0.01
        self.action[at] = torch.where(explores, torch.randint_like(greedy, self.actions), greedy)
        action = self.action[at].cpu().numpy()
        self.priority[(at + STACK - 1) % self.rows] = 0
        if self.row >= N_STEP + STACK:
            self.priority[(at - N_STEP) % self.rows] = self.largest
            for _ in range(self.preset.updates_per_step):
                self.update()
        self.frame, reward, terminated, _, _ = self.pool.step(action)
        self.outcome = np.array([reward, GAMMA * ~terminated], np.float32)
        self.row += 1

    def update(self) -> None:
        size, priority = self.preset.batch, self.priority.view(-1)
        index = torch.multinomial(priority, size, replacement=True)
        row, env = index[:, None] // self.preset.envs, index[:, None] % self.preset.envs
        weight = priority[index] ** -0.4
        behind, each = row + torch.arange(1 - STACK, 1), torch.arange(size)
        ahead = (row + torch.arange(1, N_STEP + 1)) % self.rows
        reward, left = self.arrival[ahead, 0, env], self.arrival[ahead, 1, env].cumprod(1)
        reward = reward[:, :1] + (reward[:, 1:] * left[:, :-1]).sum(1, keepdim=True)
        with torch.no_grad():
            probs = self.target(self.frames[(behind + N_STEP) % self.rows, env]).softmax(-1)
            probs = probs[each, (probs @ self.atoms).argmax(-1)]
            moved = (reward + left[:, -1:] * self.atoms).clamp(-SUPPORT, SUPPORT)
            apart = (moved[..., None] - self.atoms).abs() * ((ATOMS - 1) / (2 * SUPPORT))
            goal = ((1 - apart).clamp(min=0) * probs[..., None]).sum(1)
        logits = self.online(self.frames[behind % self.rows, env])
        taken = logits[each, self.action.view(-1)[index]]
        losses = nn.functional.cross_entropy(taken, goal, reduction="none")
        self.optimizer.zero_grad()
        (losses * weight / weight.max()).mean().backward()
        self.optimizer.step()
        priority[index] = new = (losses.detach() + 1e-4).sqrt()
        self.largest = torch.maximum(self.largest, new.max())
        self.updates += 1
        if self.updates % self.preset.target_period == 0:
            self.target.load_state_dict(self.online.state_dict())


def pong(preset: str, steps: int) -> Turn:
    loop = Loop(work.GPU_PRESETS[preset])
    while not loop.updates:
        loop.step()

    def turn() -> tuple[int, int]:
        before, count = loop.updates, steps // loop.preset.envs
        for _ in range(count):
            loop.step()
        loop.largest.item()  # waits for the GPU
        return count * loop.preset.envs, loop.updates - before

    return turn
