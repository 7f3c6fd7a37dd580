"""Every loss again, in PyTorch, one sample at a time and sharing no code with the library.

`weights` are nested dictionaries of tensors under the library's parameter names. `rows` is one
stream of a batch: a list of namespaces with obs, reward, first, terminated, truncated and action.
"""

import math
from functools import reduce

import torch
import torch.nn.functional as F
from torch.distributions import Categorical, Independent, Normal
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
