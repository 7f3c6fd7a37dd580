"""What DQN, C51, QR-DQN and IQN share: their settings, and the options that wrap their losses."""

from typing import Any

import jax
from jax import Array

from jaxrl_book.agents.parts import (
    noisy_layers,
    random_shifts,
    replay,
    self_prediction,
    target_network,
)
from jaxrl_book.agents.parts.q_values import ValueAgent, of_legal
from jaxrl_book.agents.parts.training_mode import Loss
from jaxrl_book.core.spec import Spec
from jaxrl_book.core.state import Info, Policy, TrainState
from jaxrl_book.core.stream import Batch, Trajectory
from jaxrl_book.losses import Transition
from jaxrl_book.settings import MAIN, setting

__all__ = ["ReplayValueAgent"]


class ReplayValueAgent(replay.Fields, target_network.Fields, ValueAgent, group="Extensions of DQN"):
    """A `ValueAgent` with replay and a target network. Every option here is off by default."""

    n_step: int = setting(3, "Rewards in each target before it bootstraps.", group=MAIN, at_least=1)
    double_q: bool = setting(
        False, "The online network picks the next action.", needs={"target_fn": (None,)}
    )
    noisy_layers: bool = setting(False, "Add learnt noise to the weights of dense layers.")
    weight_noise: float = setting(
        0.5,
        "The noise starts at this over the root of a layer's inputs.",
        above=0,
        needs={"noisy_layers": (True,)},
    )
    random_shift: int = setting(
        0, "Move each replayed image by up to this many pixels each way.", at_least=0
    )
    self_prediction: float | None = setting(
        None, "Weight of the error in predicting the torso's features n steps ahead.", above=0
    )

    def check(self, spec: Spec) -> None:
        super().check(spec)
        random_shifts.check(spec, self.random_shift)
        if self.self_prediction is not None:
            self_prediction.check(self.model(spec))

    def init(self, key: Array, spec: Spec) -> TrainState:
        """With the parameters that the options add."""
        params = (state := super().init(key, spec)).params
        if self.noisy_layers:
            params = noisy_layers.with_deviations(params, self.weight_noise)
        if self.self_prediction is not None:
            params = self_prediction.with_predictor(self, params, spec, self.n_step, key)
        return state.replace(params=params, opt_state=self.init_optimizer(params))

    def with_noise(self, params: Any, key: Array | None) -> Any:
        return params if key is None or not self.noisy_layers else noisy_layers.draw(params, key)

    def noisy_policy(self, policy: Policy, key: Array) -> Policy:
        """With new weight noise, if `noisy_layers` is on. `key` is still good for other uses."""
        return policy.replace(params=self.with_noise(policy.params, jax.random.fold_in(key, 1)))

    def objective(
        self, state: TrainState, batch: Batch, key: Array, axis_name: str | None = None
    ) -> Loss:
        """`loss`, plus the error of self-prediction if that is on."""
        loss = super().objective(state, batch, key, axis_name)
        if (weight := self.self_prediction) is None:
            return loss

        def with_prediction(params: Any) -> tuple[Array, Info]:
            value, info = loss(params)
            # The noise of the target's own pass, so that the compiler makes one pass of the two.
            slow = target_network.params(self, params, state)
            slow = self.with_noise(slow, jax.random.split(key, 3)[1])
            features = (info.aux or {}).get("features")
            error = self_prediction.error(
                self, params, slow, state, batch, self.n_step, features, axis_name
            )
            return value + weight * error, info

        return with_prediction

    def transition(
        self, params: Any, state: TrainState, w: replay.Window, key: Array | None, *inputs: Any
    ) -> Transition:
        """All that a `target_fn` may ask about a window. The compiler drops the passes it skips.

        `forward` gets any `inputs` after the observations.
        """
        slow, frozen = target_network.params(self, params, state), jax.lax.stop_gradient(params)
        _, slow_key, online_key = [None] * 3 if key is None else jax.random.split(key, 3)

        def values(params: Any, obs: Any, action_mask: Any, key: Array | None) -> Array:
            return of_legal(state, self.forward(params, state, obs, *inputs, key=key), action_mask)

        return Transition(
            action=state.spec.discrete().to_index(w.action),
            reward=w.reward,
            discount=w.discount,
            q_target=values(slow, w.obs, w.action_mask, slow_key),
            q_target_next=values(slow, w.next_obs, w.next_action_mask, slow_key),
            q_online_next=values(frozen, w.next_obs, w.next_action_mask, online_key),
        )

    def n_step_transition(
        self, params: Any, state: TrainState, trajectory: Trajectory, key: Array | None = None
    ) -> tuple[Array, Transition]:
        """For a loss of your own: the output at each window's start, and its `transition`, [B].

        With a `key`, each pass has its own weight noise.
        """
        w = replay.window(self, trajectory, self.n_step)
        own_key = None if key is None else jax.random.split(key, 3)[0]
        output = self.forward(params, state, w.obs, key=own_key)
        return output, self.transition(params, state, w, key)
