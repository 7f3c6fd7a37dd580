"""A digest depends on what code does, and not on where or with what it is run."""

import runpy
import sys

import optax
import pytest

from jaxrl_book.fingerprints import Fingerprint, fingerprint
from jaxrl_book.runs.storage import migrate

SOURCE = '''
import dataclasses, functools
from random import choice

NAMES, SCALE = {"a", "b", "c"}, 2

def helper(x, *, by=1):
    return [SCALE * y - by for y in x if y in {"p", "q", "r"}]

@dataclasses.dataclass
class Mine:
    """Mine."""
    size: int = 3

    @staticmethod
    def label(x):
        return f"{x!r:>{SCALE}} of {choice(NAMES)} {x['k']}"

    @functools.lru_cache
    def cached(self): ...

    def loss(self, x):
        """A loss."""
        return super().loss({k: helper(v) for k, v in x}) + (lambda: self.size)()

first, second = (lambda x: x + 1), (lambda x: (lambda: x - 1))
'''
AGENTS = """
import jaxrl_book as jrl

SCALE = 2

def shrink(x, by=1):
    return x / SCALE - by

class Mine(jrl.agents.DQN):
    def loss(self, *arguments):
        return shrink(super().loss(*arguments))

class Seeing(jrl.agents.DQN):
    def forward(self, params, policy, obs):
        return super().forward(params, policy, obs)
"""


def digest_of(source, path, name="Mine"):
    path.write_text(source)
    return fingerprint(runpy.run_path(str(path))[name]).digest


def test_a_digest_is_the_same_under_any_python_and_hash_seed(tmp_path):
    assert digest_of(SOURCE, tmp_path / "a.py") == "1921af9db6"


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("def helper", "# A comment.\n\n\ndef helper", False),
        ("A loss.", "Other words.", False),
        ("y - by for", "y - by\n    for", False),
        ("y - by", "by - y", True),
        ("by=1", "by=2", True),
        ('"c"}, 2', '"c"}, 3', True),
        ('"c"}', '"d"}', True),
        (" of ", " in ", True),
    ],
)
def test_only_changes_of_meaning_change_it(tmp_path, old, new, matters):
    before = digest_of(SOURCE, tmp_path / "a.py")
    assert (digest_of(SOURCE.replace(old, new), tmp_path / "b.py") != before) == matters


def test_lambdas_on_one_line_and_optimisers_are_told_apart(tmp_path):
    first, second = (digest_of(SOURCE, tmp_path / "a.py", name) for name in ("first", "second"))
    assert second != first == digest_of("first = lambda x: x + 1", tmp_path / "b.py", "first")
    optimisers = optax.adam(0.1), optax.adam(0.1), optax.adam(0.2), optax.sgd(0.1)
    assert len(set(map(fingerprint, optimisers))) == 3


def test_a_file_that_was_edited_after_its_import_does_not_stand_for_the_code(tmp_path):
    (path := tmp_path / "a.py").write_text("first = lambda x: x + 1")
    imported = runpy.run_path(str(path))["first"]
    assert digest_of("first = lambda x: x + 22", path, "first") != fingerprint(imported).digest


def test_a_digest_of_bytecode_is_compared_by_name_and_arguments():
    def make(size=1):
        pass

    assert migrate.is_same_object(Fingerprint("make", "size=1", "0badc0de"), fingerprint(make))
    for name, arguments in (("make", "size=2"), ("other", "size=1")):
        old = Fingerprint(name, arguments, "0badc0de")
        assert not migrate.is_same_object(old, fingerprint(make))


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="these are digests of bytecode")
def test_the_digests_that_release_0_2_0_gave_are_found_again(tmp_path):
    (path := tmp_path / "a.py").write_text(AGENTS)
    classes = runpy.run_path(str(path))
    found = [migrate.digest_in_0_2_0(classes[name]) for name in ("Mine", "Seeing")]
    assert found == ["680b6787", "44782480"]
