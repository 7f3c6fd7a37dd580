"""A researcher's own agent is as good as one of ours."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.agents import ALGORITHMS, C51, DQN, PPO, R2D2
from jaxrl_book.runs.plan import make_plan
from tests import own_agents
from tests.agents.test_agents import transitions
from tests.helpers import (
    DISCRETE,
    KEY,
    random_state,
    same,
    small,
)

OWN = "--algo tests.own_agents:Counted --env Bandit-v0 --steps 32 --num-envs 2 --eval-episodes 1"


@pytest.mark.slow
def test_an_importable_class_needs_nothing_more_in_any_command(command, tmp_path):
    assert "--weights N,N" in command("train", OWN, "--help")[1]
    flags = "--note 007 --weights 0.5,2 --table a=1 --out"
    assert command("train", OWN, flags, tmp_path / "a")[0] == 0
    assert command("train", "--steps 64 --resume", tmp_path / "a")[0] == 0
    assert command("evaluate", tmp_path / "a")[0] == 0
    run = jrl.load(tmp_path / "a")
    assert type(run.agent) is own_agents.Counted and run.state.extra == run.state.updates > 8
    assert (run.agent.note, run.agent.weights, run.agent.table) == ("007", (0.5, 2), {"a": 1})
    assert set(run.metrics["my, sum"]) == {2.5}
    assert command("sweep", OWN, "--seeds 1 --note x,y --out", tmp_path / "b")[0] == 0
    assert command("plot", tmp_path / "b", "--out", tmp_path / "b.svg")[0] == 0
    assert "note=y" in (tmp_path / "b.svg").read_text()
    for other in (own_agents.Other(), jrl.agents.A2CNStep()):
        with pytest.raises(jrl.InputError, match="this run is Counted"):
            jrl.load(tmp_path / "a", agent=other)


@pytest.mark.parametrize(
    ("algo", "message"),
    [
        ("os:system", "not a subclass"),
        ("pathlib:Path", "not a subclass"),
        ("tests.own_agents:Plane", "Did you mean 'Plain'"),
        ("jaxrl_book.agents:Agent", "must define act and experience and loss"),
        ("nowhere:Mine", "cannot import"),
    ],
)
def test_only_an_agent_class_is_accepted(command, algo, message):
    status, _, err = command("train", "--env Bandit-v0 --algo", algo)
    assert status == 2 and message in err


def test_a_class_added_to_the_table_works_by_its_name(monkeypatch, command):
    class Local(C51):
        pass

    monkeypatch.setitem(ALGORITHMS, "mine", Local)
    plan = make_plan("mine", "Pong", "fast")
    assert (type(plan.agent), plan.algo, plan.agent.network) == (Local, "mine", "small")
    assert "mine            default, reference" in command("train", "--list presets")[1]


def test_a_subclass_inherits_presets_and_what_it_declares_wins():
    parent, plain = (make_plan(agent, "Pong") for agent in (C51(), own_agents.Plain()))
    assert plain.agent.in_effect() == parent.agent.in_effect() and plain.options == parent.options
    mine = make_plan(own_agents.Opinionated(), "Pong").agent
    assert (mine.v_min, mine.v_max, mine.clip_rewards, mine.prioritized) == (-10, 25, False, False)
    assert make_plan(own_agents.Opinionated(v_max=5), "Pong").agent.v_max == 5


def test_a_loss_can_be_written_from_the_methods_for_subclasses():
    class Expected(DQN):
        def loss(self, params, state, batch, key, axis_name=None):
            q, t = self.n_step_transition(params, state, batch.trajectory)
            assert same(q, self.forward(params, state, batch.trajectory.timestep.obs[0]))
            assert same(q, self.action_values(state.policy, batch.trajectory.timestep.obs[0]))
            return (t.reward + self.progress(state)).sum(), jrl.Info({})

    agent = Expected(hidden_sizes=(2,))
    agent.check(DISCRETE)
    state = random_state(agent, DISCRETE)
    assert agent.loss(state.params, state, transitions(), KEY)[0] == 2


class Careless(DQN):
    """Averages over resets, and keeps a statistic of its own device's rows."""

    hidden_sizes = (2,)

    def loss(self, params, state, batch, key, axis_name=None):
        timestep = batch.trajectory.timestep
        error = self.forward(params, state, timestep.obs)[..., 0] - timestep.reward
        return (error**2).sum(), jrl.Info({})


