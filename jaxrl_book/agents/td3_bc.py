"""TD3+BC: TD3 on logged data, with an actor that also stays near the logged actions.

    target = r + gamma min_i Q_target_i(s', a')                  a' as in TD3
    critic = sum_i (target - Q_i(s, a))^2
    actor  = -lambda Q_1(s, actor(s)) + mean (actor(s) - a)^2    on every second update
    lambda = value_weight / mean |Q_1(s, actor(s))|

No step ever corrects a critic about actions that the data lacks, so an actor that is free climbs
its errors. Lambda passes no gradient: it only makes the two terms comparable, whatever the size of
the values. Fujimoto and Gu (2021).

One iteration, as a runner drives it:
1. Before the first, `observe` the whole data set, for the normalisers.
2. Each update gets `batch_size` windows of `n_step` steps, sampled uniformly from the data.
3. It steps the critics; and on the actor's turn the actor too, and blends both into their targets.

td3.py has `act`, `update` and `apply`, and parts/offline.py the option `online`.
"""

from typing import Any

import jax
from jax import Array
from jax.lax import stop_gradient

from jaxrl_book import Batch, Experience, Info, Spec, TrainState, masked, setting
from jaxrl_book.agents import MAIN
from jaxrl_book.agents.parts import offline, replay, target_network
from jaxrl_book.agents.parts.critics import only_if
from jaxrl_book.agents.td3 import TD3
from jaxrl_book.exploration import gaussian


class TD3BC(offline.Fields, TD3):
    """TD3 with behaviour cloning, from logged continuous actions."""

    value_weight: float = setting(
        2.5, "Weight of the value against cloning. 0 only clones.", group=MAIN, at_least=0
    )

    @property
    def experience(self) -> Experience:  # type: ignore[override]
        """For each update, `batch_size` windows of `n_step` steps of the data."""
        return offline.experience(self, self.n_step)

    def check(self, spec: Spec) -> None:
        offline.require_continuous(self, spec)
        super().check(spec)

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        w = replay.window(self, batch.trajectory, self.n_step)
        slow = target_network.params(self, params, state)
        logged = state.spec.bounded().to_unit(w.action)  # the networks see it from -1 to 1

        def mean(x: Array) -> Array:
            return masked.mean(batch.weight * x, w.valid, axis_name)

        best = self.forward(slow["actor"], state, w.next_obs).mode()
        keys, noise = masked.row_keys(key, len(best), axis_name), self.target_noise
        smooth = jax.vmap(lambda key, a: gaussian(key, a, noise, self.target_noise_clip))
        next_action = smooth(keys, best).clip(-1, 1)
        target = w.reward + w.discount * self.values(slow, state, w.next_obs, next_action).min(-1)
        if self.target_fn is not None:
            target = self.target_fn(self.transition(params, state, w, next_action))
        q, aux = self.values(params, state, w.obs, logged, key=key, training=True)
        error = stop_gradient(target)[:, None] - q
        critic_loss = mean((error**2).sum(-1))

        def value_and_distance() -> Any:
            action = self.forward(params["actor"], state, w.obs, key=key, training=True)[0].mode()
            value = self.first_value(stop_gradient(params), state, w.obs, action)
            return value, ((action - logged) ** 2).mean(-1)

        zeros: Any = 0 * w.reward, 0 * logged[:, 0]
        value, distance = only_if(self.is_actors_turn(state), value_and_distance, zeros)
        size = masked.average(masked.mean(abs(stop_gradient(value)), w.valid, axis_name), axis_name)
        actor_loss = mean(distance - self.value_weight / size.clip(1e-6) * value)

        metrics = {"critic_loss": critic_loss, "q": masked.mean(q.mean(-1), w.valid, axis_name)}
        td_error, priorities = error.mean(-1) * w.valid, abs(error).mean(-1) * w.valid
        return critic_loss + actor_loss, Info(metrics, td_error, priorities, {"critics": aux})
