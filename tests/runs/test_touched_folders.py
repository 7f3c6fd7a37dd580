"""Run folders after a person has touched them, and that what is saved is what was run."""

import enum
import functools
import json
import re
import shutil

import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.analysis import curves, experiments, figures
from jaxrl_book.runs.plan import make_plan
from jaxrl_book.runs.saved import SavedRun
from jaxrl_book.runs.storage.folder import RunFolder
from tests import own_agents, tiny_envs
from tests.helpers import ROOT, same
from tests.runs.helpers import AGENT, contents, edit


def assert_refused(command, folder, message):
    before = contents(folder)
    status, _, err = command("train", "--steps 1000 --resume", folder)
    assert status == 2 and message in err and contents(folder) == before, err


@pytest.mark.parametrize("released", [False, True])
def test_a_run_without_its_checkpoints_is_refused(command, copy, released):
    if released:
        copy = shutil.copytree(ROOT / "tests/fixtures/format_1/sarsa", copy.parent / "old")
    shutil.rmtree(copy / "checkpoints")
    assert_refused(command, copy, "no checkpoint that can be used")


RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte order mark": lambda text: "\ufeff" + text,
    "no final newline": lambda text: text.rstrip(),
    "blank rows": lambda text: text.replace("\n", "\n,,\n", 3) + ",,\n\n",
    "blank column": lambda text: text.replace("\n", ",\n"),
    "quoted": lambda text: "".join('"' + row.replace(",", '","') + '"\n' for row in text.split()),
    "reordered": lambda text: "".join(",".join(r.split(",")[::-1]) + "\n" for r in text.split()),
}


@pytest.mark.parametrize("how", RESAVED)
def test_a_resaved_log_reads_the_same(original, copy, how):
    for log, expected in zip(
        RunFolder(copy).logs[:2], (original.metrics, original.episodes), strict=True
    ):
        edit(log.path, RESAVED[how])
        assert same(log.read(), expected)
        log.keep_until(100, list(expected))
        log.append([dict.fromkeys(expected, 101)])
        assert same(log.read(), {name: np.append(x, 101) for name, x in expected.items()})


def test_a_resume_keeps_every_row_and_the_users_own_column(original, copy):
    edit(copy / "episodes.csv", lambda text: text.replace("\n", ',"good, I think"\r\n').rstrip())
    edit(copy / "metrics.csv", RESAVED["crlf"])
    run = jrl.resume(copy, steps=140, horizon=140, quiet=True)
    assert same({k: x[:100] for k, x in run.episodes.items()}, original.episodes)
    assert len(run.episodes["return"]) == 140 and run.metrics["env_steps"].tolist() == [
        *range(20, 141, 20)
    ]
    assert (copy / "episodes.csv").read_text().count("good, I think") == 101
    assert run.config["horizon"] == 140 and not same(run.state.params, original.state.params)
    assert jrl.load(copy, agent=original.agent).agent.horizon == 140


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("return", "score"), "one column named 'return'"),
        (lambda text: text + "Mean,0.5,1\n", "line 102: env_steps must be a whole number"),
        (lambda text: text + "100,,1\n", "line 102: return must be a number"),
        (lambda text: text + "100,0,5,1\n", "line 102 has more cells"),
        (lambda text: text + "NaN,1,1\n", "line 102: env_steps must be a whole number"),
        (lambda text: text + "1,1,1\n", "out of order"),
    ],
)
def test_a_log_that_cannot_be_read_is_named_and_blocks_no_policy(command, copy, change, message):
    edit(copy / "episodes.csv", change)
    assert_refused(command, copy, message)
    assert "episodes.csv" in command("plot", copy)[2]
    run = jrl.load(copy)
    assert len(run.evaluate(1)) == 1
    with pytest.raises(jrl.InputError, match=r"episodes\.csv"):
        _ = run.episodes


@pytest.mark.parametrize("released", [False, True])
def test_a_config_that_is_cut_anywhere_is_named_as_damaged(command, copy, released):
    if released:
        copy = shutil.copytree(ROOT / "tests/fixtures/format_1/ppo", copy.parent / "old")
    text, folder = (copy / "config.toml").read_text(), RunFolder(copy)
    for end in [*range(0, len(text) - 9, 7), *range(len(text) - 9, len(text) - 1)]:
        folder.config.write_text(text[:end])
        with pytest.raises(jrl.InputError, match=r"config\.toml .*damaged"):
            SavedRun(folder).agent_and_options()
    assert_refused(command, copy, "damaged")
    assert "damaged" in command("plot", copy)[2]


@pytest.mark.parametrize("name", ["summary.json", "spaces.json", "origin.json"])
@pytest.mark.parametrize("text", ["", "{}", "[]"])
def test_any_other_damaged_file_is_named(command, copy, name, text):
    (copy / name).write_text(text)
    assert_refused(command, copy, name)


def test_what_was_trained_is_what_opens_whatever_the_config_says(original, command, copy):
    def change(text):
        text = re.sub(r"activation = .*", 'activation = "selu"', text)
        return re.sub(r"(?m)^learning_rate = .*", "learning_rate = 0.5", text)

    edit(copy / "config.toml", change)
    edit(copy / "config.toml", lambda text: re.sub(r"(?m)^steps = 100", "steps = 120", text))
    run = jrl.load(copy)
    assert run.agent == original.agent and run.config == original.config
    assert "activation = selu, but the run was trained with" in command("evaluate", copy)[2]
    assert SavedRun(RunFolder(copy)).settings["steps"] == 100
    status, _, err = command("train", "--resume", copy)
    assert status == 0 and "learning_rate = 0.5, but" in err and "steps = 120" not in err
    assert jrl.load(copy).config == original.config | {"steps": 120}, "a resume may change steps"