def test_the_contract_check_passes_a_sound_agent_and_names_each_fault_of_another():
    assert len(jrl.check_agent(own_agents.Counted(), DISCRETE)) == 6
    with pytest.raises(jrl.InputError) as refusal:
        jrl.check_agent(Careless(), DISCRETE)
    failed = [line.split(":")[0].strip() for line in str(refusal.value).splitlines()[1:]]
    assert failed == ["invalid rows ignored", "two devices equal one"]


def test_a_pass_through_jax_keeps_which_fields_were_given():
    for agent in (jax.tree.map(lambda x: x, DQN()), jax.jit(lambda a: a)(DQN(batch_size=16))):
        assert set(agent.given()) <= {"batch_size"}
    assert make_plan(jax.tree.map(lambda x: x, DQN()), "Pong").agent.clip_rewards
    assert jax.tree.map(lambda x: x, DQN(gamma=0.99)).given() == {"gamma": 0.99}
    assert jax.tree.map(lambda x: x / 2, DQN()).replace(n_step=1).gamma == 0.495


def test_a_switch_drops_all_of_a_preset_that_hangs_on_it():
    agent = jrl.make_agent("c51", "Bandit-v0", preset="reference", exploration="boltzmann")
    assert agent.exploration == "boltzmann" and "epsilon_floor_steps" not in agent.given()
    with pytest.raises(jrl.InputError, match="epsilon_floor_steps has no effect"):
        C51(exploration="boltzmann", epsilon_floor_steps=10**6)


def test_a_field_that_is_switched_off_neither_acts_nor_changes_on_reloading():
    cleared = R2D2(exploration="boltzmann", epsilon_ladder=None)
    assert R2D2(**cleared.in_effect()) == cleared
    for agent in (cleared, R2D2(exploration="boltzmann")):
        assert set(agent.initial_carry(DISCRETE, 2)) == {"memory", "action"}


def test_a_trajectory_needs_no_carry():
    agent = PPO(hidden_sizes=(2,))
    state = agent.observe(random_state(agent, DISCRETE), transitions(reward=[1, 3]).trajectory)
    assert (state.return_moments.mean, int(state.steps)) == (2, 2)


@pytest.mark.parametrize("action", [7, -1])
@pytest.mark.parametrize("algo", ["dqn", "ppo"])
def test_an_action_out_of_range_is_refused(algo, action):
    agent = small(algo)
    with pytest.raises(jrl.InputError, match=f"action holds {action}, but the choices are 0 to 2"):
        agent.update(random_state(agent, DISCRETE), transitions(action=[0, action]), KEY)


def test_a_state_is_saved_and_restored_from_ones_own_loop(tmp_path):
    agent, path = small("dqn"), tmp_path / "state.npz"
    extra = {"key": jax.random.key(3), "half": jnp.full(2, 1.5, jnp.bfloat16)}
    state = random_state(agent, DISCRETE).replace(extra=extra)
    jrl.save_state(path, state)
    like = jax.tree.map(np.zeros_like, state.replace(extra=None))
    back = jrl.load_state(path, like.replace(extra=extra | {"key": jax.random.key(0)}))
    assert same(back.replace(extra=None), state.replace(extra=None))
    assert back.extra["key"] == extra["key"] and back.extra["half"].tolist() == [1.5, 1.5]
    with pytest.raises(jrl.InputError, match="no place"):
        jrl.load_state(path, like)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(jrl.InputError, match="cannot read"):
        jrl.load_state(path, state)
