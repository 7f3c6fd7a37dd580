"""No agent takes, or learns from, an illegal action."""

import functools

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS
from jaxrl_book.core.spec import Discrete, Observation
from jaxrl_book.runs.plan import make_plan
from tests.envs.playing import play, resolved
from tests.helpers import CONTINUOUS_ONLY, DISCRETE, KEY, random_batch, random_state, small


class Guarded(gym.Env):
    """Two of four actions are legal, at random. A final observation has none."""

    action_space = spaces.Discrete(4, start=1)

    def __init__(self, place="info", is_strict=True, stuck_at=3):
        self.place, self.is_strict, self.stuck_at = place, is_strict, stuck_at
        self.observation_space = spaces.Discrete(4)
        if place == "observation":
            mask = spaces.MultiBinary(4)
            self.observation_space = spaces.Dict(count=spaces.Discrete(4), action_mask=mask)
        if place == "method":
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self._shown()

    def step(self, action):
        is_legal = bool(self.mask[action - 1])
        assert is_legal or not self.is_strict, "illegal action"
        self.count += 1
        obs, info = self._shown()
        return obs, float(is_legal), self.count == 3, False, info

    def _shown(self):
        self.mask = self.np_random.permutation(np.int8([1, 1, 0, 0])) * (self.count < self.stuck_at)
        if self.place == "observation":
            return {"count": self.count, "action_mask": self.mask}, {}
        return self.count, {"action_mask": self.mask} if self.place == "info" else {}


def favouring_the_last_action(params):
    def raised(path, x):
        layer, name = (key.key for key in path[-2:])
        if name != "bias" or layer not in ("q", "logits") or path[0].key == "noise":
            return x
        each = len(x) // 3  # a value, a logit, quantiles, or logits over rising atoms
        return x + np.float32([0] * 2 * each + [50 * (i + 1) for i in range(each)])

    return jax.tree.map_with_path(raised, params)


@pytest.mark.parametrize("algo", [algo for algo in ALGORITHMS if algo not in CONTINUOUS_ONLY])
def test_an_illegal_action_is_never_taken_and_its_value_changes_no_loss(algo):
    agent = small(algo, **{"dueling": False} if algo in ("r2d2", "rainbow") else {})
    state, batch = random_state(agent, DISCRETE), random_batch(agent, DISCRETE, size=32)
    t = batch.trajectory.replace(action=batch.trajectory.action % 2)

    def outcomes(state, mask):
        return jax.device_get(compiled(state, mask))

    @jax.jit
    def compiled(state, mask):
        timestep = t.timestep.replace(
            action_mask=jnp.broadcast_to(mask, (*t.timestep.first.shape, 3))
        )
        masked = batch.replace(trajectory=t.replace(timestep=timestep))
        now = jax.tree.map(lambda x: x[0], timestep)
        actions = [
            agent.act(state.policy, t.carry, now, KEY, greedy)[0] for greedy in (False, True)
        ]
        return agent.loss(state.params, state, masked, KEY)[0], *actions

    params, target = map(favouring_the_last_action, (state.params, state.target_params))
    tempted, two = state.replace(params=params, target_params=target), np.array([1, 1, 0], bool)
    loss, explored, greedy = outcomes(tempted, two)
    assert set(explored.tolist()) <= {0, 1} and set(greedy.tolist()) <= {0, 1}
    assert loss == pytest.approx(outcomes(state, two)[0], rel=1e-6)
    for everything in (two | True, two & False):
        free_loss, _, free_greedy = outcomes(tempted, everything)
        assert (free_greedy == 2).all()
        # SARSA's loss reads only the actions that were taken.
        assert (free_loss == pytest.approx(loss, rel=1e-3)) == algo.endswith("sarsa")


def test_exploring_is_uniform_among_the_legal_joint_actions():
    spec = jrl.Spec(Observation((1,)), Discrete((2, 3)))
    agent, mask = small("dqn"), np.tile([True, True, True, False, True], (4_000, 1))
    act = jax.jit(lambda t: agent.act(agent.init(KEY, spec).policy, {}, t, KEY)[0])
    taken, counts = np.unique(
        act(jrl.TimeStep.start(spec.zero_obs(4_000), mask)), axis=0, return_counts=True
    )
    assert taken.tolist() == [[0, 0], [0, 2], [1, 0], [1, 2]] and np.abs(counts - 1_000).max() < 100


