"""An update traces the passes of its equation, and options reach a subclass or are refused."""

import flax.linen as nn
import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS, DQN, MAIN, Rainbow, unused_settings
from jaxrl_book.agents.parts import replay, target_network
from jaxrl_book.settings import fields_of, groups_of
from tests.agents.test_data_efficiency import IMAGES
from tests.helpers import (
    DISCRETE,
    KEY,
    SMALL,
    assert_close,
    random_batch,
    random_state,
    same,
    small,
    spec_for,
)


class Marked(nn.Module):
    """Each pass leaves one cube root in the traced program."""

    @nn.compact
    def __call__(self, x):
        return nn.Dense(4)(jax.lax.cbrt(x.reshape(len(x), -1)))


# Through a torso. An actor-critic has two torsos, and SAC and TD3 have two critics.
PASSES = {
    **dict.fromkeys(("reinforce", "sarsa"), 1),
    **dict.fromkeys(("dqn", "c51", "qr_dqn", "async_q", "async_sarsa", "async_nstep_q"), 2),
    **dict.fromkeys(("double_dqn", "double_dqn_per", "rainbow", "iqn"), 3),
    **dict.fromkeys(("a2c_nstep", "a2c_gae", "a3c", "impala"), 2),
    **{"pqn": 2, "ppo": 4},  # once for the targets, and once in the loop over minibatches
    "r2d2": 4,  # each network's burn-in, and its trace
    "sac": 8,  # the actor twice, and the critics three times
    **dict.fromkeys(("td3", "td3_bc"), 7),  # the same, but the actor's loss needs one critic
    **{"bc": 1, "cql": 3, "iql": 7},  # the actor once, and V and the critics twice
}


def passes_in_an_update(algo, spec, **settings):
    agent = ALGORITHMS[algo](network=Marked(), **SMALL.get(algo, {}), **settings)
    state = jax.eval_shape(lambda: agent.init(KEY, spec))
    return str(jax.make_jaxpr(agent.update)(state, random_batch(agent, spec), KEY)).count("cbrt")


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_an_update_traces_only_the_passes_of_its_equation(algo):
    assert passes_in_an_update(algo, spec_for(algo)) == PASSES[algo]


def test_shifts_add_no_pass_and_self_prediction_adds_its_own_target():
    assert passes_in_an_update("rainbow", IMAGES, random_shift=1) == 3
    assert passes_in_an_update("rainbow", IMAGES, random_shift=1, self_prediction=1.0) == 4


def test_dqns_main_settings_are_the_textbooks_dozen_and_a_subclass_heads_its_own():
    class Cautious(DQN):
        caution: float = jrl.setting(0.1, "A weight.")
        label: str = "plain"
        gamma = 0.5

    groups = groups_of(Cautious)
    assert list(groups)[:3] == [MAIN, "Cautious", "DQN"]
    assert groups["Cautious"] == ["caution", "label"]
    assert len(groups[MAIN]) == 12 and {"gamma", "batch_size", "target_period"} < {*groups[MAIN]}
    listed = [name for names in groups.values() for name in names]
    assert sorted(listed) == sorted(fields_of(Cautious))


class OwnLoss(DQN):
    hidden_sizes = (4,)

    def loss(self, params, state, batch, key, axis_name=None):
        q, t = self.n_step_transition(params, state, batch.trajectory)
        target = jrl.losses.q_learning_target(t.reward, t.discount, t.q_target_next)
        return jrl.losses.td_loss(jrl.losses.pick(q, t.action), target).mean(), jrl.Info({})


@pytest.mark.parametrize(
    "setting", [{"double_q": True}, {"noisy_layers": True}, {"huber_delta": 1.0}, {"target_fn": id}]
)
def test_a_setting_that_ones_own_loss_never_reads_is_refused(setting):
    with pytest.raises(jrl.InputError, match=f"{next(iter(setting))} has no effect on OwnLoss"):
        unused_settings.check(OwnLoss(**setting), DISCRETE, setting)
    unused_settings.check(OwnLoss(**setting), DISCRETE, chosen=())  # as if from a preset


