"""Logs after a spreadsheet has saved them, and text that a spreadsheet must not run."""

import csv
import io

import numpy as np
import pytest

import jaxrl_book as jrl
from jaxrl_book.runs.storage.folder import RunFolder
from jaxrl_book.runs.storage.tables import as_csv

TEXT = "env_steps,return,length,speed\n900,-0.5,3,1.125\n2000,1.5e-07,4,\n3000,12,5,2.5\n"
COLUMNS = {
    "env_steps": [900, 2000, 3000],
    "return": [-0.5, 1.5e-7, 12],
    "length": [3, 4, 5],
    "speed": [1.125, np.nan, 2.5],
}
SEMICOLONS = TEXT.replace(",", ";")


def log_with(folder, text):
    log = RunFolder(folder).episodes
    log.path.write_bytes(text.encode())
    return log


@pytest.mark.parametrize(
    "text",
    [
        SEMICOLONS,
        SEMICOLONS.replace(".", ","),
        "\ufeff" + SEMICOLONS.replace(".", ",").replace("\n", "\r\n"),
        TEXT.replace(",", "\t"),
        TEXT.replace(",", "\t").replace(".", ","),
        '"' + TEXT.rstrip().replace(",", '","').replace(".", ",").replace("\n", '"\n"') + '"',
        TEXT.replace("return", "Return"),
        TEXT.upper(),
        SEMICOLONS.replace("-", "\N{MINUS SIGN}"),
        TEXT.replace("env_steps", "Env Steps"),
        TEXT.replace(",", ", "),
        "My run\n\n" + TEXT,
        TEXT + "4000,",
        TEXT + "4000,1e-",
    ],
)
def test_a_resaved_log_reads_the_same_and_goes_on(tmp_path, text):
    log = log_with(tmp_path, text)
    np.testing.assert_equal(log.read(["speed"]), COLUMNS)
    log.keep_until(5000, list(COLUMNS)[:3])
    log.append([dict.fromkeys(COLUMNS, 6000)])
    np.testing.assert_equal(log.read(["speed"]), {k: [*x, 6000] for k, x in COLUMNS.items()})


def test_metrics_are_found_under_retyped_names_and_beside_remarks(tmp_path):
    log = RunFolder(tmp_path).metrics
    log.path.write_text("Env Steps;Wall Seconds;Value Loss;Remarks\n8;0,5;1.5e-07;run 2, fine\n")
    assert log.read() == {"env_steps": [8], "wall_seconds": [0.5], "value_loss": [1.5e-7]}


def test_what_a_person_added_is_kept(tmp_path):
    log = log_with(tmp_path, "Mine\nenv_steps;return;length;note\n1;0,5;1;007\n2;1;1;NA, sadly\n")
    log.keep_until(2, ["env_steps", "return", "length"])
    kept = 'Mine\nenv_steps,return,length,note\n1,0.5,1,007\n2,1,1,"NA, sadly"\n'
    assert log.path.read_text() == kept


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1.000;1;1\n2.000;1;1\n", "line 2: env_steps must be a whole number.* not '1.000'"),
        ("1;7;1\n2;1,234;1\n", "line 3: return must be a number.* not '1,234'"),
        ("1;1.234;1\n2;0,5;1\n", "line 3: return must be a number.* not '0,5'"),
        ("1;1;1;1;1\n", "line 2 has more cells"),
    ],
)
def test_a_number_that_could_mean_two_things_is_refused(tmp_path, rows, message):
    with pytest.raises(jrl.InputError, match=rf"episodes\.csv: {message}"):
        log_with(tmp_path, "env_steps;return;length\n" + rows).read()


@pytest.mark.parametrize("name", ["=1+1", "+1", "-x", "@a", "\tx", " =1", "'=1", "a\r=1"])
def test_a_name_is_never_a_formula_and_a_negative_number_stays_a_number(name):
    ((text, number, count),) = csv.reader(io.StringIO(as_csv([[name, -0.5, -2]]), newline=""))
    assert (text, number, count) == ("a\n=1" if name[0] == "a" else f"'{name}", "-0.5", "-2")


@pytest.mark.parametrize("name", ["=1+1", "-x", "'=1", "'x", "Return", "a;b;c;d;e"])
def test_a_column_gets_its_name_back(tmp_path, name):
    log, row = RunFolder(tmp_path).episodes, {"env_steps": 1, "return": -1.0, "length": 1}
    log.keep_until(0, list(row))
    log.append([row | {name: -2.0}])
    log.append([row | {name: 3.0, "later": 1.0}])
    assert log.read([name])[name].tolist() == [-2, 3] and log.read()["return"].tolist() == [-1, -1]
    assert ",=" not in log.path.read_text() and ",-x" not in log.path.read_text()


def test_a_number_in_the_millions_keeps_its_last_digits():
    row = [123_456_789.0, -12_345_678.25, np.float32(123_456_792), np.float32(0.25), np.nan]
    assert as_csv([row]) == "123456789,-12345678.25,123456792,0.25,\n"
