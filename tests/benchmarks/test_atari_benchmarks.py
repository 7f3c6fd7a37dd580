"""The Atari 100k benchmark keeps its protocol and its results, and each idea does what it says."""

import csv
import re
from importlib import import_module

import jax
import numpy as np
import pytest

import jaxrl_book as jrl
from benchmarks import atari100k, atari100k_preset, atari_runs, report
from benchmarks.atari_ideas import Ideas, shifted
from jaxrl_book.agents.parts import optimizer
from jaxrl_book.envs import atari
from tests.helpers import DISCRETE, KEY, SMALL, assert_close, random_batch, random_state, same

SETTINGS = SMALL["c51"] | {"hidden_sizes": (8,), "n_step": 4, "horizon": 100}


@pytest.fixture
def trained(monkeypatch):
    """The runs asked for. Each scores as a human does, but the third is stopped."""
    asked = []

    def train(flags, game, seed):
        asked.append((game, seed, " ".join(flags)))
        if len(asked) == 3:
            raise SystemExit(130)
        return {"steps": 100_000, "evaluation": [{"Pong": 14.6, "Freeway": 29.6}[game]] * 2}

    monkeypatch.setattr(atari_runs, "train", train)
    return asked


def test_the_games_are_26_that_we_can_play():
    assert len(set(atari100k.GAMES) & set(atari.games())) == 26
    assert set(atari100k.TUNING_GAMES) < set(atari100k.GAMES) and len(atari100k.TUNING_GAMES) <= 6


def test_a_stopped_benchmark_goes_on_with_the_runs_that_are_missing(trained, tmp_path, capsys):
    argv = ["--algo", "my:Agent", "--n-step", "3", "--games", "Pong", "Freeway", "--out", tmp_path]
    with pytest.raises(SystemExit):
        atari100k.main(argv := list(map(str, argv)))
    atari100k.main(argv)
    runs = [f"{game} {seed}" for game, seed, _ in trained]
    assert runs == ["Pong 0", "Freeway 0", "Pong 1", "Pong 1", "Freeway 1"]
    assert trained[0][2].startswith("--algo my:Agent --n-step 3 --steps 100000 --sticky-actions 0")
    assert " --eval-episodes 100 " in trained[0][2]
    for name, games in (("all", {"Pong", "Freeway"}), ("untouched", {"Freeway"})):
        rows = list(csv.DictReader((tmp_path / name / "scores.csv").read_text().splitlines()))
        assert {row["task"] for row in rows} == games
        assert [float(row["normalized"]) for row in rows] == pytest.approx([1.0] * 2 * len(games))
    assert "2 of 26 games" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--steps 5", "sets --steps itself"),
        ("--eval_epsilon=0.1", "sets --eval-epsilon itself"),
        ("--seeds 0", "at least 1"),
        ("--eval-episodes 0", "at least 1"),
        ("--games Pang", "invalid choice: 'Pang'"),
        ("--algo ppo", "holds runs of --algo dqn"),
    ],
)
def test_the_benchmark_refuses(flags, message, trained, tmp_path, capsys):
    report.save("scores", {"recipe": "--algo dqn"}, tmp_path)
    with pytest.raises(SystemExit):
        atari100k.main([*flags.split(), "--out", str(tmp_path)])
    assert message in capsys.readouterr().err and not trained


def test_a_shift_moves_all_the_frames_of_a_stack_alike_by_every_offset():
    frames = np.zeros((200, 2, 5, 5), np.uint8)
    frames[:, :, 2, 2] = 1
    moved = np.array(shifted(frames, 1, KEY))
    assert same(moved[:, 0], moved[:, 1]) and (moved.sum((2, 3)) == 1).all()
    assert same(moved[:, 0].any(0), np.pad(np.ones((3, 3), bool), 1))


def after_update(agent, steps=0):
    state = random_state(agent, DISCRETE)
    state = state.replace(steps=state.steps + steps)
    state = state if state.extra is None else state.replace(extra=state.params)
    batch = random_batch(jrl.agents.C51(**SETTINGS), DISCRETE)
    return state, *jax.jit(agent.update)(state, batch, KEY)


@pytest.fixture(scope="module")
def plain():
    return after_update(jrl.agents.C51(**SETTINGS))


def test_without_any_idea_it_is_c51(plain):
    _, state, info = after_update(Ideas(**SETTINGS))
    assert_close((state, info.priorities), (plain[1], plain[2].priorities))


@pytest.mark.parametrize(("steps", "n", "gamma"), [(0, 4, 0.97), (15, 2, 0.98268), (30, 1, 0.99)])
def test_n_and_the_discount_anneal(steps, n, gamma):
    annealed = after_update(Ideas(**SETTINGS, final_n_step=1), steps)[2]
    fixed = after_update(jrl.agents.C51(**SETTINGS | {"n_step": n, "gamma": gamma}), steps)[2]
    assert_close(annealed.priorities, fixed.priorities)


def test_actors_get_the_average_of_the_weights_that_learn(plain):
    before, state, _ = after_update(Ideas(**SETTINGS, averaging=0.25))
    assert_close(state.extra, plain[1].params)
    average = jax.tree.map(lambda old, new: 0.75 * old + 0.25 * new, before.params, state.extra)
    assert_close(state.policy.params, average)


def test_decay_shrinks_kernels_and_leaves_biases(plain):
    agent = Ideas(**SETTINGS, decay=100.0)
    before, state, _ = after_update(agent)
    kept = 1 - 100 * optimizer.rate(agent, agent.progress(before))
    layer, undecayed = state.params["torso"]["dense_0"], plain[1].params["torso"]["dense_0"]
    assert_close(layer, {"kernel": kept * undecayed["kernel"], "bias": undecayed["bias"]})