@pytest.mark.slow
def test_an_override_that_no_loss_calls_is_refused_and_check_agent_names_an_unused_setting():
    class Idle(DQN):
        def n_step_transition(self, params, state, trajectory):
            return super().n_step_transition(params, state, trajectory)

    with pytest.raises(jrl.InputError, match="n_step_transition has no effect on Idle"):
        unused_settings.check(Idle(), DISCRETE, ())
    with pytest.raises(jrl.InputError, match="settings used: double_q has no effect"):
        jrl.check_agent(OwnLoss(double_q=True), DISCRETE)
    with pytest.raises(jrl.InputError, match="double_q has no effect"):
        jrl.fit(OwnLoss(), "Bandit-v0", double_q=True)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_setting_of_ours_is_read_so_a_plain_subclass_is_never_refused(algo):
    agent, spec = small(algo, horizon=10), spec_for(algo)
    if algo in ("reinforce", "a2c_gae"):
        spec = jrl.Spec.vector(3, action_size=1)
    acting, learning = unused_settings.fields_read(agent, spec, 8)
    # `check` refuses the first with our networks, and the second for discrete actions.
    refused = {"obs_by_name", "initial_std"}
    assert agent.in_effect().keys() - acting - learning <= refused


def test_a_loss_that_passes_a_key_on_honours_noisy_layers():
    class Noisy(DQN):
        def loss(self, params, state, batch, key, axis_name=None):
            over_window = jrl.agents.parts.passes.over_window
            q, _, term = over_window(self, params, state, batch.trajectory, key, axis_name)
            return q.mean() + term, jrl.Info({})

    agent = Noisy(noisy_layers=True, hidden_sizes=(4,))
    unused_settings.check(agent, DISCRETE, ["noisy_layers"])
    state, batch = random_state(agent, DISCRETE), random_batch(agent, DISCRETE)
    loss = jax.jit(lambda key: agent.loss(state.params, state, batch, key)[0])
    assert loss(KEY) != loss(KEY + 1)


@pytest.mark.parametrize("option", [{"random_shift": 1}, {"self_prediction": 1.0}])
def test_options_that_wrap_the_loss_work_for_ones_own(option):
    agent = OwnLoss(**option)
    unused_settings.check(agent, IMAGES, option)
    state, batch = random_state(agent, IMAGES), random_batch(agent, IMAGES)
    wrapped, plain = jax.jit(
        lambda: [a.update(state, batch, KEY)[1].metrics["loss"] for a in (agent, OwnLoss())]
    )()
    assert abs(wrapped - plain) > 1e-3


def test_a_forward_that_takes_no_key_gets_the_same_noise_and_one_that_does_gets_the_key():
    class Keyless(Rainbow):
        def forward(self, params, policy, obs):
            return super().forward(params, policy, obs)

    class Keyed(Rainbow):
        def forward(self, params, policy, obs, key=None):
            return super().forward(params, policy, obs, key=key)

    ours = small("rainbow")
    state, batch = random_state(ours, DISCRETE), random_batch(ours, DISCRETE)
    agents = ours, Keyless(**ours.given()), Keyed(**ours.given()), ours.replace(noisy_layers=False)
    noisy, *same_noise, quiet = jax.jit(
        lambda: [agent.loss(state.params, state, batch, KEY)[0] for agent in agents]
    )()
    assert_close(same_noise, [noisy, noisy])
    assert abs(noisy - quiet) > 1e-3


@pytest.mark.parametrize("algo", ["ppo", "iqn", "sac", "td3"])
def test_overrides_that_take_positional_arguments_alone_are_what_an_update_runs(algo):
    called = set()

    class Mine(ALGORITHMS[algo]):
        def forward(self, *args):
            called.add("forward")
            return super().forward(*args)

        def values(self, params, policy, obs, unit_action):
            called.add("values")
            return super().values(params, policy, obs, unit_action)

    agent, spec = Mine(network=Marked(), **SMALL.get(algo, {})), spec_for(algo)
    state = jax.eval_shape(lambda: agent.init(KEY, spec))
    program = jax.make_jaxpr(agent.update)(state, random_batch(agent, spec), KEY)
    assert str(program).count("cbrt") == PASSES[algo]
    assert called == ({"forward", "values"} if algo in ("sac", "td3") else {"forward"})


@pytest.mark.parametrize("order", [1, -1])
def test_an_agent_that_lists_the_target_networks_fields_is_synced(order):
    class Mine(*(replay.Fields, target_network.Fields, jrl.agents.Agent)[::order]):
        target_period = 2
        experience = act = loss = None

        def init_params(self, key, spec):
            return {"weight": np.float32([1])}

    agent = Mine()
    start = target_network.start(agent, agent.init(KEY, DISCRETE))
    once = agent.apply(start, start.params)
    twice = agent.apply(once, start.params)
    assert same(once.target_params, start.params) and same(twice.target_params, twice.params)


def test_a_group_of_fields_leaves_the_defaults_of_the_chapter_beside_it():
    class Slow(target_network.Fields, jrl.agents.SARSA):
        pass

    assert Slow().layer_norm and Slow().final_rate_fraction == 0.05
