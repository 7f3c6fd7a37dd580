"""The agents that learn from logged data in PyTorch, a sample at a time. See `torch_reference`."""

import torch
import torch.nn.functional as F
from torch.distributions import Normal
from torch.utils._pytree import tree_map

from tests.parity import draws, torch_values
from tests.parity.torch_continuous import actor, critics, unscaled
from tests.parity.torch_reference import ended, linear, look_ahead, mean, q_net, torso


def real_steps(batch):
    return [(i, rows, weight) for i, (rows, weight, _) in enumerate(batch) if not ended(rows[0])]


def bc(agent, online, _target, batch, bounds=None):
    losses = []
    for rows, weight, _ in batch:
        for row in (row for row in rows[:-1] if not ended(row)):
            features, head = torso(agent, online["torso"], row.obs), online["policy"]
            if bounds is None:
                loss = F.cross_entropy(linear(head["logits"], features), row.action.long())
            else:
                half_range = (torch.tensor(bounds[1]) - torch.tensor(bounds[0])) / 2
                pi = Normal(linear(head["mean"], features), head["log_std"].exp())
                loss = (half_range.log() - pi.log_prob(unscaled(row.action, bounds))).sum()
            losses.append(weight * loss)
    return mean(losses), None


def td3_bc(agent, online, target, batch, bounds, actors_turn):
    frozen, limit = tree_map(torch.Tensor.detach, online), agent.target_noise_clip
    noise = (agent.target_noise * draws.normals(len(batch), len(bounds[0]))).clamp(-limit, limit)
    critic_losses, values, distances, weights = [], [], [], []
    for index, rows, weight in real_steps(batch):
        obs, logged = rows[0].obs, unscaled(rows[0].action, bounds)
        total, discount, end = look_ahead(agent, rows, 0, agent.n_step)
        action = (actor(agent, target, rows[end].obs).tanh() + noise[index]).clamp(-1, 1)
        goal = total + discount * critics(agent, target, rows[end].obs, action).min()
        critic_losses.append(weight * ((goal - critics(agent, online, obs, logged)) ** 2).sum())
        action = actor(agent, online, obs).tanh()
        values.append(critics(agent, frozen, obs, action)[0])
        distances.append(F.mse_loss(action, logged))
        weights.append(weight)
    if not actors_turn:
        return mean(critic_losses), None
    values, distances, weights = map(torch.stack, (values, distances, weights))
    trade_off = agent.value_weight / values.abs().mean().detach()
    return mean(critic_losses) + (weights * (distances - trade_off * values)).mean(), None


def iql(agent, online, target, batch, bounds):
    losses, priorities = [], [0.0] * len(batch)
    for index, rows, weight in real_steps(batch):
        obs, logged = rows[0].obs, unscaled(rows[0].action, bounds)
        total, discount, end = look_ahead(agent, rows, 0, agent.n_step)
        with torch.no_grad():
            goal = total + discount * q_net(agent, online["value"], rows[end].obs)[0]
            q_slow = critics(agent, target, obs, logged).min()
        u = q_slow - q_net(agent, online["value"], obs)[0]
        errors = goal - critics(agent, online, obs, logged)
        pi = Normal(actor(agent, online, obs).tanh(), online["log_std"].clamp(-5, 2).exp())
        preference = (agent.inverse_temperature * u.detach()).exp().clamp(max=agent.max_weight)
        loss = abs(agent.expectile - float(u < 0)) * u**2 + (errors**2).sum()
        losses.append(weight * (loss - preference * pi.log_prob(logged).sum()))
        priorities[index] = errors.abs().mean().item()
    return mean(losses), priorities


def cql(agent, online, target, batch):
    loss, priorities = torch_values.dqn(agent, online, target, batch)
    penalties = [
        weight * F.cross_entropy(q_net(agent, online, rows[0].obs), rows[0].action.long())
        for _, rows, weight in real_steps(batch)
    ]
    return loss + agent.penalty_weight * mean(penalties), priorities
