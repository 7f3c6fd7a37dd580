"""Networks and returns for the PyTorch losses beside this file, with no code of the library.

`weights` are nested dictionaries of tensors under the library's parameter names. `rows` is one
stream of a batch: a list of namespaces with obs, reward, first, terminated, truncated and action.
"""

from functools import reduce

import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_map

from tests.parity import draws

ACTIVATIONS = {"relu": F.relu, "relu6": F.relu6, "selu": F.selu, "tanh": torch.tanh}


def linear(layer, x):
    return F.linear(x, layer["kernel"].T, layer["bias"])


def torso(agent, weights, obs):
    x, activation = obs, ACTIVATIONS[agent.activation]
    if "conv_0" in weights:
        x = obs.float() / 255
        if agent.motion_gain:
            newest = x[-1:] - x[-1, ::4, ::4].mean()
            x = torch.cat([newest, agent.motion_gain * (x[1:] - x[:-1])])
        for index, stride in enumerate((4, 2, 1)):
            layer = weights[f"conv_{index}"]
            x = activation(F.conv2d(x, layer["kernel"].permute(3, 2, 0, 1), layer["bias"], stride))
        x = x.permute(1, 2, 0).flatten()
    for index in range(sum(name[6:].isdigit() and "dense" in name for name in weights)):
        x = linear(weights[f"dense_{index}"], x)
        if agent.layer_norm:
            norm = weights[f"dense_norm_{index}"]
            x = F.layer_norm(x, x.shape, norm["scale"], norm["bias"])
        x = activation(x)
    return x


def shaken(weights, index, of):
    """The weights with the noise of pass `index`, if there are noisy layers."""
    weights = tree_map(lambda x: x, weights)
    for path, noise in draws.layer_noise(weights, index, of).items():
        layer, deviation = (reduce(dict.get, path, tree) for tree in (weights, weights["noise"]))
        inputs, outputs = (noise.sign() * noise.abs().sqrt()).split(list(layer["kernel"].shape))
        layer["kernel"] = layer["kernel"] + deviation["kernel"] * inputs[:, None] * outputs
        layer["bias"] = layer["bias"] + deviation["bias"] * outputs
    return weights


def q_head(agent, weights, features, atoms=1):
    def stream(name):
        hidden = weights.get(f"{name}_dense_0")
        x = ACTIVATIONS[agent.activation](linear(hidden, features)) if hidden else features
        return linear(weights[name], x)

    q = stream("q").reshape(-1, atoms)
    if "value" in weights:
        q = stream("value") + q - q.mean(0)
    return q.squeeze(-1)


def q_net(agent, weights, obs):
    features = torso(agent, weights["torso"], obs)
    return q_head(agent, weights["head"], features, getattr(agent, "num_atoms", 1))


def lstm(weights, memory, x, first):
    c, h = (torch.zeros_like(part) if first else part for part in memory)
    kernels = weights["input"]["kernel"].T, weights["recurrent_kernel"].T
    bias = weights["input"]["bias"]
    h, c = torch.lstm_cell(x[None], (h[None], c[None]), *kernels, bias, torch.zeros_like(bias))
    return c[0], h[0]


def ended(row):
    return bool(row.terminated or row.truncated)


def steps(rows):
    """The indices from which a real step was taken."""
    return [t for t in range(len(rows) - 1) if not ended(rows[t])]


def reward(agent, row):
    value = torch.sign(row.reward) if agent.clip_rewards else row.reward
    return value * agent.reward_scale + agent.reward_shift


def look_ahead(agent, rows, t, n):
    """Discounted rewards of up to n steps, the discount on what follows, and where that is."""
    total, discount = 0.0, 1.0
    for end in range(t + 1, min(t + n, len(rows) - 1) + 1):
        total += discount * reward(agent, rows[end])
        discount *= 0.0 if rows[end].terminated else agent.gamma
        if ended(rows[end]):
            break
    return total, discount, end


def mean(items):
    return torch.stack(list(items)).mean()