def test_log_probabilities_and_entropy_are_over_the_legal_actions():
    pi = jrl.distributions.Categorical(jrl.masked.rule_out(np.log([1, 6, 3]), [1, 0, 1]))
    assert np.exp(pi.log_prob(2)) == pytest.approx(0.75)
    assert pi.entropy() == pytest.approx(-(0.25 * np.log(0.25) + 0.75 * np.log(0.75)))


def test_a_transition_of_ones_own_bootstraps_from_the_legal_actions():
    agent = small("dqn", n_step=1, gamma=1.0)
    state, obs = random_state(agent, DISCRETE), np.ones((3, 3), np.float32)
    no = np.zeros(3, int)
    batch = jrl.Batch.from_transitions(obs, no, no, obs, no, next_action_mask=np.eye(3))
    errors = jax.jit(lambda: agent.loss(state.params, state, batch, KEY)[1].td_errors)()
    q, q_next = (agent.forward(p, state, obs)[0] for p in (state.params, state.target_params))
    np.testing.assert_allclose(errors, q_next - q[0], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "algo", "settings"),
    [
        ("info", "dqn", {"warmup_steps": 50}),
        ("observation", "a2c_gae", {}),
        ("method", "sarsa", {}),
    ],
)
def test_a_run_is_legal_from_training_to_its_export(place, algo, settings, tmp_path, capsys):
    env = functools.partial(Guarded, place)
    run = jrl.fit(small(algo, **settings), env, steps=300, num_envs=2, eval_epsilon=0.5)
    assert "Using the action masks in" in capsys.readouterr().out and run.config["action_masks"]
    assert set(run.episodes["return"]) == set(run.summary["evaluation"]["returns"]) == {3}

    run.export(tmp_path / "policy")
    policy = jax.export.deserialize(bytearray((tmp_path / "policy").read_bytes()))
    masks, counts = np.eye(4, dtype=bool), np.zeros(4, np.int32)
    if place == "observation":
        obs = {"count": counts, "action_mask": masks.astype(np.int8)}
        assert run.actor()(obs).tolist() == policy.call(obs).tolist() == [1, 2, 3, 4]
    else:
        assert run.actor()(counts, action_mask=masks).tolist() == [1, 2, 3, 4]
        assert policy.call(counts, masks).tolist() == [1, 2, 3, 4]
        with pytest.raises(jrl.InputError, match="pass action_mask"):
            run.actor()(0)


def test_masks_can_be_turned_off_and_a_run_without_them_stays_so():
    env = functools.partial(Guarded, "method", is_strict=False)
    run = jrl.fit(small("sarsa"), env, steps=100, num_envs=2, action_masks=False)
    assert run.episodes["return"].mean() < 2
    config = run.path / "config.toml"  # as release 0.1.0 wrote it
    config.write_text(config.read_text().replace("action_masks = false\n", ""))
    (run.path / "origin.json").unlink()
    assert np.mean(jrl.load(run.path, env=env).evaluate(20)) < 2.5


def test_no_legal_action_before_the_end_is_an_error():
    with pytest.raises(jrl.TrainingError, match="allows no action"):
        play(resolved(functools.partial(Guarded, stuck_at=1)), 1)


def test_masks_that_are_missing_or_unread_are_named():
    with pytest.raises(jrl.InputError, match="needs action masks"):
        jrl.fit("dqn", "Counting-v0", action_masks=True)

    class Careless(jrl.agents.SARSA):
        def act(self, policy, carry, timestep, key, greedy=False):
            return self.action_values(policy, timestep.obs).argmax(-1), carry, {}

    with pytest.raises(jrl.InputError, match="never reads"):
        make_plan(Careless(), Guarded).check()
    make_plan("sarsa", Guarded).check()
