"""A table as people save it gives what a clean one does, or a message that names the cause."""

import re

import pytest

from jaxrl_book import InputError
from jaxrl_book.data.reading import read
from tests.data.logs import arrays, steps_in, steps_of, table

CLEAN = table().to_csv(index=False)
LINES = CLEAN.splitlines(keepends=True)


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, **columns):
        (tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(tmp_path / "log.csv", columns)

    return read_text


SAVED_AS = {
    "semicolons and decimal commas": table().to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": table().to_csv(index=False, decimal=","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "from Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "upper case": CLEAN.upper().replace("_", " "),
    "a title": "Rewards, actions and states\n\nPump 3,,\n" + CLEAN,
    "empty rows": "\n".join([*LINES[:3], ",,,,,,,,,\n", *LINES[3:], "  \n"]),
    "an empty last column": CLEAN.replace("\n", ",\n"),
    "columns reversed": table().iloc[:, ::-1].to_csv(index=False),
    "other columns": table().assign(action_prob=0.5, remark="fine, really").to_csv(),
    "yes and no": CLEAN.replace("True", "Yes").replace("False", "no"),
    "a typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "episodes by name": table().assign(episode=list("xxaaaxx")).to_csv(index=False),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_it_reads_the_same(how, read_text):
    assert read_text(SAVED_AS[how]).digest == read(arrays()).digest


def test_the_user_can_name_the_columns_and_is_told_which_were_used(read_text):
    text = "Lap,n,Tank,Level (m),Valve,gain,next tank,Next level (m),failed,done\n"
    names = dict(observations="tank,level*", actions=["valve"], rewards="Gain", episodes="lap")
    data = read_text(text + "".join(LINES[1:]), **names, terminals="failed", timeouts="done")
    assert data.digest == read(arrays()).digest
    assert "observations: Tank, Level (m); actions: Valve" in data.notes[0]
    assert data.notes[0].endswith("not used: n.")


def test_a_cell_may_hold_a_vector_and_numbered_columns_go_by_their_number(tmp_path):
    whole = table().drop(columns=["obs_0", "obs_1"]).assign(obs=list(arrays()["observations"]))
    whole.set_index("episode").to_parquet(tmp_path / "log.parquet")
    renumbered = table().rename(columns=lambda name: name.replace("_0", "_2").replace("_1", "_10"))
    for given in (tmp_path / "log.parquet", renumbered.sort_index(axis=1)):
        assert steps_of(read(given)) == steps_in(arrays())


def test_numbers_of_episodes_and_steps_show_the_ends_and_gaps_that_no_flag_does(read_text):
    bare = table().drop(columns=["next_obs_0", "next_obs_1", "terminated", "truncated"])
    for log in (bare, bare.drop(columns="episode")):
        data = read_text(log.drop(index=3).to_csv(index=False), terminals="none")
        assert steps_of(data) == [([0, 0.5], 1, [0, 1.5], False), ([2, 0.5], 6, [2, 1.5], False)]
        assert "3 episode(s) with no end, the first after line 3" in data.warnings[0]
        assert "1 gap(s) inside an episode, the first after line 4" in data.warnings[1]


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        ("A title\n\n" + CLEAN.replace(",4.0,", ",,"), {}, "line 7: reward is empty or NaN"),
        (CLEAN.replace(",4.0,", ",four,"), {}, "line 5: reward must be a finite number, not 'f"),
        (CLEAN.replace(",4.0,", ',"4,000",'), {}, "line 5: reward must be a finite number, with"),
        (SAVED_AS["semicolons and decimal commas"].replace("4,0", "4.000"), {}, "line 5: reward"),
        (CLEAN.replace(",4.0,", ",4,0,"), {}, "line 5 has more cells than there are names"),
        (CLEAN + CLEAN, {}, "line 9: obs_0 must be a finite number"),
        ("".join([*LINES[:5], *LINES[4:]]), {}, "the step after line 5 is not a later one"),
        (table().sort_values("step", kind="stable").to_csv(), {}, "line 2 goes on further down"),
        (CLEAN.replace("terminated", "done"), {}, "the column done does not say whether"),
        (CLEAN.replace("ated", "x"), {}, "no column for terminals or timeouts"),
        (CLEAN.replace("action", "valve"), {}, "no column for actions, only episode, step, obs_0"),
        (CLEAN.replace("obs_1", "obs_0", 1), {}, "two columns named 'obs_0'"),
        (CLEAN.replace("step", "rewards"), {}, "rewards could be 'rewards' and 'reward'"),
        (CLEAN, {"rewards": "rewart"}, "unknown column 'rewart'. Did you mean 'reward'?"),
        (CLEAN, {"action": "action"}, "Did you mean 'actions'?"),
        (CLEAN.encode("utf-16"), {}, "save it as CSV UTF-8"),
        (LINES[0], {}, "it has no steps"),
        ("", {}, "it is empty"),
    ],
    ids=lambda x: x[:30] if isinstance(x, str) and "\n" not in x else "",
)
def test_the_cause_is_named(text, columns, cause, read_text):
    with pytest.raises(InputError, match=re.escape(cause)):
        read_text(text, **columns)


def test_names_of_columns_are_refused_for_what_is_no_table():
    with pytest.raises(InputError, match="data_columns has no effect"):
        read(arrays(), {"rewards": "gain"})
