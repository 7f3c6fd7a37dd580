"""QR-DQN and IQN in PyTorch, one sample at a time. See `torch_reference`."""

import math

import torch
import torch.nn.functional as F

from tests.parity import torch_reference as base
from tests.parity.draws import levels


def pinball(quantiles, taus, targets, kappa):
    total = 0.0
    for z, tau in zip(quantiles, taus, strict=True):
        z = z.expand_as(targets)
        size = F.smooth_l1_loss(z, targets, reduction="none", beta=kappa or 0.0)
        total += ((tau - (targets < z).float()).abs() * size).mean()
    return total


def regression(agent, batch, values, passes, taus_of):
    """`passes` are the weights that predict, that judge and that choose."""
    losses, priorities = [], []
    for index, (rows, weight, _) in enumerate(batch):
        if base.ended(rows[0]):
            priorities.append(0.0)
            continue
        total, discount, end = base.look_ahead(agent, rows, 0, agent.n_step)
        taus, judged, chosen = taus_of(index)
        with torch.no_grad():
            best = (
                values(passes[2 if agent.double_q else 1], rows[end].obs, chosen).mean(1).argmax()
            )
            goal = total + discount * values(passes[1], rows[end].obs, judged)[best]
        loss = pinball(
            values(passes[0], rows[0].obs, taus)[rows[0].action], taus, goal, agent.kappa
        )
        losses.append(weight * loss)
        priorities.append(loss.item())
    return base.mean(losses), priorities


def qr_dqn(agent, online, target, batch):
    count = agent.num_quantiles

    def values(weights, obs, _taus):
        return base.q_head(agent, weights["head"], base.torso(agent, weights["torso"], obs), count)

    midpoints = torch.linspace(0, 1, 2 * count + 1)[1::2]
    passes = [base.shaken(w, index, 3) for index, w in enumerate((online, target, online))]
    return regression(agent, batch, values, passes, lambda _: [midpoints] * 3)


def iqn(agent, online, target, batch):
    sizes = [agent.num_samples, agent.target_samples, agent.policy_samples]
    drawn = levels(len(batch), sum(sizes))

    def values(weights, obs, taus):
        features, columns = base.torso(agent, weights["torso"], obs), []
        for tau in taus:
            waves = torch.cos(math.pi * torch.arange(1, agent.num_cosines + 1) * tau)
            embedding = F.relu(base.linear(weights["embedding"], waves))
            columns.append(base.q_head(agent, weights["head"], features * embedding))
        return torch.stack(columns, 1)

    passes = [base.shaken(w, index, 4) for index, w in ((3, online), (1, target), (2, online))]
    return regression(agent, batch, values, passes, lambda row: drawn[row].split(sizes))
