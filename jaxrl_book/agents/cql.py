"""CQL: Double DQN on logged data, with a penalty that keeps the values of unseen actions low.

    target  = r + gamma Q_target(s', argmax_a' Q(s', a'))        over n steps, as in DQN
    penalty = log sum_b exp Q(s, b) - Q(s, a)
    loss    = mean (target - Q(s, a))^2 + penalty_weight * penalty

The penalty lowers the highest values and raises the logged action's. It is the loss of behaviour
cloning, with Q as the logits, so its weight runs from DQN at 0 to cloning. That weight depends on
the rewards' units, unless `normalize_rewards` takes those from the data. Kumar et al. (2020).

When it goes online, new steps move all the values by far more than the gaps between actions. An
anchor, max_b Q(s, b) - Q(s, the offline policy's action), holds the policy while they settle.

One iteration, as a runner drives it:
1. Before the first, `observe` the whole data set, for the normalisers.
2. Each update gets `batch_size` windows of `n_step` steps, sampled uniformly from the data.
3. It takes one optimiser step on their `loss`, and now and then copies the online network to the
   target network.

dqn.py has `act`, `update` and `apply`, and parts/offline.py the option `online`.
"""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient

from jaxrl_book import Batch, Experience, Info, Spec, TrainState, losses, masked, setting
from jaxrl_book.agents import MAIN
from jaxrl_book.agents.dqn import DQN
from jaxrl_book.agents.parts import offline, replay, target_network
from jaxrl_book.agents.parts.q_values import of_legal
from jaxrl_book.losses import pick

_HALF_LIFE = 500


class CQL(offline.Fields, DQN):
    """Conservative Q-learning, from logged discrete actions."""

    double_q: bool = True
    penalty_weight: float = setting(
        1.0, "Weight of the penalty on actions that the data lacks.", group=MAIN, at_least=0
    )
    anchor_weight: float | None = setting(
        None,
        "Weight of keeping to the greedy actions of the starting weights. It halves every "
        f"{_HALF_LIFE} updates. init_from turns it on.",
        at_least=0,
        needs={"online": (True,)},
    )

    @property
    def experience(self) -> Experience:  # type: ignore[override]
        """For each update, `batch_size` windows of `n_step` steps of the data."""
        return offline.experience(self, self.n_step)

    def check(self, spec: Spec) -> None:
        offline.require_discrete(self, spec)
        super().check(spec)

    def for_trained_weights(self, chosen: Collection[str] = ()) -> dict[str, Any]:
        changes = super().for_trained_weights(chosen)
        if self.online and self.anchor_weight is None and "anchor_weight" not in chosen:
            changes["anchor_weight"] = 10.0
        return changes

    def init(self, key: Array, spec: Spec) -> TrainState:
        """DQN's state. With `anchor_weight`, its `extra` keeps the weights that it starts from."""
        state = super().init(key, spec)
        if self.anchor_weight is None:
            return state
        return state.replace(extra=jax.tree.map(jnp.copy, state.params))

    def begin_update(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> TrainState:
        state = super().begin_update(state, batch, key, axis_name)
        if self.anchor_weight is None:
            return state
        # Trained weights replace the new ones after `init`.
        return state.replace(extra=optax.tree.where(state.updates == 0, state.params, state.extra))

    def loss(
        self, params: Any, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> tuple[Array, Info]:
        w, keys = replay.window(self, batch.trajectory, self.n_step), jax.random.split(key, 3)
        slow = target_network.params(self, params, state)

        every_q, aux = self.forward(params, state, w.obs, key=keys[0], training=True)
        q = pick(every_q, state.spec.discrete().to_index(w.action))
        legal_q = of_legal(state, every_q, w.action_mask)
        penalty = jax.nn.logsumexp(legal_q, -1) - q

        q_next = chooser = self.forward(slow, state, w.next_obs, key=keys[1])
        if self.double_q:
            chooser = self.forward(stop_gradient(params), state, w.next_obs, key=keys[2])
        best = of_legal(state, chooser, w.next_action_mask).argmax(-1)
        target = w.reward + w.discount * pick(q_next, best)
        if self.target_fn is not None:
            target = stop_gradient(self.target_fn(self.transition(params, state, w, key)))

        each = losses.td_loss(q, target, self.huber_delta) + self.penalty_weight * penalty
        if self.anchor_weight is not None:
            q_start = of_legal(state, self.forward(state.extra, state, w.obs), w.action_mask)
            anchor = legal_q.max(-1) - pick(legal_q, q_start.argmax(-1))
            each += self.anchor_weight * 0.5 ** (state.updates / _HALF_LIFE) * anchor
        seen = {"q": q, "penalty": penalty}
        metrics = {name: masked.mean(x, w.valid, axis_name) for name, x in seen.items()}
        td_error = (target - q) * w.valid
        loss = masked.mean(batch.weight * each, w.valid, axis_name)
        return loss, Info(metrics, td_error, priorities=abs(td_error), aux=aux)
