import shutil

import pytest


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    # Late, because JAX must not be imported until the tests are configured.
    import jaxrl_book as jrl
    from tests.runs.helpers import AGENT, BRIEF

    return jrl.fit(AGENT, "Bandit-v0", steps=100, out=tmp_path_factory.mktemp("run"), **BRIEF)


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original.path, tmp_path / "my run's $copy")
