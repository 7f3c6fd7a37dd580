"""Where envpool's tasks differ from gymnasium's habits, and what is done about it."""

import contextlib

import numpy as np
import pytest

import jaxrl_book as jrl
from tests.envs.playing import play, resolved
from tests.helpers import finish, spawn


def ends(flags):
    return np.flatnonzero(flags[:, 0]).tolist()


@pytest.mark.parametrize("name", ["CartpoleBalance-v1", "MetaWorld/Reach-v3"])
def test_a_reset_pays_nothing(name):
    rows = play(resolved(name, max_episode_steps=2), 4)
    assert ends(rows.first) == [0, 3] and ends(rows.reward > 0) == [1, 2, 4]


@pytest.mark.parametrize(
    "name", ["CliffWalking-v0", "Maze-v0", "Snake-v1", "Highway-v0", "Catch-v0"]
)
def test_a_time_limit_truncates_and_the_next_step_is_a_reset(name):
    rows = play(resolved(name, backend="envpool", max_episode_steps=2), 7, seed=1)
    assert ends(rows.truncated) == [2, 5] and ends(rows.first) == [0, 3, 6]
    assert not rows.terminated.any() and not rows.reward[rows.first].any()


def test_only_the_streams_that_were_cut_are_reset():
    source = resolved("CliffWalking-v0", backend="envpool", max_episode_steps=2)
    with contextlib.closing(source.make_seeded([0, 1])) as env:
        env.reset()
        actives = [[False, True], [True, True], [True, True], [True, False], [True, True]]
        rows = [env.step(np.zeros(2, np.int32), np.array(active)) for active in actives]
    cells = [row.obs.argmax(-1).tolist() for row in rows]  # each step up is 12 cells back
    assert cells == [[36, 24], [24, 12], [12, 36], [36, 36], [24, 24]]


def test_an_ending_on_the_last_step_of_catch_is_still_a_termination():
    rows = play(resolved("Catch-v0", max_episode_steps=9), 10)
    assert ends(rows.terminated) == [9] and ends(rows.first) == [0, 10]


def test_a_longer_limit_is_kept_or_refused():
    slow_down, empty = 4, {"vehicles_count": 0}
    rows = play(resolved("Highway-v0", max_episode_steps=45, env_kwargs=empty), 46, 1, slow_down)
    assert ends(rows.last) == [45]
    with pytest.raises(jrl.InputError, match=r"stops after 100 steps.*jumanji/Maze-v0"):
        jrl.fit("dqn", "Maze-v0", max_episode_steps=150)


@pytest.mark.parametrize(
    ("name", "asked", "end"),
    [
        ("RubiksCube-partly-scrambled-v0", None, 20),
        ("Jumanji/Connector-v2", None, 50),
        ("Connector-v2", 50, 50),
        ("Sokoban-v0", None, 120),
    ],
)
def test_the_time_limit_of_a_port_of_jumanji_truncates(name, asked, end):
    rows = play(resolved(name, max_episode_steps=asked, action_masks=False), end + 1)
    assert ends(rows.truncated) == [end] and ends(rows.first) == [0, end + 1]
    assert not rows.terminated.any()


@pytest.mark.parametrize("asked", [None, 100])
def test_a_tour_that_takes_all_of_its_steps_terminates(asked):
    rows = play(resolved("TSP-v1", max_episode_steps=asked), 21)
    assert ends(rows.terminated) == [20] and not rows.truncated.any()


@pytest.mark.slow
def test_mujoco_draws_or_raises_and_python_goes_on(tmp_path):
    (tmp_path / "draw.py").write_text("""
import numpy as np
from jaxrl_book.envs import resolve
from jaxrl_book.errors import InputError

try:
    env = resolve.resolve("HalfCheetah-v4").make(1, np.random.SeedSequence(0), render=True)
    env.reset()
    print("went on with an image of", env.render().shape)
except InputError as error:
    print("went on after", error)
""")
    no_display = {"DISPLAY": "", "WAYLAND_DISPLAY": ""}
    status, said = finish(spawn("draw.py", env=no_display, cwd=tmp_path))  # MuJoCo logs to cwd
    assert status == 0 and ("with an image of" in said or "cannot be drawn here" in said), said


@pytest.mark.slow
def test_a_task_that_needs_no_opengl_is_drawn():
    source = resolved("MiniGrid-Empty-5x5-v0", backend="envpool")
    with contextlib.closing(source.make(1, np.random.SeedSequence(0), render=True)) as env:
        env.reset()
        assert env.render().shape[-1] == 3 and env.render().std() > 0
