"""The value-based agents in PyTorch, one sample at a time. See `torch_reference`."""

import math

import torch
import torch.nn.functional as F

from tests.helpers import DISCRETE
from tests.parity.torch_reference import (
    ended,
    linear,
    look_ahead,
    lstm,
    mean,
    q_head,
    q_net,
    reward,
    shaken,
    steps,
    torso,
)


def three_passes(agent, online, target):
    """The weights that predict, that judge the next action, and that choose it."""
    target = shaken(target, 1, 3)
    return shaken(online, 0, 3), target, shaken(online, 2, 3) if agent.double_q else target


def dqn(agent, online, target, batch):
    online, target, chooser = three_passes(agent, online, target)
    losses, priorities = [], []
    for rows, weight, _ in batch:
        if ended(rows[0]):
            priorities.append(0.0)
            continue
        total, discount, end = look_ahead(agent, rows, 0, agent.n_step)
        with torch.no_grad():
            best = q_net(agent, chooser, rows[end].obs).argmax()
            goal = total + discount * q_net(agent, target, rows[end].obs)[best]
        q = q_net(agent, online, rows[0].obs)[rows[0].action]
        huber = agent.huber_delta
        losses.append(weight * (F.huber_loss(q, goal, delta=huber) if huber else (goal - q) ** 2))
        priorities.append(abs((goal - q).item()))
    return mean(losses), priorities


def c51(agent, online, target, batch):
    online, target, chooser = three_passes(agent, online, target)
    atoms = torch.linspace(agent.v_min, agent.v_max, agent.num_atoms)
    gap = (agent.v_max - agent.v_min) / (agent.num_atoms - 1)
    losses, priorities = [], []
    for rows, weight, _ in batch:
        if ended(rows[0]):
            priorities.append(0.0)
            continue
        total, discount, end = look_ahead(agent, rows, 0, agent.n_step)
        with torch.no_grad():
            if agent.advantage_learning:
                q = q_net(agent, online, rows[0].obs).softmax(-1) @ atoms
                behind = min(q.max() - q[rows[0].action], (agent.v_max - agent.v_min) / 20)
                total = total - agent.advantage_learning * behind
            best = (q_net(agent, chooser, rows[end].obs).softmax(-1) @ atoms).argmax()
            goal = torch.zeros(agent.num_atoms)
            next_probs = q_net(agent, target, rows[end].obs)[best].softmax(-1)
            for z, p in zip(atoms, next_probs, strict=True):
                moved = min(max(float(total + discount * z), agent.v_min), agent.v_max)
                position = (moved - agent.v_min) / gap
                below = min(math.floor(position), agent.num_atoms - 2)
                goal[below] += p * (below + 1 - position)
                goal[below + 1] += p * (position - below)
        logits = q_net(agent, online, rows[0].obs)[rows[0].action]
        losses.append(weight * F.cross_entropy(logits, goal))
        priorities.append(F.kl_div(logits.log_softmax(-1), goal, reduction="sum").item())
    return mean(losses), priorities


def with_self_prediction(td_loss):
    def loss(agent, online, target, batch):
        noisy, slow, _ = three_passes(agent, online, target)
        guesses, goals, weights = [], [], []
        for rows, weight, _ in batch:
            if ended(rows[0]):
                continue
            _, _, end = look_ahead(agent, rows, 0, agent.n_step)
            plan = torch.zeros(agent.n_step, DISCRETE.action.count)
            for t in range(end):
                plan[t, rows[t].action] = 1
            x = torch.cat([torso(agent, noisy["torso"], rows[0].obs), plan.flatten()])
            hidden = linear(online["predictor"]["layers_0"], x).relu()
            guesses.append(linear(online["predictor"]["layers_2"], hidden))
            goals.append(torso(agent, slow["torso"], rows[end].obs).detach())
            weights.append(weight)
        errors = 1 - F.cosine_similarity(
            torch.stack(guesses), torch.stack(goals) - torch.stack(goals).mean(0)
        )
        td, priorities = td_loss(agent, online, target, batch)
        return td + agent.self_prediction * (torch.stack(weights) * errors).mean(), priorities

    return loss


def td_errors(agent, online, target, rows, n, sarsa):
    for t in steps(rows[:-1] if sarsa else rows):
        total, discount, end = look_ahead(agent, rows, t, n)
        next_q = q_net(agent, target, rows[end].obs).detach()
        goal = total + discount * (next_q[rows[end].action] if sarsa else next_q.max())
        yield goal - q_net(agent, online, rows[t].obs)[rows[t].action]


def sarsa(agent, online, _target, batch):
    return mean(
        weight * error**2
        for rows, weight, _ in batch
        for error in td_errors(agent, online, online, rows, 1, sarsa=True)
    ), None


def asynchronous(n, sarsa=False):
    def loss(agent, online, target, batch):
        total = sum(
            weight * 0.5 * error**2
            for rows, weight, _ in batch
            for error in td_errors(agent, online, target, rows, n, sarsa)
        )
        return total / len(batch), None

    return loss


def r2d2(agent, online, target, batch):
    eps = agent.rescale_eps

    def h(x):
        return x.sign() * ((x.abs() + 1).sqrt() - 1) + eps * x

    def h_inverse(x):
        root = ((1 + 4 * eps * (x.abs() + 1 + eps)).sqrt() - 1) / (2 * eps)
        return x.sign() * (root**2 - 1)

    def unroll(weights, rows, carry):
        memory, last_action, values = carry["memory"], carry["action"], []
        for t, row in enumerate(rows):
            if t == agent.burn_in:
                memory = [part.detach() for part in memory]
            actions = len(weights["head"]["q"]["bias"])
            fed = torch.cat([F.one_hot(last_action.long(), actions), reward(agent, row)[None]])
            x = torch.cat([torso(agent, weights["torso"], row.obs), fed * (not row.first)])
            memory = lstm(weights["lstm"], memory, x, row.first)
            values.append(q_head(agent, weights["head"], memory[1]))
            last_action = row.action
        return values

    losses, priorities = [], []
    for rows, weight, carry in batch:
        q, q_target, errors = unroll(online, rows, carry), unroll(target, rows, carry), []
        for t in (t for t in steps(rows) if t >= agent.burn_in):
            total, discount, end = look_ahead(agent, rows, t, agent.n_step)
            # The textbook inverse needs float64.
            value = h_inverse(q_target[end][q[end].argmax()].detach().double())
            errors.append(h(total + discount * value).float() - q[t][rows[t].action])
        losses += [weight * 0.5 * error**2 for error in errors]
        sizes = [abs(error.item()) for error in errors] or [0.0]
        priorities.append(0.9 * max(sizes) + 0.1 * sum(sizes) / len(sizes))
    return mean(losses), priorities


def pqn(agent, weights, old_weights, batch, times=None):
    def q_lambda(rows, t):
        earned, discount, end = look_ahead(agent, rows, t, 1)
        best = q_net(agent, old_weights, rows[end].obs).max()
        if end in steps(rows):
            best = torch.lerp(best, q_lambda(rows, end), agent.q_lambda)
        return earned + discount * best

    return mean(
        weight * 0.5 * (q_lambda(rows, t) - q_net(agent, weights, rows[t].obs)[rows[t].action]) ** 2
        for rows, weight, _ in batch
        for t in steps(rows)
        if times is None or t in times
    ), None
