"""The policy-gradient agents in PyTorch, one sample at a time. See `torch_reference`."""

import torch
import torch.nn.functional as F
from torch.distributions import Categorical, Independent, Normal

from tests.parity.torch_reference import ended, linear, look_ahead, lstm, steps, torso


def distribution(agent, head, features, bounds):
    if "logits" in head:
        return Categorical(logits=linear(head["logits"], features))
    low, high = map(torch.tensor, bounds)
    centre, radius, raw = (high + low) / 2, (high - low) / 2, linear(head["mean"], features)
    if agent.gaussian == "bounded":
        std = F.softplus(linear(head["std"], features)) + 1e-5
        return Independent(Normal(centre + radius * raw.tanh(), std), 1)
    return Independent(Normal(centre + radius * raw, radius * head["log_std"].exp()), 1)


def actor_critic(agent, weights, rows, carry, bounds):
    """The policy and the value at every row."""
    memories, policies, values = list(carry.get("memory", ())), [], []
    for row in rows:
        names = [name for name in ("torso", "critic_torso") if name in weights]
        features = [torso(agent, weights[name], row.obs) for name in names]
        for index, name in enumerate(("lstm", "critic_lstm")[: len(memories)]):
            memories[index] = lstm(weights[name], memories[index], features[index], row.first)
            features[index] = memories[index][1]
        policies.append(distribution(agent, weights["policy"], features[0], bounds))
        has_critic = "value" in weights
        values.append(linear(weights["value"], features[-1])[0] if has_critic else torch.zeros(()))
    return policies, values


def advantage(agent, rows, values, t):
    if not hasattr(agent, "gae_lambda"):
        total, discount, end = look_ahead(agent, rows, t, getattr(agent, "n_step", None) or 99)
        return (total + discount * values[end] - values[t]).detach()
    total = 0.0
    for k in range(t, len(rows) - 1):
        earned, discount, _ = look_ahead(agent, rows, k, 1)
        delta = earned + discount * values[k + 1] - values[k]
        total += (agent.gamma * agent.gae_lambda) ** (k - t) * delta
        if ended(rows[k + 1]):
            break
    return total.detach()


def policy_terms(agent, weights, batch, bounds):
    """One entry per real step: weight, log pi, old log pi, entropy, value and advantage."""
    entries = []
    for rows, weight, carry in batch:
        policies, values = actor_critic(agent, weights, rows, carry, bounds)
        for t in steps(rows):
            log_prob, entropy = policies[t].log_prob(rows[t].action), policies[t].entropy()
            gain = advantage(agent, rows, values, t)
            entries.append(
                torch.stack([weight, log_prob, rows[t].log_prob, entropy, values[t], gain])
            )
    return torch.stack(entries).T


def standardized(agent, x):
    return (x - x.mean()) / (x.std() + 1e-8) if agent.normalize_advantages else x


def reinforce(agent, weights, _old, batch, bounds=None):
    weight, log_prob, _, entropy, _, g = policy_terms(agent, weights, batch, bounds)
    g = (g - g.mean() if agent.baseline else g).detach()
    return -(weight * (log_prob * g + agent.entropy_weight * entropy)).sum() / len(batch), None


def a2c_steps(agent, weights, batch, bounds):
    weight, log_prob, _, entropy, value, gain = policy_terms(agent, weights, batch, bounds)
    critic = agent.value_weight * ((gain + value).detach() - value) ** 2
    actor = -log_prob * standardized(agent, gain).detach() - agent.entropy_weight * entropy
    return weight * (actor + critic)


def a2c(agent, weights, _old, batch, bounds=None):
    return a2c_steps(agent, weights, batch, bounds).mean(), None


def a3c(agent, weights, _old, batch, bounds=None):
    return a2c_steps(agent, weights, batch, bounds).sum() / len(batch), None


def ppo(agent, weights, old_weights, batch, bounds=None, times=None, members=None):
    """A minibatch is some `times`, or some `members` of the batch."""
    with torch.no_grad():
        *_, old_value, gain = policy_terms(agent, old_weights, batch, bounds)
    weight, log_prob, old_log_prob, entropy, value, _ = policy_terms(agent, weights, batch, bounds)
    ratio, a = (log_prob - old_log_prob).exp(), standardized(agent, gain)
    surrogate = torch.min(ratio * a, ratio.clamp(1 - agent.clip, 1 + agent.clip) * a)
    critic = agent.value_weight * (gain + old_value - value) ** 2
    places = [(b, t) for b, (rows, _, _) in enumerate(batch) for t in steps(rows)]
    chosen = [t in times if times else not members or b in members for b, t in places]
    return (weight * (critic - surrogate - agent.entropy_weight * entropy))[chosen].mean(), None


def vtrace(agent, rows, values, ratios, s):
    """The paper's sum over the steps from `s`, where the library uses its recursion."""
    total, trace = values[s], 1.0
    for t in range(s, len(rows) - 1):
        if ended(rows[t]):
            break
        earned, discount, _ = look_ahead(agent, rows, t, 1)
        delta = earned + discount * values[t + 1] - values[t]
        total = total + trace * ratios[t].clamp(max=agent.max_rho) * delta
        trace = trace * discount * ratios[t].clamp(max=agent.max_c)
    return total.detach()


def impala(agent, weights, _old, batch, bounds=None):
    total = 0.0
    for rows, weight, carry in batch:
        policies, values = actor_critic(agent, weights, rows, carry, bounds)
        log_probs = [pi.log_prob(row.action) for pi, row in zip(policies, rows, strict=True)]
        ratios = [(x - row.log_prob).exp() for x, row in zip(log_probs, rows, strict=True)]
        for t in steps(rows):
            v, v_next = (vtrace(agent, rows, values, ratios, s) for s in (t, t + 1))
            earned, discount, _ = look_ahead(agent, rows, t, 1)
            gain = ratios[t].clamp(max=agent.max_rho) * (earned + discount * v_next - values[t])
            actor = -log_probs[t] * gain.detach() - agent.entropy_weight * policies[t].entropy()
            total += weight * (actor + agent.value_weight * (v - values[t]) ** 2)
    return total, None
