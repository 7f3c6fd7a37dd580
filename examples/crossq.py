"""CrossQ (Bhatt et al. 2024) is SAC with batch normalisation in place of a target network.

    target = r + gamma (min_i Q_i(s', a') - alpha log pi(a' | s')),   a' ~ pi(s')

(s, a) and (s', a') go through the critics as one batch, so both are normalised alike. The paper
renormalises, and has far wider critics.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

import jaxrl_book as jrl
from jaxrl_book.agents.parts import replay


class Critics(nn.Module):
    count: int

    @nn.compact
    def __call__(self, obs, action):
        values = []
        for _ in range(self.count):
            x = jrl.networks.BatchNorm()(jnp.concatenate([obs, action], -1))
            for _ in range(2):
                x = jrl.networks.BatchNorm()(nn.relu(jrl.networks.Dense(64)(x)))
            values.append(jrl.networks.Dense(1)(x))
        return jnp.concatenate(values, -1)


class CrossQ(jrl.agents.SAC):
    target_update = "online"
    learn_temperature = False

    def critics(self, spec):
        return Critics(self.num_critics)

    def loss(self, params, state, batch, key, axis_name=None):
        w, frozen = replay.window(self, batch.trajectory, self.n_step), stop_gradient(params)
        keys, alpha = jax.random.split(key), self.temperature
        next_pi = self.forward(frozen["actor"], state, w.next_obs)
        next_action, next_log_prob = next_pi.sample_and_log_prob(keys[0])

        obs = jnp.concatenate([w.obs, w.next_obs])
        actions = jnp.concatenate([state.spec.bounded().to_unit(w.action), next_action])
        both, aux = self.values(params, state, obs, actions, key=key, training=True)
        q, q_next = jnp.split(both, 2)
        target = w.reward + w.discount * (q_next.min(-1) - alpha * next_log_prob)
        critic_loss = 0.5 * ((stop_gradient(target)[:, None] - q) ** 2).sum(-1)

        action, log_prob = self.forward(params["actor"], state, w.obs).sample_and_log_prob(keys[1])
        actor_loss = alpha * log_prob - self.values(frozen, state, w.obs, action).min(-1)
        loss = jrl.masked.mean(batch.weight * (critic_loss + actor_loss), w.valid, axis_name)
        return loss, jrl.Info({}, aux={"critics": aux})  # `descend` keeps the new statistics


agent = CrossQ(hidden_sizes=(64, 64), batch_size=64, learning_rate=3e-3, warmup_steps=1_000)
run = jrl.fit(agent, "Pendulum-v1", steps=10_000)
