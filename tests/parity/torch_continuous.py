"""SAC and TD3 in PyTorch, one sample at a time. See `torch_reference`."""

import torch
from torch.distributions import Independent, Normal, TanhTransform, TransformedDistribution
from torch.utils._pytree import tree_map

from tests.parity import draws
from tests.parity.torch_reference import ended, linear, look_ahead, mean, torso


def actor(agent, weights, obs):
    return linear(weights["actor"]["output"], torso(agent, weights["actor"]["torso"], obs))


def critics(agent, weights, obs, action):
    own, x = weights["critics"], torch.cat([obs, action])
    return torch.cat(
        [
            linear(own[f"q_{i}"], torso(agent, own[f"torsos_{i}"], x))
            for i in range(agent.num_critics)
        ]
    )


def unscaled(action, bounds):
    low, high = map(torch.tensor, bounds)
    return 2 * (action - low) / (high - low) - 1


def squashed(mean, std):
    return TransformedDistribution(Independent(Normal(mean, std), 1), TanhTransform(cache_size=1))


def sac(agent, online, target, batch, bounds):
    size, frozen = len(bounds[0]), tree_map(torch.Tensor.detach, online)
    alpha, noise = frozen["log_alpha"].exp(), [draws.normals(len(batch), size, i) for i in (0, 1)]

    def sample(obs, noise):
        centre, log_std = actor(agent, online, obs).double().chunk(2)
        pi = squashed(centre, std := log_std.clamp(-20, 2).exp())
        action = pi.transforms[0](centre + std * noise)
        return action.float(), pi.log_prob(action).float()

    losses, priorities = [], []
    for index, (rows, weight, _) in enumerate(batch):
        if ended(rows[0]):
            priorities.append(0.0)
            continue
        total, discount, end = look_ahead(agent, rows, 0, agent.n_step)
        with torch.no_grad():
            action, log_prob = sample(rows[end].obs, noise[0][index])
            value = critics(agent, target, rows[end].obs, action).min() - alpha * log_prob
        q = critics(agent, online, rows[0].obs, unscaled(rows[0].action, bounds))
        errors = total + discount * value - q
        action, log_prob = sample(rows[0].obs, noise[1][index])
        loss = (errors**2).sum() / 2 + alpha * log_prob
        loss = loss - critics(agent, frozen, rows[0].obs, action).min()
        if agent.learn_temperature:
            loss = loss - online["log_alpha"] * (log_prob.detach() + agent.target_entropy * size)
        losses.append(weight * loss)
        priorities.append(errors.abs().mean().item())
    return mean(losses), priorities


def td3(agent, online, target, batch, bounds, actors_turn):
    """PyTorch's optimisers pass over weights that a loss does not reach."""
    frozen, limit = tree_map(torch.Tensor.detach, online), agent.target_noise_clip
    noise = (agent.target_noise * draws.normals(len(batch), len(bounds[0]))).clamp(-limit, limit)
    losses, priorities = [], []
    for index, (rows, weight, _) in enumerate(batch):
        if ended(rows[0]):
            priorities.append(0.0)
            continue
        total, discount, end = look_ahead(agent, rows, 0, agent.n_step)
        action = (actor(agent, target, rows[end].obs).tanh() + noise[index]).clamp(-1, 1)
        goal = total + discount * critics(agent, target, rows[end].obs, action).min()
        errors = goal - critics(agent, online, rows[0].obs, unscaled(rows[0].action, bounds))
        loss = (errors**2).sum()
        if actors_turn:
            action = actor(agent, online, rows[0].obs).tanh()
            loss = loss - critics(agent, frozen, rows[0].obs, action)[0]
        losses.append(weight * loss)
        priorities.append(errors.abs().mean().item())
    return mean(losses), priorities
