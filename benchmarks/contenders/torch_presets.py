"""The peer: C51's default and `gpu` presets as a tuned PyTorch loop, on a GPU if there is one.

The same network, batches and update rate, with n-step returns and priorities. Replay and the
frame stack stay on the device, updates are queued before the emulators step, convolutions are
channels-last, and Adam is fused. A GPU may use TF32. It leaves out logging, checks, the motion
gain and cutting stacks at episode starts, all of which is in its favour.
"""

import copy

import envpool
import numpy as np
import torch
from torch import nn

from benchmarks import contenders as work
from benchmarks.contenders import Turn

ATOMS, SUPPORT, GAMMA, N_STEP, STACK = 51, 10.0, 0.99, 8, 4
# Each convolution's inputs, outputs, size and stride; then the dense layer's inputs and outputs.
TORSOS = {
    "nature": ([(STACK, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)], 3136, 512),
    "small": ([(STACK, 16, 8, 4), (16, 32, 4, 2)], 2592, 256),
}


class Network(nn.Module):
    def __init__(self, torso: str, actions: int, dtype: torch.dtype) -> None:
        super().__init__()
        (convolutions, inputs, width), self.dtype = TORSOS[torso], dtype
        self.torso = nn.Sequential(
            *(layer for shape in convolutions for layer in (nn.Conv2d(*shape), nn.ReLU(True)))
        )
        self.head = nn.Sequential(
            *(nn.Linear(inputs, width), nn.LayerNorm(width), nn.ReLU(True)),
            nn.Linear(width, (1 + actions) * ATOMS),
        )

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        x = obs.contiguous(memory_format=torch.channels_last).to(self.dtype).div_(255)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            rows = self.head(self.torso(x).permute(0, 2, 3, 1).flatten(1))  # which copies nothing
        rows = rows.float().view(len(obs), -1, ATOMS)
        return rows[:, :1] + rows[:, 1:] - rows[:, 1:].mean(1, keepdim=True)


class Loop:
    def __init__(self, preset: work.AtariPreset, torso: str, dtype: torch.dtype) -> None:
        if torch.cuda.is_available():
            torch.set_default_device("cuda")
            torch.set_float32_matmul_precision("high")
            torch.backends.cudnn.benchmark = True
        self.preset, self.rows = preset, work.ATARI_REPLAY // preset.envs
        self.pool = envpool.make_gymnasium(
            "Pong-v5", num_envs=preset.envs, reward_clip=True, stack_num=1
        )
        self.frame, self.actions = self.pool.reset()[0], int(self.pool.action_space.n)
        self.outcome = np.zeros((2, preset.envs), np.float32)
        self.online = Network(torso, self.actions, dtype).to(memory_format=torch.channels_last)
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
        sums = priority.cumsum(0)
        index = torch.searchsorted(sums, (1 - torch.rand(size)) * sums[-1])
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


def pong(preset: str, steps: int, torso: str = "nature", dtype: str = "float32") -> Turn:
    loop = Loop(work.ATARI_PRESETS[preset], torso, getattr(torch, dtype))
    while not loop.updates:
        loop.step()

    def turn() -> tuple[int, int]:
        before, count = loop.updates, steps // loop.preset.envs
        for _ in range(count):
            loop.step()
        loop.largest.item()  # waits for the GPU
        return count * loop.preset.envs, loop.updates - before

    return turn