def test_a_reset_renews_the_head_and_half_of_the_torso(plain):
    agent = Ideas(**SETTINGS, reset_period=1)
    params, fresh = after_update(agent)[1].params, agent.init_params(KEY, DISCRETE)
    halfway = jax.tree.map(lambda a, b: (a + b) / 2, fresh, plain[1].params)
    assert_close(params, {"head": fresh["head"], "torso": halfway["torso"]})


def test_no_reset_comes_in_the_second_half_of_a_run():
    late, never = (after_update(Ideas(**SETTINGS, reset_period=n), 50)[1] for n in (1, None))
    assert_close(late.params, never.params)


def test_the_munchausen_term_lowers_the_reward_of_every_action_but_the_best(plain):
    before, _, info = after_update(Ideas(**SETTINGS, munchausen=0.9))
    agent = jrl.agents.C51(**SETTINGS)
    batch = random_batch(agent, DISCRETE)
    t = batch.trajectory
    slow = before.policy.replace(params=before.target_params)
    log_pi = jax.nn.log_softmax(agent.action_values(slow, t.timestep.obs[0]) / 0.03)
    bonus = 0.9 * np.maximum(0.03 * jrl.losses.pick(log_pi, t.action[0]), -1)
    lowered = t.timestep.replace(reward=jax.numpy.asarray(t.timestep.reward).at[1].add(bonus))
    batch = batch.replace(trajectory=t.replace(timestep=lowered))
    by_hand = jax.jit(agent.update)(before, batch, KEY)[1]
    assert_close(info.priorities, by_hand.priorities)
    assert not np.allclose(info.priorities, plain[2].priorities)


@pytest.mark.parametrize("name", ["random_shift", "self_prediction"])
def test_c51s_own_forms_of_the_ideas_are_refused_rather_than_ignored(name):
    with pytest.raises(jrl.InputError, match="forms of its own"):
        Ideas(**{name: 1})


def test_self_prediction_trains_the_predictor():
    before, state, _ = after_update(Ideas(**SETTINGS, prediction=1.0))
    is_same = jax.tree.map(same, before.params["predictor"], state.params["predictor"])
    assert not any(jax.tree.leaves(is_same))


@pytest.fixture
def page(monkeypatch, tmp_path):
    """Where the benchmarks publish, when every run goes the same way."""
    run = {"cores": 2, "steps": 70_016, "seconds": 180, "first_games": -21, "last_games": -3}
    run |= {"evaluation": [1, 2], "curve": [[10, -21], [70_000, -3]]}
    (tmp_path / "docs" / "images").mkdir(parents=True)
    page = tmp_path / "page.md"
    for name, value in (("ROOT", tmp_path), ("RESULTS", tmp_path), ("PAGE", page)):
        monkeypatch.setattr(report, name, value)
    monkeypatch.setattr(atari_runs, "train", lambda *_: run)
    return page


@pytest.mark.parametrize(
    ("command", "image", "row"),
    [
        (
            "atari_defaults --only impala",
            "atari_defaults",
            "| `impala --actors 2` | `tiny` | 0 | 70,000 | 2 (Z80) | 3 | -3.0 | "
            "**+1.5** | Above 0 |",
        ),
        (
            "pong --only Box",
            "c51_default",
            "| Boxing | 0 | 70,000 | 2 (Z80) | 3 | -21 | -3 | **1.5** (1 to 2) |",
        ),
    ],
)
def test_a_default_is_published_as_it_was_run(command, image, row, page, monkeypatch):
    name = command.split()[0]
    page.write_text(f"<!-- {name} --><!-- /{name} -->")
    monkeypatch.setattr("sys.argv", [*command.split(), "--cpu", "Z80"])
    import_module(f"benchmarks.{name}").main()
    assert page.read_text().splitlines()[3:-1] == [row]
    assert (page.parent / "docs" / "images" / f"{image}.png").stat().st_size


@pytest.mark.parametrize("name", ["pong", "pong_fast", "atari100k_time", "learning"])
def test_a_choice_that_matches_no_run_is_refused(name, page, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [name, "--only", "Breakout", "Pang"])
    with pytest.raises(SystemExit):
        import_module(f"benchmarks.{name}").main()
    assert "--only 'Pang' is in none of" in capsys.readouterr().err


def test_the_preset_is_summed_up_over_whole_groups_of_games_only(page, monkeypatch):
    asked, untouched = set(), atari100k.UNTOUCHED_GAMES

    def train(flags, game, seed):
        asked.add(" ".join(flags))
        return {"steps": 100_000, "evaluation": [atari100k_preset.SPR[game]]}

    monkeypatch.setattr(atari_runs, "train", train)
    monkeypatch.setattr(atari100k, "summarize", lambda *_: None)
    page.write_text("".join(f"<!-- {n} --><!-- /{n} -->" for n in ("atari100k", "atari100k_games")))
    atari100k_preset.main(["--games", "Pong", *untouched])
    (flags,), text = asked, page.read_text()
    assert flags.startswith("--algo c51 --preset 100k --eval-episodes 32 --steps 100000")
    assert flags.count("--eval-episodes") == 1
    assert "| Pong (tuning) | -5.4; -5.4 | -5.4 | **0.43** | 0.43 |" in text
    assert "| Never tuned on (20) | `100k` | 40 | " in text and "| All" not in text
    atari100k_preset.main(["--seeds", "1"])
    # The median and the mean that Agarwal et al. give for SPR.
    assert re.search(r"All .26. . SPR . Means . [\d.]+ . 0.396 . 0.616 ", page.read_text())