def test_an_extension_that_cannot_learn_says_so(command, copy):
    status, out, err = command("train", "--steps 104 --resume", copy)
    assert status == 0 and "100% of their horizon of 100 steps, where the learning rate is 0" in out
    assert "--horizon 104" in err
    assert "50% of their horizon of 208" in command("train", "--horizon 208 --resume", copy)[1]


@pytest.mark.parametrize("env", ["Counting-v0", tiny_envs.Bandit])
def test_a_run_goes_on_only_in_its_own_environment(copy, env):
    with pytest.raises(jrl.InputError, match="cannot go on with"):
        jrl.resume(copy, env=env, steps=200)


def test_another_version_of_the_environment_is_another_environment(tmp_path):
    old = shutil.copytree(ROOT / "tests/fixtures/format_1/sarsa", tmp_path / "old")
    with pytest.raises(jrl.InputError, match="env is CartPole-v1"):
        jrl.resume(old, env="CartPole-v0")


class Mode(enum.StrEnum):
    EASY = "easy"


def any_bandit(**_):
    return tiny_envs.Bandit()


def set_up(path, agent=AGENT, env=any_bandit, **settings):
    make_plan(agent, env, layers=[settings]).write_setup(folder := RunFolder(path))
    return folder


@pytest.mark.parametrize(
    "value",
    [(2, 0), [(1,), None], {1: "a"}, {"a": {"b": ()}}, None, "none", b"x", {3}, 1.0, float("inf")],
    ids=repr,
)
def test_an_argument_of_the_environment_comes_back_the_same(tmp_path, value):
    folder = set_up(tmp_path, env_kwargs={"goal": value})
    assert repr(SavedRun(folder).agent_and_options()[1].env_kwargs) == repr({"goal": value})


@pytest.mark.parametrize("value", [Mode.EASY, np.ones(2), np.int8(1), (len,), "\udc80"], ids=ascii)
def test_or_else_is_marked_as_given_in_python(tmp_path, value):
    folder = set_up(tmp_path, env_kwargs={"goal": value})
    assert folder.read_config()["env_kwargs"] == "<given in Python>"
    _, options = SavedRun(folder).agent_and_options(env_kwargs={"goal": value})
    assert options.env_kwargs["goal"] is value


def scaled(factor):
    def target(segment):
        return factor * segment.reward

    return target


@pytest.mark.parametrize(
    ("name", "things", "labels"),
    [
        ("target_fn", [scaled(1), scaled(1), scaled(2)], ["target(factor=1)", "target(factor=2)"]),
        ("env", [any_bandit, any_bandit, tiny_envs.Bandit], ["any_bandit", "Bandit"]),
        (
            "env",
            [functools.partial(any_bandit, size=n) for n in (1, 1, 2)],
            ["any_bandit(size=1)", "any_bandit(size=2)"],
        ),
        (
            "agent",
            [own_agents.Counted(), own_agents.Counted(), own_agents.Other()],
            ["Counted", "Other"],
        ),
    ],
)
def test_runs_that_differ_in_a_python_object_get_curves_of_their_own(
    tmp_path, name, things, labels
):
    for seed, thing in enumerate(things):
        (tmp_path / str(seed)).mkdir()
        folder = set_up(tmp_path / str(seed), seed=seed, **{name: thing})
        folder.episodes.path.write_text(f"env_steps,return,length\n1,{seed},1\n2,{seed},1\n")
    drawn = curves.learning_curves(experiments.find_runs([tmp_path]), False, 1, print)
    prefix = "" if name == "agent" else f"{name}="
    assert [(c.label, c.y[0]) for c in drawn] == [
        (prefix + labels[0], 0.5),
        (prefix + labels[1], 2),
    ]


@pytest.mark.parametrize(("old_factor", "runs"), [(1, [2]), (2, [1, 1])])
def test_an_earlier_releases_run_of_the_same_code_shares_the_curve(tmp_path, old_factor, runs):
    for seed, target in enumerate([scaled(1), scaled(old_factor)]):
        (tmp_path / str(seed)).mkdir()
        folder = set_up(tmp_path / str(seed), seed=seed, target_fn=target)
        folder.episodes.path.write_text("env_steps,return,length\n1,0,1\n2,0,1\n")
    origin = json.loads((path := folder.path / "origin.json").read_text())
    for name, digest in origin.pop("old_digests").items():
        origin["objects"][name]["digest"] = digest
    path.write_text(json.dumps(origin))
    drawn = curves.learning_curves(experiments.find_runs([tmp_path]), False, 1, print)
    assert [curve.runs for curve in drawn] == runs


def test_a_label_is_drawn_as_it_is(tmp_path):
    x, label = np.arange(2.0), r"_cost $5 to $\x"
    figures.draw([curves.Curve("$a$", label, 1, x, x, x, x)], "x", "y", tmp_path / "a.svg")
    assert label in (text := (tmp_path / "a.svg").read_text()) and "$a$" in text
